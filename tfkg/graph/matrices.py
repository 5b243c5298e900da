"""Sparse boolean matrices built from pairs of ids."""

import numpy as np
from scipy import sparse


def build_boolean_matrix(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    """Returns a matrix that is true at each pair, with sorted indices and no duplicates."""
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)


def resize_matrix(matrix: sparse.csr_array, shape: tuple[int, int]) -> sparse.csr_array:
    """Returns a copy with empty rows and columns appended."""
    # `matrix.resize` takes a Python step per added row if the matrix has no rows.
    indptr = np.pad(matrix.indptr, (0, shape[0] - matrix.shape[0]), mode="edge")
    return sparse.csr_array((matrix.data, matrix.indices, indptr), shape=shape, copy=True)


def count_row_entries(matrix: sparse.csr_array) -> np.ndarray:
    """Returns the number of entries in each row."""
    return np.diff(matrix.indptr)


def count_nonempty_rows(matrix: sparse.csr_array) -> int:
    """Returns the number of rows that have an entry."""
    return int(np.count_nonzero(count_row_entries(matrix)))


def get_row_indices(matrix: sparse.csr_array, row: int) -> np.ndarray:
    """Returns the column indices of one row's entries."""
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]
