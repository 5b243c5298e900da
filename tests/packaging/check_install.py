"""Installs the package as users do, and trains outside the checkout: `make check-install`.

It needs git and a package index, so `make test` leaves it out.
"""

import ast
import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def run_command(*command, cwd=ROOT):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    process = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The wheel, built by way of the source distribution."""
    output_directory = tmp_path_factory.mktemp("dist")
    run_command(sys.executable, "-m", "build", "--outdir", output_directory)
    return next(output_directory.glob("*.whl"))


def find_imported_modules(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.split(".")[0]


def read_requirements(wheel, *extras):
    (info,) = (path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info"))
    return [
        requirement
        for requirement in map(Requirement, metadata.PathDistribution(info).requires)
        if not requirement.marker
        or any(requirement.marker.evaluate({"extra": name}) for name in extras)
    ]


def test_bazels_lock_file_satisfies_the_requirements_and_names_no_index(wheel):
    text = (ROOT / "requirements_lock.txt").read_text()
    versions = dict(re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE))
    for requirement in read_requirements(wheel, "rdf", "search", "dev"):
        assert versions[canonicalize_name(requirement.name)] in requirement.specifier
    assert "://" not in text


def test_wheel_holds_the_package_and_nothing_else(wheel):
    packaged_files = {
        name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name
    }
    assert packaged_files == set(
        run_command("git", "ls-files", "-co", "--exclude-standard", "tfkg").splitlines()
    )


def test_declared_dependencies_cover_every_import(wheel):
    archive = zipfile.ZipFile(wheel)
    requirements = read_requirements(wheel, "rdf", "search", "sentences")
    declared = {canonicalize_name(each.name) for each in requirements}
    sources = (archive.read(name) for name in archive.namelist() if name.endswith(".py"))
    imported = {module for source in sources for module in find_imported_modules(source)}
    providers = metadata.packages_distributions()
    undeclared = {
        module
        for module in imported - sys.stdlib_module_names - {"tfkg"}
        if declared.isdisjoint(map(canonicalize_name, providers.get(module, [])))
    }
    assert "tensorflow" in imported
    assert not undeclared


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_trains_outside_the_checkout(source, wheel, tmp_path):
    environment = tmp_path / "environment"
    venv.create(environment)
    python = environment / "bin/python"
    # Reuses the dependencies that are installed here, which saves minutes.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    target = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    run_command(
        python, "-m", "pip", "install", "--no-deps", "--ignore-installed", target, cwd=tmp_path
    )

    location = run_command(python, "-c", "import tfkg; print(tfkg.__file__)", cwd=tmp_path)
    assert Path(location).is_relative_to(packages)
    flags = "--dataset=example", "--model=transe", "--dim=4", "--epochs=1", "--run_dir=run"
    run_command(python, "-m", "tfkg.train", *flags, cwd=tmp_path)
    assert json.loads((tmp_path / "run/metrics.json").read_text())["test"]["ranked"] > 0
    assert (tmp_path / "run/report.html").is_file()
    assert (tmp_path / "run/export/1/saved_model.pb").is_file()
