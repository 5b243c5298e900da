"""Distributes evaluation among the replicas of a strategy."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

# The NumPy part of one task overlaps with the compiled part of another.
_THREADS_PER_DEVICE = 2


def distribute_tasks(
    strategy: tf.distribute.Strategy,
    run_task: Callable[[np.ndarray], np.ndarray],
    tasks: Sequence[np.ndarray],
    *,
    shape: tuple[int, ...],
) -> np.ndarray:
    """Sets `result[rows] = run_task(rows)` for each task. Every worker gets the whole result."""
    result = np.zeros(shape)
    replica_count = strategy.num_replicas_in_sync
    devices: list[str | None] = [None]
    first_replica = 0
    if replica_count > 1:
        devices = list(strategy.extended.worker_devices)
        replica_ids = strategy.experimental_distribute_values_from_function(
            lambda context: context.replica_id_in_sync_group
        )
        first_replica = int(strategy.experimental_local_results(replica_ids)[0])

    def run_on_device(rows: np.ndarray, device: str | None) -> None:
        # Only inside the scope does a mirrored variable read the current device's own copy.
        with strategy.scope() if device else contextlib.nullcontext(), tf.device(device):
            result[rows] = run_task(rows)

    own_tasks = tasks[first_replica // len(devices) :: replica_count // len(devices)]
    pool = _get_thread_pool(_THREADS_PER_DEVICE * len(devices), os.getpid())
    list(pool.map(run_on_device, own_tasks, itertools.cycle(devices)))
    if replica_count == len(devices):
        return result
    parts = strategy.run(tf.identity, (tf.constant(result / len(devices)),))
    return strategy.reduce("SUM", parts, axis=None).numpy()


@functools.cache
def _get_thread_pool(thread_count: int, process_id: int) -> ThreadPoolExecutor:
    """Reuses a process's threads, because the allocator retains memory for each new one."""
    return ThreadPoolExecutor(thread_count)
