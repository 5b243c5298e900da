"""Trains on one graph, adds a second graph of new entities, and ranks that one's missing triples.

python -m benchmarks.inductive --grail_dir=GRAIL/data --run_dir=DIR

The data are the splits of Teru et al. (2020), from https://github.com/kkteru/grail. The protocol is
RED-GNN's: the second graph's `train.txt` is added, and its `valid.txt` and `test.txt` are ranked on
both sides against all of its entities, filtered by all three files.
"""

from pathlib import Path

import numpy as np
from absl import flags

from benchmarks.growth import SPLIT, RunState, encode_triples
from tfkg import runs
from tfkg.cli import command, recipe_flags, run_flags
from tfkg.graph import Graph, build_graph
from tfkg.graph.index import AnswerIndex
from tfkg.graph.slots import build_both_queries

NAMES = [f"{source}_v{version}" for source in ("fb237", "WN18RR") for version in range(1, 5)]
GRAIL_DIR = flags.DEFINE_string("grail_dir", None, "GraIL's data directory.", required=True)
GRAPHS = flags.DEFINE_list("graphs", NAMES, "The pairs of graphs to measure.")

type LabeledTriples = list[tuple[str, str, str]]


def read_triples(directory: Path, *splits: str) -> LabeledTriples:
    """Prefixes entity labels in an inference graph, as `WN18RR_v3` reuses eight of them."""
    prefix = "+" if directory.name.endswith("_ind") else ""
    texts = ((directory / f"{split}.txt").read_text() for split in splits)
    rows = (line.split("\t") for text in texts for line in text.splitlines())
    return [(prefix + head, relation, prefix + tail) for head, relation, tail in rows]


def read_inference_graph(directory: Path, split: str) -> tuple[LabeledTriples, LabeledTriples]:
    """Returns the triples to add and those to rank. For tuning, both come from `train.txt`."""
    facts = read_triples(directory, "train")
    if split == "test":
        return facts, read_triples(directory, "valid", "test")
    additions = [triple for index, triple in enumerate(facts) if index % 8]
    entities = {entity for triple in additions for entity in triple[::2]}
    return additions, [triple for triple in facts[::8] if entities >= set(triple[::2])]


def compute_mrr(scorer, graph: Graph, triples: np.ndarray) -> float:
    """Returns the filtered MRR of `triples` among `graph.new_entities`. Ties get the mean rank."""
    queries, first_id = build_both_queries(triples), graph.trained_entity_count
    candidates = scorer.load_candidates(graph.new_entities[None], queries[:1, 1])
    scores = np.array(scorer.score_block(scorer.encode_query_array(queries), candidates, first_id))[
        0
    ]
    answer_scores = scores[np.arange(len(queries)), queries[:, 2] - first_id, None]
    known = AnswerIndex.for_entity_queries(
        np.concatenate([graph.train, triples]), len(graph.entities), len(graph.relations)
    )
    scores[known.find_answers(queries[:, 0], queries[:, 1], first_id)] = -np.inf
    ranks = 1 + (scores > answer_scores).sum(axis=1) + (scores == answer_scores).sum(axis=1) / 2
    return float(np.mean(1 / ranks))


def measure_pair(name: str, run_dir: Path) -> list[float]:
    """Returns the MRR of the predictor and of its embedding. A finished run is not repeated."""
    directory = Path(GRAIL_DIR.value) / name
    train, valid = read_triples(directory, "train"), read_triples(directory, "valid", "test")
    runs.train(
        build_graph(train=train, valid=valid, test=[]), recipe_flags.get_overrides(), run_dir
    )
    additions, held_out = read_inference_graph(directory.with_name(f"{name}_ind"), SPLIT.value)
    state = RunState.load(run_dir).add_tables(triples=additions)
    triples = encode_triples(state.graph, held_out)
    return [compute_mrr(scorer, state.graph, triples) for scorer in state.build_scorers()]


def main() -> None:
    results: dict[str, list[list[float]]] = {}
    for name in GRAPHS.value:
        mrrs = measure_pair(name, Path(run_flags.get_run_dir()) / name)
        print(f"{name}: MRR {mrrs[0]:.3f}, embedding alone {mrrs[-1]:.3f}", flush=True)
        results.setdefault(name.rpartition("_")[0], []).append(mrrs)
    for source, rows in results.items():
        print(f"{source}, mean of {len(rows)}: MRR {np.mean([row[0] for row in rows]):.3f}")


if __name__ == "__main__":
    command.run(main)
