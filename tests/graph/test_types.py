"""The hierarchy, inferred slot types and slot constraints."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfkg.errors import InputError
from tfkg.graph import build_graph, slot_constraints


def get_row_labels(matrix, vocabulary):
    return [set(vocabulary.get_labels(np.flatnonzero(row))) for row in matrix.toarray()]


def test_paths_carry_their_hierarchy_and_iris_do_not():
    stated_types = [("a", "/x/y/z"), ("a", "http://host/T"), ("b", "AC/DC")]
    types = build_graph(train=[("a", "r", "b")], entity_types=stated_types).types
    assert get_row_labels(types.compute_inherited_types(), types.vocabulary) == [
        {"/x/y/z", "/x/y", "/x", "http://host/T"},
        {"AC/DC"},
    ]


@pytest.mark.parametrize(
    ("parents", "message"),
    [
        (["AB", "BC", "CA", "DA"], "cycle.*('A' -> 'B' -> 'C'|'C' -> 'A' -> 'B')"),
        (["AA"], "cycle.*'A' -> 'A'"),
        ([(f"t{i}", f"t{i + 1}") for i in range(100)], "'t0' lies deeper than the limit"),
    ],
)
def test_a_bad_hierarchy_is_named(parents, message):
    with pytest.raises(InputError, match=message):
        build_graph(train=[("a", "r", "b")], type_parents=[tuple(pair) for pair in parents])


def list_members(type_label, count=40):
    return [f"{type_label}{i}" for i in range(count)]


PARENT_TYPES = {
    "city": "/all/place",
    "land": "/all/place",
    "lake": "/all/place",
    "poet": "/all/person",
}
PARENT_TYPES |= {
    "cook": "/all/person",
    "film": "/all/work",
    "book": "/all/work",
    "song": "/all/work",
}


@pytest.mark.parametrize(
    ("tails", "expected"),
    [
        (list_members("city"), {"/all/place/city"}),
        ([*list_members("city"), "poet0"], {"/all/place/city"}),
        (list_members("city", 10) + list_members("untyped"), {"/all/place/city"}),
        (list_members("poet") + list_members("cook"), {"/all/person"}),
        (list_members("poet") + list_members("film"), {"/all/person/poet", "/all/work/film"}),
        ([name for type_label in PARENT_TYPES for name in list_members(type_label)], {"/all"}),
        (["city0", *list_members("untyped")], set()),
    ],
)
def test_inferred_types_are_the_narrowest_few(tails, expected):
    stated_types = [
        (name, f"{path}/{type_label}")
        for type_label, path in PARENT_TYPES.items()
        for name in list_members(type_label)
    ]
    types = build_graph(
        train=[("x", "asks", tail) for tail in tails]
        + [("x", "has", name) for name, _ in stated_types],
        test=[("x", "asks", name) for name in list_members("song")],
        entity_types=stated_types,
        relation_types=[("asks", "Given", "")],
    ).types
    assert get_row_labels(types.of_slots, types.vocabulary)[:2] == [{"Given"}, expected]


def test_a_slot_that_needs_many_types_stays_untyped():
    graph = build_graph(
        train=[("x", "r", name) for name in list_members("n")],
        entity_types=[(name, f"T{i % 8}") for i, name in enumerate(list_members("n"))],
    )
    assert graph.types.of_slots.nnz == 0


entity, type_label = st.sampled_from("abcdef"), st.sampled_from("ABCD")
triples = st.lists(st.tuples(entity, st.sampled_from("pqr"), entity), max_size=8)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    triples,
    triples,
    st.lists(st.tuples(entity, type_label)),
    st.lists(st.tuples(type_label, type_label)),
)
def test_constraints_match_their_definition(train, test, stated_types, edges):
    train, stated_types = [("a", "p", "b"), *train], [("a", "A"), *stated_types]
    edges = sorted((child, parent) for child, parent in edges if child < parent)
    graph = build_graph(
        train=train,
        test=test,
        entity_types=stated_types,
        type_parents=edges,
        relation_types=[("p", "C", "D")],
    )
    all_entities = set(graph.entities.labels.to_pylist())
    entity_types = {
        name: {type_label for other, type_label in stated_types if other == name}
        for name in all_entities
    }
    for child, parent in edges:
        for type_labels in entity_types.values():
            type_labels |= {parent} if child in type_labels else set()
    slot_types = get_row_labels(graph.types.of_slots, graph.types.vocabulary)
    seen = [
        (name, slot_types[2 * graph.relations.get_ids([relation])[0] + side])
        for head, relation, tail in train
        for side, name in enumerate((head, tail))
    ]
    constraints = slot_constraints(graph)
    sets = get_row_labels(constraints.members, graph.entities)
    for slot, type_labels in enumerate(slot_types):
        expected_entities = {
            name
            for name in all_entities
            if not type_labels or entity_types[name] & type_labels or (name, type_labels) in seen
        }
        assert sets[constraints.set_of_slot[slot]] == expected_entities
    assert len(sets) == len(set(map(frozenset, slot_types)))
    assert constraints.members.has_sorted_indices
