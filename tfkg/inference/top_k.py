"""Finds the best entities of each query, for one batch of queries and one block at a time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfkg.inference.restriction import Restriction
from tfkg.inference.tensors import fold_range
from tfkg.layers.algebra import Tensor

BLOCK_SIZE = 16384
SCAN_BATCH_SIZE = 64
# A block consists of whole segments. That also aligns it, so TensorFlow slices it without copying.
SEGMENT_SIZE = 32

# Maps a block's index and its range of entity ids, `[start, stop)`, to `[queries, width]` scores,
# with -inf for padding and excluded entities.
type BlockFunction = Callable[[Tensor, Tensor, Tensor], Tensor]


class TopK(NamedTuple):
    """`[queries, k]` scores and ids, best first, lower id first in a tie. Padding scores -inf."""

    scores: Tensor
    ids: Tensor


class BlockLayout:
    """A partition of the entity ids into blocks of equal width. The last block ends in padding.

    Args:
        entity_count: The number of entities.
        block_size: The maximum width, before rounding up to a multiple of `SEGMENT_SIZE`.
    """

    def __init__(self, entity_count: int, block_size: int = BLOCK_SIZE) -> None:
        self.entity_count = entity_count
        self.block_count = -(-entity_count // block_size)
        self.width = -(-entity_count // (self.block_count * SEGMENT_SIZE)) * SEGMENT_SIZE

    def get_ids(self, block_index: Tensor) -> Tensor:
        """Returns the `[width]` entity ids of a block. Padding repeats the last entity."""
        return tf.minimum(block_index * self.width + tf.range(self.width), self.entity_count - 1)

    def mask_padding(self, scores: Tensor, block_index: Tensor) -> Tensor:
        """Sets the padding of a block's `[..., width]` scores to -inf."""
        is_entity = block_index * self.width + tf.range(self.width) < self.entity_count
        return tf.where(is_entity, scores, -np.inf)


def scan_blocks(
    layout: BlockLayout,
    prepare_batch: Callable[[Tensor], BlockFunction],
    *,
    query_count: Tensor,
    k: Tensor,
    groups: Tensor | None = None,
    restrictions: Sequence[Restriction] = (),
    to_logits: Callable[[Tensor], Tensor] | None = None,
) -> tuple[TopK, Tensor | None]:
    """Scores all entities for each query, and keeps the best.

    Args:
        layout: The blocks to scan.
        prepare_batch: Maps the indices of at most `SCAN_BATCH_SIZE` queries to their
            `BlockFunction`. It is called once for each query.
        query_count: The number of queries.
        k: At most the number of entities.
        groups: int32 `[queries]`. If given, the queries of a batch have equal values.
        restrictions: Those that `prepare_batch` applies. A block that they exclude is skipped.
        to_logits: An elementwise function of the scores.

    Returns:
        The top k, and the `[queries]` logsumexp of `to_logits(scores)`, or None without it.
    """
    order, starts = _plan_batches(query_count, groups)
    stops = tf.concat([starts[1:], [query_count]], 0)

    def create_empty_state(row_count: Tensor) -> list[Tensor]:
        normalizers = [tf.fill([row_count], -np.inf)] if to_logits else []
        return [tf.fill((row_count, k), -np.inf), tf.fill((row_count, k), 0), *normalizers]

    def compute_normalizers(scores: Tensor) -> list[Tensor]:
        return [tf.reduce_logsumexp(to_logits(scores), axis=1)] if to_logits else []

    def scan_batch(indices: Tensor) -> list[Tensor]:
        score_block = prepare_batch(indices)
        if layout.block_count == 1:
            scores = score_block(0, 0, layout.entity_count)
            return [*_select_top_k(scores, layout.width, k), *compute_normalizers(scores)]
        batch_restrictions = [restriction.select_queries(indices) for restriction in restrictions]

        def visit_block(block_index: Tensor, state: list[Tensor]) -> list[Tensor]:
            start = block_index * layout.width
            stop = tf.maximum(start, tf.minimum(start + layout.width, layout.entity_count))

            def merge_block() -> list[Tensor]:
                block_scores = score_block(block_index, start, stop)
                block = _select_top_k(block_scores, layout.width, k, thresholds=state[0][:, -1:])
                scores, columns = tf.math.top_k(tf.concat([state[0], block.scores], 1), k)
                ids = tf.gather(tf.concat([state[1], start + block.ids], 1), columns, batch_dims=1)
                normalizers = zip(state[2:], compute_normalizers(block_scores), strict=True)
                return [scores, ids, *(tf.reduce_logsumexp(pair, axis=0) for pair in normalizers)]

            if not restrictions:
                return merge_block()
            overlaps = [each.has_candidates(start, stop) for each in batch_restrictions]
            return tf.cond(tf.reduce_any(tf.reduce_all(overlaps, 0)), merge_block, lambda: state)

        return fold_range(visit_block, layout.block_count, create_empty_state(tf.size(indices)))

    def write_batch(batch_index: Tensor, state: list[Tensor]) -> list[Tensor]:
        indices = order[starts[batch_index] : stops[batch_index]]
        parts = zip(state, scan_batch(indices), strict=True)
        return [tf.tensor_scatter_nd_update(table, indices[:, None], rows) for table, rows in parts]

    state = fold_range(write_batch, tf.size(starts), create_empty_state(query_count))
    return TopK(*state[:2]), state[2] if to_logits else None


