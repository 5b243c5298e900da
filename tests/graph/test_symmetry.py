"""Relations that are declared symmetric."""

import pytest

from tfkg.errors import InputError
from tfkg.graph import build_graph, extend_graph, read_graph, restrict_to_concepts

ROWS = [("a", "wed", "b"), ("c", "wed", "d"), ("d", "wed", "c"), ("a", "likes", "c")]
ROWS += [("e", "wed", "e"), ("e", "hates", "f")]


def decode_triples(graph, ids):
    head, relation, tail = ids.T
    entity = graph.entities.get_labels
    return list(zip(entity(head), graph.relations.get_labels(relation), entity(tail), strict=True))


def test_known_triples_include_each_absent_reverse_once():
    graph = build_graph(train=ROWS, test=[("b", "wed", "f")], symmetric_relations=["wed"])
    assert decode_triples(graph, graph.triples) == [*sorted(ROWS), ("b", "wed", "f")]
    implied = decode_triples(graph, graph.known[len(graph.triples) :])
    assert implied == [("b", "wed", "a"), ("f", "wed", "b")]
    assert "3 relations (1 declared symmetric)" in graph.summary()


def test_reversed_triple_is_not_a_negative():
    negatives = [("b", "wed", "a"), ("c", "likes", "a")]
    graph = build_graph(train=ROWS, test_negatives=negatives, symmetric_relations=["wed"])
    assert decode_triples(graph, graph.test_negatives) == negatives[1:]


@pytest.mark.parametrize("text", ["wed\n", "relation\nwed\nwed\n"])
def test_table_in_the_directory_equals_the_argument(tmp_path, text):
    (tmp_path / "triples.tsv").write_text("".join("\t".join(row) + "\n" for row in ROWS))
    expected = read_graph(tmp_path, held_out=0, symmetric_relations=["wed"])
    assert expected.relations.get_labels(expected.symmetric_relations) == ["wed"]
    (tmp_path / "symmetric_relations.tsv").write_text(text)
    assert read_graph(tmp_path, held_out=0).fingerprint() == expected.fingerprint()


def test_unknown_relation_is_refused():
    with pytest.raises(InputError, match="'wedd' matches no relation"):
        build_graph(train=ROWS, symmetric_relations=["wedd"])


def test_declaration_survives_extension_and_restriction():
    concepts = [("person", label) for label in "abcd"]
    graph = build_graph(train=ROWS, concepts=concepts, symmetric_relations=["wed", "hates"])
    restricted = restrict_to_concepts(graph)
    assert restricted.relations.get_labels(restricted.symmetric_relations) == ["wed"]
    extended = extend_graph(graph, triples=[("a", "met", "d")], symmetric_relations=["met"])
    assert extended.relations.get_labels(extended.symmetric_relations) == ["hates", "wed", "met"]
