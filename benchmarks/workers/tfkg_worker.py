"""The benchmark worker for tfkg."""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from inputs import sample_triples
from protocol import (
    BATCH,
    QUALITY_TRIPLES,
    SKIPGRAM_EPOCHS,
    Metrics,
    Stopwatch,
    measure_rate,
    run_worker_job,
)

from tfkg.datasets import load_graph
from tfkg.graph import Graph, read_graph
from tfkg.runs import Recipe, RunFolder

PAPER = {
    "norm": "l1",
    "unit_ball": True,
    "sampling": "unif",
    "negatives": 1,
    "loss": "margin",
    "margin": 1,
    "optimizer": "sgd",
    "learning_rate": 0.001,
}
TRANSE_L1 = Recipe(model="transe", chunk_size=16, batch_size=BATCH, **PAPER)
TRANSE_L2 = Recipe(
    model="transe",
    norm="l2",
    loss="softmax",
    negatives=64,
    chunk_size=64,
    stc=0,
    own_anchor=False,
    relation_negatives=0,
    batch_size=BATCH,
)
TKRL_PAPER = Recipe(
    model="tkrl",
    dim=50,
    stc=10,
    relation_negatives=1,
    length_penalty=1,
    matrix_scale=1,
    type_levels=2,
    chunk_size=64,
    batch_size=BATCH,
    **PAPER,
)


def load_fb15k(data_dir: Path, *, typed: bool = False, **options: str) -> Graph:
    if typed:
        return load_graph("fb15k", manual_dir=os.environ.get("TFKG_MANUAL_DIR"), **options)
    return read_graph(data_dir)


def measure_training(recipe: Recipe, graph: Graph) -> Metrics:
    import keras

    from tfkg.runs import building
    from tfkg.training import Batches

    model = building.build_model(graph, recipe)
    batches = Batches(graph, **building.get_batch_options(recipe))
    building.compile_model(model, recipe, batches.steps_per_epoch)
    examples_per_execution = batches.examples // batches.executions_per_epoch
    with Stopwatch() as stopwatch:
        timer = keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda batch, logs: stopwatch.record_items(examples_per_execution)
        )
        model.fit(batches, epochs=10_000, callbacks=[timer], verbose=0)
    return stopwatch.get_metrics()


def measure_ranking(recipe: Recipe, graph: Graph) -> Metrics:
    from tfkg.evaluation import EntityRanker
    from tfkg.runs import building

    ranker = EntityRanker(building.build_model(graph, recipe), graph, tce=False)
    return measure_rate(lambda: ranker(graph.test).filtered.shape[1], warm_up=0)


def measure_quality(data_dir: Path) -> Metrics:
    """Trains as `tfkg.train --graph=DATA_DIR --norerank --time_budget=SECONDS` does."""
    import tensorflow as tf

    from tfkg.evaluation import EntityRanker
    from tfkg.runs.resolution import resolve_recipe
    from tfkg.runs.stages import StageRunner

    graph, curve = load_fb15k(data_dir), []
    for budget in (10, 20, 40, 80, 160):
        with tempfile.TemporaryDirectory() as name:
            directory, start = RunFolder(name), time.perf_counter()
            recipe = resolve_recipe(graph, {"rerank": False}, directory, time_budget=budget)
            stages = StageRunner(directory, tf.distribute.get_strategy())
            model, seconds = stages.train_model(graph, recipe), time.perf_counter() - start
        ranks = EntityRanker(model, graph)(sample_triples(graph.test, QUALITY_TRIPLES)).filtered
        curve.append([seconds, float(np.mean(1 / ranks))])
        print(budget, recipe.dim, recipe.epochs, *curve[-1], flush=True)
    return {"curve": curve}


def measure_read_split(data_dir: Path) -> Metrics:
    start = time.perf_counter()
    graph = read_graph(data_dir / "triples.tsv.gz")
    return {"rate": len(graph.triples) / (time.perf_counter() - start)}


def measure_skipgram(data_dir: Path) -> Metrics:
    import keras

    from tfkg.models.skip_gram import SkipGram
    from tfkg.training import RowAdagrad
    from tfkg.training.concepts import ConceptBatches

    graph = load_fb15k(data_dir, typed=True, concepts="hearst")
    batches, pairs = ConceptBatches(graph), []
    for batch in batches.generate_epoch(0):
        mask = batch.input_mask[..., :, None] & batch.context_mask[..., None, :]
        columns = np.broadcast_arrays(batch.inputs[..., :, None], batch.contexts[..., None, :])
        pairs.append(np.stack([column[mask] for column in columns], axis=1))
    np.save(data_dir / "pairs.npy", np.concatenate(pairs))

    entities, concepts = graph.concepts.counts.shape
    model = SkipGram(entity_count=entities, concept_count=concepts, dim=100)
    steps = SKIPGRAM_EPOCHS * batches.steps_per_epoch
    rate = keras.optimizers.schedules.PolynomialDecay(Recipe().concept_learning_rate, steps, 0.0)
    model.compile(optimizer=RowAdagrad(rate))
    rates = model.fit(batches, epochs=SKIPGRAM_EPOCHS, verbose=0).history["per_second"]
    np.savez(data_dir / "tfkg_vectors", vectors=model.input_vectors, embedded=batches.embedded)
    return {"rate": 1 / np.mean(1 / np.array(rates[1:])), "pairs": batches.examples}


def measure_skipgram_quality(data_dir: Path) -> Metrics:
    """Classifies entities from each library's concept vectors alone, with the same imputation."""
    from tfkg.evaluation.entity_classification import classify_vectors
    from tfkg.training.concepts import impute_from_neighbors

    graph, tfkg_output = load_fb15k(data_dir, typed=True), np.load(data_dir / "tfkg_vectors.npz")
    vectors_by_key = {
        "map": tfkg_output["vectors"],
        "gensim_map": np.load(data_dir / "gensim_vectors.npy"),
    }
    imputed = {
        name: impute_from_neighbors(
            vectors[: len(graph.entities)], tfkg_output["embedded"], graph.train
        )
        for name, vectors in vectors_by_key.items()
    }
    return {
        name: classify_vectors(v, graph.classes)["map_per_entity"] for name, v in imputed.items()
    }


def measure_prediction(job: str, data_dir: Path) -> Metrics:
    import tfkg_predict

    return tfkg_predict.measure_prediction(job, data_dir)


JOBS = {
    "train_tkrl": lambda directory: measure_training(TKRL_PAPER, load_fb15k(directory, typed=True)),
    "train_transe_l1": lambda directory: measure_training(TRANSE_L1, load_fb15k(directory)),
    "train_transe_l2": lambda directory: measure_training(TRANSE_L2, load_fb15k(directory)),
    "train_large": lambda directory: measure_training(
        TRANSE_L2, read_graph(directory / "triples.tsv.gz")
    ),
    "rank_transe_l2": lambda directory: measure_ranking(TRANSE_L2, load_fb15k(directory)),
    "rank_tkrl": lambda directory: measure_ranking(
        Recipe(model="tkrl", dim=50, type_levels=2), load_fb15k(directory, typed=True)
    ),
    "read_split": measure_read_split,
    "quality": measure_quality,
    "skipgram": measure_skipgram,
    "skipgram_quality": measure_skipgram_quality,
    **{
        job: partial(measure_prediction, job)
        for job in (f"predict_{model}_{size}" for model in ("transe", "tkrl") for size in (1, 256))
    },
}

if __name__ == "__main__":
    run_worker_job(JOBS)
