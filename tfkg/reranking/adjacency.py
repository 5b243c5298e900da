"""The training triples as directed edges, laid out for walks under a budget."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import sparse

from tfkg.graph import Graph
from tfkg.graph.changes import select_incident_triples
from tfkg.graph.keys import MAX_KEY
from tfkg.graph.slots import build_both_queries, count_degrees
from tfkg.inference.tensors import gather_rows
from tfkg.layers.algebra import Tensor
from tfkg.reranking.segments import PADDING_ID, pack_pairs
from tfkg.reranking.tables import find_keys, merge_keyed_tables

# A group of n edges has level 1 + ceil(log2(n)), and larger groups have the last level.
LEVEL_COUNT = 14


class Adjacency(NamedTuple):
    """Each triple as an edge from its head and an inverse edge from its tail.

    An edge leads from an anchor, through a slot, to an answer. The edges of one anchor and slot
    form a group. An anchor's edges are contiguous, with the smaller groups first, and within a
    group the answers of higher degree first.

    Attributes:
        first_edges: `[entities]`, the index of each anchor's first edge.
        level_counts: `[entities, LEVEL_COUNT]`, its number of edges up to each level.
        edge_slots, edge_answers, edge_fanouts: `[edges]`. The fan-out is the size of the group.
        group_keys: `[groups + 1]`, sorted packed (slot, anchor) pairs and `MAX_KEY`.
        group_starts, group_sizes: `[groups + 1]`, the edges of each. The last group is empty.
    """

    first_edges: Tensor
    level_counts: Tensor
    edge_slots: Tensor
    edge_answers: Tensor
    edge_fanouts: Tensor
    group_keys: Tensor
    group_starts: Tensor
    group_sizes: Tensor

    def count_answers(self, anchors: Tensor, slots: Tensor) -> Tensor:
        """Returns the float32 number of known answers of each query. The arguments broadcast."""
        groups = find_keys(self.group_keys, pack_pairs(slots, anchors))
        return tf.cast(gather_rows(self.group_sizes, groups), tf.float32)

    def get_answers(self, anchors: Tensor, slots: Tensor, count: int) -> Tensor:
        """Returns `[..., count]`: the first known answers of each query, then `PADDING_ID`."""
        groups = find_keys(self.group_keys, pack_pairs(slots, anchors))[..., None]
        exists = tf.range(count) < gather_rows(self.group_sizes, groups)
        edges = tf.where(exists, gather_rows(self.group_starts, groups) + tf.range(count), 0)
        return tf.where(exists, gather_rows(self.edge_answers, edges), PADDING_ID)

    def get_degrees(self, entities: Tensor) -> Tensor:
        return gather_rows(self.level_counts, entities)[..., -1]

    def find_slot_answers(self, slot_count: int) -> sparse.csr_array:
        """Returns float32 `[slots, entities]` from NumPy arrays: 1 for each answer of a slot."""
        starts = np.searchsorted(self.group_keys, np.arange(slot_count + 1, dtype=np.int64) << 32)
        anchors = self.group_keys[:-1].astype(np.int32)
        entries = np.ones(len(anchors), np.float32), anchors, starts.astype(np.int32)
        slot_anchors = sparse.csr_array(entries, shape=(slot_count, len(self.first_edges)))
        return slot_anchors[np.arange(slot_count) ^ 1]


class AnswerGroups(NamedTuple):
    """NumPy arrays of the groups of `Adjacency`, in the order of their slots and anchors.

    Attributes:
        answers: `[groups, entities]`, float32, which is 1 for each answer of a group.
    """

    slots: np.ndarray
    anchors: np.ndarray
    answers: sparse.csr_array

    @property
    def keys(self) -> np.ndarray:
        return (self.slots.astype(np.int64) << 32) + self.anchors

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.answers.indptr).astype(np.int32)

    def select_groups(self, indices: np.ndarray) -> AnswerGroups:
        return AnswerGroups(self.slots[indices], self.anchors[indices], self.answers[indices])


def group_answers(graph: Graph, anchor_ids: np.ndarray | None = None) -> AnswerGroups:
    """Groups the training split's answers by query, for all anchors or those in `anchor_ids`."""
    if anchor_ids is None:
        queries = build_both_queries(graph.train)
    else:
        queries = build_both_queries(select_incident_triples(graph.train, anchor_ids))
        queries = queries[np.isin(queries[:, 0], anchor_ids)]
    anchors, slots, answers = queries.T
    keys, groups = np.unique((slots.astype(np.int64) << 32) + anchors, return_inverse=True)
    entries = np.ones(len(groups), np.float32), (groups, answers)
    matrix = sparse.csr_array(entries, shape=(len(keys), len(graph.entities)))
    return AnswerGroups((keys >> 32).astype(np.int32), keys.astype(np.int32), matrix)


