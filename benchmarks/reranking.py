"""Measures a finished run's latency and MRR, and with --anyburl_jar those of AnyBURL beside it.

python -m benchmarks.reranking --run_dir=DIR [--anyburl_jar=FILE] [--anyburl_seconds=N]
"""

import json
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from absl import flags

from benchmarks.workers.serving_session import ServingSession
from tfkg.artifacts.predictor import open_predictor
from tfkg.artifacts.run_directory import RunFolder
from tfkg.cli import command, run_flags
from tfkg.export.versions import get_next_version
from tfkg.files import read_json
from tfkg.graph import Graph

ANYBURL_JAR = flags.DEFINE_string("anyburl_jar", None, "AnyBURL-23-1.jar. It needs Java.")
ANYBURL_SECONDS = flags.DEFINE_integer("anyburl_seconds", 500, "AnyBURL's time to learn rules.")
SAMPLE_SIZE = flags.DEFINE_integer("sample_size", 2000, "The test triples that both systems rank.")

CALL_COUNTS = {1: 300, 64: 30}
THREAD_COUNT = 2


def measure_latencies(run: RunFolder, graph: Graph, triples: np.ndarray) -> dict[str, float]:
    """Returns the median milliseconds per top-10 query in the serving session, by batch size."""
    session = ServingSession(run.export_dir / str(get_next_version(run.export_dir) - 1))
    predict_tails = session.build_runner("predict_tails")
    latencies = {}
    for batch_size, call_count in CALL_COUNTS.items():
        durations = []
        for batch in np.resize(triples, (call_count, batch_size, 3)):
            heads = graph.entities.get_labels(batch[:, 0])
            relations = graph.relations.get_labels(batch[:, 1])
            start_time = time.perf_counter()
            predict_tails(head=heads, relation=relations, k=[10] * batch_size)
            durations.append(time.perf_counter() - start_time)
        latencies[f"ms_per_query_at_{batch_size}"] = 1000 * np.median(durations) / batch_size
    return latencies


def measure_tfkg(run: RunFolder, graph: Graph, triples: np.ndarray) -> dict[str, float]:
    from tfkg.evaluation import EntityRanker

    ranks = EntityRanker(open_predictor(run, graph, held_out=True), graph, tce=False)(triples)
    return {
        "train_seconds": read_json(run.metrics_path)["train_seconds"],
        "mrr": float(np.mean(1 / ranks.filtered)),
    }


def measure_anyburl(graph: Graph, triples: np.ndarray, directory: Path) -> dict[str, float]:
    """Learns and applies rules with AnyBURL's defaults, and ranks its top 100."""

    def run_java(class_name: str, **settings: object) -> tuple[str, float]:
        settings |= {
            "PATH_TRAINING": "train",
            "PATH_VALID": "known",
            "WORKER_THREADS": THREAD_COUNT,
        }
        (directory / "config").write_text("".join(f"{k} = {v}\n" for k, v in settings.items()))
        jar, start_time = Path(ANYBURL_JAR.value).resolve(), time.perf_counter()
        arguments = ["java", "-Xmx12g", "-cp", jar, f"de.unima.ki.anyburl.{class_name}", "config"]
        # Learn exits with status 1 on success. If it has written no rules, Apply fails.
        process = subprocess.run(
            arguments, cwd=directory, stdout=subprocess.PIPE, text=True, check=class_name != "Learn"
        )
        return process.stdout, time.perf_counter() - start_time

    known = np.concatenate([graph.valid, graph.test])
    for name, rows in {
        "train": graph.train,
        "known": known,
        "one": triples[:1],
        "all": triples,
    }.items():
        np.savetxt(directory / name, rows, fmt="e%d\tr%d\te%d")
    seconds = ANYBURL_SECONDS.value
    run_java("Learn", PATH_OUTPUT="rules", SNAPSHOTS_AT=seconds)
    apply_settings = {"PATH_RULES": f"rules-{seconds}", "PATH_OUTPUT": "lists", "TOP_K_OUTPUT": 100}
    # The run on one triple measures loading, which is left out of the latency.
    loading_seconds, total_seconds = (
        run_java("Apply", PATH_TEST=name, **apply_settings)[1] for name in ("one", "all")
    )
    output, _ = run_java("Eval", PATH_TEST="all", PATH_PREDICTIONS="lists", TOP_K=100)
    return {
        "train_seconds": seconds,
        "mrr": float(output.split()[-1]),
        "ms_per_query": 1000 * (total_seconds - loading_seconds) / (2 * len(triples)),
    }


def main() -> None:
    run = RunFolder.open_trained(run_flags.get_run_dir())
    graph = run.load_graph()
    triples = np.random.default_rng(0).permutation(graph.test)[: SAMPLE_SIZE.value]
    results = {"tfkg": measure_latencies(run, graph, triples)}
    if ANYBURL_JAR.value:
        with tempfile.TemporaryDirectory() as directory:
            results["anyburl"] = measure_anyburl(graph, triples, Path(directory))
        # The serving session has switched XLA off in this process, so a child ranks.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            results["tfkg"] |= pool.submit(measure_tfkg, run, graph, triples).result()
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    flags.adopt_module_key_flags(run_flags)
    command.run(main)
