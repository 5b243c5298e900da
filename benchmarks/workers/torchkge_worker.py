"""The benchmark worker for TorchKGE."""

import itertools
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from inputs import GraphIds, read_ids, sample_triples
from protocol import BATCH, Metrics, Stopwatch, measure_rate, run_worker_job
from torchkge import KnowledgeGraph, LinkPredictionEvaluator, MarginLoss, TransEModel, TransRModel
from torchkge.sampling import UniformNegativeSampler
from torchkge.utils import DataLoader


def build_knowledge_graph(ids: GraphIds, triples: np.ndarray, known: np.ndarray) -> KnowledgeGraph:
    """Returns a graph of `triples` whose ranks are filtered by `known`."""
    heads_of: dict[Any, set[int]] = defaultdict(set)
    tails_of: dict[Any, set[int]] = defaultdict(set)
    for head, relation, tail in known.tolist():
        heads_of[tail, relation].add(head)
        tails_of[head, relation].add(tail)
    heads, relations, tails = torch.from_numpy(triples.T.copy())
    return KnowledgeGraph(
        kg={"heads": heads, "relations": relations, "tails": tails},
        ent2ix={entity: entity for entity in range(ids.entity_count)},
        rel2ix={relation: relation for relation in range(ids.relation_count)},
        dict_of_heads=heads_of,
        dict_of_tails=tails_of,
        dict_of_rels=defaultdict(set),
    )


def measure_training(data_dir: Path) -> Metrics:
    ids = read_ids(data_dir)
    graph = build_knowledge_graph(
        ids, sample_triples(ids.train, len(ids.train)), known=ids.train[:0]
    )
    model = TransEModel(100, ids.entity_count, ids.relation_count, dissimilarity_type="L1")
    sampler = UniformNegativeSampler(graph)
    criterion = MarginLoss(1.0)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    losses = []
    with Stopwatch() as stopwatch:
        while True:
            for heads, tails, relations in DataLoader(graph, batch_size=BATCH):
                negatives = sampler.corrupt_batch(heads, tails, relations)
                optimizer.zero_grad()
                loss = criterion(*model(heads, tails, relations, *negatives))
                loss.backward()
                optimizer.step()
                losses.append(loss.item() / len(heads))
                stopwatch.record_items(len(heads))
            model.normalize_parameters()
    return stopwatch.get_metrics() | {"first_loss": losses[0], "last_loss": losses[-1]}


@torch.no_grad()
def measure_ranking(data_dir: Path) -> Metrics:
    ids = read_ids(data_dir)
    ranked = sample_triples(ids.test, 512)
    known = ids.get_filter_triples(ranked)
    # Projecting every entity by every relation is slow and untimed: keep the sample's relations.
    relations, ranked[:, 1] = np.unique(ranked[:, 1], return_inverse=True)
    known[:, 1] = np.searchsorted(relations, known[:, 1])
    ids = ids._replace(relation_count=len(relations))
    model = TransRModel(50, 50, ids.entity_count, ids.relation_count)
    start = time.perf_counter()
    model.evaluate_projectionss()
    projection_seconds = time.perf_counter() - start

    parts = [build_knowledge_graph(ids, part, known) for part in np.split(ranked, 8)]
    evaluators = itertools.cycle([LinkPredictionEvaluator(model, part) for part in parts])

    def measure_calls(batch_size: int, **durations: float) -> Metrics:
        def step() -> int:
            evaluator = next(evaluators)
            evaluator.evaluate(b_size=batch_size, verbose=False)
            return len(evaluator.kg)

        return measure_rate(step, **durations)

    batch_size = max((1, 2, 4, 16), key=lambda n: measure_calls(n, seconds=0.4, warm_up=0)["rate"])
    return measure_calls(batch_size) | {
        "triples_at_once": batch_size,
        "projected_relations": ids.relation_count,
        "untimed_projection_seconds": projection_seconds,
        "filtered_mean_rank": next(evaluators).mean_rank()[1],
    }


if __name__ == "__main__":
    run_worker_job(
        {"train_transe_l1": measure_training, "rank_tkrl": measure_ranking}, package="torchkge"
    )
