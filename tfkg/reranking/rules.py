"""Path rules: a slot is predicted by a sequence of slots, the rule's body."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfkg.graph.keys import MAX_KEY
from tfkg.layers.algebra import Tensor
from tfkg.reranking.tables import find_keys


class Rules(NamedTuple):
    """Rules in the order of their keys. The last has `MAX_KEY` and zeros, and stands for none.

    Attributes:
        keys: int64, `slot * (slot_count + 1) ** hop_count + body`, with bodies as in `Paths`.
        confidences: The fraction of the body's endpoints that are answers, smoothed, over the
            anchors that have an answer (the PCA confidence of Galárraga et al. 2013).
        walk_confidences: The same fraction, with each endpoint weighted by its walk probability.
        supports: int32, the number of those answers among the sampled anchors.
    """

    keys: Tensor
    confidences: Tensor
    walk_confidences: Tensor
    supports: Tensor


class RuleCodec(NamedTuple):
    """Encodes rules of up to `hop_count` slots as int64 keys."""

    slot_count: int
    hop_count: int

    @property
    def body_count(self) -> int:
        return (self.slot_count + 1) ** self.hop_count

    def find_rules(self, rules: Rules, slots: Tensor, bodies: Tensor) -> Tensor:
        """Returns the index of the rule for each slot and body."""
        return find_keys(rules.keys, tf.cast(slots, tf.int64) * self.body_count + bodies)

    def decode_bodies(self, bodies: Tensor) -> Tensor:
        """Returns `[..., hop_count]` slots, right-aligned and padded with -1."""
        return bodies[..., None] // self._digit_values % (self.slot_count + 1) - 1

    def decode_keys(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the slots of NumPy keys, and their bodies as `decode_bodies` does."""
        return keys // self.body_count, self.decode_bodies(keys % self.body_count)

    def convert_rules(self, rules: Rules, source: RuleCodec) -> Rules:
        """Encodes again the NumPy rules of a graph that had fewer relations."""
        slots, bodies = source.decode_keys(rules.keys[:-1])
        keys = slots * self.body_count + (bodies + 1) @ self._digit_values
        return rules._replace(keys=np.append(keys, MAX_KEY))

    @property
    def _digit_values(self) -> np.ndarray:
        return (self.slot_count + 1) ** np.arange(self.hop_count, dtype=np.int64)[::-1]


def get_max_hop_count(slot_count: int) -> int:
    """Returns the longest body whose rules have int64 keys: 4 for up to 3,103 relations."""
    return int(math.log(MAX_KEY) / math.log(slot_count + 1)) - 1
