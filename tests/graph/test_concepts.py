"""Linking concepts, restricting a graph to them, and extending a graph."""

import numpy as np
import pytest

from tests.graph.table_files import format_tsv, get_suggested_options, write_file
from tfkg.errors import InputError
from tfkg.graph import (
    build_graph,
    concepts,
    concepts_from_types,
    extend_graph,
    link_concepts,
    read_additions,
    restrict_to_concepts,
)

TABLES = {
    "train": [("q1", "in", "q2"), ("q2", "near", "q3"), ("q3", "in", "q4"), ("q1", "in", "q4")],
    "test": [("q4", "in", "q1"), ("q2", "in", "q4")],
    "test_negatives": [("q3", "in", "q1")],
    "entity_names": {"q1": "New_York", "q2": "Caf\u00e9", "q3": "Paris", "q4": "PARIS"},
    "entity_types": [("q1", "/place/city"), ("q4", "/place/city")],
    "descriptions": {"q4": "Fourth"},
    "entity_classes": [("q1", "x", "train"), ("q2", "x", "train"), ("q4", "y", "test")],
}
ROWS = [("city", "new  york", 5), ("city", "paris", 2), ("city", "q3", 1), ("city", "oslo", 9)]
LINKED_COUNTS = {("q1", "city"): 5, ("q3", "city"): 3, ("q4", "city"): 2}


@pytest.fixture
def graph():
    return build_graph(**TABLES)


def get_counts(graph):
    counts = graph.concepts.counts.tocoo()
    labels = graph.entities.get_labels(counts.row), graph.concepts.vocabulary.get_labels(counts.col)
    return dict(zip(zip(*labels, strict=True), counts.data.tolist(), strict=True))


def write_rows(path, rows):
    return write_file(path, format_tsv(rows))


def test_instances_link_by_label_or_by_name(graph):
    linked = link_concepts(graph, ROWS)
    assert get_counts(linked) == LINKED_COUNTS
    assert "1, on 3 entities (75.0%)" in linked.summary()
    assert get_counts(link_concepts(linked, [("shop", "CAFE\u0301")])) == {("q2", "shop"): 1}


def test_streaming_changes_nothing(graph, tmp_path, monkeypatch):
    monkeypatch.setattr(concepts, "_MIN_BATCH_ROW_COUNT", 50)
    monkeypatch.setattr("tfkg.graph.io.delimited._BLOCK_BYTES", 256)
    linked = link_concepts(graph, write_rows(tmp_path / "c.tsv", ROWS * 100))
    assert get_counts(linked) == {pair: 100 * count for pair, count in LINKED_COUNTS.items()}
    with pytest.raises(InputError, match=r"line 401: the count must be.*'-1'"):
        link_concepts(graph, write_rows(tmp_path / "c.tsv", [*ROWS * 100, ("a", "b", -1)]))


def test_a_header_decides_the_order_and_a_swap_without_one_is_refused(graph, tmp_path):
    swapped = [(instance, concept, count) for concept, instance, count in ROWS]
    path = write_rows(tmp_path / "c.tsv", [("Instance", "Concept", "Score"), *swapped])
    assert get_counts(link_concepts(graph, path)) == LINKED_COUNTS
    write_rows(path, swapped)
    options = get_suggested_options(lambda: link_concepts(graph, path), "may be swapped")
    assert get_counts(link_concepts(graph, path, **options)) == LINKED_COUNTS
    assert get_counts(link_concepts(graph, swapped, columns=[2, 1, 3])) == LINKED_COUNTS


def test_a_swap_is_refused_where_the_entities_are_general_words(tmp_path):
    graph = build_graph(train=[("animal", "eats", "plant")])
    rows = [("cat", "animal"), ("dog", "animal"), ("oak", "plant"), ("ore", "rock")]
    with pytest.raises(InputError, match="may be swapped"):
        link_concepts(graph, write_rows(tmp_path / "c.tsv", [*rows, ("a", "b"), ("c", "d")]))


def test_a_count_that_may_be_thousands_is_refused(graph, tmp_path):
    with pytest.raises(InputError, match=r"line 5: .*thousands"):
        link_concepts(graph, write_rows(tmp_path / "c.tsv", [*ROWS, ("city", "q1", "1.200")]))


