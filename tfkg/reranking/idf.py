"""Inverse document frequencies, which select and weight the columns of a feature table."""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class IdfEncoder(NamedTuple):
    """Maps attributes or tokens to the columns of a table, so that rows can be added later.

    Attributes:
        keys: int64 `[columns]`, the attribute id or token hash of each column.
        weights: `[columns]`, the inverse document frequency of each.
    """

    keys: np.ndarray
    weights: np.ndarray

    @property
    def column_count(self) -> int:
        """At least 1, because the padding of a table refers to column 0."""
        return max(len(self.keys), 1)

    def encode(self, counts: sparse.csr_array, keys: np.ndarray) -> sparse.csr_array:
        """Returns weighted `[rows, column_count]` rows of `[rows, len(keys)]` counts."""
        _, sources, columns = np.intersect1d(keys, self.keys, return_indices=True)
        entries = self.weights[columns], (sources, columns)
        projection = sparse.csr_array(entries, shape=(len(keys), self.column_count))
        return (counts @ projection).sorted_indices()


def select_frequent_columns(frequencies: np.ndarray, max_count: int) -> np.ndarray:
    """Returns up to `max_count` columns that at least two rows share, the most frequent first."""
    columns = np.flatnonzero(frequencies > 1)
    return columns[np.argsort(-frequencies[columns], kind="stable")[:max_count]]
