"""Active-set compaction: restricts a step to the triples whose loss is not zero.

Under a margin loss, nearly all triples soon have zero loss and therefore zero gradient. Scoring
them costs a fraction of differentiating them and updating their rows.
"""

import math
from typing import TypeAliasType

import tensorflow as tf

from tfkg.layers.algebra import Tensor
from tfkg.training.batch_layout import PerChunk, PerTriple, map_arrays
from tfkg.training.train_step import StepFunction
from tfkg.training.triple_batch import TripleBatch

# Early in training most triples are active. After this many overflows, an execution stops checking.
_MAX_OVERFLOWS = 3


class ActiveTripleFilter:
    """A `StepWrapper` that compacts a batch, unless its active triples overflow the compact one.

    Args:
        compute_losses: Returns a batch's `[chunks, n]` non-negative losses.
        width_fraction: The size of a compact chunk, as a fraction of `n`.
    """

    def __init__(self, compute_losses: StepFunction, *, width_fraction: float) -> None:
        self._compute_losses, self._width_fraction = compute_losses, width_fraction
        self._overflow_count = tf.Variable(0.0)

    def __call__(self, run_step: StepFunction) -> StepFunction:
        self._overflow_count.assign(0.0)

        def run_compacted_step(batch: TripleBatch) -> Tensor:
            is_active = tf.cond(
                self._overflow_count < _MAX_OVERFLOWS,
                lambda: self._compute_losses(batch) != 0,  # Unlike `> 0`, this keeps a NaN.
                lambda: batch.mask,
            )
            compacted, is_complete = compact_batch(batch, is_active, self._width_fraction)
            self._overflow_count.assign_add(tf.cast(~is_complete, tf.float32))
            return tf.cond(is_complete, lambda: run_step(compacted), lambda: run_step(batch))

        return run_compacted_step


def compact_batch(
    batch: TripleBatch, is_active: Tensor, width_fraction: float
) -> tuple[TripleBatch, Tensor]:
    """Packs the active triples into the same number of smaller chunks.

    A compact chunk takes all its triples from one original chunk, and so has that chunk's relation.

    Args:
        batch: The batch of one step.
        is_active: A `[chunks, n]` mask of the triples to keep.
        width_fraction: The size of a compact chunk, as a fraction of `n`.

    Returns:
        The compact batch, and a boolean scalar that is True if it holds every active triple.
    """
    chunk_count, size = is_active.shape
    width = math.ceil(width_fraction * size)
    running_counts = tf.cumsum(tf.cast(is_active, tf.int32), axis=1)
    required_chunks = -(-running_counts[:, -1] // width)
    positions = width * tf.cumsum(required_chunks, exclusive=True)[:, None] + running_counts - 1
    # The source indices are 1-based, so that 0 marks padding.
    sources = tf.math.unsorted_segment_sum(
        tf.reshape(tf.range(1, chunk_count * size + 1), (chunk_count, size)),
        tf.where(is_active & (positions < chunk_count * width), positions, -1),
        chunk_count * width,
    )
    sources = tf.reshape(sources, (chunk_count, width))
    triple_indices = tf.maximum(sources - 1, 0)

    def gather_active(array: Tensor, layout: TypeAliasType) -> Tensor:
        if layout is PerTriple:
            return tf.gather(tf.reshape(array, (-1, *array.shape[2:])), triple_indices)
        return tf.gather(array, triple_indices[:, 0] // size) if layout is PerChunk else array

    compacted = map_arrays(gather_active, batch)._replace(mask=sources > 0)
    return compacted, tf.reduce_sum(required_chunks) <= chunk_count
