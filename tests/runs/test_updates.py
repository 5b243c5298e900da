"""Updates as transactions: kills, retries, open readers, rollbacks, pruning and warm starts."""

import contextlib
import errno
import os
import re
import shutil
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from absl import flags
from absl.testing import flagsaver

from tfkg import grow as grow_command
from tfkg.artifacts import history
from tfkg.artifacts.run_directory import VERSIONED_FILE_NAMES
from tfkg.errors import InputError
from tfkg.files import list_numbered_directories
from tfkg.graph import extend_graph, read_graph
from tfkg.graph.io.writing import build_triple_table
from tfkg.prediction import Predictor
from tfkg.runs import RunFolder, grow, prune_versions, roll_back, train
from tfkg.runs.warm_start import inherit_updates

ADDITIONS = {"triples": [("e0", "knows", "e70")], "entity_types": [("Ada", "/famous")]}

pytestmark = pytest.mark.usefixtures("export_labels_only")


def read_version(run):
    paths = [run.path / name for name in VERSIONED_FILE_NAMES if name != "reranker.npz"]
    return [run.read_file(path, Path.read_bytes) for path in paths]


def read_files(run):
    return {path: path.read_bytes() for path in run.path.rglob("*") if path.is_file()}


def get_triples(graph, triples):
    return set(zip(*build_triple_table(graph, triples).to_pydict().values(), strict=True))


def get_first_fact(graph):
    return min(get_triples(graph, graph.train))


@contextlib.contextmanager
def copy_before_each_write(source_dir, output_directory):
    """Copies `source_dir` before each change to it, as a kill at that point would leave it."""
    events = {"os.rename", "os.link", "os.mkdir", "os.remove", "os.rmdir"}
    lock, is_active = threading.Lock(), True
    copying_threads = set()

    def copy_directory(event, arguments):
        if is_active and event in events and threading.get_ident() not in copying_threads:
            with lock, contextlib.suppress(shutil.Error):  # Another thread's file may vanish.
                copying_threads.add(threading.get_ident())
                try:
                    name = str(len(list(output_directory.glob("*"))))
                    shutil.copytree(source_dir, output_directory / name)
                finally:
                    copying_threads.clear()

    sys.addaudithook(copy_directory)
    try:
        yield
    finally:
        is_active = False


def test_a_kill_at_any_point_leaves_the_old_or_the_new_version(copied_run, tmp_path):
    for directory in copied_run.log_dir, copied_run.checkpoint_dir, copied_run.export_dir / "1":
        shutil.rmtree(directory)
    (copied_run.export_dir / "1").mkdir()
    old_version = read_version(copied_run)
    with copy_before_each_write(copied_run.path, tmp_path / "kills"):
        grow(copied_run.path, **ADDITIONS)
    expected_versions = {1: old_version, 2: read_version(copied_run)}
    killed_runs = {}
    for path in sorted((tmp_path / "kills").iterdir(), key=lambda path: int(path.name)):
        run = RunFolder(path)
        version = max(list_numbered_directories(run.export_dir))
        assert read_version(RunFolder.open_trained(path)) == expected_versions[version]
        if run.pending_dir.exists() and version not in killed_runs:
            killed_runs[version] = path
            continue
        history.finish_commit(run)
        assert (run.find_current_directory(), read_version(run)) == (
            path,
            expected_versions[version],
        )
    assert int(path.name) >= 20
    for version in 1, 2:  # The kills just before and just after the commit.
        retried_path = killed_runs[version]
        assert grow(retried_path, **ADDITIONS) == retried_path / "export/2"
        assert (
            RunFolder(retried_path).load_graph().fingerprint()
            == copied_run.load_graph().fingerprint()
        )


