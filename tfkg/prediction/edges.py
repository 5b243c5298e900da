"""The facts of a graph as directed edges, with lookups that can exclude one fact for each row."""

import numpy as np
from scipy import sparse

from tfkg.graph import Graph
from tfkg.graph.keys import (
    SortedKeyIndex,
    encode_keys,
    expand_ranges,
    find_run_starts,
    hash_keys,
)
from tfkg.graph.slots import HEAD, TAIL, count_degrees, encode_slot

NO_FACT = -1
_MAX_GROUP_COUNT = 32


class EdgeIndex:
    """Holds each fact of all splits as an edge from its head and an edge from its tail.

    An edge leads from an anchor, through a slot, to an answer. The edges of one anchor and slot
    form a group, in which the answers that fewer anchors share come first. Both edges of a
    symmetric relation have the same slot, and a self-loop has no edge.

    An argument `excluded` has an index of `facts` for each row, or `NO_FACT`. The result for that
    row is that of a graph without the fact.

    Attributes:
        facts: `[fact_count, 3]`. A symmetric fact that is stated in both directions occurs once.
        fact_positions: The index of each fact in `graph.triples`.
        slots, answers, fact_ids: The slot, the answer and the index in `facts` of each edge.
        inverse_groups: For each edge, the group of the same fact's other edge.
        groups: `[entity_count, slot_count]`, the id of each anchor's group for a slot.
        group_starts, group_sizes: The edges of each group. Group 0 is empty.
    """

    def __init__(self, graph: Graph) -> None:
        self.entity_count, relation_count = len(graph.entities), len(graph.relations)
        self.is_symmetric = np.isin(np.arange(relation_count), graph.symmetric_relations)
        triples = graph.triples
        self.fact_positions = np.unique(self.encode_triples(triples), return_index=True)[1]
        self.facts = triples[self.fact_positions]

        fact_ids = np.flatnonzero(self.facts[:, 0] != self.facts[:, 2]).astype(np.int32)
        heads, relations, tails = self.facts[fact_ids].T
        anchors, answers = np.append(heads, tails), np.append(tails, heads)
        slots = np.append(self.get_slots(relations, TAIL), self.get_slots(relations, HEAD))
        shape = self.entity_count, 2 * relation_count
        keys, groups, sizes = np.unique(
            encode_keys((anchors, slots), shape), return_inverse=True, return_counts=True
        )
        self.group_sizes = np.append(0, sizes)
        self.group_starts = np.cumsum(self.group_sizes) - self.group_sizes
        group_ids = np.arange(1, len(keys) + 1, dtype=np.int32)
        self.groups = sparse.csr_array((group_ids, np.divmod(keys, shape[1])), shape)

        inverse_groups = np.roll(groups, len(fact_ids)).astype(np.int32) + 1
        # The size 1 wraps around to the last position: such an answer leads to no other anchor.
        priorities = (self.group_sizes[inverse_groups] - 2).astype(np.uint32)
        pair_keys = encode_keys((anchors, answers), [self.entity_count] * 2)
        order = np.lexsort((hash_keys(pair_keys, 16), groups << 32 | priorities))
        self.slots, self.answers = slots[order], answers[order]
        self.fact_ids, self.inverse_groups = np.tile(fact_ids, 2)[order], inverse_groups[order]
        self._degrees = count_degrees(self.facts[fact_ids], self.entity_count)
        # The last column is the one that `NO_FACT` selects.
        self._fact_edges = np.full((2, len(self.facts) + 1), -1, np.int32)
        self._fact_edges[order // max(len(fact_ids), 1), self.fact_ids] = np.arange(len(order))

        self._pair_edges = np.argsort(pair_keys[order], kind="stable").astype(np.int32)
        pair_keys = pair_keys[order[self._pair_edges]]
        is_start = find_run_starts(pair_keys)
        self._pairs = SortedKeyIndex(pair_keys[is_start])
        self._pair_starts = np.append(np.flatnonzero(is_start), len(pair_keys))
        self._hash_bits = len(pair_keys).bit_length() + 3
        self._bloom_filter = np.zeros(1 << self._hash_bits, bool)
        self._bloom_filter[hash_keys(pair_keys, self._hash_bits)] = True

    def encode_triples(self, triples: np.ndarray) -> np.ndarray:
        """Returns the keys that `facts` is sorted by. A symmetric fact's directions share one."""
        heads, relations, tails = triples.T
        is_swapped = self.is_symmetric[relations] & (heads > tails)
        ends = np.where(is_swapped, tails, heads), np.where(is_swapped, heads, tails)
        sizes = len(self.is_symmetric), self.entity_count, self.entity_count
        return encode_keys((relations, *ends), sizes)

    def get_slots(self, relations: np.ndarray, side: int) -> np.ndarray:
        """Returns the slots of the edges that lead to the `side` of `relations`."""
        return encode_slot(relations, side) | self.is_symmetric[relations]

    def find_groups(self, anchors: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Returns the group of each anchor and slot, or 0."""
        return self.groups[anchors, slots] if len(anchors) else np.zeros(0, np.int32)

    def count_answers(self, groups: np.ndarray, excluded: np.ndarray) -> np.ndarray:
        """Returns the number of edges in each of `groups`."""
        sizes = self.group_sizes[groups]
        return sizes - (self._find_offsets(groups, excluded) < sizes)

    def count_edges(self, anchors: np.ndarray, excluded: np.ndarray) -> np.ndarray:
        """Returns the degree of each of `anchors`."""
        is_incident = (self.facts[excluded, ::2] == anchors[:, None]).any(axis=1)
        return self._degrees[anchors] - (is_incident & (self._fact_edges[0, excluded] >= 0))

    def sample_edges(
        self, anchors: np.ndarray, excluded: np.ndarray, budget: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns `(row, edge)` arrays: the first edges of each group of each anchor.

        The groups of an anchor share `budget` equally, and each gets at least one edge.
        """
        starts, stops = self.groups.indptr[anchors], self.groups.indptr[anchors + 1]
        rows, groups = expand_ranges(starts, np.minimum(stops, starts + _MAX_GROUP_COUNT + 1))
        sizes = self.count_answers(groups + 1, excluded[rows])
        kept = np.flatnonzero(sizes)
        kept = kept[rank_within_runs(rows[kept]) < _MAX_GROUP_COUNT]
        rows, groups, sizes = rows[kept], groups[kept] + 1, sizes[kept]
        quotas = np.maximum(budget // np.bincount(rows)[rows], 1)
        indices, offsets = expand_ranges(np.zeros_like(sizes), np.minimum(sizes, quotas))
        offsets += offsets >= self._find_offsets(groups, excluded[rows])[indices]
        return rows[indices], self.group_starts[groups][indices] + offsets

    def expand_groups(self, groups: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns `(row, edge)` arrays with the first `limit` edges of each of `groups`."""
        starts = self.group_starts[groups]
        return expand_ranges(starts, starts + np.minimum(self.group_sizes[groups], limit))

    def find_edges(
        self, anchors: np.ndarray, answers: np.ndarray, excluded: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns `(row, edge)` arrays with the edges from each anchor to its answer."""
        keys = encode_keys((anchors, answers), [self.entity_count] * 2)
        rows = np.flatnonzero(self._bloom_filter.take(hash_keys(keys, self._hash_bits)))
        pairs, is_present = self._pairs.search(keys[rows])
        starts = self._pair_starts
        indices, positions = expand_ranges(starts[pairs], starts[pairs + is_present])
        rows, edges = rows[indices], self._pair_edges[positions]
        is_kept = self.fact_ids[edges] != excluded[rows]
        return rows[is_kept], edges[is_kept]

    def _find_offsets(self, groups: np.ndarray, excluded: np.ndarray) -> np.ndarray:
        """Returns the index of the excluded edge in each group, or else at least its size."""
        offsets = self._fact_edges[:, excluded] - self.group_starts[groups]
        return offsets.view(np.uint64).min(axis=0).clip(max=2**31).view(np.int64)


def rank_within_runs(sorted_keys: np.ndarray) -> np.ndarray:
    """Returns how many keys before each one are equal to it."""
    indices = np.arange(len(sorted_keys))
    return indices - np.maximum.accumulate(indices * find_run_starts(sorted_keys))
