"""Measures negative sampling alone, which bounds a GPU's rate: `python -m benchmarks.sampler`."""

import os
import time

from benchmarks.steps import build_random_graph
from tfkg.cli import command

ENTITY_COUNT, EPOCH_COUNT = 15_000, 16
SAMPLING_OPTIONS = [
    {"sampling": "shared"},
    {"sampling": "pooled", "negatives": 256},
    {"sampling": "bern", "negatives": 1},
]


def main() -> None:
    from tfkg.training import Batches
    from tfkg.training.prefetch import prefetch_executions

    graph = build_random_graph(ENTITY_COUNT)
    for options in SAMPLING_OPTIONS:
        batches = Batches(graph, **options)
        for thread_count in sorted({1, 2, os.process_cpu_count()}):
            start_time = time.perf_counter()
            for _ in prefetch_executions(
                map(batches.generate_epoch, range(EPOCH_COUNT)),
                thread_count=thread_count,
                executions_per_epoch=batches.executions_per_epoch,
            ):
                pass
            rate = EPOCH_COUNT * batches.examples / (time.perf_counter() - start_time)
            print(f"{options}, {thread_count} threads: {rate / 1e6:.1f} million triples/s")


if __name__ == "__main__":
    command.run(main)