def build_adjacency(groups: AnswerGroups) -> Adjacency:
    """Returns NumPy arrays."""
    entity_count = groups.answers.shape[1]
    return _lay_out_edges(groups, entity_count, np.bincount(groups.answers.indices))


def patch_adjacency(adjacency: Adjacency, graph: Graph, groups: AnswerGroups) -> Adjacency:
    """Returns NumPy arrays in which the anchors of `groups` have the edges of `groups`.

    Other anchors keep the order of their answers, even if the degrees of those have changed.

    Args:
        graph: A graph that has gained entities or triples, and lost none.
        groups: All groups of each entity that has gained a triple.
    """
    entity_count, old_count = len(graph.entities), len(adjacency.first_edges)
    degrees = count_degrees(graph.train, entity_count)
    first_edges = (np.cumsum(degrees) - degrees).astype(np.int32)
    anchors, anchor_indices = np.unique(groups.anchors, return_inverse=True)
    patch = _lay_out_edges(groups._replace(anchors=anchor_indices), len(anchors), degrees)

    is_kept = np.ones(entity_count, bool)
    is_kept[anchors] = False
    old_degrees = np.diff(adjacency.first_edges, append=len(adjacency.edge_slots))
    old_mask, mask = np.repeat(is_kept[:old_count], old_degrees), np.repeat(is_kept, degrees)
    edge_tables = {}
    for name in "edge_slots", "edge_answers", "edge_fanouts":
        edge_tables[name] = table = np.empty(len(mask), getattr(patch, name).dtype)
        table[mask], table[~mask] = getattr(adjacency, name)[old_mask], getattr(patch, name)

    shifts = first_edges[:old_count] - adjacency.first_edges
    old_starts = adjacency.group_starts[:-1] + shifts[adjacency.group_keys[:-1].astype(np.int32)]
    starts = patch.group_starts[:-1] + (first_edges[anchors] - patch.first_edges)[anchor_indices]
    group_keys, (group_starts, group_sizes) = merge_keyed_tables(
        adjacency.group_keys,
        (np.pad(old_starts, (0, 1)), adjacency.group_sizes),
        np.append(groups.keys, MAX_KEY),
        (np.pad(starts, (0, 1)), patch.group_sizes),
    )
    level_counts = np.pad(adjacency.level_counts, [(0, entity_count - old_count), (0, 0)])
    level_counts[anchors] = patch.level_counts
    return Adjacency(
        first_edges=first_edges,
        level_counts=level_counts,
        **edge_tables,
        group_keys=group_keys,
        group_starts=group_starts,
        group_sizes=group_sizes,
    )


def _lay_out_edges(
    groups: AnswerGroups, anchor_count: int, answer_degrees: np.ndarray
) -> Adjacency:
    sizes = groups.sizes
    levels = np.minimum(1 + np.ceil(np.log2(sizes)).astype(int), LEVEL_COUNT - 1)
    flat_counts = np.bincount(
        groups.anchors.astype(np.int64) * LEVEL_COUNT + levels, sizes, anchor_count * LEVEL_COUNT
    )
    level_counts = flat_counts.reshape(anchor_count, LEVEL_COUNT).cumsum(axis=1)
    degrees = level_counts[:, -1].astype(np.int64)

    group_order = np.lexsort((sizes, groups.anchors))
    group_starts = np.empty(len(sizes), np.int64)
    group_starts[group_order] = np.cumsum(sizes[group_order]) - sizes[group_order]
    answers = groups.answers.indices
    edge_order = np.argsort(
        (np.repeat(group_starts, sizes) << 32) - answer_degrees[answers], kind="stable"
    )
    return Adjacency(
        first_edges=(np.cumsum(degrees) - degrees).astype(np.int32),
        level_counts=level_counts.astype(np.float32),
        edge_slots=np.repeat(groups.slots, sizes)[edge_order],
        edge_answers=answers[edge_order].astype(np.int32),
        edge_fanouts=np.repeat(sizes, sizes)[edge_order].astype(np.float32),
        group_keys=np.append(groups.keys, MAX_KEY),
        group_starts=np.append(group_starts, 0).astype(np.int32),
        group_sizes=np.append(sizes, 0).astype(np.int32),
    )
