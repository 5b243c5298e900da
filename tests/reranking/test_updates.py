"""A reranker's tables after an update of its graph, against tables built from scratch."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from tfkg.graph import Graph, extend_graph
from tfkg.graph.changes import compute_changes, remap_entities
from tfkg.reranking import reranker as reranker_module
from tfkg.reranking.reranker import Reranker

ADDITIONS = {
    "triples": [
        ("Ada", "works_for", "company5"),
        ("person3", "knows", "Ada"),
        ("person4", "works_for", "company6"),
        ("company7", "knows", "person9"),
    ],
    "entity_types": [("Ada", "person"), ("typed only", "city"), ("person8", "company")],
    "descriptions": [("Ada", "Fond of city7."), ("company2", "Fond of city8, or city9.")],
}


@pytest.fixture
def enable_patches(monkeypatch):
    monkeypatch.setattr(reranker_module, "_MIN_PATCHED_TRIPLE_COUNT", 0)


def list_edges(adjacency):
    """Returns the sorted edges, once through the anchors' ranges and once through the groups'."""
    degrees = adjacency.level_counts[:, -1].astype(int)
    np.testing.assert_array_equal(adjacency.first_edges, np.cumsum(degrees) - degrees)
    columns = adjacency.edge_slots, adjacency.edge_fanouts, adjacency.edge_answers
    by_anchor = sorted(zip(np.repeat(np.arange(len(degrees)), degrees), *columns, strict=True))
    groups = zip(adjacency.group_keys, adjacency.group_starts, adjacency.group_sizes, strict=True)
    by_group = [
        (key, sorted(adjacency.edge_answers[start : start + size])) for key, start, size in groups
    ]
    return by_anchor, by_group


def get_row(rows, encoder, index):
    """Returns one row's weights by key, which is independent of the order of columns."""
    columns, weights = rows.columns[index], rows.weights[index]
    return dict(zip(encoder.keys[columns[weights > 0]], weights[weights > 0], strict=True))


@pytest.mark.parametrize("tables", [["triples"], ["entity_types"], list(ADDITIONS)], ids=str)
def test_a_patch_has_the_edges_of_a_rebuild(reranker, company_graph, tables, enable_patches):
    graph = extend_graph(company_graph, **{name: ADDITIONS[name] for name in tables})
    patched, rebuilt = reranker.update_graph(graph, company_graph), reranker.update_graph(graph)
    assert patched.patched_count > rebuilt.patched_count == 0
    actual, expected = patched.evidence, rebuilt.evidence
    assert list_edges(actual.adjacency) == list_edges(expected.adjacency)
    np.testing.assert_array_equal(actual.adjacency.level_counts, expected.adjacency.level_counts)
    np.testing.assert_array_equal(actual.slot_statistics, expected.slot_statistics)
    for rows in actual.relations.rows, actual.types.rows, actual.text.documents:
        assert len(rows.columns) == len(graph.entities)


def test_a_patch_has_the_rows_and_profiles_of_a_rebuild(reranker, company_graph, enable_patches):
    graph = extend_graph(company_graph, **ADDITIONS)
    patched = reranker.update_graph(graph, company_graph).evidence
    rebuilt = reranker.update_graph(graph).evidence
    ada, company = graph.entities.get_ids(["Ada", "company5"])
    works_for = int(graph.relations.get_ids(["works_for"])[0])
    for name, field in ("relations", "rows"), ("types", "rows"), ("text", "descriptions"):
        results = []
        for tables in getattr(patched, name), getattr(rebuilt, name):
            keys = [(2 * works_for + 1 << 32) + int(ada), (2 * works_for << 32) + int(company)]
            indices = np.searchsorted(tables.profiles.keys, keys)
            assert tables.profiles.keys[indices].tolist() == keys
            results.append(
                [get_row(getattr(tables, field), tables.encoder, ada)]
                + [get_row(tables.profiles.rows, tables.encoder, index) for index in indices]
            )
        assert results[0][0]
        assert results[0] == [pytest.approx(row, abs=0.02) for row in results[1]]
    assert ada in patched.text.postings.columns[patched.text.descriptions.columns[ada, 0]]


def test_patches_give_way_to_a_rebuild(reranker, company_graph, enable_patches):
    graph, counts = company_graph, []
    for day in range(4):
        triples = [(f"person{index}", "knows", f"city{day}") for index in range(4)]
        previous_graph, graph = graph, extend_graph(graph, triples=triples)
        reranker = reranker.update_graph(graph, previous_graph)
        counts.append(reranker.patched_count)
    assert counts == [4, 8, 12, 0]  # 1% of the graph is 12 triples.


def test_a_retraction_leaves_no_trace(reranker, company_graph, enable_patches):
    graph = extend_graph(company_graph, triples=[("person1", "knows", "city1")])
    restored = reranker.update_graph(graph, company_graph).update_graph(company_graph, graph)
    tf.nest.map_structure(np.testing.assert_array_equal, vars(restored), vars(reranker))


def test_a_deletion_renumbers_and_may_empty_a_table(reranker, company_graph):
    deleted = reranker.held_out_triples[0, 0]
    kept = np.delete(np.arange(len(company_graph.entities)), deleted)
    ids = np.insert(np.arange(len(kept)), deleted, -1)
    train = remap_entities(company_graph.train, ids)
    graph = replace(
        company_graph,
        entities=company_graph.entities.select_ids(kept),
        train=train[(train >= 0).all(axis=1)],
        types=replace(company_graph.types, of_entities=company_graph.types.of_entities[kept]),
        descriptions=pa.repeat("", len(kept)).cast(pa.large_string()),
    )
    changes = compute_changes(company_graph, graph)
    assert changes.removed_triples.tolist() == train[(train < 0).any(axis=1)].tolist()
    updated = reranker.update_graph(graph, company_graph)
    assert kept[updated.held_out_triples[:, ::2]].tolist() == [
        pair for pair in reranker.held_out_triples[:, ::2].tolist() if deleted not in pair
    ]
    assert not updated.evidence.text.documents.weights.any()
    assert not len(updated.evidence.text.encoder.keys)


def test_tables_of_format_version_1_are_rebuilt(enable_patches):
    path = Path(__file__).parents[1] / "runs/stored/version_2"
    reranker, graph = Reranker.load(path / "reranker.npz"), Graph.load(path / "graph.npz")
    updated = reranker.update_graph(graph, graph).evidence
    tables = updated.feature_tables
    assert all(table.encoder for table in tables.values())
    updated = updated._replace(**{name: tables[name]._replace(encoder=None) for name in tables})
    tf.nest.map_structure(
        lambda actual, expected: (
            expected is None or np.testing.assert_allclose(actual, expected, 1e-6)
        ),
        updated,
        reranker.evidence,
    )