def test_a_failed_export_changes_nothing(copied_run, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    old_version = read_version(copied_run)
    monkeypatch.setattr("tfkg.export.saved_model.save_engine", fail)
    with pytest.raises(InputError, match="The disk is full"):
        grow(copied_run.path, removals=["e0"])
    assert read_version(copied_run) == old_version
    assert [path.name for path in copied_run.export_dir.glob("[!.]*")] == ["1"]
    assert not list(copied_run.path.rglob(".partial*"))


def test_a_backup_of_the_user_is_never_replaced_or_pruned(copied_run):
    for name in "0", "1":
        (copied_run.versions_dir / name).mkdir(parents=True)
        (copied_run.versions_dir / name / "model.keras").write_text("mine")
    with pytest.raises(InputError, match="versions/1 exists already"):
        grow(copied_run.path, triples=ADDITIONS["triples"])
    prune_versions(copied_run.path, 1)
    assert [path.read_text() for path in copied_run.versions_dir.glob("*/*")] == ["mine"] * 2


def test_a_dry_run_a_retry_and_an_empty_file_write_nothing(copied_run, graph, tmp_path):
    update = {**ADDITIONS, "removals": ["e79"]}
    original_files = read_files(copied_run)
    description = grow(copied_run.path, **update, dry_run=True)
    assert read_files(copied_run) == original_files
    messages = []
    version_dir = grow(copied_run.path, **update, say=messages.append)
    removed_count = np.sum(graph.train[:, ::2] == graph.entities.get_ids(["e79"]))
    for text in description, "\n".join(messages):
        assert "New entities  'Ada'\n" in text
        assert f"1 of {len(graph.train) + 1 - removed_count} training triples" in text
        assert f"1 of 80 entities (1.25%). Removed since: {removed_count} triples and 1 " in text
    updated_files = read_files(copied_run)
    (tmp_path / "empty.tsv").touch()
    assert grow(copied_run.path, **update) == version_dir
    assert (
        grow(copied_run.path, tmp_path / "empty.tsv", removals=tmp_path / "empty.tsv")
        == version_dir
    )
    assert read_files(copied_run) == updated_files


def test_an_open_predictor_keeps_its_version_across_pruning(copied_run, finished_run_dir):
    predictor = Predictor.from_run(copied_run.path)
    grow(copied_run.path, removals=["e0"])
    prune_versions(copied_run.path, 1)
    assert [path.name for path in copied_run.path.glob("*/[0-9]")] == ["2"]
    expected = RunFolder(finished_run_dir).load_model().entity_vectors.numpy()
    np.testing.assert_array_equal(predictor.embeddings(), expected)
    np.testing.assert_array_equal(copied_run.load_model().entity_vectors, expected[1:])
    with pytest.raises(InputError, match="has no version 1: it may have been pruned"):
        roll_back(copied_run.path)


def test_rollbacks_reach_the_highest_export_and_can_be_undone(copied_run, graph, tmp_path):
    def get_deleted_labels(version_dir):
        assert int(version_dir.name) == max(list_numbered_directories(version_dir.parent))
        labels = (version_dir / "labels").read_text().split()
        assert labels == RunFolder(path).load_graph().entities.labels.to_pylist()
        return set(graph.entities.labels.to_pylist()) - set(labels)

    for label in "e0", "e1":
        grow(copied_run.path, removals=[label])
    path = shutil.copytree(copied_run.path, tmp_path / "copy")
    assert get_deleted_labels(roll_back(path)) == {"e0"}
    assert get_deleted_labels(roll_back(path)) == set()
    assert RunFolder(path).model_path.read_bytes() == (path / "versions/1/model.keras").read_bytes()
    with pytest.raises(InputError, match="has no update to roll back"):
        roll_back(path)
    assert roll_back(path, 3) == roll_back(path, 3) == path / "export/6"
    assert get_deleted_labels(path / "export/6") == {"e0", "e1"}
    prune_versions(path, 3)
    assert history.list_earlier_versions(RunFolder(path)) == [4, 5]
    assert list_numbered_directories(path / "export") == [4, 5, 6]


def test_the_examples_of_the_docs_run(finished_run_dir, graph, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run = RunFolder(shutil.copytree(finished_run_dir, "runs/mine"))
    Path("new.tsv").write_text("e0\tknows\te70\n")
    Path("gone.tsv").write_text("e79\n")
    page = (Path(__file__).parents[2] / "docs/growth.md").read_text()
    for line in re.findall(r"^python -m (tfkg\.grow .*)", page, re.M):
        with flagsaver.flagsaver():
            flags.FLAGS(line.split())
            grow_command.main()
    assert capsys.readouterr().out.endswith(
        "nothing was written.\nruns/mine/export/2\nruns/mine/export/3\n"
    )
    written_graph = read_graph("current_graph")
    expected = {fact for fact in get_triples(graph, graph.triples) if "e79" not in fact}
    assert get_triples(written_graph, written_graph.triples) == expected | {("e0", "knows", "e70")}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], {})
    assert list_numbered_directories(run.export_dir) == [4, 5]
    assert run.load_graph().fingerprint() == graph.fingerprint()


def test_no_training_command_loses_the_updates(copied_run, graph, recipe, tmp_path, monkeypatch):
    fact = get_first_fact(graph)
    grow(copied_run.path, **ADDITIONS, removals=[fact])
    grow(copied_run.path, removals=["e79"])
    updated_files, messages = read_files(copied_run), []
    train(graph, recipe, copied_run.path, say=messages.append)
    assert "--warm_start" in messages[-1] and "--epochs" not in messages[-1]
    for changes in {"epochs": 9}, {"refit": True}, {"dim": 4}:
        with pytest.raises(InputError, match=r"has grown .*--graph=.*graph\.npz --warm_start"):
            train(graph, replace(recipe, **changes), copied_run.path)
    assert read_files(copied_run) == updated_files

    def save_source_model(run, record, *arguments, **options):
        shutil.copy(copied_run.model_path, run.model_path)
        shutil.copy(copied_run.metrics_path, run.metrics_path)

    monkeypatch.setattr("tfkg.runs.execution.execute_run", save_source_model)
    expected, source_dir = copied_run.load_graph(), copied_run.path
    for name in "first", "second":  # Each is given the original graph.
        for _ in "started", "resumed":
            train(graph, recipe, tmp_path / name, warm_start=source_dir)
        source_dir = tmp_path / name
        actual = RunFolder(source_dir).load_graph()
        assert actual.fingerprint() == expected.fingerprint()
        assert get_triples(actual, actual.negatives) == {fact}
        assert len(actual.new_entities) == 0


def test_a_run_that_release_0_1_grew_keeps_its_additions(copied_run, graph):
    """That release replaced the graph and the model in place, and recorded only `grown`."""
    grown_graph = extend_graph(graph, **ADDITIONS).mark_trained()
    grown_graph.save(copied_run.graph_path)
    copied_run.write_record(copied_run.read_record() | {"grown": True})
    assert inherit_updates(graph, copied_run)[0].fingerprint() == grown_graph.fingerprint()
    description = grow(copied_run.path, removals=["e79"], dry_run=True)
    assert "1 of 80 entities" in description
    grow(copied_run.path, removals=["e79"])
    inherited_graph, _ = inherit_updates(graph, RunFolder.open_trained(copied_run.path))
    assert inherited_graph.fingerprint() == copied_run.load_graph().fingerprint()
