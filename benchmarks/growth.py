"""Holds 5% of a dataset's entities out of training, folds them in, and compares with retraining.

python -m benchmarks.growth --dataset=fb15k_237 --run_dir=DIR [--retrained_run=DIR]
"""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from scipy import sparse

from tfkg import runs
from tfkg.artifacts.predictor import load_reranker
from tfkg.cli import command, graph_source, recipe_flags, run_flags
from tfkg.graph import Concepts, Graph, Vocabulary, extend_graph, restrict_to_concepts
from tfkg.runs.growth import fold_in_entities

SPLIT = flags.DEFINE_enum("split", "test", ("test", "valid"), "The triples to rank.")
RETRAINED_RUN = flags.DEFINE_string(
    "retrained_run", None, "A finished run on the whole graph. One is trained by default."
)
UPDATE_COUNT = flags.DEFINE_integer("updates", 10, "The updates that the entities arrive in.")
SAMPLE_SIZE = flags.DEFINE_integer("sample_size", 4000, "The most triples to rank in a group.")

_NEW_FRACTION = 0.05
# The smaller run's own test metrics are not reported, so it ranks only this many triples.
_SMALLER_TEST_SIZE = 200


@dataclass(frozen=True)
class RunState:
    """What `tfkg.grow` updates, in memory, so that a run directory can be measured repeatedly."""

    graph: Graph
    recipe: runs.Recipe
    model: Any
    reranker: Any

    @classmethod
    def load(cls, run_dir: Path) -> RunState:
        run = runs.RunFolder.open_trained(run_dir)
        return cls(run.load_graph(), run.read_recipe(), run.load_model(), load_reranker(run))

    def add_tables(self, **tables: Any) -> RunState:
        """Returns the state after an update with the arguments of `extend_graph`."""
        graph = extend_graph(self.graph, **tables, resolve_names=False, force=True)
        model = fold_in_entities(self.model, graph, self.recipe, self.graph)
        reranker = self.reranker and self.reranker.update_graph(graph, self.graph)
        return RunState(graph, self.recipe, model, reranker)

    def build_scorers(self) -> list[Any]:
        """Returns the reranked scorer if there is a reranker, then the embedding's."""
        from tfkg.inference.conversion import to_scorer
        from tfkg.reranking.scorer import RerankedScorer

        reranked = [RerankedScorer(self.model, self.graph, self.reranker)] if self.reranker else []
        return [*reranked, to_scorer(self.model, self.graph)]


def decode_triples(graph: Graph, triples: np.ndarray) -> list[tuple[str, str, str]]:
    heads, relations, tails = triples.T
    columns = (
        graph.entities.get_labels(heads),
        graph.relations.get_labels(relations),
        graph.entities.get_labels(tails),
    )
    return list(zip(*columns, strict=True))


def encode_triples(graph: Graph, triples: list[tuple[str, str, str]]) -> np.ndarray:
    """Returns the ids of the triples whose labels `graph` has."""
    vocabularies = graph.entities, graph.relations, graph.entities
    columns = map(Vocabulary.get_ids, vocabularies, zip(*triples, strict=True), strict=True)
    ids = np.stack(list(columns), axis=1)
    return ids[(ids >= 0).all(axis=1)]


def remove_new_entities(graph: Graph) -> Graph:
    is_new = np.random.default_rng(0).random(len(graph.entities)) < _NEW_FRACTION
    # Restricting to a concept that only the old entities have removes the new ones.
    concept = Concepts(Vocabulary(["old"]), sparse.csr_array((~is_new)[:, None].astype(np.float32)))
    graph = restrict_to_concepts(replace(graph, concepts=concept))
    return replace(graph, concepts=None, test=graph.test[:_SMALLER_TEST_SIZE])


