"""`tfkg.train_predictor`, and the evaluation of its run on the user's triples."""

import html
import re
from types import SimpleNamespace

import pandas as pd
import pytest

import tfkg
from tfkg.cli.metrics_table import format_metrics
from tfkg.errors import InputError
from tfkg.runs import trained_predictor


@pytest.fixture(scope="module")
def run(tables, tmp_path_factory):
    """A run whose learning rate is too small to improve on its first validation."""
    messages, run_dir = [], tmp_path_factory.mktemp("notebook")
    predictor = tfkg.train_predictor(
        pd.DataFrame(tables["triples"], columns=["subject", "predicate", "object"]),
        run_dir,
        entity_names={f"e{index}": f"Name {index}" for index in range(80)},
        model="distmult",
        dim=4,
        epochs=9,
        patience=2,
        learning_rate=1e-12,
        say=messages.append,
    )
    return SimpleNamespace(predictor=predictor, messages=messages, directory=run_dir)


def test_early_stopping_is_explained_in_the_log_the_metrics_and_the_report(run):
    stage = run.predictor.metrics["stages"]["distmult"]
    assert (stage["stopped_early"], stage["epochs"], stage["planned_epochs"]) == (True, 3, 9)
    assert re.match("Stopped early, after epoch 3 of 9: .* --patience=2", stage["summary"])
    assert stage["summary"] in run.messages
    assert stage["summary"] in html.unescape((run.directory / "report.html").read_text())
    assert f"MRR {run.predictor.metrics['test']['filtered']['mrr']:.3f}" in run.messages[-1]


def test_a_file_of_names_gives_the_metrics_of_its_held_out_rows(run, tmp_path):
    graph = run.predictor.graph
    head, relation, tail = graph.test.T
    names = graph.entities.get_names
    rows = list(zip(names(head), graph.relations.get_labels(relation), names(tail), strict=True))
    trained_row = "e0", "beside", "e1"
    rows = [(*row, 1) for row in [*rows, trained_row, ("Ada", "wrote", "e2")]]
    pd.DataFrame([*rows, ("e1", "wrote", "e1", -1)]).to_csv(
        tmp_path / "mine.csv", sep=";", index=False, header=["Head", "Relation", "Tail", "Label"]
    )
    result = run.predictor.evaluate(triples=tmp_path / "mine.csv", report=tmp_path / "mine.html")
    assert result["triples"]["filtered"] == run.predictor.metrics["test"]["filtered"]
    note = (
        "Rows not ranked: 1 marked as false, 1 with an unknown or ambiguous label, 1 that the "
        "model was trained on."
    )
    assert note in format_metrics(result, "triples")
    assert note in (tmp_path / "mine.html").read_text()
    with pytest.raises(InputError, match=r"No row can be ranked.*1 that the model was trained on"):
        run.predictor.evaluate(triples=[trained_row])


def test_all_entities_as_negatives_give_the_raw_metrics(run):
    graph = run.predictor.graph
    heads, tails = (graph.entities.get_names(graph.test[:, column]) for column in (0, 2))
    names = graph.entities.names.to_pylist()
    result = run.predictor.evaluate(
        candidate_sets={
            "head": heads,
            "relation": graph.relations.get_labels(graph.test[:, 1]),
            "tail": tails,
            "tail_neg": [[name for name in names if name != tail] for tail in tails],
        }
    )
    expected = run.predictor.metrics["test"]["tail"]["raw"]
    assert result["candidate_sets"]["raw"] == pytest.approx(expected)
    assert f"{expected['mrr']:.3f}" in format_metrics(result, "candidate_sets")


def test_each_kind_of_data_gives_the_same_graph(graph, graph_dir, tables, tmp_path):
    graph.save(tmp_path / "graph.npz")
    side_tables = {name: rows for name, rows in tables.items() if name != "triples"}
    for data, arguments in [
        (graph, {}),
        (tmp_path / "graph.npz", {}),
        (str(graph_dir), {"held_out": 30}),
        (graph_dir / "triples.tsv", {"held_out": 30, **side_tables}),
        ({"train": tables["triples"]}, {"held_out": 30, **side_tables}),
    ]:
        assert trained_predictor._load_graph(data, arguments).fingerprint() == graph.fingerprint()


def test_invalid_options_are_refused_before_a_directory_is_made(graph, graph_dir, tmp_path):
    for data, options, message in [
        (graph, {"epoch": 3}, "'epoch' is not a field"),
        (graph, {"dim": 0}, "dim must be at least 1"),
        (graph, {"held_out": 3}, "built already"),
        (graph_dir, {"descriptions": {}}, "is a directory"),
    ]:
        with pytest.raises(InputError, match=message):
            tfkg.train_predictor(data, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
