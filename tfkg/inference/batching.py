"""Applies a function to NumPy arrays of any length, in batches."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
from tqdm import tqdm

from tfkg.graph.chunks import Chunks
from tfkg.layers.algebra import Tensor
from tfkg.layers.compilation import compile_function

QUERY_BATCH_SIZE = 64
# Most ops of a batch run on one core, so batches run side by side. Each holds its own memory.
_MAX_THREAD_COUNT = 8
_CHUNKS_PER_CALL, _CHUNK_SIZE = 64, 32
# From this many rows, one trace costs less than running every batch eagerly.
_MIN_ROWS_TO_TRACE = 256


def map_rows(function: Callable[..., Any], *arrays: np.ndarray, batch_size: int) -> Any:
    """Calls `function` on batches of the rows of `arrays`, and concatenates its results.

    Args:
        function: Returns a tensor, or a nest of tensors, with a row for each input row.
        *arrays: Arrays of one non-zero length.
        batch_size: The most rows in a call. The last batch is padded with its last row.
    """
    row_count = len(arrays[0])
    batch_size = -(-row_count // -(-row_count // batch_size))

    def run_batch(start: int) -> tuple[np.ndarray, np.ndarray, Any]:
        indices = np.arange(start, start + batch_size)
        rows = np.minimum(indices, row_count - 1)
        return rows, indices < row_count, function(*(array[rows] for array in arrays))

    return _collect_results(map(run_batch, range(0, row_count, batch_size)), row_count)


def map_chunks(function: Callable[[Tensor, Tensor, Tensor], Any], queries: np.ndarray) -> Any:
    """Calls `function(anchors, slots, answers)` on chunks of queries that share a slot.

    Args:
        function: Takes `[chunks, n]`, `[chunks]` and `[chunks, n]` ids. Returns a tensor, or a
            nest of tensors, of shape `[chunks, n, ...]`.
        queries: Non-empty `[queries, 3]` rows of anchor, slot and answer.

    Returns:
        Arrays of shape `[queries, ...]`, with the structure of the result of `function`.
    """
    chunks = Chunks(queries[:, 1], _CHUNK_SIZE)

    def run_batch(start: int) -> tuple[np.ndarray, np.ndarray, Any]:
        slots, rows, mask = chunks.take(np.arange(start, start + _CHUNKS_PER_CALL))
        return rows, mask, function(queries[rows, 0], slots, queries[rows, 2])

    return _collect_results(map(run_batch, range(0, len(chunks), _CHUNKS_PER_CALL)), len(queries))


def map_batches[Result](
    function: Callable[[np.ndarray], Result], rows: np.ndarray, *, progress: str | None = None
) -> list[Result]:
    """Returns `function` of each batch of `rows`, in order.

    Args:
        progress: The title of a progress bar, which appears on a terminal after two seconds.
    """
    batches = np.split(rows, range(QUERY_BATCH_SIZE, len(rows), QUERY_BATCH_SIZE))
    first_result = function(batches[0])  # The first call traces, which is not thread-safe.
    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MAX_THREAD_COUNT)) as pool:
        results = tqdm(
            pool.map(function, batches[1:], buffersize=2 * _MAX_THREAD_COUNT),
            desc=progress,
            total=len(batches) - 1,
            delay=2,
            leave=False,
            disable=None if progress else True,
        )
        return [first_result, *results]


def list_in_bulk(function: Callable[..., Any], queries: np.ndarray, k: int, *, trace: bool) -> Any:
    """Calls a list method of `InferenceEngine` on the columns of `[n, 2]` queries.

    Args:
        trace: False for a scorer that traces its costly part itself, as a second stage does.
    """
    if trace and len(queries) >= _MIN_ROWS_TO_TRACE:
        return compile_function(function, jit=False)(*queries.T, k)
    results = map_batches(lambda batch: function(*batch.T, k), queries)
    return keras.tree.map_structure(
        lambda *parts: np.concatenate(parts) if np.ndim(parts[0]) else parts[0], *results
    )


def select_rows(arrays: Any, rows: np.ndarray) -> Any:
    """Indexes the first axis of each part of a nest of arrays."""
    return keras.tree.map_structure(lambda part: part[rows], arrays)


def _collect_results(batches: Iterable[tuple[np.ndarray, np.ndarray, Any]], row_count: int) -> Any:
    results = None
    for rows, mask, outputs in batches:
        parts = [np.asarray(part)[mask] for part in keras.tree.flatten(outputs)]
        if results is None:
            tables = [np.empty((row_count, *part.shape[1:]), part.dtype) for part in parts]
            results = keras.tree.pack_sequence_as(outputs, tables)
        for table, part in zip(tables, parts, strict=True):
            table[rows[mask]] = part
    return results
