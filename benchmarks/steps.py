"""Compares tfkg with itself: `python -m benchmarks.steps [--manual_dir=DIR]`.

A step's time with 15,000 and 1.5 million entities, and KEC's speed beside TransE's.
"""

import time
from dataclasses import replace

import numpy as np
from scipy import sparse

from tfkg.cli import command
from tfkg.cli.source_flags import MANUAL_DIR
from tfkg.datasets import load_graph
from tfkg.graph import Graph, build_graph
from tfkg.runs import Recipe

SHARED = Recipe(model="transe", loss="softmax", batch_size=4800, chunk_size=64, epochs=4)
PAPER = replace(
    SHARED,
    sampling="bern",
    negatives=1,
    relation_negatives=1,
    chunk_size=16,
    loss="margin",
    optimizer="sgd",
    learning_rate=0.001,
)


def build_random_graph(entity_count: int, triple_count: int = 240_000) -> Graph:
    """Uniform triples, the worst case for the cache, over 20 relations."""
    graph = build_graph(train=[("0", str(relation), "1") for relation in range(20)])
    labels = graph.entities.append_labels(map(str, range(entity_count)))
    train = np.random.default_rng(0).integers(
        [entity_count, 20, entity_count], size=(triple_count, 3)
    )
    types = replace(graph.types, of_entities=sparse.csr_array((entity_count, 0), dtype=bool))
    return replace(graph, entities=labels, types=types, train=train.astype(np.int32))


def train_model(graph: Graph, recipe: Recipe, strategy):
    """Returns a model, and its triples per second after the first epoch."""
    from tfkg.runs import building
    from tfkg.training import Batches

    batches = Batches(graph, **building.get_batch_options(recipe))
    with strategy.scope():
        model = building.build_model(graph, recipe)
        if hasattr(model, "entity_semantics"):
            model.entity_semantics.assign(
                np.random.default_rng(0).normal(size=model.entity_vectors.shape)
            )
        building.compile_model(model, recipe, batches.steps_per_epoch)
    rates = model.fit(batches, epochs=recipe.epochs, verbose=0).history["per_second"]
    return model, float(np.median(rates[1:]))


def measure_ranking_rate(model, graph: Graph) -> float:
    from tfkg.evaluation import EntityRanker

    ranker, triples = EntityRanker(model, graph, tce=False), graph.test[:20_480]
    ranker(triples[:1024])
    start = time.perf_counter()
    ranker(triples)
    return len(triples) / (time.perf_counter() - start)


def print_rates(job: str, transe_rate: float, kec_rate: float) -> None:
    print(f"{job}: TransE {transe_rate:,.0f}, KEC {kec_rate:,.0f}, {kec_rate / transe_rate:.2f}x")


def main() -> None:
    from tfkg.training.strategies import make_strategy

    strategies = {replicas: make_strategy(replicas) for replicas in (2, 1)}
    graphs = [build_random_graph(count) for count in (15_000, 1_500_000)]
    for replicas, strategy in sorted(strategies.items()):
        small, large = (4800e3 / train_model(graph, SHARED, strategy)[1] for graph in graphs)
        print(f"{replicas} replicas: {small:.1f} and {large:.1f} ms per step, {large / small:.2f}x")

    graph = load_graph("fb15k", manual_dir=MANUAL_DIR.value)
    named_recipes = {
        "the paper's negatives": PAPER,
        "shared negatives": SHARED,
        "the defaults": Recipe(),
    }
    for name, recipe in named_recipes.items():
        recipes = (
            recipe.switch_model(model, norm="squared_l2", epochs=6) for model in ("transe", "kec")
        )
        (transe, transe_rate), (kec, rate) = (
            train_model(graph, each, strategies[1]) for each in recipes
        )
        print_rates(f"Training with {name}", transe_rate, rate)
    transe_rate, rate = (measure_ranking_rate(model, graph) for model in (transe, kec))
    print_rates("Ranking", transe_rate, rate)


if __name__ == "__main__":
    command.run(main)
