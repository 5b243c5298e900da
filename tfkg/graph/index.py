"""Lookups of known triples, and of the entries of a sparse matrix."""

import functools
import math

import numpy as np
from scipy import sparse

from tfkg.errors import InputError
from tfkg.graph.keys import MAX_KEY, SortedKeyIndex, deduplicate_keys, encode_keys, hash_keys
from tfkg.graph.slots import build_both_queries


class AnswerIndex:
    """Finds the known answers of two-part queries by exact search.

    Args:
        rows: `[n, 3]` ids: a query's two parts, then its answer.
        sizes: The number of possible ids in each column.
    """

    def __init__(self, rows: np.ndarray, sizes: tuple[int, int, int]) -> None:
        if math.prod(sizes) >= MAX_KEY:
            raise InputError(f"The product of `sizes` must be below 2^63. Received: sizes={sizes}.")
        self._sizes = sizes
        self._index = SortedKeyIndex(deduplicate_keys(self._encode_keys(*rows.T)))
        self._hash_bits = len(self.keys).bit_length() + 3

    @classmethod
    def for_entity_queries(
        cls, triples: np.ndarray, entity_count: int, relation_count: int
    ) -> AnswerIndex:
        """Indexes the (anchor, slot) queries of `[n, 3]` triples, for heads and for tails."""
        return cls(build_both_queries(triples), (entity_count, 2 * relation_count, entity_count))

    @classmethod
    def for_relation_queries(
        cls, triples: np.ndarray, entity_count: int, relation_count: int
    ) -> AnswerIndex:
        """Indexes the (head, tail) queries of `[n, 3]` triples, for relations."""
        return cls(triples[:, [0, 2, 1]], (entity_count, entity_count, relation_count))

    @property
    def keys(self) -> np.ndarray:
        """Sorted `(second * sizes[0] + first) * sizes[2] + answer`, then a larger sentinel."""
        return self._index.keys

    def contains(self, first: np.ndarray, second: np.ndarray, answer: np.ndarray) -> np.ndarray:
        """Returns whether each answer is known for its query. The arguments broadcast."""
        keys = self._encode_keys(first, second, answer)
        is_known = self._bloom_filter.take(hash_keys(keys, self._hash_bits))
        candidates = np.flatnonzero(is_known)
        is_known.put(candidates, self._index.search(keys.take(candidates))[1])
        return is_known

    def find_answers(
        self, first: np.ndarray, second: np.ndarray, start: int = 0, stop: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Finds the known answers in `range(start, stop)`.

        Args:
            first: `[query_count]` ids.
            second: `[query_count]` ids.
            start: The lowest answer id.
            stop: The exclusive upper bound of answer ids, or None for no bound.

        Returns:
            Two arrays with an entry per known answer: the query's index, and `answer - start`.
        """
        start_keys = self._encode_keys(first, second, start)
        width = (self._sizes[2] if stop is None else stop) - start
        query_indices, keys = self._index.search_ranges(start_keys, start_keys + width)
        return query_indices, keys - start_keys.take(query_indices)

    @functools.cached_property
    def _bloom_filter(self) -> np.ndarray:
        bloom_filter = np.zeros(1 << self._hash_bits, bool)
        bloom_filter[hash_keys(self.keys, self._hash_bits)] = True
        return bloom_filter

    def _encode_keys(
        self, first: np.ndarray, second: np.ndarray, answer: np.ndarray | int
    ) -> np.ndarray:
        # `second` is most significant: a chunk shares its slot, so its searches share cache lines.
        first_size, second_size, answer_size = self._sizes
        return encode_keys((second, first, answer), (second_size, first_size, answer_size))


class SparseLookup:
    """Gathers entries of a sparse matrix by binary search. SciPy would scan their rows."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        entries, self._shape = matrix.sorted_indices().tocoo(), matrix.shape
        self._index = SortedKeyIndex(encode_keys(entries.coords, self._shape))
        self._values = np.append(entries.data, entries.dtype.type(0))

    def __call__(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Returns `matrix[rows, columns]`, which is 0 for an absent entry. They broadcast."""
        indices, is_present = self._index.search(encode_keys((rows, columns), self._shape))
        return self._values[indices] * is_present
