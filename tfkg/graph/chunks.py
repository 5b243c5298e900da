"""Fixed-size chunks of rows that share a key."""

import numpy as np


class Chunks:
    """Partitions the rows of each key, in order, into chunks. A key's last chunk is padded.

    Args:
        keys: `[row_count]` small non-negative integers.
        size: The number of rows per chunk.
    """

    def __init__(self, keys: np.ndarray, size: int) -> None:
        row_counts = np.bincount(keys)
        # NumPy sorts 16-bit keys in linear time.
        self._order = np.argsort(keys.astype(np.min_scalar_type(len(row_counts))), kind="stable")
        chunk_counts = -(-row_counts // size)
        self.size = size
        self.keys = np.repeat(np.arange(len(row_counts), dtype=np.int32), chunk_counts)
        self._stops = np.cumsum(row_counts)[self.keys]
        first_chunks = np.cumsum(chunk_counts) - chunk_counts
        indices_in_key = np.arange(len(self.keys)) - first_chunks[self.keys]
        self._starts = self._stops - row_counts[self.keys] + indices_in_key * size

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, chunk_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Gathers chunks by index.

        Args:
            chunk_indices: Integers of any shape. One of `len(self)` or more gives only padding.

        Returns:
            The keys `[...]`, the row indices `[..., size]`, and a mask `[..., size]` that is false
            for padding. Padding repeats a valid row index.
        """
        is_in_range = chunk_indices < len(self)
        chunk_indices = np.where(is_in_range, chunk_indices, 0)
        positions = self._starts[chunk_indices, None] + np.arange(self.size)
        last_positions = self._stops[chunk_indices, None] - 1
        mask = (positions <= last_positions) & is_in_range[..., None]
        return self.keys[chunk_indices], self._order[np.minimum(positions, last_positions)], mask
