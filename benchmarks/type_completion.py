"""Measures type completion: on a graph's classification split, or on labels hidden at random.

python -m benchmarks.type_completion --dataset=fb15k --classes
python -m benchmarks.type_completion --dataset=codex_s
"""

import time
from dataclasses import replace

import numpy as np
from absl import flags
from scipy import sparse
from sklearn import metrics

from tfkg.cli import command, graph_source
from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.graph.matrices import build_boolean_matrix, count_row_entries
from tfkg.graph.types import Types
from tfkg.prediction.type_completion import TypeCompleter

CLASSES = flags.DEFINE_bool("classes", False, "Predicts the classes of the held-out entities.")
SPLIT = flags.DEFINE_enum(
    "split", "test", ("test", "valid"), "With --classes, valid holds out a tenth of train."
)
SEED = flags.DEFINE_integer("seed", 0, "Seeds the hidden labels.")
_HIDDEN_FRACTION, _MAX_QUERY_COUNT = 0.1, 2000


def build_classification_graph(graph: Graph, entities: np.ndarray) -> Graph:
    """Returns the training triples and the text, with the classes of `entities` as the only types.

    The graph's own types, relation types and concepts are left out.
    """
    assert graph.classes
    vocabulary, members = graph.classes.vocabulary, graph.classes.members
    rows, columns = members[entities].nonzero()
    types = Types(
        vocabulary,
        parents=sparse.csr_array((len(vocabulary), len(vocabulary)), dtype=bool),
        of_entities=build_boolean_matrix(entities[rows], columns, members.shape),
        of_slots=sparse.csr_array((2 * len(graph.relations), len(vocabulary)), dtype=bool),
    )
    no_triples = graph.train[:0]
    return replace(
        graph, valid=no_triples, test=no_triples, types=types, concepts=None, classes=None
    )


def measure_classification(graph: Graph) -> None:
    if graph.classes is None:
        raise InputError("--classes needs a graph with entity classes.")
    train, test = graph.classes.train, graph.classes.test
    if SPLIT.value == "valid":
        test, train = np.split(
            np.random.default_rng(SEED.value).permutation(train), [len(train) // 10]
        )
    completer = TypeCompleter(build_classification_graph(graph, train))
    probabilities = completer.compute_probabilities(test)["type"].toarray()
    priors = graph.classes.members[train].sum(axis=0)
    print_metrics("Classes", graph.classes.members[test].toarray(), probabilities, priors)


def measure_recovery(graph: Graph) -> None:
    """Hides all types of a tenth of the entities, and a tenth of the others' stated types."""
    random, stated = np.random.default_rng(SEED.value), graph.types.of_entities
    rows, columns = stated.nonzero()
    is_cleared = random.random(stated.shape[0]) < _HIDDEN_FRACTION
    is_kept = ~is_cleared[rows] & (random.random(len(rows)) >= _HIDDEN_FRACTION)
    kept = build_boolean_matrix(rows[is_kept], columns[is_kept], stated.shape)
    types = replace(graph.types, of_entities=kept)
    known = types.compute_inherited_types()
    missing = graph.types.compute_inherited_types() > known
    completer, has_types = TypeCompleter(replace(graph, types=types)), count_row_entries(kept) > 0
    for name, mask in ("No type", ~has_types & (stated.sum(axis=1) > 0)), ("Some types", has_types):
        entities = random.permutation(np.flatnonzero(mask))[:_MAX_QUERY_COUNT]
        probabilities = completer.compute_probabilities(entities)["type"].toarray()
        priors = known.sum(axis=0) * ~known[entities].toarray()
        print_metrics(name, missing[entities].toarray(), probabilities, priors)


def print_metrics(
    name: str, targets: np.ndarray, probabilities: np.ndarray, priors: np.ndarray
) -> None:
    """Prints the MAP per entity, and for bins of probability their mean and the observed rate."""
    rows = targets.any(axis=1)
    print(f"{name}: {len(targets):,} entities, {rows.sum():,} with a missing type")
    for method, scores in ("Type completion", probabilities), ("Frequency baseline", priors):
        if rows.any():
            scores = np.broadcast_to(scores, targets.shape)[rows]
            precision = metrics.label_ranking_average_precision_score(targets[rows], scores)
            print(f"  {method}: MAP {100 * precision:.2f}")
    for low, high in (0.01, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 1.0):
        if (cells := (low < probabilities) & (probabilities <= high)).any():
            print(
                f"  Probability {low} to {high}: {cells.sum():,} predictions, "
                f"mean {probabilities[cells].mean():.3f}, true {targets[cells].mean():.3f}"
            )


def main() -> None:
    graph = graph_source.load_graph()[0]
    start, cpu_start = time.perf_counter(), time.process_time()
    (measure_classification if CLASSES.value else measure_recovery)(graph)
    print(f"{time.perf_counter() - start:.1f} s, {time.process_time() - cpu_start:.1f} s of CPU")


if __name__ == "__main__":
    command.run(main)
