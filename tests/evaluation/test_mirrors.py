"""Mirrored test triples in the metrics, and symmetric relations in the filters."""

from dataclasses import replace

import numpy as np
import pytest

from tfkg.evaluation import evaluate
from tfkg.graph import build_graph
from tfkg.models import TransE
from tfkg.prediction import Predictor
from tfkg.report.metrics_summary import get_summary_rows

PAIRS = [(f"a{i}", f"b{i}") for i in range(12)]
TRAIN = [(a, "parent", b) for a, b in PAIRS] + [(b, "child", a) for a, b in PAIRS[:8]]
TRAIN += [("a0", "wed", "a1"), ("a2", "wed", "a3")]
MIRRORED = [("b8", "child", "a8"), ("a1", "wed", "a0")]
OTHERS = [("b9", "wed", "a9"), ("a4", "parent", "b5"), ("a6", "wed", "a7")]


def test_metrics_without_mirrors_are_those_of_the_other_triples():
    graph = build_graph(train=TRAIN, test=MIRRORED + OTHERS)
    assert graph.notes["test triples with a mirror in train, kept"] == 2
    model = TransE(graph, dim=4)
    metrics = evaluate(model, graph)
    mirrored = metrics["mirrored"]
    expected = evaluate(model, replace(graph, valid=graph.test[:2], test=graph.test[2:]))
    assert mirrored == {"fraction": 0.4, "filtered_without": pytest.approx(expected["filtered"])}
    assert "mirrored" not in expected
    assert ("  without 40.0% mirrored", mirrored["filtered_without"]) in get_summary_rows(metrics)


@pytest.mark.parametrize("is_symmetric", [False, True])
def test_reversed_triple_is_offered_unless_its_relation_is_symmetric(is_symmetric):
    graph = build_graph(train=TRAIN)
    if is_symmetric:
        graph = replace(graph, symmetric_relations=np.array(graph.relations.get_ids(["wed"])))
    predictor = Predictor(TransE(graph, dim=4), graph)
    missing = predictor.missing("wed", k=1000).select(["head", "tail"]).to_pylist()
    is_offered = [
        "a0" in predictor.tails("a1", "wed", k=100)["label"].to_pylist(),
        "a1" in predictor.heads("wed", "a0", k=100)["label"].to_pylist(),
        "wed" in predictor.relations("a1", "a0")["label"].to_pylist(),
        {"head": "a1", "tail": "a0"} in missing,
        not predictor.score([("a1", "wed", "a0")])["in_graph"][0].as_py(),
    ]
    assert is_offered == [not is_symmetric] * 5
