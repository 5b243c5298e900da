"""Applies a function of queries to NumPy arrays of any length, on several threads."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfkg.inference.batching import map_batches
from tfkg.layers.algebra import Tensor


def trace_query_function(function: Callable[..., Any], argument_count: int = 2) -> Any:
    """Traces a function of int32 vectors once, for every batch size."""
    signature = [tf.TensorSpec([None], tf.int32)] * argument_count
    return tf.function(lambda *ids: function(*ids), input_signature=signature, autograph=False)


def map_queries(
    function: Callable[[Tensor, Tensor], tuple[Tensor, ...]],
    queries: np.ndarray,
    *,
    progress: str | None = None,
) -> list[np.ndarray]:
    """Concatenates each output of `function(anchors, slots)` over non-empty `[n, 2]` queries."""

    def run_batch(batch: np.ndarray) -> list[np.ndarray]:
        return [np.asarray(part) for part in function(batch[:, 0], batch[:, 1])]

    results = map_batches(run_batch, queries, progress=progress)
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]
