"""Filters that exclude known triples, and entities of the wrong type, from a list."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfkg.graph import Graph, slot_constraints
from tfkg.graph.index import AnswerIndex
from tfkg.graph.matrices import count_row_entries
from tfkg.inference.restriction import UNRESTRICTED, Restriction
from tfkg.inference.sorted_index import TensorKeyIndex
from tfkg.layers.algebra import Tensor


class KnownTripleFilter:
    """Excludes known triples, false ones, and self-loops in a relation that has none in train.

    Args:
        graph: Gives the vocabulary sizes and the training split.
        known: The `[n, 3]` triples to exclude, besides `graph.train_negatives`. By default all
            splits of `graph` are known, and all of `graph.negatives` are excluded as false.
    """

    def __init__(self, graph: Graph, known: np.ndarray | None = None) -> None:
        self._entity_count, relation_count = len(graph.entities), len(graph.relations)

        def build_index(triples: np.ndarray) -> TensorKeyIndex:
            index = AnswerIndex.for_entity_queries(triples, self._entity_count, relation_count)
            return TensorKeyIndex(index.keys, self._entity_count)

        self._index = build_index(graph.known if known is None else known)
        negatives = (
            graph.negatives if known is None else graph.add_reversed_triples(graph.train_negatives)
        )
        self._negative_index = build_index(negatives) if len(negatives) else None
        heads, relations, tails = graph.train.T
        has_loops = np.isin(range(relation_count), relations[heads == tails])
        self._excludes_loops = np.repeat(~has_loops, 2)

    def is_known(self, anchors: Tensor, slots: Tensor, answers: Tensor) -> Tensor:
        """Returns whether each triple is known. The arguments broadcast."""
        return self._index.contains(self._encode_queries(anchors, slots), answers)

    def is_candidate(self, anchors: Tensor, slots: Tensor, answers: Tensor) -> Tensor:
        """Returns whether each triple passes the filter. The arguments broadcast."""
        triples = anchors, slots, answers
        is_excluded = self.is_known(*triples) | self.is_excluded_self_loop(*triples)
        return ~(is_excluded | self.is_negative(*triples))

    def is_negative(self, anchors: Tensor, slots: Tensor, answers: Tensor) -> Tensor:
        """Returns whether each triple is retracted or given as false. The result broadcasts."""
        if self._negative_index is None:
            return tf.constant(False)
        return self._negative_index.contains(self._encode_queries(anchors, slots), answers)

    def is_excluded_self_loop(self, anchors: Tensor, slots: Tensor, answers: Tensor) -> Tensor:
        """Returns whether each triple is a self-loop in a relation that has none in train."""
        return (anchors == answers) & tf.gather(self._excludes_loops, slots)

    def count_answers(self, anchors: Tensor, slots: Tensor) -> Tensor:
        """Returns the number of known answers of each query. The arguments broadcast."""
        rows = self._encode_queries(anchors, slots)
        return tf.reshape(self._index.count_columns(tf.reshape(rows, [-1])), tf.shape(rows))

    def get_excluded_indices(
        self, anchors: Tensor, slots: Tensor, start: Tensor, stop: Tensor
    ) -> Tensor:
        """Returns `[m, 2]` (query index, `answer - start`) for answers in `[start, stop)`."""
        known = self._index.list_columns(self._encode_queries(anchors, slots), start, stop)
        loops = get_self_indices(anchors, start, stop, tf.gather(self._excludes_loops, slots))
        return tf.concat([known, loops], 0)

    def mask_negatives(
        self, scores: Tensor, anchors: Tensor, slots: Tensor, start: Tensor, stop: Tensor
    ) -> Tensor:
        """Sets false triples to -inf in `[queries, width]` scores of entities `[start, stop)`."""
        if self._negative_index is None:
            return scores
        rows = self._encode_queries(anchors, slots)
        return mask_cells(scores, self._negative_index.list_columns(rows, start, stop))

    def _encode_queries(self, anchors: Tensor, slots: Tensor) -> Tensor:
        return tf.cast(slots, tf.int64) * self._entity_count + tf.cast(anchors, tf.int64)


class TypeFilter:
    """Excludes the entities outside a slot's types, as type-constrained evaluation defines them."""

    def __init__(self, graph: Graph) -> None:
        self._constraints = constraints = slot_constraints(graph)
        # A set that holds every entity is not indexed.
        is_proper_subset = count_row_entries(constraints.members) < len(graph.entities)
        set_ids = np.where(is_proper_subset, np.cumsum(is_proper_subset) - 1, UNRESTRICTED)
        self._set_of_slot = set_ids.astype(np.int32)[constraints.set_of_slot]
        self._index = TensorKeyIndex.from_matrix(
            constraints.members[np.flatnonzero(is_proper_subset)]
        )

    def get_members(self, slot: int) -> np.ndarray:
        """Returns the ids of the entities that satisfy the types of `slot`."""
        return self._constraints.members[[self._constraints.set_of_slot[slot]]].indices

    def create_restriction(self, slots: Tensor, is_enabled: Tensor) -> Restriction:
        """Restricts the `[queries]` slots where `is_enabled` to the entities of their types."""
        set_ids = tf.where(is_enabled, tf.gather(self._set_of_slot, slots), UNRESTRICTED)
        return Restriction(self._index, set_ids)


