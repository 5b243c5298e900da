"""Given splits and side tables."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfkg.errors import InputError
from tfkg.graph import build_graph
from tfkg.graph.triples import TripleSets

RING = [(f"n{i}", f"r{j}", f"n{(i + j) % 30}") for i in range(30) for j in (1, 2, 3)]
entities = st.sampled_from("abcdefg")
triples = st.lists(st.tuples(entities, st.sampled_from("pq"), entities), min_size=1, max_size=40)


def decode_triples(graph, ids):
    head, relation, tail = ids.T
    entity = graph.entities.get_labels
    return list(zip(entity(head), graph.relations.get_labels(relation), entity(tail), strict=True))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(triples, triples, triples)
def test_given_splits_lose_only_repeats_and_leaks(train, valid, test):
    graph = build_graph(train=train, valid=valid, test=test)
    assert decode_triples(graph, graph.train) == sorted(set(train))
    assert decode_triples(graph, graph.test) == [
        row for row in dict.fromkeys(test) if row not in train
    ]
    assert set(decode_triples(graph, graph.valid)) == set(valid) - set(train) - set(test)
    removed = sum(count for reason, count in graph.notes.items() if "removed" in reason)
    assert removed == len(train + valid + test) - len(graph.known)


def test_keys_are_exact_up_to_their_limit():
    last = 10**7 - 1
    ids = np.array([[last, 89_999, last], [last, 89_999, last - 1], [0, 0, 0]], np.int32)
    np.testing.assert_array_equal(TripleSets(10**7, 90_000).sort_triples(ids), ids[::-1])
    with pytest.raises(InputError, match="exceed the limit"):
        TripleSets(10**7, 100_000)


def test_unseen_entities_are_kept_but_side_tables_add_none():
    graph = build_graph(
        train=[("a", "r", "b")],
        test=[("a", "r", "c")],
        test_negatives=[("b", "r", "a"), ("a", "r", "c"), ("a", "r", "z")],
        entity_types=[("a", "T"), ("z", "U")],
        entity_names=[("b", ""), ("b", "Bee"), ("b", "Later"), ("z", "Zed")],
        descriptions={"c": "The third."},
    )
    assert graph.entities.names.to_pylist() == ["a", "Bee", "c"]
    assert graph.descriptions.to_pylist() == ["", "", "The third."]
    assert decode_triples(graph, graph.test_negatives) == [("b", "r", "a")]
    assert graph.notes["test triples with an entity or relation unseen in train, kept"] == 1
    assert "entity_types rows skipped, as their entity is not in the graph: 1" in graph.summary()
    assert json.loads(json.dumps(graph.statistics()))["typed_entities"] == 1


def test_classes_are_split_by_entity():
    rows = [(f"n{i}", name) for i in range(20) for name in ("any", f"mod{i % 2}")]
    classes = build_graph(train=RING, entity_classes=rows).classes
    assert (len(classes.train), len(classes.test), classes.members.nnz) == (18, 2, 40)
    assert not set(classes.train) & set(classes.test)

    rows = [("n1", "x", "Train"), ("n2", "x", "test")]
    graph = build_graph(train=RING, entity_classes=rows)
    assert graph.entities.get_labels(graph.classes.test) == ["n2"]
    with pytest.raises(InputError, match="'n1' is in both"):
        build_graph(train=RING, entity_classes=[*rows, ("n1", "y", "test")])
    with pytest.raises(InputError, match="row 3: the split must be train or test"):
        build_graph(train=RING, entity_classes=[*rows, ("n3", "y", "dev")])
