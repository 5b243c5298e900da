"""A run of tfkg 0.1 keeps its split. `COMMAND` wrote the fixture, with relative paths."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tfkg.files import read_json
from tfkg.graph import read_graph
from tfkg.runs import RunFolder, train
from tfkg.runs.stored_split import adopt_stored_split

COMMAND = "--graph=source --run_dir=run --model=transe --dim=4 --epochs=1 --seed=3 --held_out=10"


@pytest.fixture
def run(tmp_path, monkeypatch):
    fixture_dir = Path(__file__).with_name("stored") / "version_1_shuffled_split"
    monkeypatch.chdir(shutil.copytree(fixture_dir, tmp_path / "copy"))
    return RunFolder("run")


def is_adopted(run, **options):
    graph = read_graph("source", **{"held_out": 10} | options)
    return adopt_stored_split(run, graph, graph) is not graph


def test_graph_that_differs_only_by_its_split_is_replaced(run):
    graph, stored_graph = read_graph("source", held_out=10), run.load_graph()
    assert not np.array_equal(graph.test, stored_graph.test)
    assert not np.array_equal(graph.classes.test, stored_graph.classes.test)
    assert (graph.types.of_slots != stored_graph.types.of_slots).nnz
    assert adopt_stored_split(run, graph, graph).fingerprint() == run.read_record()["graph"]
    assert is_adopted(run, seed=3)


@pytest.mark.parametrize("options", [{"seed": 4}, {"held_out": 11}, {"held_out": None}])
def test_request_for_another_split_is_not_overridden(run, options):
    assert not is_adopted(run, **options)


@pytest.mark.parametrize(
    ("filename", "text"),
    [
        ("triples.tsv", "n0\tr1\tn9\n"),
        ("entity_types.tsv", "n0\tT1\n"),
        ("relation_types.tsv", "relation\thead type\ttail type\nr1\tT0\tT0\n"),
    ],
)
def test_changed_data_is_not_overridden(run, filename, text):
    with Path("source", filename).open("a") as file:
        file.write(text)
    assert not is_adopted(run)


def test_split_of_a_current_run_is_not_adopted(run):
    read_graph("source", held_out=10, seed=3).save(run.graph_path)
    assert not is_adopted(run)


@pytest.mark.parametrize("arguments", [COMMAND, "--flagfile=run/flags.cfg"])
def test_command_reruns(run, arguments, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    command = [sys.executable, "-m", "tfkg.train", *arguments.split()]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "Keeping the split" in process.stderr and "finished already" in process.stderr


@pytest.mark.usefixtures("export_labels_only")
def test_run_continues_on_its_own_split(run):
    fingerprint = read_json(run.record_path)["graph"]
    options = {"model": "transe", "dim": 4, "epochs": 2, "seed": 3}
    metrics = train(read_graph("source", held_out=10), options, run.path)
    assert metrics["resumed_from_epoch"] == 1
    assert run.load_graph().fingerprint() == fingerprint
