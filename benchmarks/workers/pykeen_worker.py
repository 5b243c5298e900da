"""The benchmark worker for PyKEEN."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from inputs import generate_query_batches, read_ids, sample_triples
from protocol import BATCH, QUALITY_TRIPLES, Metrics, Stopwatch, measure_rate, run_worker_job
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import ComplEx, TransE, TransR
from pykeen.training import LCWATrainingLoop, SLCWATrainingLoop
from pykeen.training.callbacks import TrainingCallback
from pykeen.triples import CoreTriplesFactory, TriplesFactory


class StopwatchCallback(TrainingCallback):
    def __init__(self, stopwatch: Stopwatch) -> None:
        super().__init__()
        self.stopwatch = stopwatch
        self.losses: list[float] = []

    def on_batch(self, epoch: int, batch: Any, batch_loss: float, **_: Any) -> None:
        self.losses.append(batch_loss)
        self.stopwatch.record_items(len(batch["positives"]))


def measure_training(data_dir: Path, *, model_class: type, **sizes: int) -> Metrics:
    ids = read_ids(data_dir)
    triples = CoreTriplesFactory.create(
        torch.from_numpy(ids.train), ids.entity_count, ids.relation_count
    )
    model = model_class(triples_factory=triples, scoring_fct_norm=1, random_seed=0, **sizes)
    loop = SLCWATrainingLoop(
        model=model,
        triples_factory=triples,
        # The loss is a mean over the batch.
        optimizer=torch.optim.SGD(model.get_grad_params(), lr=0.001 * BATCH),
        automatic_memory_optimization=False,
    )
    with Stopwatch() as stopwatch:
        callback = StopwatchCallback(stopwatch)
        loop.train(
            triples,
            num_epochs=1000,
            batch_size=BATCH,
            callbacks=callback,
            use_tqdm=False,
            pin_memory=False,
        )
    return stopwatch.get_metrics() | {
        "first_loss": callback.losses[0],
        "last_loss": callback.losses[-1],
    }


def measure_read_split(data_dir: Path) -> Metrics:
    ids = read_ids(data_dir)
    sizes = [len(ids.train), len(ids.valid), len(ids.test)]
    start = time.perf_counter()
    triples = TriplesFactory.from_path(data_dir / "triples.tsv.gz")
    splits = triples.split([size / sum(sizes) for size in sizes[:2]], random_state=0)
    seconds = time.perf_counter() - start
    sizes = [split.num_triples for split in splits]
    return {"rate": sum(sizes) / seconds, "seconds": seconds, "splits": sizes}


def measure_prediction(data_dir: Path, *, size: int, model_class: type, **sizes: int) -> Metrics:
    """Uses `Model.predict_t`: `predict_target` takes one query and sorts a table of all tails."""
    triples = TriplesFactory.from_path(data_dir / "train.tsv")
    model = model_class(triples_factory=triples, scoring_fct_norm=2, random_seed=0, **sizes)
    entity_ids, relation_ids = triples.entity_to_id, triples.relation_to_id
    labels = triples.entity_id_to_label

    @torch.inference_mode()
    def predict_tails(
        heads: list[str], relations: list[str], batch_size: int
    ) -> list[tuple[str, float]]:
        pairs = [(entity_ids[h], relation_ids[r]) for h, r in zip(heads, relations, strict=True)]
        scores = torch.cat(
            [model.predict_t(part) for part in torch.tensor(pairs).split(batch_size)]
        )
        top_scores, tails = (values.flatten().tolist() for values in scores.topk(10))
        return [(labels[tail], score) for tail, score in zip(tails, top_scores, strict=True)]

    def measure_calls(size: int, batch_size: int, **durations: float) -> Metrics:
        batches = generate_query_batches(data_dir, size)
        return measure_rate(
            lambda: len(predict_tails(*next(batches), batch_size)) // 10, **durations
        )

    # PyKEEN builds a [queries, entities, dim] tensor, so small batches are faster.
    choices = [batch_size for batch_size in (1, 2, 4, 16) if batch_size <= size]
    batch_size = max(choices, key=lambda n: measure_calls(n, n, seconds=0.4, warm_up=0.1)["rate"])
    return measure_calls(size, batch_size) | {"queries_at_once": batch_size}


def measure_quality(data_dir: Path) -> Metrics:
    """ComplEx of rank 100 with inverse triples and a full softmax, for at least four minutes."""
    ids = read_ids(data_dir)
    ranked = sample_triples(ids.test, QUALITY_TRIPLES)
    triples = CoreTriplesFactory.create(
        torch.from_numpy(ids.train),
        ids.entity_count,
        ids.relation_count,
        create_inverse_triples=True,
    )
    model = ComplEx(
        triples_factory=triples,
        embedding_dim=100,
        loss="crossentropy",
        regularizer=None,
        entity_initializer=partial(torch.nn.init.normal_, std=0.1),
        relation_initializer=partial(torch.nn.init.normal_, std=0.1),
        random_seed=0,
    )
    loop = LCWATrainingLoop(
        model=model,
        triples_factory=triples,
        optimizer=torch.optim.Adagrad(model.get_grad_params(), lr=0.1),
        automatic_memory_optimization=False,
    )
    known, curve, seconds = torch.from_numpy(ids.get_filter_triples(ranked)), [], 0.0
    while seconds < 240:
        start = time.perf_counter()
        loop.train(
            triples,
            num_epochs=len(curve) + 1,
            batch_size=512,
            continue_training=bool(curve),
            use_tqdm=False,
            pin_memory=False,
        )
        seconds += time.perf_counter() - start
        ranks = RankBasedEvaluator().evaluate(
            model,
            torch.from_numpy(ranked),
            batch_size=256,
            additional_filter_triples=[known],
            use_tqdm=False,
        )
        curve.append([seconds, ranks.get_metric("mrr")])
        print(*curve[-1], flush=True)
    return {"curve": curve}


JOBS: dict[str, Callable[[Path], Metrics]] = {
    "train_tkrl": partial(measure_training, model_class=TransR, embedding_dim=50, relation_dim=50),
    "train_transe_l1": partial(measure_training, model_class=TransE, embedding_dim=100),
    "read_split": measure_read_split,
    "quality": measure_quality,
    "predict_transe_1": partial(measure_prediction, size=1, model_class=TransE, embedding_dim=100),
    "predict_transe_256": partial(
        measure_prediction, size=256, model_class=TransE, embedding_dim=100
    ),
    "predict_tkrl_1": partial(
        measure_prediction, size=1, model_class=TransR, embedding_dim=100, relation_dim=100
    ),
    "predict_tkrl_256": partial(
        measure_prediction, size=256, model_class=TransR, embedding_dim=100, relation_dim=100
    ),
}

if __name__ == "__main__":
    run_worker_job(JOBS, package="pykeen")
