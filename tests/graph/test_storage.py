"""The stored form of a graph, and its format versions."""

import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tfkg.errors import InputError
from tfkg.graph import Graph, build_graph, storage

VERSION_1_RUN = Path(__file__).parents[1] / "runs/stored/version_1"
RING = [(f"n{i}", f"r{j}", f"n{(i + j) % 30}") for i in range(30) for j in (1, 2, 3)]


@pytest.fixture
def full_graph():
    graph = build_graph(
        triples=[*RING, RING[0]],
        entity_types=[("n1", "/a/b")],
        entity_names={"n1": " é\n"},
        descriptions={"n2": "Two"},
        concepts=[("odd", "n1", 2.5)],
        entity_classes=[("n1", "x"), ("n2", "y")],
    )
    return replace(
        graph,
        train_negatives=np.array([[0, 0, 0]], np.int32),
        symmetric_relations=np.array([1], np.int32),
        columns={"triples": "head=from"},
    )


def serialize_graph(graph):
    graph.save(file := io.BytesIO())
    return file.getvalue()


def read_version(graph):
    return np.load(io.BytesIO(serialize_graph(graph)))["version"]


def test_saved_graph_round_trips(full_graph, tmp_path):
    full_graph.save(tmp_path / "graph")
    loaded = Graph.load(tmp_path / "graph")
    np.testing.assert_array_equal(loaded.known, full_graph.known)
    assert loaded.entities.names.equals(full_graph.entities.names)
    assert loaded.concepts.counts.sum() == 2.5
    assert loaded.train_negatives.tolist() == [[0, 0, 0]]
    assert loaded.holdout == {"split_names": ["valid", "test"], "size": None, "seed": 0}
    assert loaded.fingerprint() == full_graph.fingerprint()
    assert loaded.summary() == full_graph.summary()
    assert [path.name for path in tmp_path.iterdir()] == ["graph"]


def test_failed_save_keeps_the_previous_file(full_graph, tmp_path):
    full_graph.save(path := tmp_path / "graph.npz")
    with pytest.raises(ValueError, match="allow_pickle"):
        replace(full_graph, test=np.array([object()])).save(path)
    assert Graph.load(path).fingerprint() == full_graph.fingerprint()
    assert list(tmp_path.iterdir()) == [path]


def test_fingerprint_covers_content_and_not_diagnostics(full_graph):
    fingerprint = full_graph.fingerprint()
    for name in "train_negatives", "symmetric_relations", "test":
        emptied = replace(full_graph, **{name: getattr(full_graph, name)[:0]})
        assert emptied.fingerprint() != fingerprint
    assert replace(full_graph, descriptions=None).fingerprint() != fingerprint
    assert replace(full_graph, notes={}, columns={}, holdout={}).fingerprint() == fingerprint


def test_version_1_opens_with_its_fingerprint():
    graph = Graph.load(VERSION_1_RUN / "graph.npz")
    assert graph.fingerprint() == json.loads((VERSION_1_RUN / "run.json").read_bytes())["graph"]
    assert (graph.train_negatives.shape, graph.symmetric_relations.shape) == ((0, 3), (0,))
    assert read_version(graph) == 1


@pytest.mark.parametrize("name", ["train_negatives", "symmetric_relations", "columns", "holdout"])
def test_reader_of_version_1_refuses_a_graph_with_a_newer_field(full_graph, monkeypatch, name):
    content = serialize_graph(
        replace(full_graph.build_schema(), **{name: getattr(full_graph, name)})
    )
    monkeypatch.setattr(storage, "VERSION", 1)
    with pytest.raises(InputError, match="format version 2"):
        Graph.load(io.BytesIO(content))


def test_schema_keeps_only_labels_and_types(full_graph):
    schema = Graph.load(io.BytesIO(serialize_graph(full_graph.build_schema())))
    assert (len(schema.known), schema.concepts, schema.descriptions) == (0, None, None)
    assert schema.entities.labels.equals(full_graph.entities.labels)
    assert schema.types.parents.toarray().tolist() == [[False, False], [True, False]]
    assert read_version(schema) == 1


def test_damaged_file_is_refused(full_graph):
    content = serialize_graph(full_graph)
    for damaged_content in b"", content[:-30], content.replace(b"Two", b"Too"):
        with pytest.raises(InputError, match="damaged"):
            Graph.load(io.BytesIO(damaged_content))
