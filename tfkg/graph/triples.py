"""Set operations on triples of ids."""

import math
from dataclasses import replace

import numpy as np

from tfkg.errors import InputError
from tfkg.graph.graph import Graph
from tfkg.graph.keys import MAX_KEY, SortedKeyIndex, decode_keys, deduplicate_keys, encode_keys
from tfkg.graph.mirrors import find_mirrored_triples
from tfkg.graph.notes import increment_counter

NO_TRIPLES = np.empty((0, 3), np.int32)


class TripleSets:
    """Set operations on `[n, 3]` arrays of ids, through one int64 key per triple."""

    def __init__(self, entity_count: int, relation_count: int) -> None:
        self.shape = entity_count, relation_count, entity_count
        if math.prod(self.shape) >= MAX_KEY:
            raise InputError(
                f"{entity_count:,} entities and {relation_count:,} relations exceed the limit: "
                "entities x entities x relations must be below 2^63."
            )

    def sort_triples(self, triples: np.ndarray) -> np.ndarray:
        """Returns the distinct triples, ordered by head, relation and tail."""
        return decode_keys(deduplicate_keys(self._encode_keys(triples)), self.shape)

    def drop_duplicates(self, triples: np.ndarray) -> np.ndarray:
        """Returns the first occurrence of each triple, in input order."""
        return triples[np.sort(np.unique(self._encode_keys(triples), return_index=True)[1])]

    def exclude_triples(self, triples: np.ndarray, excluded: np.ndarray) -> np.ndarray:
        """Returns the triples that are not in `excluded`, in input order."""
        if not len(triples) or not len(excluded):
            return triples
        excluded_keys = self._encode_keys(excluded)
        excluded_keys.sort()
        _, is_excluded = SortedKeyIndex(excluded_keys).search(self._encode_keys(triples))
        return triples.compress(~is_excluded, axis=0)

    def _encode_keys(self, triples: np.ndarray) -> np.ndarray:
        return encode_keys(tuple(triples.T), self.shape)


def translate_triples(triples: np.ndarray, source: Graph, target: Graph) -> np.ndarray:
    """Converts `[n, 3]` ids of `source` to those of `target`, and drops the triples it cannot."""
    if not len(triples):
        return triples
    entity_ids = target.entities.get_ids(source.entities.labels)
    return renumber_triples(triples, entity_ids, target.relations.get_ids(source.relations.labels))


def renumber_triples(
    triples: np.ndarray, entity_ids: np.ndarray, relation_ids: np.ndarray
) -> np.ndarray:
    """Maps `[n, 3]` triples through the new id of each old id, and drops those with a -1."""
    heads, relations, tails = triples.T
    renumbered = np.stack([entity_ids[heads], relation_ids[relations], entity_ids[tails]], axis=1)
    return renumbered[(renumbered >= 0).all(axis=1)]


def count_unseen_triples(graph: Graph) -> Graph:
    """Counts, in `graph.notes`, the held-out triples with an entity or relation not in train."""
    notes, train = dict(graph.notes), graph.train
    has_entity = np.zeros(len(graph.entities), bool)
    has_relation = np.zeros(len(graph.relations), bool)
    has_entity[train[:, 0]] = has_entity[train[:, 2]] = has_relation[train[:, 1]] = True
    for name, triples in ("valid", graph.valid), ("test", graph.test):
        head, relation, tail = triples.T
        reason = f"{name} triples with an entity or relation unseen in train, kept"
        notes.pop(reason, None)
        increment_counter(
            notes, reason, np.sum(~(has_entity[head] & has_relation[relation] & has_entity[tail]))
        )
    return replace(graph, notes=notes)


def count_mirrored_triples(graph: Graph) -> Graph:
    """Counts, in `graph.notes`, the triples of a given test split that have a mirror in train."""
    if not len(graph.test) or "test" in graph.holdout.get("split_names", []):
        return graph
    notes, reason = dict(graph.notes), "test triples with a mirror in train, kept"
    notes.pop(reason, None)
    increment_counter(notes, reason, find_mirrored_triples(graph.test, graph.train).sum())
    return replace(graph, notes=notes)
