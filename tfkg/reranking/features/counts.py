"""Features of how often the anchor and a candidate occur in the training split."""

import numpy as np
import tensorflow as tf

from tfkg.inference.tensors import gather_rows
from tfkg.layers.algebra import Tensor
from tfkg.reranking.adjacency import Adjacency


def compute_slot_statistics(adjacency: Adjacency, slot_count: int) -> np.ndarray:
    """Returns `[slots, 3]`: the logs of a slot's triple count and of its fan-out both ways."""
    slots = adjacency.group_keys[:-1] >> 32
    sizes = np.bincount(slots, adjacency.group_sizes[:-1], slot_count) + 1
    fanouts = sizes / (np.bincount(slots, minlength=slot_count) + 1)
    statistics = sizes, fanouts, fanouts[np.arange(slot_count) ^ 1]
    return np.log(np.stack(statistics, axis=1), dtype=np.float32)


def compute_count_features(
    adjacency: Adjacency,
    slot_statistics: Tensor,
    anchors: Tensor,
    slots: Tensor,
    candidates: Tensor,
) -> list[Tensor]:
    """Describes `[query_count, n]` candidates of `[query_count]` queries."""
    anchors, slots = anchors[:, None], slots[:, None]
    features = [
        tf.cast(candidates == anchors, tf.float32),
        *tf.unstack(gather_rows(slot_statistics, slots), axis=-1),
    ]
    for entities, own_slots in ((anchors, slots), (candidates, slots ^ 1)):
        answer_counts = adjacency.count_answers(entities, own_slots)
        features += [
            tf.sign(answer_counts),
            tf.math.log1p(answer_counts),
            tf.math.log1p(adjacency.count_answers(entities, own_slots ^ 1)),
            tf.math.log1p(adjacency.get_degrees(entities)),
        ]
    return features