def test_concepts_that_link_nothing_are_refused(graph):
    with pytest.raises(InputError, match="'oslo' matches no entity"):
        link_concepts(graph, [("city", "oslo")])


def test_types_serve_as_concepts(graph):
    expected = {(name, label): 1 for name in ("q1", "q4") for label in ("/place", "/place/city")}
    assert get_counts(concepts_from_types(graph)) == expected
    with pytest.raises(InputError, match="no entity types"):
        concepts_from_types(build_graph(train=TABLES["train"]))


def test_restriction_equals_building_the_smaller_graph(graph):
    restricted = restrict_to_concepts(link_concepts(graph, ROWS))
    smaller = {name: [row for row in TABLES[name] if "q2" not in row] for name in ("train", "test")}
    assert restricted.fingerprint() == build_graph(**TABLES | smaller, concepts=ROWS).fingerprint()
    assert restricted.notes["train triples removed for want of concepts"] == 2
    assert restricted.notes["relations removed for want of concepts"] == 1


def test_extension_keeps_existing_ids(graph):
    graph = link_concepts(graph, ROWS)
    extended_graph = extend_graph(
        graph,
        triples=[("a", "by", "q1"), ("q4", "in", "q1"), ("q3", "in", "q1"), ("q1", "in", "q2")],
        entity_types=[("a", "/art"), ("b", "/place/city")],
        relation_types=[("in", "/art", "/art")],
        concepts=[("art", "Mona Lisa"), ("city", "c"), ("city", "q1")],
        entity_names={"a": "mona lisa", "c": "Sea"},
    )
    assert extended_graph.entities.labels.to_pylist() == ["q1", "q2", "q3", "q4", "a", "b", "c"]
    assert extended_graph.entities.names.to_pylist()[3:] == ["PARIS", "mona lisa", "b", "Sea"]
    assert extended_graph.relations.labels.to_pylist() == ["in", "near", "by"]
    assert extended_graph.types.vocabulary.labels.to_pylist() == ["/place", "/place/city", "/art"]
    slots = extended_graph.types.of_slots.toarray()
    np.testing.assert_array_equal(
        slots[:4], np.pad(graph.types.of_slots.toarray(), [(0, 0), (0, 1)])
    )
    assert slots[4:].tolist() == [[False, False, True], [False, True, False]]
    assert get_counts(extended_graph) == LINKED_COUNTS | {("a", "art"): 1, ("c", "city"): 1}
    assert (
        len(extended_graph.train),
        len(extended_graph.test),
        len(extended_graph.test_negatives),
    ) == (7, 1, 0)
    assert extended_graph.notes["test triples removed, as they are now in train"] == 1
    assert len(extended_graph.descriptions) == extended_graph.classes.members.shape[0] == 7
    assert extend_graph(extended_graph).fingerprint() == extended_graph.fingerprint()


def test_a_general_concept_graph_adds_no_entities(graph):
    extended_graph = extend_graph(
        graph, concepts=ROWS + [("thing", f"x{i}", 1) for i in range(1000)]
    )
    assert (len(extended_graph.entities), get_counts(extended_graph)) == (4, LINKED_COUNTS)


def test_additions_come_from_a_file_or_a_directory(graph, tmp_path):
    with pytest.raises(InputError, match="nothing to add"):
        read_additions(graph, tmp_path)
    write_rows(tmp_path / "entity_types.tsv", [("b", "/place")])
    assert read_additions(graph, tmp_path).entities.labels[-1].as_py() == "b"
    path = write_rows(tmp_path / "train.tsv", [("a", "in", "q1")])
    assert len(read_additions(graph, path).entities) == 5
    assert len(read_additions(graph, tmp_path).entities) == 6


@pytest.mark.parametrize(
    ("name", "row"), [("concepts.tsv", ("oslo", "city")), ("entity_types.tsv", ("/place", "oslo"))]
)
def test_swapped_additions_do_not_become_entities(graph, tmp_path, name, row):
    write_rows(tmp_path / name, [row])
    with pytest.raises(InputError, match="has no header"):
        read_additions(link_concepts(graph, ROWS), tmp_path)
