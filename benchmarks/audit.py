"""Plants false facts in a graph's training split, and counts those that the audit lists first.

python -m benchmarks.audit --graph=UMLS --seeds=0,1,2
python -m benchmarks.audit --dataset=codex_s --errors=verified
"""

import resource
import time
from dataclasses import replace

import numpy as np
from absl import flags

from tfkg.cli import command, graph_source
from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.graph.graph import NEGATIVE_SPLITS
from tfkg.graph.index import AnswerIndex
from tfkg.prediction.audit import audit_facts

ERRORS = flags.DEFINE_enum(
    "errors",
    "added",
    ("added", "replaced", "verified"),
    "A false tail of the relation's range, beside a fact or instead of it; or the test negatives.",
)
COUNT = flags.DEFINE_integer("count", 100, "The number of planted facts, and of listed ones.")
SEEDS = flags.DEFINE_list("seeds", ["0"], "A trial for each seed.")


def sample_false_tails(graph: Graph, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns indices of `graph.train`, and copies with another tail that the relation has."""
    triples = graph.known
    known = AnswerIndex.for_relation_queries(triples, len(graph.entities), len(graph.relations))
    ranges = [np.unique(triples[triples[:, 1] == i, 2]) for i in range(len(graph.relations))]
    errors: dict[tuple[int, int, int], int] = {}
    for index in random.permutation(len(graph.train)):
        head, relation, _ = graph.train[index]
        tail = random.choice(ranges[relation])
        if tail != head and not known.contains(np.array([head]), tail, relation)[0]:
            errors[head, relation, tail] = index
        if len(errors) == COUNT.value:
            return np.array([*errors.values()]), np.array([*errors], np.int32)
    raise InputError(f"The graph has too few triples for --count={COUNT.value}.")


def run_trial(graph: Graph, seed: int) -> None:
    random, train = np.random.default_rng(seed), graph.train
    if ERRORS.value == "verified":
        errors = random.permutation(graph.test_negatives)[: COUNT.value]
    else:
        sources, errors = sample_false_tails(graph, random)
    true_tails = dict.fromkeys(map(tuple, errors.tolist()))
    if ERRORS.value == "replaced":
        labels = graph.entities.get_labels(train[sources, 2])
        true_tails = dict(zip(true_tails, labels, strict=True))
        train = np.delete(train, sources, axis=0)
    no_negatives = dict.fromkeys(NEGATIVE_SPLITS, train[:0])
    graph = replace(graph, train=np.unique(np.concatenate([train, errors]), axis=0), **no_negatives)

    start, cpu_start = time.perf_counter(), time.process_time()
    table = audit_facts(graph, k=COUNT.value)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    vocabularies = {"head": graph.entities, "relation": graph.relations, "tail": graph.entities}
    listed = zip(
        *(v.get_ids(table[name]).tolist() for name, v in vocabularies.items()), strict=True
    )
    alternatives = dict(zip(listed, table["alternative"].to_pylist(), strict=True))
    found = alternatives.keys() & true_tails.keys()
    result = f"Seed {seed}: {len(found)} of {len(errors)} planted facts in the top {COUNT.value}"
    if ERRORS.value == "replaced":
        result += f", {sum(alternatives[f] == true_tails[f] for f in found)} with the true tail"
    print(
        f"{result}; {len(graph.triples):,} facts, {seconds:.1f} s, {cpu_seconds:.1f} s of CPU, "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB"
    )


def main() -> None:
    graph = graph_source.load_graph()[0]
    for seed in SEEDS.value:
        run_trial(graph, int(seed))


if __name__ == "__main__":
    command.run(main)