@dataclass(frozen=True)
class CandidateFilter:
    """The exclusions of one batch of queries.

    Attributes:
        known_filter: Applies to every query. Where `keep_known`, it excludes false triples only.
        anchors, slots: int32 `[queries]`.
        keep_known: Boolean `[queries]`, or None for all false.
        restrictions: Each one applies to every query.
    """

    known_filter: KnownTripleFilter
    anchors: Tensor
    slots: Tensor
    keep_known: Tensor | None = None
    restrictions: tuple[Restriction, ...] = ()

    def select_queries(self, indices: Tensor) -> CandidateFilter:
        """Returns the filter of the queries at `indices`."""
        return CandidateFilter(
            self.known_filter,
            tf.gather(self.anchors, indices),
            tf.gather(self.slots, indices),
            None if self.keep_known is None else tf.gather(self.keep_known, indices),
            tuple(restriction.select_queries(indices) for restriction in self.restrictions),
        )

    def is_candidate(self, entities: Tensor) -> Tensor:
        """Returns whether each of `[queries, n]` entities passes its query's filter."""
        anchors, slots = self.anchors[:, None], self.slots[:, None]
        passes = self.known_filter.is_candidate(anchors, slots, entities)
        if self.keep_known is not None:
            is_negative = self.known_filter.is_negative(anchors, slots, entities)
            passes |= self.keep_known[:, None] & ~is_negative
        for restriction in self.restrictions:
            passes &= restriction.is_candidate(entities)
        return passes

    def mask_block(self, scores: Tensor, start: Tensor, stop: Tensor) -> Tensor:
        """Sets excluded cells to -inf in `[queries, width]` scores of entities `[start, stop)`."""
        indices = self.known_filter.get_excluded_indices(self.anchors, self.slots, start, stop)
        if self.keep_known is not None:
            indices = tf.gather_nd(indices, tf.where(~tf.gather(self.keep_known, indices[:, 0])))
        scores = mask_cells(scores, indices)
        scores = self.known_filter.mask_negatives(scores, self.anchors, self.slots, start, stop)
        for restriction in self.restrictions:
            scores = restriction.mask_block(scores, start, stop)
        return scores


def mask_cells(scores: Tensor, indices: Tensor) -> Tensor:
    """Sets the cells of `scores` at `[n, 2]` indices to -inf."""
    return tf.tensor_scatter_nd_update(scores, indices, tf.fill(tf.shape(indices)[:1], -np.inf))


def get_self_indices(
    entities: Tensor, start: Tensor, stop: Tensor, is_enabled: Tensor = True
) -> Tensor:
    """Returns `[n, 2]` (index, `entity - start`) for the enabled entities in `[start, stop)`."""
    indices = tf.cast(tf.where((entities >= start) & (entities < stop) & is_enabled), tf.int32)
    return tf.concat([indices, tf.gather(entities, indices) - start], axis=1)
