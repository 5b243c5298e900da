"""Synthetic graphs and models that tests of several areas share."""

import gc
import os

import numpy as np
import pytest

from tfkg.graph import build_graph

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
# On graphs this small, LLVM's optimization takes longer than the code that it speeds up.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
)
gc.set_threshold(100_000)

TYPES = ["/life/person/author", "/life/person/actor", "/art/book", "/art/film"]
WORDS = ["novel poem essay", "stage screen role", "chapter page print", "scene reel camera"]


def pytest_collection_modifyitems(items):
    """Starts the longest tests first, so that no parallel worker is left with them at the end."""
    items.sort(key=lambda item: "run_script" not in item.fixturenames)


@pytest.fixture(autouse=True)
def freeze_live_objects():
    """Keeps each garbage collection from traversing what imports and earlier tests have left."""
    gc.collect()
    gc.freeze()


def build_synthetic_tables(entity_count=80, seed=0):
    """Entities have a type and a town. A relation links two types within a town."""
    random = np.random.default_rng(seed)
    type_ids, town = np.arange(entity_count) % 4, np.arange(entity_count) // 16
    relations = {"wrote": (0, 2), "played_in": (1, 3), "filmed_as": (2, 3), "knows": (0, 1)}
    triples = [
        (f"e{head}", name, f"e{tail}")
        for name, end_types in relations.items()
        for head in np.flatnonzero(type_ids == end_types[0])
        for tail in np.flatnonzero((type_ids == end_types[1]) & (town == town[head]))
        if random.random() < 0.9
    ]
    triples += [(f"e{i}", "beside", f"e{i + 1}") for i in range(entity_count - 1)]
    typed = range(entity_count - 4)
    return {
        "triples": triples,
        "entity_types": [(f"e{i}", TYPES[type_ids[i]]) for i in typed]
        + [(f"e{i}", "/famous") for i in typed[::3]],
        "concepts": [(f"town {town[i]}", f"e{i}", str(1 + i % 5)) for i in typed],
        "descriptions": [(f"e{i}", f"{WORDS[type_ids[i]]} from town{town[i]}") for i in typed],
    }


@pytest.fixture(scope="session")
def tables():
    return build_synthetic_tables()


@pytest.fixture(scope="session")
def graph(tables):
    return build_graph(**tables, held_out=30)


@pytest.fixture(scope="session")
def graph_dir(tables, tmp_path_factory):
    directory = tmp_path_factory.mktemp("graph")
    for name, rows in tables.items():
        (directory / f"{name}.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    return directory


@pytest.fixture(scope="session")
def randomize_weights():
    def randomize(model):
        random = np.random.default_rng(1)
        for weight in model.weights:
            weight.assign(random.normal(0, 0.5, weight.shape))
        return model

    return randomize


@pytest.fixture(scope="session")
def score_all_triples():
    def score_triples(model):
        """`[heads, relations, tails]`, by the model's own paired form."""
        entities, relations = len(model.schema.entities), len(model.schema.relations)
        triples = np.moveaxis(np.indices((entities, relations, entities), np.int32), 0, -1)
        return np.asarray(model(triples.reshape(-1, 3))).reshape(triples.shape[:-1])

    return score_triples
