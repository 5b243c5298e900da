"""Samples executions in background threads, while XLA runs the earlier ones."""

import itertools
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

import keras

from tfkg.memory import get_memory_limit
from tfkg.training.batch_layout import Batch

# Enough executions to overlap the shuffle at the start of an epoch.
_MIN_BUFFER_SIZE = 3
# The fraction of the memory limit that the buffers of all threads may fill.
_BUFFER_MEMORY_FRACTION = 0.1


def prefetch_executions(
    epochs: Iterator[Iterator[Batch]], *, thread_count: int, executions_per_epoch: int
) -> Generator[Batch]:
    """Yields the executions of `epochs` in order. They do not depend on `thread_count`.

    An epoch draws from one random stream, so it has one thread, and the other threads sample the
    following epochs as far as their buffers allow.
    """
    if thread_count == 1:
        epochs = iter([itertools.chain.from_iterable(epochs)])
    prefetchers = deque(_Prefetcher(each, _MIN_BUFFER_SIZE) for each in itertools.islice(epochs, 1))
    try:
        if not prefetchers:
            return
        buffer_bytes = int(_BUFFER_MEMORY_FRACTION * get_memory_limit() / thread_count)
        buffer_size = min(buffer_bytes // prefetchers[0].get_first_size(), executions_per_epoch)
        while prefetchers:
            for executions in itertools.islice(epochs, thread_count - len(prefetchers)):
                prefetchers.append(_Prefetcher(executions, max(buffer_size, _MIN_BUFFER_SIZE)))
            yield from prefetchers[0].iter_executions()
            prefetchers.popleft().close()
    finally:
        for prefetcher in prefetchers:
            prefetcher.close()


class _Prefetcher:
    """Advances `executions` in a thread, up to `buffer_size` ahead of the consumer."""

    def __init__(self, executions: Iterator[Batch], buffer_size: int) -> None:
        self._executor = executor = ThreadPoolExecutor(1)
        self._submit = lambda: executor.submit(next, executions, None)
        self._futures = deque(self._submit() for _ in range(buffer_size))

    def get_first_size(self) -> int:
        """Waits for the first execution and returns its size in bytes, which is at least 1."""
        arrays = keras.tree.flatten(self._futures[0].result())
        return max(sum(array.nbytes for array in arrays if array is not None), 1)

    def iter_executions(self) -> Iterator[Batch]:
        while (execution := self._futures.popleft().result()) is not None:
            self._futures.append(self._submit())
            yield execution

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
