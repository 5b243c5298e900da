"""Times a file of queries as a whole command, beside PyKEEN with the same kind of model.

python -m benchmarks.batches --graph=fb15k [--manual_dir=DIR] [--model=complex]
python -m benchmarks.batches --graph=human_genes --graphs_dir=GRAPHS

Both systems load a saved model and its graph, read `--query_count` head and tail queries by label,
and write each one's 10 best new answers to a TSV file. The weights are not trained.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from absl import flags

from benchmarks import prepare, run
from benchmarks.environments import install_peer
from benchmarks.processes import time_process
from benchmarks.workers.protocol import Metrics
from tfkg.artifacts.run_directory import RunFolder
from tfkg.cli import command
from tfkg.inference.calibration import Calibration, ListCalibration, write_calibration

GRAPH = flags.DEFINE_enum("graph", "fb15k", ["fb15k", "human_genes"], "The graph.")
MODEL = flags.DEFINE_enum("model", "transe", ["transe", "complex"], "Of 100 floats an entity.")
QUERY_COUNT = flags.DEFINE_integer("query_count", 10_000, "The rows of the file.")
MEMORY_FACTOR = flags.DEFINE_integer(
    "memory_factor", 0, "Also runs tfkg on a file this many times as long, for its peak memory."
)
PEER_SECONDS = flags.DEFINE_float(
    "peer_seconds", 15, "PyKEEN stops answering after this time, and the rest is extrapolated."
)

PEER_SCRIPT = run.BENCHMARKS_DIR / "workers" / "pykeen_batches.py"


def write_inputs(directory: Path, graph_name: str, model_name: str, query_count: int) -> None:
    """Writes a run directory, the queries, and the known triples for the peer."""
    from tfkg.inference.list_probabilities import FEATURE_NAMES
    from tfkg.models import ComplEx, TransE

    graph = prepare.GRAPH_WRITERS[graph_name](directory)
    model = TransE(graph, dim=100, norm="l2") if model_name == "transe" else ComplEx(graph, dim=100)
    run_directory = RunFolder(directory / "run")
    run_directory.write_record({})
    run_directory.save_model(model)
    graph.save(run_directory.graph_path)
    lists = ListCalibration(1.0, dict.fromkeys(FEATURE_NAMES, 0.1), 0.0)
    write_calibration(run_directory.calibration_path, Calibration(examples=1, entity_lists=lists))
    vocabularies = graph.entities, graph.relations, graph.entities
    columns = zip(vocabularies, graph.triples.T, strict=True)
    triples = np.stack([np.asarray(each.labels.take(ids)) for each, ids in columns], axis=1)
    queries = np.random.default_rng(0).choice(triples, query_count)
    queries[::2, 0] = queries[1::2, 2] = "?"
    for name, rows in ("known.tsv", triples), ("queries.tsv", queries):
        (directory / name).write_text("".join("\t".join(row) + "\n" for row in rows), "utf-8")


def time_tfkg(directory: Path, repetition_count: int = 1) -> Metrics:
    queries, results = (directory / f"{name}_{repetition_count}.tsv" for name in ("in", "out"))
    queries.write_bytes((directory / "queries.tsv").read_bytes() * repetition_count)
    arguments = [
        f"--run_dir={directory / 'run'}",
        f"--queries={queries}",
        f"--output_file={results}",
    ]
    return time_process([sys.executable, "-m", "tfkg.predict", *arguments])[0]


def time_pykeen(directory: Path) -> dict[str, Metrics]:
    python = install_peer("pykeen", Path(run.ENVIRONMENTS.value).expanduser().absolute())
    environment, results = run.USER_ENVIRONMENT | run.PEER_ENVIRONMENT, {}
    subprocess.run(
        [python, PEER_SCRIPT, "save", directory, MODEL.value], env=environment, check=True
    )
    for method in ("predict_target", "predict_in_batches"):
        arguments = [python, PEER_SCRIPT, method, directory, str(PEER_SECONDS.value)]
        metrics, output = time_process(arguments, environment)
        metrics |= json.loads(output)
        metrics["seconds"] += (QUERY_COUNT.value - metrics["answered"]) / metrics["rate"]
        results[f"pykeen_{method}"] = metrics
    return results


def main() -> None:
    os.environ |= run.get_tfkg_environment()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        # A child's peak memory starts from its parent's, so the parent loads nothing.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(
                write_inputs, directory, GRAPH.value, MODEL.value, QUERY_COUNT.value
            ).result()
        results = {"tfkg": time_tfkg(directory)}
        if MEMORY_FACTOR.value:
            results["tfkg_longer_file"] = time_tfkg(directory, MEMORY_FACTOR.value)
        for peer, metrics in time_pykeen(directory).items():
            results[peer] = metrics | {"ratio": metrics["seconds"] / results["tfkg"]["seconds"]}
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    flags.adopt_module_key_flags(run)
    command.run(main)
