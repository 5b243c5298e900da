import itertools
import json

import numpy as np
import pytest

from benchmarks import results
from benchmarks.workers import protocol
from benchmarks.workers.inputs import GraphIds


def build_metrics(rate):
    return {"rate": rate, "peak_gib": 1.0}


def test_stopwatch_excludes_the_warm_up(monkeypatch):
    clock = itertools.chain([100, 100.9], itertools.count(101.5, 0.25))
    monkeypatch.setattr(protocol.time, "perf_counter", lambda: next(clock))
    metrics = protocol.measure_rate(lambda: 10, seconds=2, warm_up=1)
    assert metrics == {"rate": 40, "seconds": 2, "steps": 8, "p50_ms": 250, "p99_ms": 250}


def test_stopwatch_propagates_exceptions():
    with pytest.raises(ZeroDivisionError):
        protocol.measure_rate(lambda: 1 // 0)


def test_reduced_filter_keeps_exactly_the_answers_to_ranked_queries():
    known = np.random.default_rng(0).integers([30, 4, 30], size=(300, 3))
    ranked = known[-10:].tolist()
    expected = [
        triple
        for triple in known.tolist()
        if any(triple[:2] == query[:2] or triple[1:] == query[1:] for query in ranked)
    ]
    assert GraphIds(30, 4, *np.split(known, 3)).get_filter_triples(known[-10:]).tolist() == expected


def test_ratio_is_to_the_fastest_peer_and_needs_every_peer():
    workers = {
        "tfkg": build_metrics(100),
        "ampligraph": build_metrics(10),
        "pykeen": build_metrics(40),
    }
    table = results.format_table({"train_transe_l1": workers | {"torchkge": build_metrics(20)}})
    assert table.endswith("| 2.50x | 3x, missed |")
    table = results.format_table(
        {"train_transe_l1": workers | {"torchkge": {"error": "exit status 1"}}}
    )
    assert table.endswith("TorchKGE: unavailable (exit status 1) |  | 3x |")


def test_storing_a_job_replaces_it_and_keeps_the_others(tmp_path):
    path = tmp_path / "results.json"
    results.store_job(path, "skipgram", {"tfkg": build_metrics(1), "gensim": build_metrics(2)})
    results.store_job(path, "rank_tkrl", {"tfkg": build_metrics(3)})
    results.store_job(path, "skipgram", {"tfkg": build_metrics(4)})
    stored = {job: run["workers"] for job, run in json.loads(path.read_text())["jobs"].items()}
    assert stored == {
        "skipgram": {"tfkg": build_metrics(4)},
        "rank_tkrl": {"tfkg": build_metrics(3)},
    }
