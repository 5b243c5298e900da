"""Restricts each query's candidates to a set of entities, such as the members of a type."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfkg.inference.sorted_index import TensorKeyIndex
from tfkg.layers.algebra import Tensor

# The set id of a query that may list any entity.
UNRESTRICTED = -1


class Restriction(NamedTuple):
    """The set of entities that each query may list.

    Attributes:
        sets: Holds the (set, entity) pairs.
        set_ids: int32 `[queries]`: each query's set, or `UNRESTRICTED`.
    """

    sets: TensorKeyIndex
    set_ids: Tensor

    @classmethod
    def from_members(cls, members: Tensor, entity_count: int, query_count: Tensor) -> Restriction:
        """Restricts every query to `members`, a sorted int32 vector of distinct entity ids."""
        sets = TensorKeyIndex(tf.concat([members, [entity_count]], 0), entity_count)
        return cls(sets, tf.zeros([query_count], tf.int32))

    def select_queries(self, indices: Tensor) -> Restriction:
        """Returns the restriction of the queries at `indices`."""
        return self._replace(set_ids=tf.gather(self.set_ids, indices))

    def is_candidate(self, entities: Tensor) -> Tensor:
        """Returns whether each of `[queries, n]` entities is in its query's set."""
        set_ids = self.set_ids[:, None]
        return self.sets.contains(set_ids, entities) | (set_ids == UNRESTRICTED)

    def has_candidates(self, start: Tensor, stop: Tensor) -> Tensor:
        """Returns whether each query's set has an entity in `[start, stop)`."""
        begins, ends = self.sets.find_ranges(self.set_ids, start, stop)
        return (ends > begins) | (self.set_ids == UNRESTRICTED)

    def mask_block(self, scores: Tensor, start: Tensor, stop: Tensor) -> Tensor:
        """Sets non-members to -inf in `[queries, width]` scores of entities `[start, stop)`."""

        def apply_mask() -> Tensor:
            set_ids, rows = tf.unique(self.set_ids)
            cells = self.sets.list_columns(set_ids, start, stop)
            shape = tf.size(set_ids), tf.shape(scores)[1]
            is_member = tf.scatter_nd(cells, tf.ones_like(cells[:, 0]), shape) > 0
            is_member |= (set_ids == UNRESTRICTED)[:, None]
            return tf.where(tf.gather(is_member, rows), scores, -np.inf)

        return tf.cond(tf.reduce_any(self.set_ids != UNRESTRICTED), apply_mask, lambda: scores)
