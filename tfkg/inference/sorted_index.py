"""A set of (row, column) pairs in TensorFlow ops, searched by bisection."""

import numpy as np
import tensorflow as tf
from scipy import sparse

from tfkg.graph.matrices import count_row_entries
from tfkg.inference.tensors import create_variable, gather_rows
from tfkg.layers.algebra import Tensor


class TensorKeyIndex:
    """Holds sorted `row * column_count + column` keys and searches them. It needs no XLA.

    Args:
        keys: The sorted, distinct int32 or int64 keys, followed by a sentinel above any key.
            A NumPy array is stored in a variable.
        column_count: The number of columns.
    """

    def __init__(self, keys: np.ndarray | Tensor, column_count: int) -> None:
        self._keys = create_variable(keys) if isinstance(keys, np.ndarray) else keys
        self._column_count = column_count

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array) -> TensorKeyIndex:
        """Indexes the stored cells of `matrix`, in the order of `matrix.sorted_indices().data`."""
        matrix, (row_count, column_count) = matrix.sorted_indices(), matrix.shape
        sentinel = max(1, row_count) * column_count
        dtype = np.int32 if sentinel < np.iinfo(np.int32).max else np.int64
        row_keys = column_count * np.arange(row_count, dtype=dtype)
        keys = np.repeat(row_keys, count_row_entries(matrix)) + matrix.indices
        return cls(np.append(keys, sentinel).astype(dtype, copy=False), column_count)

    def find_pairs(self, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each pair's index among the keys, and whether the pair is present.

        `rows` and `columns` broadcast. An absent pair's index is at most that of the sentinel.
        """
        keys = self._encode_keys(rows, columns)
        indices = tf.reshape(tf.searchsorted(self._keys, tf.reshape(keys, [-1])), tf.shape(keys))
        return indices, gather_rows(self._keys, indices) == keys

    def contains(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Returns whether each pair is present. `rows` and `columns` broadcast."""
        return self.find_pairs(rows, columns)[1]

    def find_ranges(self, rows: Tensor, start: Tensor, stop: Tensor) -> list[Tensor]:
        """Returns the first and the end key index of `[n]` rows' columns in `[start, stop)`."""
        bounds = tf.concat([self._encode_keys(rows, start), self._encode_keys(rows, stop)], 0)
        return tf.split(tf.searchsorted(self._keys, bounds), 2)

    def count_columns(self, rows: Tensor) -> Tensor:
        """Returns the number of pairs in each of `[n]` rows."""
        begins, ends = self.find_ranges(rows, 0, self._column_count)
        return ends - begins

    def list_columns(self, rows: Tensor, start: Tensor, stop: Tensor) -> Tensor:
        """Returns int32 `[m, 2]` (index in `rows`, `column - start`) for `[start, stop)`."""
        key_indices = tf.ragged.range(*self.find_ranges(rows, start, stop))
        # Equal to `value_rowids`, which takes a dozen kernels.
        splits = key_indices.row_splits
        row_indices = tf.searchsorted(splits[1:], tf.range(splits[-1]), side="right")
        start_keys = tf.gather(self._encode_keys(rows, start), row_indices)
        columns = gather_rows(self._keys, key_indices.values) - start_keys
        return tf.stack([row_indices, tf.cast(columns, tf.int32)], axis=1)

    def _encode_keys(self, rows: Tensor, columns: Tensor) -> Tensor:
        dtype = self._keys.dtype
        return tf.cast(rows, dtype) * self._column_count + tf.cast(columns, dtype)
