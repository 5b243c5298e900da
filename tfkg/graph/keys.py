"""Tuples of ids packed into int64 keys, and binary search over sorted keys."""

from collections.abc import Sequence

import numpy as np

MAX_KEY = np.iinfo(np.int64).max


def encode_keys(columns: Sequence[np.ndarray | int], sizes: Sequence[int]) -> np.ndarray:
    """Packs tuples of ids into int64 keys that sort as the tuples do.

    Args:
        columns: Two or more id arrays, most significant first. They broadcast.
        sizes: The number of possible ids in each column. The product must be below `MAX_KEY`.
    """
    keys = np.asarray(columns[0])
    for column, size in zip(columns[1:], sizes[1:], strict=True):
        # Left unnamed, the product is a temporary whose buffer NumPy reuses for the sum.
        keys = np.multiply(keys, size, dtype=np.int64) + column
    return keys


def decode_keys(keys: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """Inverts `encode_keys` for `[n]` keys, and returns int32 `[n, len(sizes)]` ids."""
    ids = np.empty((len(keys), len(sizes)), np.int32)
    for column in range(len(sizes) - 1, 0, -1):
        quotients = keys // sizes[column]  # Vectorized, unlike `np.divmod`.
        ids[:, column] = quotients * -sizes[column] + keys
        keys = quotients
    ids[:, 0] = keys
    return ids


def hash_keys(keys: np.ndarray, bit_count: int) -> np.ndarray:
    """Returns int64 hashes of `bit_count` bits, by Fibonacci hashing."""
    products = keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    products >>= 64 - bit_count
    return products.view(np.int64)


def find_run_starts(sorted_keys: np.ndarray) -> np.ndarray:
    """Returns a boolean mask of the keys that differ from their predecessor."""
    is_start = np.ones(len(sorted_keys), bool)
    np.not_equal(sorted_keys[1:], sorted_keys[:-1], out=is_start[1:])
    return is_start


def deduplicate_keys(keys: np.ndarray) -> np.ndarray:
    """Sorts `keys` in place and returns the distinct ones."""
    keys.sort()
    return keys[find_run_starts(keys)]


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns `(i, value)` arrays, with an entry for each value in `range(starts[i], stops[i])`."""
    lengths = stops - starts
    range_indices = np.repeat(np.arange(len(starts)), lengths)
    offsets = np.repeat(stops - np.cumsum(lengths), lengths)
    return range_indices, np.arange(len(range_indices)) + offsets


class SortedKeyIndex:
    """Binary search over int64 keys.

    Args:
        sorted_keys: `[n]` keys in ascending order, below `MAX_KEY`.

    Attributes:
        keys: `sorted_keys`, then `MAX_KEY`, a sentinel that keeps every search in bounds.
    """

    def __init__(self, sorted_keys: np.ndarray) -> None:
        self.keys = np.append(sorted_keys, MAX_KEY)

    def search(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the insertion index of each key, and whether the key is present there."""
        indices = np.searchsorted(self.keys, keys)
        return indices, self.keys.take(indices) == keys

    def search_ranges(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns `(i, key)` arrays, with an entry for each key in `range(starts[i], stops[i])`."""
        range_indices, indices = expand_ranges(*np.searchsorted(self.keys, [starts, stops]))
        return range_indices, self.keys.take(indices)
