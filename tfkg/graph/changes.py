"""The difference between two versions of a graph."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tfkg.graph.graph import Graph
from tfkg.graph.matrices import count_row_entries, resize_matrix
from tfkg.graph.triples import TripleSets
from tfkg.graph.vocabulary import Vocabulary


class GraphChanges(NamedTuple):
    """What an update changed, in the ids of the later graph.

    Attributes:
        entity_ids: The id of each entity of the earlier graph, or -1 if it was deleted.
        added_triples: `[n, 3]`, the triples that joined the training split.
        removed_triples: `[n, 3]`, those that left it, with -1 for a deleted entity.
        redescribed_entities: The sorted ids of the new entities, and of those whose types,
            concepts, name or description changed.
    """

    entity_ids: np.ndarray
    added_triples: np.ndarray
    removed_triples: np.ndarray
    redescribed_entities: np.ndarray

    @property
    def has_removals(self) -> bool:
        is_renumbered = self.entity_ids != np.arange(len(self.entity_ids))
        return bool(len(self.removed_triples) or is_renumbered.any())


def compute_changes(previous_graph: Graph, graph: Graph) -> GraphChanges:
    """Compares two versions. Entities are matched by label; all other ids must be unchanged."""
    entity_ids = match_labels(previous_graph.entities, graph.entities)
    previous_triples = remap_entities(previous_graph.train, entity_ids)
    is_deleted = (previous_triples[:, 0] < 0) | (previous_triples[:, 2] < 0)
    kept_triples = previous_triples.compress(~is_deleted, axis=0)
    sets = TripleSets(len(graph.entities), len(graph.relations))
    added_triples = sets.exclude_triples(graph.train, kept_triples)
    removed_triples = previous_triples[is_deleted]
    if len(kept_triples) + len(added_triples) > len(graph.train):
        retracted_triples = sets.exclude_triples(kept_triples, graph.train)
        removed_triples = np.concatenate([removed_triples, retracted_triples])
    redescribed_entities = _find_redescribed_entities(previous_graph, graph, entity_ids)
    return GraphChanges(entity_ids, added_triples, removed_triples, redescribed_entities)


def match_labels(source: Vocabulary, target: Vocabulary) -> np.ndarray:
    """Returns the id in `target` of each label of `source`, or -1. Appended labels need no hash."""
    if source.labels == target.labels[: len(source)]:
        return np.arange(len(source), dtype=np.int32)
    return target.get_ids(source.labels)


def remap_entities(triples: np.ndarray, entity_ids: np.ndarray) -> np.ndarray:
    """Returns `[n, 3]` triples with each head and tail replaced by its entry of `entity_ids`."""
    heads, relations, tails = triples.T
    return np.stack([entity_ids[heads], relations, entity_ids[tails]], axis=1)


def select_incident_triples(triples: np.ndarray, entities: np.ndarray) -> np.ndarray:
    """Returns the `[n, 3]` triples whose head or tail is among the ids in `entities`."""
    return triples[np.isin(triples[:, 0], entities) | np.isin(triples[:, 2], entities)]


def _find_redescribed_entities(
    previous_graph: Graph, graph: Graph, entity_ids: np.ndarray
) -> np.ndarray:
    previous_ids = np.flatnonzero(entity_ids >= 0)
    ids = entity_ids[previous_ids]
    is_equal = np.ones(len(ids), bool)
    for previous, current in zip(_get_texts(previous_graph), _get_texts(graph), strict=True):
        is_equal &= np.asarray(pc.equal(previous.take(previous_ids), current.take(ids)))
    for previous, current in zip(_get_features(previous_graph), _get_features(graph), strict=True):
        shape = len(ids), max(previous.shape[1], current.shape[1])
        differences = resize_matrix(previous[previous_ids], shape) != resize_matrix(
            current[ids], shape
        )
        is_equal &= count_row_entries(differences) == 0
    is_redescribed = np.ones(len(graph.entities), bool)
    is_redescribed[ids[is_equal]] = False
    return np.flatnonzero(is_redescribed)


def _get_texts(graph: Graph) -> tuple[pa.Array, pa.Array]:
    if graph.descriptions is None:
        return graph.entities.names, pa.repeat("", len(graph.entities))
    return graph.entities.names, graph.descriptions


def _get_features(graph: Graph) -> tuple[sparse.csr_array, sparse.csr_array]:
    no_concepts = sparse.csr_array((len(graph.entities), 0), dtype=bool)
    concepts = graph.concepts.counts > 0 if graph.concepts else no_concepts
    return graph.types.compute_inherited_types(), concepts
