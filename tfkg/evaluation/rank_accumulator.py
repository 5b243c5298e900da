"""Accumulates comparison codes, block by block, into raw, filtered and type-constrained ranks."""

import numpy as np
from scipy import sparse

from tfkg.evaluation.ties import GREATER_CODE, convert_bits_to_ranks
from tfkg.graph.matrices import count_row_entries


class RankAccumulator:
    """Counts the bits of `encode_comparisons` over all candidates and over the known answers.

    Args:
        members: The `[sets, candidates]` type constraints, or None to skip TCE.
        set_of_query: Each query's row in `members`.
    """

    def __init__(self, members: sparse.csr_array | None, set_of_query: np.ndarray) -> None:
        sets, self._set_of_query = np.unique(set_of_query, return_inverse=True)
        self._members = None if members is None else members[sets]
        # Rows: bit count and candidate count, then both for the candidates of the slot's types.
        self._all_counts, self._known_counts = np.zeros((2, 4, len(set_of_query)))

    def start_block(self, start: int, stop: int, width: int) -> None:
        """Selects the candidates in `range(start, stop)`, which are padded to `width`."""
        self._block_size = stop - start
        self._all_counts[1] += self._block_size
        if self._members is not None:
            block = self._members[:, start:stop]
            self._all_counts[3] += count_row_entries(block)[self._set_of_query]
            self._type_masks = np.zeros((block.shape[0], width), np.uint8)
            self._type_masks[:, : self._block_size] = block.toarray() * GREATER_CODE

    def add_codes(
        self, rows: slice, codes: np.ndarray, known: tuple[np.ndarray, np.ndarray]
    ) -> None:
        """Counts `[rows, width]` codes. `known` has row and column indices, sorted by row."""
        known_rows, known_columns = known
        bounds = np.searchsorted(known_rows, np.arange(len(codes) + 1))
        cells = known_rows * codes.shape[1] + known_columns
        known_bits = np.bitwise_count(codes.take(cells))
        self._all_counts[0, rows] += _count_bits(codes) - _count_bits(codes[:, self._block_size :])
        self._known_counts[:2, rows] += _sum_segments(known_bits, bounds), np.diff(bounds)
        if self._members is not None:
            masks = self._type_masks[self._set_of_query[rows]]
            is_member = masks.take(cells) & 1
            self._all_counts[2, rows] += _count_bits(np.bitwise_and(codes, masks, out=masks))
            self._known_counts[2, rows] += _sum_segments(known_bits * is_member, bounds)
            self._known_counts[3, rows] += _sum_segments(is_member, bounds)

    def compute_ranks(
        self, answers: np.ndarray, is_known: np.ndarray, is_nan: np.ndarray
    ) -> np.ndarray:
        """Returns `[queries, 4]` ranks: raw, filtered, and both under TCE.

        Args:
            answers: Each query's answer.
            is_known: Whether that answer was among the known ones.
            is_nan: Whether its score is NaN, which ranks it last.
        """
        all_counts, known_counts = self._all_counts, self._known_counts
        is_member = np.ones(len(answers), bool)
        if self._members is None:
            all_counts[2:], known_counts[2:] = all_counts[:2], known_counts[:2]
        else:
            is_member = self._members[self._set_of_query, answers]
        # Each answer was counted as a candidate that ties with itself.
        own_counts = np.stack([np.ones(len(answers))] * 2 + [is_member] * 2)
        raw, filtered = all_counts - own_counts, all_counts - known_counts - own_counts * ~is_known
        bits, candidate_count, member_bits, member_count = np.stack([raw, filtered], axis=1)
        bits = np.where(is_nan, 2 * candidate_count, bits)
        member_bits = np.where(is_nan, 2 * member_count, member_bits)
        constrained_bits = np.where(is_member, member_bits, 2 * member_count + bits - member_bits)
        return convert_bits_to_ranks(np.concatenate([bits, constrained_bits]).T)


def _count_bits(codes: np.ndarray) -> np.ndarray:
    """Counts each row's set bits, eight candidates at a time where the width allows."""
    words = codes if codes.shape[1] % 8 else codes.view(np.uint64)
    return np.bitwise_count(words).sum(axis=1, dtype=np.int32)


def _sum_segments(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Sums `values` between consecutive `bounds`. A segment may be empty."""
    sums = np.add.reduceat(np.append(values, 0), bounds[:-1], dtype=np.int32)
    return sums * (np.diff(bounds) > 0)
