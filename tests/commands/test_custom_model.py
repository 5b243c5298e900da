"""The custom model of docs/models.md, with its code and commands taken from that page."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

PAGE = (Path(__file__).parents[2] / "docs/models.md").read_text()
SECTION = PAGE.partition("\n## A custom model\n")[2]
MODULE_SOURCE, SCRIPT_SOURCE = re.findall(r"^```python\n(.*?)^```", SECTION, re.M | re.S)
COMMANDS = re.findall(r"^python -m tfkg\.(.*)", SECTION, re.M)
SAVE_WEIGHTS = """
import numpy as np
from tfkg.runs import RunFolder

model = RunFolder("runs/diagonal").load_model()
np.savez("weights.npz", **{weight.name: weight.numpy() for weight in model.weights})
"""


@pytest.fixture(scope="module")
def project_dir(run_commands, graph_dir, tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    (directory / "my_model.py").write_text(MODULE_SOURCE)
    (directory / "my_graph").symlink_to(graph_dir)
    (directory / "new_triples.tsv").write_text("Ada\twrote\te2\nAda\twrote\te6\n")
    assert [line.split()[0] for line in COMMANDS] == ["train", "grow"]
    for result in run_commands(COMMANDS, cwd=directory, preload_tensorflow=True):
        assert result.returncode == 0, result.stderr
    return directory


def test_the_documented_model_trains_reports_and_serves_its_formula(project_dir, run_python):
    import tensorflow as tf

    from tfkg.graph import Graph

    result = run_python("-c", SCRIPT_SOURCE + SAVE_WEIGHTS, cwd=project_dir)
    assert result.returncode == 0, result.stderr
    run_dir = project_dir / "runs/diagonal"
    metrics = json.loads((run_dir / "metrics.json").read_text())["test"]
    assert metrics["filtered"]["mrr"] > 1.5 * metrics["baseline"]["filtered"]["mrr"]
    assert float(result.stdout) == pytest.approx(metrics["filtered"]["mrr"], abs=0.1)
    assert "diagonal_transr" in (run_dir / "report.html").read_text()

    graph = Graph.load(run_dir / "graph.npz")
    heads, relations, tails = graph.train.T
    with np.load(project_dir / "weights.npz") as weights:
        differences = weights["entity_vectors"][heads] - weights["entity_vectors"][tails]
        scaled_differences = (1 + weights["relation_scales"][relations]) * differences
        residuals = scaled_differences + weights["relation_vectors"][relations]
    outputs = tf.saved_model.load(run_dir / "export/2").signatures["score"](
        head=tf.constant(graph.entities.get_labels(heads)),
        relation=tf.constant(graph.relations.get_labels(relations)),
        tail=tf.constant(graph.entities.get_labels(tails)),
    )
    np.testing.assert_allclose(outputs["score"], -np.linalg.norm(residuals, axis=1), atol=1e-3)


def test_a_run_directory_cannot_choose_a_module_to_import(project_dir, run_commands, tmp_path):
    run_dir = shutil.copytree(project_dir / "runs/diagonal", tmp_path / "run")
    for name in ("my_model", "diagonal_transr"):
        (tmp_path / f"{name}.py").write_text("open('imported', 'w').close()")
    (tmp_path / "edited.cfg").write_text(
        (run_dir / "flags.cfg").read_text() + "--model_module=my_model\n"
    )
    lines = [
        "train --flagfile=edited.cfg",
        "train --flagfile=run/flags.cfg",
        "evaluate --run_dir=run",
        "export --run_dir=run",
        "predict --run_dir=run --head=e0 --relation=wrote",
        "grow --run_dir=run --additions=new_triples.tsv",
    ]
    edited_result, *results = run_commands(lines, cwd=tmp_path)
    assert "not accepted in a flagfile" in edited_result.stderr
    for result in results:
        assert result.returncode == 1
        assert re.search("'diagonal_transr' is not registered.*--model_module", result.stderr)
    assert not (tmp_path / "imported").exists()
