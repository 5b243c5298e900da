"""The benchmark worker for PyTorch-BigGraph."""

import logging
import math
import os
import re
import tempfile
import time
from collections.abc import Callable
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from inputs import GraphIds, read_ids, sample_triples
from protocol import BATCH, QUALITY_TRIPLES, Metrics, run_worker_job
from torchbiggraph.config import ConfigSchema, parse_config
from torchbiggraph.eval import do_eval_and_report_stats
from torchbiggraph.filtered_eval import FilteredRankingEvaluator
from torchbiggraph.train import train

TIMED_EDGES = 1_900_000
# Much smaller batches rank more slowly, and larger ones no faster.
RANKING_BATCH = 256


def write_edges(directory: Path, triples: np.ndarray) -> str:
    """Writes one bucket in BigGraph's documented format, and returns its edge path."""
    directory.mkdir()
    with h5py.File(directory / "edges_0_0.h5", "w") as file:
        file.attrs["format_version"] = 1
        file["lhs"], file["rel"], file["rhs"] = triples.T
    return str(directory)


def build_config(
    directory: Path,
    ids: GraphIds,
    *,
    dynamic: bool = True,
    all_negs: bool = False,
    operator: str = "translation",
    **changes: Any,
) -> ConfigSchema:
    """Returns the configuration of TransE, with one Hogwild process per core."""
    (directory / "entity_count_all_0.txt").write_text(str(ids.entity_count))
    (directory / "dynamic_rel_count.txt").write_text(str(ids.relation_count))
    relation = {"lhs": "all", "rhs": "all", "operator": operator, "all_negs": all_negs}
    settings = {
        "entity_path": str(directory),
        "checkpoint_path": str(directory / "model"),
        "entities": {"all": {"num_partitions": 1}},
        "relations": [
            relation | {"name": str(r)} for r in range(1 if dynamic else ids.relation_count)
        ],
        "dynamic_relations": dynamic,
        "dimension": 100,
        "global_emb": False,
        "comparator": "l2",
        "loss_fn": "softmax",
        "lr": 0.1,
        "batch_size": BATCH,
        "num_batch_negs": 0,
        "num_uniform_negs": 64,
        "eval_fraction": 0,
        "hogwild_delay": 0,
        "workers": os.cpu_count(),
    }
    return parse_config(settings | changes)


def capture_log() -> BufferingHandler:
    log = BufferingHandler(capacity=100_000)
    logging.getLogger("torchbiggraph").addHandler(log)
    logging.getLogger("torchbiggraph").setLevel(logging.INFO)
    return log


def parse_passes(log: BufferingHandler) -> np.ndarray:
    """Returns the edges and the seconds of each pass that was logged."""
    text = "\n".join(record.getMessage() for record in log.buffer)
    return np.array(re.findall(r"(?:Processed|Trained) (\d+) edges in ([\d.]+) s", text), float)


def measure_training(data_dir: Path, *, dynamic: bool) -> Metrics:
    """Takes the times from BigGraph's log, which leaves out loading and checkpoints."""
    ids = read_ids(data_dir)
    log = capture_log()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        paths = [write_edges(directory / "warm_up", sample_triples(ids.train, 20 * BATCH))]
        paths += [write_edges(directory / "train", ids.train)] * math.ceil(
            TIMED_EDGES / len(ids.train)
        )
        train(build_config(directory, ids, dynamic=dynamic, edge_paths=paths))
    text = "\n".join(record.getMessage() for record in log.buffer)
    edges, seconds = parse_passes(log)[1:].sum(axis=0)
    losses = [float(loss) for loss in re.findall(r"loss: +([\d.]+)", text)]
    return {
        "rate": edges / seconds,
        "seconds": seconds,
        "first_loss": losses[0],
        "last_loss": losses[-1],
    }


def measure_ranking(data_dir: Path) -> Metrics:
    ids = read_ids(data_dir)
    ranked = sample_triples(ids.test, 30_000)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        paths = [write_edges(directory / "warm_up", ranked[:1000])]
        # BigGraph evaluates only from a checkpoint.
        train(build_config(directory, ids, edge_paths=paths))
        paths.append(write_edges(directory / "test", ranked))
        config = build_config(
            directory,
            ids,
            all_negs=True,
            edge_paths=paths,
            batch_size=RANKING_BATCH,
            num_uniform_negs=0,
        )
        known = write_edges(directory / "known", ids.get_filter_triples(ranked))
        evaluator = FilteredRankingEvaluator(config, [known])
        end_times = [
            (time.perf_counter(), stats)
            for _, bucket, stats in do_eval_and_report_stats(config, evaluator=evaluator)
            if bucket is not None
        ]
    (start, _), (end, stats) = end_times
    return {
        "rate": stats.count / (end - start),
        "seconds": end - start,
        "filtered_mean_rank": stats.metrics["pos_rank"],
    }


def measure_quality(data_dir: Path) -> Metrics:
    """BigGraph's own FB15K example, for 20 of its 50 epochs. Each `train` resumes the last."""
    ids, log = read_ids(data_dir), capture_log()
    ranked, curve, seconds = sample_triples(ids.test, QUALITY_TRIPLES), [], 0.0
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        splits = {"train": ids.train, "test": ranked, "known": ids.get_filter_triples(ranked)}
        paths = {split: [write_edges(directory / split, rows)] for split, rows in splits.items()}
        model = partial(
            build_config,
            directory,
            ids,
            operator="complex_diagonal",
            comparator="dot",
            dimension=400,
        )
        negatives = {"num_uniform_negs": 1000, "num_batch_negs": 50}
        for epochs in (2, 5, 10, 20):
            log.flush()
            train(model(edge_paths=paths["train"], num_epochs=epochs, batch_size=1000, **negatives))
            seconds += parse_passes(log)[:, 1].sum()
            config = model(
                all_negs=True,
                edge_paths=paths["test"],
                batch_size=RANKING_BATCH,
                num_uniform_negs=0,
            )
            evaluator = FilteredRankingEvaluator(config, paths["known"])
            *_, (_, _, stats) = do_eval_and_report_stats(config, evaluator=evaluator)
            curve.append([seconds, stats.metrics["mrr"]])
            print(epochs, *curve[-1], flush=True)
    return {"curve": curve}


JOBS: dict[str, Callable[[Path], Metrics]] = {
    "train_transe_l2": partial(measure_training, dynamic=True),
    # With only a few relations, one relation a batch is BigGraph's faster mode.
    "train_large": partial(measure_training, dynamic=False),
    "rank_transe_l2": measure_ranking,
    "quality": measure_quality,
}

if __name__ == "__main__":
    run_worker_job(JOBS, package="torchbiggraph")
