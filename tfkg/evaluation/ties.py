"""The tie rule of every rank: the mean of the best and the worst position."""

from collections.abc import Callable

import numpy as np

from tfkg.layers.algebra import Tensor

# The value of "tie_rule" in the metrics.
TIE_RULE = "mean of the best and the worst rank"
GREATER_CODE = np.uint8(0b11)


def compute_ranks(greater_counts: np.ndarray, tie_counts: np.ndarray) -> np.ndarray:
    """Returns ranks, given how many other candidates score above each answer and equal to it."""
    return convert_bits_to_ranks(2 * greater_counts + tie_counts)


def convert_bits_to_ranks(bit_counts: np.ndarray) -> np.ndarray:
    """Returns ranks, given the set bits in the other candidates' `encode_comparisons` codes."""
    return 1 + bit_counts / 2


def encode_comparisons(
    scores: Tensor, answer_scores: Tensor, to_uint8: Callable[[Tensor], Tensor]
) -> Tensor:
    """Returns a byte per candidate, with two bits set if it outscores the answer, one in a tie.

    Args:
        scores: `[..., queries, candidates]`, as a tensor or an array. NaN gets no bit.
        answer_scores: `[queries]`.
        to_uint8: Casts booleans in the array library of `scores`.
    """
    answer_scores = answer_scores[:, None]
    return 2 * to_uint8(scores > answer_scores) + to_uint8(scores >= answer_scores)
