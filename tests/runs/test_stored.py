"""Run directories that earlier releases wrote. Add one for each format version, and change none."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import tensorflow as tf

from tfkg.artifacts.history import list_earlier_versions
from tfkg.files import read_json
from tfkg.runs import Recipe, RunFolder, evaluate_run, grow, train

STORED_DIR = Path(__file__).with_name("stored")


@pytest.mark.parametrize("name", ["version_1", "version_2"])
@pytest.mark.usefixtures("export_labels_only")
def test_a_stored_run_opens_and_continues(name, tmp_path):
    run = RunFolder(shutil.copytree(STORED_DIR / name, tmp_path / name))
    expected_metrics = read_json(run.metrics_path)["test"]["filtered"]
    assert evaluate_run(run.path)["test"]["filtered"] == pytest.approx(expected_metrics, rel=0.01)
    recipe = Recipe(**run.read_record()["recipe"])
    metrics = train(run.load_graph(), replace(recipe, epochs=recipe.epochs + 1), run.path)
    assert metrics["resumed_from_epoch"] == recipe.epochs


def test_a_stored_update_opens_and_removals_reach_the_saved_model(tmp_path):
    """The run has gained "Ada Lovelace", and lost "person359" and a fact of "person28"."""
    run = RunFolder(shutil.copytree(STORED_DIR / "version_3", tmp_path / "run"))
    assert list_earlier_versions(run) == [1]
    graph = run.load_graph()
    assert graph.entities.get_labels(graph.new_entities) == ["Ada Lovelace"]
    assert len(run.load_base_graph().train) == run.read_record()["trained"]["train"]

    negative = "person0", "lives_in", "city3"
    version_dir = grow(run.path, triples=[(*negative, -1)], removals=["Ada Lovelace"])
    contents = b"".join(path.read_bytes() for path in version_dir.rglob("*") if path.is_file())
    assert b"person358" in contents
    assert not re.findall(rb"(?i)lovelace|marylebone|person359", contents)
    signatures = tf.saved_model.load(version_dir).signatures
    heads, relations, tails = zip(("person28", "lives_in", "city20"), negative, strict=True)
    queries = {"head": heads, "k": [1000] * 2, "keep_known": [True] * 2}
    queries = {name: tf.constant(values) for name, values in queries.items()}
    tail_lists = signatures["predict_tails_with_options"](
        **queries, relation=tf.constant(relations), typed=tf.constant([False] * 2)
    )
    relation_lists = signatures["predict_relations_with_options"](
        **queries, tail=tf.constant(tails)
    )
    for lists, answers, vocabulary in (
        (tail_lists, tails, run.load_graph().entities),
        (relation_lists, relations, graph.relations),
    ):
        for labels, answer in zip(lists["labels"].numpy(), answers, strict=True):
            assert set(vocabulary.labels.to_pylist()) - set(map(bytes.decode, labels)) == {answer}


def test_a_stored_option_that_the_model_ignores_is_no_change(copied_run, graph, recipe):
    """Releases accepted `--model=tkrl --balance=0.9`, and recorded it."""
    record = copied_run.read_record()
    record["recipe"]["balance"] = 0.9
    copied_run.write_record(record)
    assert copied_run.read_recipe() == recipe
    assert train(graph, recipe, copied_run.path) == read_json(copied_run.metrics_path)
