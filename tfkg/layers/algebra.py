"""Vector algebra that the layers share."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from keras import ops

type Tensor = Any

# Unrolled, a sum is several times faster, and takes half a second to compile.
_MIN_PAIRS_TO_UNROLL = 2**16


def dot(left: Tensor, right: Tensor) -> Tensor:
    """Inner products along the last axis, broadcasting over the others."""
    return ops.sum(left * right, axis=-1)


def compute_pairwise_dots(left: Tensor, right: Tensor) -> Tensor:
    """Inner products of `[..., m, dim]` with `[..., n, dim]`, as `[..., m, n]`."""
    if (
        len(right.shape) == 3
        and right.shape[0] == 1
        and len(left.shape) == 3
        and left.shape[0] != 1
    ):
        # One large product, where broadcasting would make a small one per chunk.
        flat = ops.einsum(
            "md,nd->mn", ops.reshape(left, (-1, left.shape[-1])), ops.squeeze(right, 0)
        )
        return ops.reshape(flat, (*ops.shape(left)[:-1], ops.shape(right)[1]))
    return ops.einsum("...md,...nd->...mn", left, right)


def compute_biased_dots(
    left: Tensor, right: Tensor, left_bias: Tensor, right_bias: Tensor
) -> Tensor:
    """Pairwise inner products plus a `[..., m]` left bias and a `[..., n]` right bias."""
    # The biases are appended as two more columns, which saves a pass over the result.
    left_bias, right_bias = left_bias[..., None], right_bias[..., None]
    return compute_pairwise_dots(
        ops.concatenate([left, left_bias, ops.ones_like(left_bias)], axis=-1),
        ops.concatenate([right, ops.ones_like(right_bias), right_bias], axis=-1),
    )


def compute_squared_distances(left: Tensor, right: Tensor) -> Tensor:
    """Squared distances between `[..., m, dim]` and `[..., n, dim]`, by one matrix product."""
    return compute_biased_dots(-2 * left, right, dot(left, left), dot(right, right))


def reduce_pairwise(
    term: Callable[..., Tensor], left: Sequence[Tensor], right: Sequence[Tensor]
) -> Tensor:
    """Sums `term(*left_k, *right_k)` over the elements k of `[..., m, dim]` and `[..., n, dim]`.

    For scores that are not matrix products. `term` gets `[..., m, 1]` and `[..., 1, n]` elements.
    """
    (chunk_count, m, dim), candidates = left[0].shape[-3:], right[0].shape[:-1]
    pair_count = math.prod(size or 0 for size in (m, *candidates))
    unrolled = chunk_count == 1 and pair_count >= _MIN_PAIRS_TO_UNROLL
    if unrolled:
        # XLA folds a plain transposition into the loop, which then cannot be vectorized.
        right = [compute_pairwise_dots(ops.eye(dim), each) for each in right]
    right = [ops.moveaxis(each, -2 if unrolled else -1, 0) for each in right]
    elements = [
        *(ops.moveaxis(each, -1, 0)[..., :, None] for each in left),
        *(each[..., None, :] for each in right),
    ]
    if unrolled:
        terms = [term(*each) for each in zip(*map(ops.unstack, elements), strict=True)]
        # Independent partial sums shorten the dependency chain.
        return sum(sum(terms[start : start + 8]) for start in range(0, dim, 8))
    return ops.sum(term(*elements), axis=0)


def safe_sqrt(squares: Tensor) -> Tensor:
    """A square root with a finite gradient at zero, for sums that rounding can make negative."""
    # Not `maximum`: compiled, it may turn NaN into the highest score.
    return ops.sqrt(ops.abs(squares) + 1e-12)


def check_choice(argument: str, value: str, choices: Sequence[str]) -> str:
    """Returns `value` if it is among `choices`."""
    if value not in choices:
        raise ValueError(f"`{argument}` must be one of {', '.join(choices)}. Received: {value!r}")
    return value
