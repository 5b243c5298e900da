"""Operations on flat lists of (query, entity) pairs, in TensorFlow ops that need no XLA."""

import tensorflow as tf

from tfkg.layers.algebra import Tensor

# The id in an unused position of a candidate list.
PADDING_ID = -1
_FILTER_SIZE = 2048


def pack_pairs(high: Tensor, low: Tensor) -> Tensor:
    """Packs two non-negative int32 tensors, which broadcast, into int64 keys ordered by `high`."""
    return tf.cast(high, tf.int64) * 2**32 + tf.cast(low, tf.int64)


def unpack_pairs(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Inverts `pack_pairs`."""
    return tf.cast(tf.bitwise.right_shift(keys, 32), tf.int32), tf.cast(keys, tf.int32)


def expand_ranges(starts: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Concatenates `range(start, start + size)` for each element of two int32 vectors.

    Returns:
        The index of each value's range, and the values.
    """
    # The index travels in the high bits, which is faster than `RaggedTensor.value_rowids`.
    keys = pack_pairs(tf.range(tf.size(starts)), starts)
    return unpack_pairs(tf.ragged.range(keys, keys + tf.cast(sizes, tf.int64)).values)


def find_true(mask: Tensor) -> Tensor:
    """Returns the indices of the true elements of a vector."""
    return tf.reshape(tf.where(mask), [-1])


def select_top(
    queries: Tensor, priorities: Tensor, query_count: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    """Finds each query's `k` elements of highest positive priority. A tie goes to the first.

    Args:
        queries: int32 `[n]`, the query of each element, in any order.
        priorities: float32 `[n]`.

    Returns:
        int32 `[query_count, k]` indices of elements, best first and padded with `n`; and their
        priorities, padded with 0.
    """
    positive = tf.cast(find_true(priorities > 0), tf.int32)
    # Positive floats have the order of their bits, so one integer sort orders all queries.
    bits = tf.bitcast(tf.gather(priorities, positive), tf.int32)
    keys = pack_pairs(query_count - tf.gather(queries, positive), bits)
    order = tf.gather(positive, tf.math.top_k(keys, tf.size(keys)).indices)
    counts = tf.math.unsorted_segment_sum(
        tf.ones_like(positive), tf.gather(queries, positive), query_count
    )
    positions = tf.cumsum(counts, exclusive=True)[:, None] + tf.range(k)
    positions = tf.where(tf.range(k) < counts[:, None], positions, tf.size(order))
    indices = tf.gather(tf.concat([order, [tf.size(queries)]], 0), positions)
    indices = tf.ensure_shape(indices, (None, k))
    return indices, tf.gather(tf.concat([priorities, [0.0]], 0), indices)


def gather_padded(ids: Tensor, indices: Tensor) -> Tensor:
    """Gathers `ids` at the indices of `select_top`, with `PADDING_ID` for its padding."""
    return tf.gather(tf.concat([ids, [PADDING_ID]], 0), indices)


def sum_by_pair(queries: Tensor, entities: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the distinct (query, entity) pairs of three vectors, and the sum of their values."""
    keys, segments = tf.unique(pack_pairs(queries, entities))
    return *unpack_pairs(keys), tf.math.unsorted_segment_sum(values, segments, tf.size(keys))


def get_row_indices(matrix: Tensor) -> Tensor:
    """Returns the row index of each element of a flattened `[rows, ...]` tensor."""
    shape = tf.shape(matrix)
    rows = tf.reshape(tf.range(shape[0]), [-1] + [1] * (matrix.shape.rank - 1))
    return tf.reshape(tf.broadcast_to(rows, shape), [-1])


def find_positions(lists: Tensor, queries: Tensor, entities: Tensor) -> Tensor:
    """Returns each pair's index in the flattened `[query_count, width]` id lists, or else -1."""
    listed = pack_pairs(get_row_indices(lists), tf.reshape(lists, [-1]) + 1)
    keys, segments = tf.unique(tf.concat([listed, pack_pairs(queries, entities + 1)], 0))
    size = tf.size(listed)
    firsts = tf.math.unsorted_segment_min(tf.range(size), segments[:size], tf.size(keys))
    positions = tf.gather(firsts, segments[size:])
    return tf.where(positions < size, positions, -1)


def find_listed(lists: Tensor, queries: Tensor, entities: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the indices of the pairs that are in `lists`, and their `find_positions`."""

    def hash_pairs(rows: Tensor, ids: Tensor) -> Tensor:
        return rows * _FILTER_SIZE + tf.bitwise.bitwise_and(ids, _FILTER_SIZE - 1)

    # A Bloom filter of one hash rejects most pairs at a tenth of the cost of `tf.unique`.
    query_count = tf.shape(lists)[0]
    bloom_filter = tf.math.unsorted_segment_sum(
        tf.ones_like(lists),
        hash_pairs(tf.range(query_count)[:, None], lists),
        query_count * _FILTER_SIZE,
    )
    passed = find_true(tf.gather(bloom_filter, hash_pairs(queries, entities)) > 0)
    positions = find_positions(lists, tf.gather(queries, passed), tf.gather(entities, passed))
    listed = find_true(positions >= 0)
    return tf.gather(passed, listed), tf.gather(positions, listed)


def keep_distinct(lists: Tensor, excluded: Tensor, width: int) -> Tensor:
    """Returns the first `width` distinct ids of each row of `lists` that `excluded`'s row lacks.

    Args:
        lists, excluded: Padded `[query_count, n]` and `[query_count, m]` ids.
    """
    joined = tf.concat([excluded, lists], axis=1)
    ids = tf.reshape(joined, [-1])
    keys, segments = tf.unique(pack_pairs(get_row_indices(joined), ids + 1))
    indices = tf.range(tf.size(ids))
    firsts = tf.gather(tf.math.unsorted_segment_min(indices, segments, tf.size(keys)), segments)
    is_kept = tf.reshape((firsts == indices) & (ids != PADDING_ID), tf.shape(joined))
    flags, columns = tf.math.top_k(tf.cast(is_kept[:, excluded.shape[1] :], tf.int32), width)
    kept = tf.where(flags > 0, tf.gather(lists, columns, batch_dims=1), PADDING_ID)
    return tf.ensure_shape(kept, (None, width))
