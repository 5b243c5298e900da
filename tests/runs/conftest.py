import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tfkg.runs import Recipe, RunFolder, train


@pytest.fixture(scope="session")
def recipe():
    return Recipe(dim=16, epochs=6, batch_size=20, chunk_size=4, negatives=8, learning_rate=0.1)


@pytest.fixture(scope="session")
def finished_run_dir(graph, recipe, tmp_path_factory):
    """A finished run of `recipe`. Tests that modify it use `copied_run`."""
    run_dir = tmp_path_factory.mktemp("finished")
    train(graph, recipe, run_dir)
    return run_dir


@pytest.fixture
def copied_run(finished_run_dir, tmp_path):
    return RunFolder(shutil.copytree(finished_run_dir, tmp_path / "run"))


@pytest.fixture
def export_labels_only(monkeypatch):
    """Replaces the SavedModel, which takes seconds to trace, by a list of its entities."""

    def save_labels(engine, graph, output_directory):
        (output_directory / "labels").write_text(" ".join(graph.entities.labels.to_pylist()))

    monkeypatch.setattr("tfkg.export.saved_model.save_engine", save_labels)


@pytest.fixture(scope="session")
def run_script():
    """Runs a module of `programs` in a new process, and returns its standard output."""

    def run_module(name, *arguments, prefix=()):
        module = f"tests.runs.programs.{name}"
        command = [*prefix, sys.executable, "-m", module, *map(str, arguments)]
        result = subprocess.run(
            command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=600
        )
        assert result.returncode == 0, result.stderr[-4000:]
        return result.stdout

    return run_module