def build_side_tables(graph: Graph, entities: np.ndarray) -> dict[str, list[tuple[str, str]]]:
    """Returns the types, names and descriptions of the ids in `entities`."""
    labels = graph.entities.get_labels(entities)
    rows, types = graph.types.of_entities[entities].nonzero()
    pairs = {
        "entity_types": ([labels[row] for row in rows], graph.types.vocabulary.get_labels(types)),
        "entity_names": (labels, graph.entities.get_names(entities)),
    }
    if graph.descriptions is not None:
        pairs["descriptions"] = labels, graph.descriptions.take(entities).to_pylist()
    return {
        name: [row for row in zip(*pair, strict=True) if row[1]] for name, pair in pairs.items()
    }


def add_in_updates(state: RunState, graph: Graph, is_new: np.ndarray, count: int) -> RunState:
    """Adds the new entities in `count` updates. A triple arrives with the later of its entities."""
    arrivals = np.full(len(is_new), -1)
    arrivals[is_new] = np.random.default_rng(0).permutation(is_new.sum()) % count
    triple_arrivals = arrivals[graph.train[:, ::2]].max(axis=1)
    for index in range(count):
        triples = decode_triples(graph, graph.train[triple_arrivals == index])
        tables = build_side_tables(graph, np.flatnonzero(arrivals == index))
        state = state.add_tables(triples=triples, **tables)
    return state


def print_mrrs(title: str, state: RunState, graph: Graph, groups: dict[str, np.ndarray]) -> None:
    """Prints the MRR of each group of triples of `graph`, filtered by all of its splits."""
    from tfkg.evaluation import EntityRanker

    known = encode_triples(state.graph, decode_triples(graph, graph.known))
    rankers = [
        EntityRanker(scorer, state.graph, known=known, tce=False)
        for scorer in state.build_scorers()
    ]
    for name, triples in groups.items():
        ids = encode_triples(state.graph, decode_triples(graph, triples))
        # A triple whose entity or relation the state lacks counts as 0.
        mrrs = [np.sum(1 / ranker(ids).filtered) / (2 * len(triples)) for ranker in rankers]
        print(
            f"{title}, {len(triples):,} triples of {name} entities: "
            f"MRR {mrrs[0]:.4f}, embedding alone {mrrs[-1]:.4f}",
            flush=True,
        )


def select_groups(triples: np.ndarray, is_new: np.ndarray, size: int) -> dict[str, np.ndarray]:
    triples = np.random.default_rng(0).permutation(triples)
    has_new_entity = is_new[triples[:, ::2]].any(axis=1)
    return {"new": triples[has_new_entity][:size], "old": triples[~has_new_entity][:size]}


def main() -> None:
    directory = Path(run_flags.get_run_dir())
    graph = replace(graph_source.load_graph()[0], classes=None)
    retrained_dir = Path(RETRAINED_RUN.value or directory / "full")
    if not RETRAINED_RUN.value:
        runs.train(graph, recipe_flags.get_overrides(), retrained_dir)
    retrained, smaller_graph = RunState.load(retrained_dir), remove_new_entities(graph)
    runs.train(smaller_graph, retrained.recipe, directory / "smaller")
    smaller = RunState.load(directory / "smaller")

    is_new = smaller_graph.entities.get_ids(graph.entities.labels) < 0
    groups = select_groups(getattr(graph, SPLIT.value), is_new, SAMPLE_SIZE.value)
    print_mrrs("Retrained", retrained, graph, groups)
    print_mrrs("Before the updates", smaller, graph, {"old": groups["old"]})
    start_time = time.perf_counter()
    updated = add_in_updates(smaller, graph, is_new, UPDATE_COUNT.value)
    print(f"{UPDATE_COUNT.value} updates in memory: {time.perf_counter() - start_time:.0f} s")
    print_mrrs("Folded in", updated, graph, groups)
    tables = build_side_tables(graph, np.flatnonzero(is_new))
    typed = smaller.add_tables(entity_types=tables["entity_types"])
    print_mrrs("From types", typed, graph, groups)
    print_mrrs("From types and text", smaller.add_tables(**tables), graph, groups)


if __name__ == "__main__":
    command.run(main)
