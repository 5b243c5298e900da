"""Retracts facts and deletes entities."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from tfkg.graph.graph import SPLITS, Graph
from tfkg.graph.notes import increment_counter
from tfkg.graph.restriction import select_subgraph
from tfkg.graph.triples import TripleSets


def retract_triples(graph: Graph, triples: np.ndarray) -> Graph:
    """Returns the graph in which `[n, 3]` triples are in no split, and are negatives."""
    if not len(triples):
        return graph
    sets, notes = TripleSets(len(graph.entities), len(graph.relations)), dict(graph.notes)
    triples = sets.sort_triples(triples)
    absent_count = len(sets.exclude_triples(triples, graph.known))
    increment_counter(notes, "triples that were no facts, recorded as false", absent_count)
    triples = graph.add_reversed_triples(triples)
    splits: dict[str, Any] = {}
    for name in SPLITS:
        splits[name] = sets.exclude_triples(getattr(graph, name), triples)
        removed_count = len(getattr(graph, name)) - len(splits[name])
        increment_counter(notes, f"{name} triples retracted", removed_count)
    non_facts = sets.exclude_triples(triples, graph.triples)
    trained_facts = sets.exclude_triples(triples, np.concatenate([non_facts, graph.new_triples]))
    return replace(
        graph,
        **splits,
        train_negatives=sets.sort_triples(np.concatenate([graph.train_negatives, triples])),
        new_triples=sets.exclude_triples(graph.new_triples, triples),
        retracted_triples=np.concatenate([graph.retracted_triples, trained_facts]),
        notes=notes,
    )


def delete_entities(graph: Graph, ids: np.ndarray) -> Graph:
    """Returns the graph without the entities `ids`, their triples, types and text.

    The other entities keep their order. Relations, types and concepts keep their ids. Only hashes
    of the deleted labels and names remain.
    """
    if not len(ids):
        return graph
    kept_ids = np.delete(np.arange(len(graph.entities)), ids)
    subgraph = select_subgraph(
        graph, kept_ids, np.arange(len(graph.relations)), reason="removed with a deleted entity"
    )
    notes = dict(subgraph.notes)
    increment_counter(notes, "entities deleted", len(graph.entities) - len(kept_ids))
    deleted = graph.entities.select_ids(ids)
    hashes = [hash_texts(deleted.labels, "label"), hash_texts(deleted.names, "name")]
    all_hashes = np.unique(np.concatenate([graph.deleted_label_hashes, *hashes]))
    return replace(subgraph, deleted_label_hashes=all_hashes, notes=notes)


def hash_texts(texts: pa.Array, kind: str) -> np.ndarray:
    """Returns uint64 hashes for `Graph.deleted_label_hashes`. `kind` is "label" or "name"."""
    digests = (
        hashlib.blake2b(text.encode(), digest_size=8, person=kind.encode()).digest()
        for text in texts.to_pylist()
    )
    return np.frombuffer(b"".join(digests), "<u8")
