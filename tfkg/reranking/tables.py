"""Sparse matrices as padded arrays, whose rows cost the same to read whatever their length."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import sparse

from tfkg.graph.keys import SortedKeyIndex
from tfkg.graph.matrices import count_row_entries
from tfkg.inference.tensors import gather_rows
from tfkg.layers.algebra import Tensor

# Bounds each table at 64 MiB, by narrowing its rows or by dropping some.
MAX_TABLE_ENTRIES = 2**23


class PaddedRows(NamedTuple):
    """`[rows, width]` int32 columns and float32 weights. Padding has column 0 and weight 0."""

    columns: Tensor
    weights: Tensor

    def get_rows(self, rows: Tensor) -> PaddedRows:
        return gather_rows(self, rows)

    @property
    def width(self) -> int:
        return self.columns.shape[1]

    def to_matrix(self, column_count: int) -> sparse.csr_array:
        """Returns NumPy rows as a sparse matrix, whose indices are not sorted."""
        starts = np.arange(0, self.columns.size + 1, self.width, dtype=np.int32)
        entries = self.weights.ravel(), self.columns.ravel(), starts
        matrix = sparse.csr_array(entries, shape=(len(self.columns), column_count), copy=True)
        matrix.eliminate_zeros()
        return matrix

    def replace_rows(self, indices: np.ndarray, rows: PaddedRows) -> PaddedRows:
        """Returns a NumPy copy with `rows` at `indices`, which may lie past the last row."""
        extra_count = max(indices.max(initial=0) + 1 - len(self.columns), 0)
        columns, weights = (np.pad(table, [(0, extra_count), (0, 0)]) for table in self)
        columns[indices], weights[indices] = rows
        return PaddedRows(columns, weights)


class KeyedRows(NamedTuple):
    """Rows found by sorted int64 keys. The last key is `MAX_KEY`, and the last row is empty."""

    keys: Tensor
    rows: PaddedRows

    def lookup(self, keys: Tensor) -> PaddedRows:
        """Returns the row of each key, which is empty where there is none."""
        return self.rows.get_rows(find_keys(self.keys, keys))

    def merge_rows(self, other: KeyedRows) -> KeyedRows:
        """Returns the NumPy rows of both, and that of `other` where they share a key."""
        keys, tables = merge_keyed_tables(self.keys, self.rows, other.keys, other.rows)
        return KeyedRows(keys, PaddedRows(*tables))


def merge_keyed_tables(
    keys: np.ndarray,
    tables: Sequence[np.ndarray],
    new_keys: np.ndarray,
    new_tables: Sequence[np.ndarray],
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Inserts or overwrites the rows of `new_keys` in copies of parallel `tables`.

    Args:
        keys, new_keys: Sorted int64 keys that end with `MAX_KEY`, one for each row.
    """
    indices, is_present = SortedKeyIndex(keys[:-1]).search(new_keys)
    merged_keys = np.insert(keys, indices[~is_present], new_keys[~is_present])
    source_rows = np.insert(np.arange(len(keys)), indices[~is_present], 0)
    merged_tables = [table.take(source_rows, axis=0) for table in tables]
    for table, rows in zip(merged_tables, new_tables, strict=True):
        table[np.searchsorted(merged_keys, new_keys)] = rows
    return merged_keys, merged_tables


def find_keys(sorted_keys: Tensor, keys: Tensor) -> Tensor:
    """Returns the index of each key, or else that of the final `MAX_KEY` of `sorted_keys`."""
    indices = tf.reshape(tf.searchsorted(sorted_keys, tf.reshape(keys, [-1])), tf.shape(keys))
    return tf.where(gather_rows(sorted_keys, indices) == keys, indices, sorted_keys.shape[0] - 1)


def pad_rows(
    matrix: sparse.csr_array, width: int, *, priorities: np.ndarray | None = None
) -> PaddedRows:
    """Keeps each row's `width` entries of highest priority, in that order.

    Args:
        priorities: One non-negative number for each of `matrix.data`, which is the default.
    """
    sizes = count_row_entries(matrix)
    rows = np.repeat(np.arange(len(sizes)), sizes)
    bits = np.asarray(matrix.data if priorities is None else priorities, np.float32).view(np.int32)
    order = np.argsort((rows << 32) - bits, kind="stable")
    positions = np.arange(len(rows)) - matrix.indptr[rows]
    kept = positions < width
    padded = PaddedRows(*(np.zeros((len(sizes), width), dtype) for dtype in (np.int32, np.float32)))
    for table, values in zip(padded, (matrix.indices, matrix.data), strict=True):
        table[rows[kept], positions[kept]] = values[order[kept]]
    return padded


def choose_width(matrix: sparse.csr_array, max_width: int) -> int:
    """Returns a width within `MAX_TABLE_ENTRIES` that holds 98% of the non-empty rows whole."""
    sizes = count_row_entries(matrix)
    usual_size = np.percentile(sizes[sizes > 0], 98) if sizes.any() else 1
    return int(max(1, min(max_width, usual_size, MAX_TABLE_ENTRIES // max(len(sizes), 1))))


def to_dense(rows: PaddedRows, column_count: Tensor | int) -> Tensor:
    """Sums each query's `[query_count, ..., width]` rows into `[query_count, column_count]`."""
    query_count = tf.shape(rows.columns)[0]
    dense = tf.math.unsorted_segment_sum(
        rows.weights, _offset_columns(rows.columns, column_count), query_count * column_count
    )
    return tf.reshape(dense, (query_count, column_count))


def gather_columns(dense: Tensor, columns: Tensor) -> Tensor:
    """Reads `[query_count, column_count]` vectors at each query's `[query_count, ...]` columns."""
    return tf.gather(tf.reshape(dense, [-1]), _offset_columns(columns, tf.shape(dense)[1]))


def match_rows(dense: Tensor, rows: PaddedRows) -> list[Tensor]:
    """Returns the inner product of each query's vector with its rows, and its largest term.

    Args:
        dense: `[query_count, column_count]`, not negative.
        rows: `[query_count, n, width]`.

    Returns:
        Two `[query_count, n]` tensors.
    """
    terms = gather_columns(dense, rows.columns) * rows.weights
    return [tf.reduce_sum(terms, axis=-1), tf.reduce_max(terms, axis=-1)]


def _offset_columns(columns: Tensor, column_count: Tensor | int) -> Tensor:
    offsets = tf.range(tf.shape(columns)[0]) * column_count
    return columns + tf.reshape(offsets, [-1] + [1] * (columns.shape.rank - 1))
