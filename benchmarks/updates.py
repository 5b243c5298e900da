"""Times `tfkg.grow` as a whole command, with its export, on a copy of a finished run.

python -m benchmarks.updates --run_dir=DIR

Each update adds test triples of the run. In half of them the head is replaced by a new entity, of
which there is one for every ten triples. The first update of a run is timed like the others.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from absl import flags
from pyarrow import parquet

from benchmarks.processes import time_process
from tfkg.artifacts.run_directory import RunFolder
from tfkg.cli import command, run_flags
from tfkg.files import read_json
from tfkg.graph import Graph
from tfkg.graph.io.writing import build_triple_table

TRIPLE_COUNT = flags.DEFINE_integer("triple_count", 100, "The triples of an update.")
UPDATE_COUNT = flags.DEFINE_integer("update_count", 2, "The consecutive updates to time.")
RETRACT = flags.DEFINE_bool("retract", False, "Also time the retraction of as many facts.")


def build_additions(graph: Graph, triples: np.ndarray, label_prefix: str) -> pa.Table:
    table = build_triple_table(graph, triples)
    heads = table["head"].to_pylist()
    heads[::2] = [f"{label_prefix}{index // 10}" for index in range(0, len(heads), 2)]
    return table.set_column(0, "head", pa.array(heads))


def time_update(run_dir: Path, flag_name: str, table: pa.Table) -> dict[str, float]:
    """Returns the wall and CPU seconds of one command, and its peak memory."""
    path = run_dir.with_name("update.parquet")
    parquet.write_table(table, path)
    arguments = [sys.executable, "-m", "tfkg.grow", f"--run_dir={run_dir}", f"--{flag_name}={path}"]
    return time_process([*arguments, "--keep_versions=2"])[0]


def main() -> None:
    run = RunFolder.open_trained(run_flags.get_run_dir())
    graph, random, count = run.load_graph(), np.random.default_rng(0), TRIPLE_COUNT.value
    results = {"train_seconds": round(read_json(run.metrics_path)["train_seconds"])}
    batches = random.choice(graph.test, (UPDATE_COUNT.value, count), replace=False)
    with tempfile.TemporaryDirectory() as directory:
        run_dir = Path(directory, "run")
        shutil.copytree(run.path, run_dir, ignore=shutil.ignore_patterns("checkpoints", "export"))
        os.sync()  # Otherwise the first update would wait for the copy to reach the disk.
        for number, triples in enumerate(batches, 1):
            additions = build_additions(graph, triples, f"update{number}/entity")
            results[f"additions_{number}"] = time_update(run_dir, "additions", additions)
        if RETRACT.value:
            facts = build_triple_table(graph, random.choice(graph.train, count, replace=False))
            results["removals"] = time_update(run_dir, "removals", facts)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    command.run(main)
