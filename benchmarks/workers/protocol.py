"""The worker protocol, and the definition of each job. Needs only the standard library.

`python benchmarks/workers/NAME_worker.py JOB DATA_DIR` runs one job. Its last line of standard
output is a JSON object with at least `rate`; further keys are kept. A rate is steady-state:
imports, loading, index building, compilation and a warm-up are excluded. All cores may be used.

DATA_DIR is a graph directory. For FB15K it holds `train.tsv`, `valid.tsv` and `test.tsv`; for
human_genes (`read_split`, `train_large`), `triples.tsv.gz` alone. It also holds `ids.npz`, the
same triples as ids, split by tfkg (see `inputs.py`). tfkg's worker runs first, with the repository
on its path and any `TFKG_MANUAL_DIR` set, so that it can load FB15K's types.

Training, in positive triples per second, `BATCH` to a step, with sampling and the update:
    train_tkrl: d = 50, L1, margin loss, SGD. tfkg: TKRL WHE with STC, one entity negative and one
        relation negative per triple. Peer: TransR, one entity negative.
    train_transe_l1: TransE, d = 100, L1, margin loss, SGD. Each triple draws its own negative.
    train_transe_l2: TransE, d = 100, L2, softmax loss, Adagrad. Each chunk of at most 64 triples
        shares 64 uniform negatives on each side.
    train_large: As `train_transe_l2`, on human_genes.

Ranking, in test triples per second. Head and tail are each ranked against all entities, filtered by
all three splits. Weights need not be trained. A slow library may rank a seeded sample.
    rank_transe_l2: TransE, d = 100, L2.
    rank_tkrl: d = 50, L2. tfkg: TKRL, with its projections timed. Peer: TransR, with all entities
        projected by all relations beforehand, untimed.

read_split: Triples per second from `triples.tsv.gz` to vocabularies and three splits of ids, with
    every entity and relation in train. One run, without warm-up.

skipgram: (input, context) pairs per second; d = 100, 5 negatives, `SKIPGRAM_EPOCHS` passes. tfkg's
    worker writes one pass's pairs to `pairs.npy` (int32 `[n, 2]`, one id space). gensim trains on
    those directed pairs and writes `gensim_vectors.npy` (float32 `[largest id + 1, 100]`, input
    vectors by id). Then tfkg's worker gets the job `skipgram_quality`, scores both sets of vectors
    and prints keys to merge into its metrics. That job needs no `rate`.

predict_{transe,tkrl}_{1,256}: Queries per second, with `p50_ms` and `p99_ms` of a call. It takes
    1 or 256 (head, relation) labels from `inputs.generate_query_batches` and returns the labels
    and scores of the 10 best tails of each, unfiltered; d = 100, L2. tfkg uses its SavedModel.
    The peer's counterpart of TKRL is TransR.

quality: No `rate`, but a `curve` of [training seconds, filtered MRR] on FB15K without types, for
    `inputs.sample_triples(test, QUALITY_TRIPLES)`. A peer trains ComplEx once, and is timed over
    its epochs alone. tfkg retrains for each time budget, and its seconds include choosing the
    recipe, compilation, validation and checkpoints.
"""

import contextlib
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

BATCH = 4800
SKIPGRAM_EPOCHS = 3
QUALITY_TRIPLES = 4000

Metrics = dict[str, Any]


class TimeLimitReached(Exception):
    """Ends the loop that a `Stopwatch` times."""


class Stopwatch:
    """Times the steps of a loop, tfkg's or a library's, and ends it.

    The first step and the following `warm_up` seconds do not count.

        with Stopwatch() as watch:
            model.fit(..., on_batch_end=lambda: watch.record_items(BATCH))
        watch.metrics()
    """

    def __init__(self, *, seconds: float = 5.0, warm_up: float = 1.0) -> None:
        self.seconds = seconds
        self.warm_up = warm_up
        self.first_record_time: float | None = None
        self.ticks: list[float] = []
        self.item_count = 0

    def __enter__(self) -> "Stopwatch":
        return self

    def __exit__(self, exception_type: type | None, *_: object) -> bool:
        return exception_type is TimeLimitReached

    def record_items(self, item_count: int) -> None:
        """Records the end of a step that processed `item_count` items."""
        now = time.perf_counter()
        if self.first_record_time is None:
            self.first_record_time = now
        if now - self.first_record_time < self.warm_up:
            return
        if self.ticks:
            self.item_count += item_count
        self.ticks.append(now)
        if now - self.ticks[0] >= self.seconds and len(self.ticks) > 2:
            raise TimeLimitReached

    def get_metrics(self) -> Metrics:
        """Returns the items per second, and the latency of a step."""
        seconds = self.ticks[-1] - self.ticks[0]
        steps = [1000 * (end - start) for start, end in itertools.pairwise(self.ticks)]
        percentiles = statistics.quantiles(steps, n=100, method="inclusive")
        return {
            "rate": self.item_count / seconds,
            "seconds": seconds,
            "steps": len(steps),
            "p50_ms": percentiles[49],
            "p99_ms": percentiles[98],
        }


def measure_rate(step: Callable[[], int], **durations: float) -> Metrics:
    """Repeats `step`, which returns how many items it handled, under a `Stopwatch`."""
    with Stopwatch(**durations) as stopwatch:
        while True:
            stopwatch.record_items(step())
    return stopwatch.get_metrics()


def run_worker_job(
    jobs: Mapping[str, Callable[[Path], Metrics]], *, package: str | None = None
) -> None:
    """Runs the job that the command line names, and prints its metrics and `package`'s version."""
    job, data_dir = sys.argv[1:]
    with contextlib.redirect_stdout(sys.stderr):
        metrics = jobs[job](Path(data_dir))
    if package:
        metrics["version"] = metadata.version(package)
    print(json.dumps(metrics))
