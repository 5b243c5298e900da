import json
import shutil
import subprocess

import numpy as np
import pytest

from benchmarks.loopback import LOOPBACK_ONLY
from tfkg.graph import read_graph
from tfkg.runs import Recipe, RunFolder, train


@pytest.mark.parametrize(
    "indices", [(4,), pytest.param((0, 1, 2, 3, 5, 6), marks=pytest.mark.slow)], ids=str
)
def test_replicas_stay_identical_and_match_one_device(indices, run_script, graph_dir):
    assert len(run_script("mirrored", graph_dir, *indices).split()) == len(indices)


@pytest.mark.slow
def test_two_workers_resume_after_one_is_killed(run_script, graph_dir, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*LOOPBACK_ONLY, "true"]).returncode:
        pytest.skip("Workers listen on every interface, so they need a network namespace.")
    options = {
        "model": "transe",
        "dim": 4,
        "epochs": 14,
        "batch_size": 8,
        "negatives": 2,
        "patience": 0,
        "learning_rate": 0.005,
    }
    flags = [f"--graph={graph_dir}", *(f"--{name}={value}" for name, value in options.items())]
    chief_output, worker_output = json.loads(
        run_script("two_workers", tmp_path / "two", *flags, prefix=LOOPBACK_ONLY)
    )
    assert "Entities, filtered" in chief_output
    assert not worker_output

    metrics = json.loads((tmp_path / "two/metrics.json").read_text())
    assert 0 < metrics["resumed_from_epoch"] < 14
    assert [path.name for path in (tmp_path / "two/export").glob("[!.]*")] == ["1"]
    single_process_metrics = train(read_graph(graph_dir), Recipe(**options), tmp_path / "one")
    assert metrics["test"]["filtered"] == pytest.approx(
        single_process_metrics["test"]["filtered"], abs=0.03
    )
    distributed, expected = (
        RunFolder(tmp_path / name).load_model().entity_vectors for name in ("two", "one")
    )
    np.testing.assert_allclose(distributed, expected, atol=1e-3)
