import errno
import json
import os
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tfkg.errors import InputError
from tfkg.runs import RunFolder, evaluate_run, train


def read_files(run):
    return {path: path.read_bytes() for path in run.path.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("stride", [4, pytest.param(1, marks=pytest.mark.slow)])
def test_kills_end_in_the_weights_of_an_uninterrupted_run(stride, run_script, graph_dir, tmp_path):
    kills = run_script("kill_at_random", graph_dir, tmp_path, stride).splitlines()
    assert len(kills) == 20 // stride
    assert {kill.split()[0] for kill in kills} == {"SIGKILL", "SIGTERM", "SIGINT"}
    killed_run, reference_run = (
        RunFolder(tmp_path / "killed"),
        RunFolder(tmp_path / "uninterrupted"),
    )
    for actual, expected in zip(
        *(run.load_model().get_weights() for run in (killed_run, reference_run)), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)
    actual, expected = (
        json.loads(run.metrics_path.read_text()) for run in (killed_run, reference_run)
    )
    assert actual["test"] == expected["test"]
    assert (actual["resumed_from_epoch"], expected["resumed_from_epoch"]) == (14, 0)
    for name, stage in expected["stages"].items():
        for key in ("loss", "val_mrr"):
            assert [epoch.get(key) for epoch in actual["stages"][name]["history"]] == [
                epoch.get(key) for epoch in stage["history"]
            ]
    assert [path.name for path in killed_run.export_dir.glob("[!.]*")] == ["1"]


def test_a_finished_run_is_not_modified(copied_run, graph, recipe):
    original_files = read_files(copied_run)
    assert train(graph, recipe, copied_run.path) == json.loads(copied_run.metrics_path.read_text())
    assert read_files(copied_run) == original_files


def test_changes_are_named_and_nothing_is_overwritten(copied_run, graph, recipe):
    original_files = read_files(copied_run)
    with pytest.raises(InputError, match="--dim was 16 and is now 9; --epochs was 6 and is now 5"):
        train(graph, replace(recipe, dim=9, epochs=5), copied_run.path)
    with pytest.raises(InputError, match=r"the data has changed \(train \d+ then"):
        train(replace(graph, train=graph.train[1:]), recipe, copied_run.path)
    assert read_files(copied_run) == original_files


@pytest.mark.parametrize("name", ["model.keras", "calibration.json", "held_out_model.keras"])
def test_unrelated_files_are_not_overwritten(tmp_path, graph, recipe, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} would be overwritten"):
        train(graph, recipe, tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_a_second_writer_is_refused(copied_run, graph, recipe):
    with copied_run.acquire_lock(), pytest.raises(InputError, match="Another process"):
        train(graph, recipe, copied_run.path)


@pytest.mark.usefixtures("export_labels_only")
def test_more_epochs_continue_even_after_a_full_disk(copied_run, graph, recipe, monkeypatch):
    def write_until_disk_is_full(path, **arrays):
        path.write_bytes(b"PK")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    checkpoint_bytes = (copied_run.checkpoint_dir / "tkrl.npz").read_bytes()
    with monkeypatch.context() as patch, pytest.raises(InputError, match="The disk is full"):
        patch.setattr(
            "tfkg.artifacts.checkpoint.np",
            SimpleNamespace(savez=write_until_disk_is_full, lib=np.lib),
        )
        train(graph, replace(recipe, epochs=9), copied_run.path)
    assert (copied_run.checkpoint_dir / "tkrl.npz").read_bytes() == checkpoint_bytes

    metrics = train(graph, replace(recipe, epochs=9), copied_run.path)
    assert (metrics["resumed_from_epoch"], metrics["stages"]["tkrl"]["epochs"]) == (6, 9)
    assert sorted(path.name for path in copied_run.export_dir.glob("[!.]*")) == ["1", "2"]


@pytest.mark.parametrize("name", ["run.json", "graph.npz", "model.keras", "checkpoints/tkrl.npz"])
def test_a_truncated_file_is_named(copied_run, graph, recipe, name):
    path = copied_run.path / name
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=f"{name} is .*damaged"):
        if name.startswith("checkpoints"):
            train(graph, replace(recipe, epochs=7), copied_run.path)
        evaluate_run(copied_run.path)


def test_a_newer_format_is_named(copied_run, graph, recipe):
    np.savez(copied_run.checkpoint_dir / "tkrl.npz", format_version=2)
    with pytest.raises(InputError, match=r"tkrl\.npz has format version 2"):
        train(graph, replace(recipe, epochs=7), copied_run.path)
    copied_run.record_path.write_text('{"format_version": 99}')
    with pytest.raises(InputError, match=r"run\.json has format version 99"):
        evaluate_run(copied_run.path)


def test_opening_a_run_executes_nothing_from_it(copied_run, graph, recipe):
    import keras

    np.savez(copied_run.checkpoint_dir / "tkrl.npz", format_version=np.array({"pickled": 1}))
    with pytest.raises(InputError, match="allow_pickle"):
        train(graph, replace(recipe, epochs=7), copied_run.path)
    keras.Sequential([keras.Input((1,)), keras.layers.Lambda(lambda x: x)]).save(
        copied_run.model_path
    )
    assert zipfile.is_zipfile(copied_run.model_path)
    with pytest.raises(InputError, match="Lambda"):
        copied_run.load_model()
