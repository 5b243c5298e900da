import numpy as np
import pytest

from tfkg.evaluation import classify_entities
from tfkg.evaluation.entity_classification import classify_vectors
from tfkg.graph import build_graph
from tfkg.models import KEC


def build_classified_graph(tables, get_class):
    rows = [(f"e{i}", get_class(i), "test" if i % 7 == 0 else "train") for i in range(76)]
    return build_graph(**tables, entity_classes=rows)


def test_average_precision_of_a_known_ranking(tables):
    graph = build_classified_graph(tables, lambda i: f"class {i % 3}")
    members = graph.classes.members.toarray()
    assert classify_vectors(members.astype(float), graph.classes)["map_per_entity"] == 1
    # One of the 11 test entities now looks more like another class than its own.
    vectors, outlier = members.astype(float), graph.classes.test[0]
    vectors[outlier] = 0.5 * members[outlier] + np.roll(members[outlier], 1)
    result = classify_vectors(vectors, graph.classes)
    assert result["map_per_entity"] == pytest.approx(10.5 / 11)
    assert (result["classified"], len(result["by_class"])) == (11, 3)


def test_concept_vectors_are_features_too(tables):
    graph = build_classified_graph(tables, lambda i: f"class {i % 3}")
    model = KEC(graph, dim=3)
    assert classify_entities(model, graph)["map_per_entity"] < 0.9
    model.entity_semantics.assign(graph.classes.members.toarray().astype("float32"))
    assert classify_entities(model, graph)["map_per_entity"] == 1


@pytest.mark.parametrize(
    ("get_class", "leaking_input"),
    [
        (lambda i: "/art/book" if i % 3 else "other", "types"),
        (lambda i: f"renamed kind {i % 4}", "types"),
        (lambda i: f"renamed town {i // 16}", "concepts"),
        (lambda i: f"class {i % 5}", None),
    ],
)
def test_classes_given_as_input_are_marked(tables, get_class, leaking_input):
    graph = build_classified_graph(tables, get_class)
    model = KEC(graph, dim=3)
    for used in ("types", "concepts"):
        inputs = {"used_types": used == "types", "used_concepts": used == "concepts"}
        assert classify_entities(model, graph, **inputs)["classes_were_inputs"] == (
            used == leaking_input
        )
