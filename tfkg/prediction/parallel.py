"""Runs NumPy and scikit-learn tasks on all cores, with results independent of their number."""

import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

_MAX_THREADS = 8


def split_indices(count: int, batch_size: int) -> list[np.ndarray]:
    """Returns `range(count)` in consecutive batches."""
    return np.split(np.arange(count), range(batch_size, count, batch_size))


def map_tasks[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], description: str
) -> list[Result]:
    """Applies `function` to each task in a thread pool, and shows a progress bar on a terminal."""
    controller = ThreadpoolController()
    with (
        # scikit-learn changes and restores the warning filters, which threads can interleave.
        warnings.catch_warnings(),
        controller.limit(limits=1),
        # OpenMP's limit is per thread.
        ThreadPoolExecutor(
            min(os.process_cpu_count() or 1, _MAX_THREADS),
            initializer=lambda: controller.limit(limits=1, user_api="openmp"),
        ) as pool,
    ):
        results = pool.map(function, tasks)
        return list(tqdm(results, description, len(tasks), delay=2, disable=None, leave=False))