def select_best(scores: Tensor, ids: Tensor, k: Tensor) -> TopK:
    """Returns the best `k` of `[queries, n]` entries in any order. Their padding scores -inf."""
    order = tf.math.top_k(-ids, tf.shape(ids)[1]).indices  # Ascending ids, for ties.
    best_scores, columns = tf.math.top_k(tf.gather(scores, order, batch_dims=1), k)
    best_ids = tf.gather(ids, tf.gather(order, columns, batch_dims=1), batch_dims=1)
    return TopK(best_scores, tf.maximum(best_ids, 0))


def remove_duplicates(ids: Tensor) -> Tensor:
    """Returns padded `[queries, n]` ids in descending order, with -1 for each repetition."""
    ids = tf.math.top_k(ids, tf.shape(ids)[1]).values
    previous = tf.pad(ids, [[0, 0], [1, 0]], constant_values=-1)[:, :-1]
    return tf.where(ids == previous, -1, ids)


def _plan_batches(query_count: Tensor, groups: Tensor | None) -> tuple[Tensor, Tensor]:
    """Returns a permutation of the queries, and the index in it at which each batch starts."""
    indices = tf.range(query_count)
    if groups is None:
        return indices, indices[::SCAN_BATCH_SIZE]
    descending, order = tf.math.top_k(groups, query_count)
    index_in_group = indices - tf.searchsorted(-descending, -descending)
    return order, tf.cast(tf.where(index_in_group % SCAN_BATCH_SIZE == 0)[:, 0], tf.int32)


def _select_top_k(scores: Tensor, width: int, k: Tensor, thresholds: Tensor | None = None) -> TopK:
    """A faster `tf.math.top_k`: the best k lie in the k segments with the largest maxima.

    Args:
        thresholds: `[queries, 1]`. If given, the result may have fewer than `k` columns, and lack
            the scores that do not exceed their query's threshold.
    """
    segments = tf.reshape(scores, (-1, width // SEGMENT_SIZE, SEGMENT_SIZE))
    maxima, segment_count = tf.reduce_max(segments, axis=2), tf.minimum(k, width // SEGMENT_SIZE)
    if thresholds is not None:
        counts = tf.reduce_sum(tf.cast(maxima > thresholds, tf.int32), axis=1)
        segment_count = tf.clip_by_value(tf.reduce_max(counts), 1, segment_count)
        k = tf.minimum(k, segment_count * SEGMENT_SIZE)
    selected = tf.math.top_k(maxima, segment_count).indices
    selected = -tf.math.top_k(-selected, segment_count).values  # Ascending ids, for ties.
    shortlist = tf.gather(segments, selected, batch_dims=1)
    scores, columns = tf.math.top_k(tf.reshape(shortlist, (-1, segment_count * SEGMENT_SIZE)), k)
    segment_ids = tf.gather(selected, columns // SEGMENT_SIZE, batch_dims=1)
    return TopK(scores, segment_ids * SEGMENT_SIZE + columns % SEGMENT_SIZE)
