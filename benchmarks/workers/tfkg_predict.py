"""tfkg's worker for the `predict_*` jobs: top-10 tails from the SavedModel, in a C++ session."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from inputs import generate_query_batches
from protocol import Metrics, measure_rate
from serving_session import ServingSession

from tfkg.datasets import load_graph
from tfkg.export.saved_model import write_saved_model
from tfkg.inference.calibration import Calibration
from tfkg.models import TKRL, TransE

THREAD_COUNT = 8

type PredictFunction = Callable[[list[str], list[str]], int]


def measure_prediction(job: str, data_dir: Path) -> Metrics:
    """Times the default request. Unlike the peer's, it also filters known triples."""
    _, name, size = job.split("_")
    graph = load_graph("fb15k", manual_dir=os.environ.get("TFKG_MANUAL_DIR"))
    model = {"transe": TransE, "tkrl": TKRL}[name](graph, dim=100, norm="l2")
    with tempfile.TemporaryDirectory() as directory:
        predict_tails = load_predict_function(
            write_saved_model(model, graph, directory, calibration=Calibration())
        )
    batches = generate_query_batches(data_dir, int(size))
    metrics = measure_rate(lambda: predict_tails(*next(batches)))
    return metrics | measure_concurrent_calls(predict_tails, data_dir, int(size))


def load_predict_function(version_dir: Path) -> PredictFunction:
    run = ServingSession(version_dir).build_runner("predict_tails", ["labels", "scores"])

    def predict_tails(heads: list[str], relations: list[str]) -> int:
        return len(run(head=heads, relation=relations, k=[10] * len(heads))["labels"])

    return predict_tails


def measure_concurrent_calls(
    predict_tails: PredictFunction, data_dir: Path, size: int, *, seconds: float = 3.0
) -> Metrics:
    """Returns the rate and the latency with `THREAD_COUNT` concurrent callers."""
    streams = [generate_query_batches(data_dir, size) for _ in range(THREAD_COUNT)]
    start = time.perf_counter()

    def call_repeatedly(thread: int) -> list[float]:
        latencies = []
        while (sent := time.perf_counter()) < start + seconds:
            predict_tails(*next(streams[thread]))
            latencies.append(1000 * (time.perf_counter() - sent))
        return latencies

    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        latencies = [
            each for part in executor.map(call_repeatedly, range(THREAD_COUNT)) for each in part
        ]
    percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
    return {
        f"rate_{THREAD_COUNT}_threads": size * len(latencies) / (time.perf_counter() - start),
        f"p50_ms_{THREAD_COUNT}_threads": percentiles[49],
        f"p99_ms_{THREAD_COUNT}_threads": percentiles[98],
    }
