# Each target sets up what it needs in .venv. To use an environment that you already have, and
# install nothing: make test ENV=/path/to/environment
PYTHON ?= python$(shell cat .python-version)

.PHONY: quickstart test test-all lint check-install install

ifeq ($(origin ENV), command line)
BIN := $(ENV)/bin
else
BIN := .venv/bin
quickstart: .venv/installed
test test-all lint check-install install: .venv/installed-dev
endif

quickstart:
	$(BIN)/python -m tfkg.train --flagfile=configs/example/quickstart.cfg --run_dir=runs/quickstart

PYTEST = $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

test:
	$(PYTEST) -m "not slow"

test-all:
	$(PYTEST)

lint:
	$(BIN)/python -m ruff check
	$(BIN)/python -m ruff format --check
	$(BIN)/python -m mypy

check-install:
	$(BIN)/python -m pytest tests/packaging/check_install.py

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/installed: setup.py | .venv/bin/pip
	.venv/bin/python -m pip install --editable .
	touch $@

.venv/installed-dev: setup.py | .venv/bin/pip
	.venv/bin/python -m pip install --editable ".[dev]"
	touch .venv/installed $@
