"""Checks a replica's memory and traffic against the formulas of docs/distribution.md.

unshare --net --map-root-user python -m benchmarks.replicas
"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import psutil

from benchmarks.loopback import get_loopback_bytes, start_workers
from benchmarks.steps import SHARED, build_random_graph, train_model
from tfkg.cli import command

ENTITY_COUNT = 1_500_000


def measure_resident_bytes(replica_count: int) -> int:
    from tfkg.training.strategies import make_strategy

    _model_reference = train_model(
        build_random_graph(ENTITY_COUNT), replace(SHARED, epochs=2), make_strategy(replica_count)
    )
    return psutil.Process().memory_info().rss


def measure_memory() -> None:
    # TensorFlow cannot change its devices, so each count gets a process.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        resident = list(processes.map(measure_resident_bytes, (2, 3)))
    expected = ENTITY_COUNT * (4 * SHARED.dim + 12)
    print(f"Per replica: {(resident[1] - resident[0]) / 1e6:.0f} MB, expected {expected / 1e6:.0f}")


def measure_traffic() -> None:
    from tfkg.runs import building
    from tfkg.training import Batches

    graph = build_random_graph(15_000)
    batches = Batches(graph, **building.get_batch_options(SHARED))
    names = "model", "loss", "batch_size", "chunk_size", "epochs"
    with tempfile.TemporaryDirectory() as directory:
        graph.save(f"{directory}/graph.npz")
        flags = [f"--graph={directory}/graph.npz", f"--run_dir={directory}/run"]
        flags += [f"--{name}={getattr(SHARED, name)}" for name in names]
        before = get_loopback_bytes()
        if any(worker.wait() for worker in start_workers(flags, 22220)):
            raise RuntimeError("A worker failed.")
    measured = (get_loopback_bytes() - before) / (SHARED.epochs * batches.steps_per_epoch)
    chunk_count = batches.chunks_per_step + batches.chunks_per_step % 2
    row_count = chunk_count * (2 * batches.chunk_size + 2 * SHARED.negatives + 2)
    print(
        f"Per step: {measured / 1e6:.2f} MB, expected {row_count * (4 * SHARED.dim + 4) / 1e6:.2f}"
    )


if __name__ == "__main__":
    command.run(lambda: (measure_memory(), measure_traffic()))
