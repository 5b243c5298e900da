"""Measures the ranking and the probabilities of candidate lists, on a run's test split.

python -m benchmarks.candidates --run_dir=DIR

Half of the queries have a test answer. Each one's list is a random sample of the entities that
satisfy its relation's types, so it has an answer only by chance, as a user's list would.
"""

import json

import numpy as np
from absl import flags

from tfkg.artifacts.predictor import open_predictor
from tfkg.artifacts.run_directory import RunFolder
from tfkg.cli import command, run_flags
from tfkg.evaluation.list_queries import sample_entity_queries
from tfkg.inference.engine import InferenceEngine

QUERY_COUNT = flags.DEFINE_integer("query_count", 2000, "The most queries.")
LIST_LENGTH = flags.DEFINE_integer("list_length", 200, "The candidates of a query.")

PROBABILITY_BOUNDS = (0, 0.001, 0.01, 0.1, 1)


def count_answers_by_probability(probabilities: np.ndarray, is_answer: np.ndarray) -> list[dict]:
    """Returns the expected and the observed number of test answers in each probability range."""
    entries, expected, observed = (
        np.histogram(probabilities, PROBABILITY_BOUNDS, weights=weights)[0].tolist()
        for weights in (None, probabilities, is_answer.astype(int))
    )
    columns = {"below": PROBABILITY_BOUNDS[1:], "entries": entries}
    columns |= {"expected": np.round(expected, 1).tolist(), "observed": observed}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def main() -> None:
    run = RunFolder.open_trained(run_flags.get_run_dir())
    graph, random = run.load_graph(), np.random.default_rng(0)
    known = graph.add_reversed_triples(np.concatenate([graph.train, graph.valid]))
    scorer = open_predictor(run, graph, held_out=True)
    engine = InferenceEngine(scorer, graph, run.load_calibration(), known=known)
    sample = sample_entity_queries(graph, graph.add_reversed_triples(graph.test))
    queries = random.permutation(sample.queries)[: QUERY_COUNT.value]
    sample, (anchors, slots) = sample._replace(queries=queries), queries.T
    candidates = np.full((len(queries), LIST_LENGTH.value), -1, np.int32)
    for row, slot in zip(candidates, slots, strict=True):
        members = random.permutation(engine.type_filter.get_members(slot))[: len(row)]
        row[: len(members)] = members

    results = {}
    for name, k, options in [
        ("top_10_of_all_entities", 10, {}),
        ("candidate_lists", LIST_LENGTH.value, {"candidates": candidates}),
    ]:
        scores, ids, probabilities = map(
            np.asarray, engine.predict_entities(anchors, slots, k, **options)
        )
        mask = np.isfinite(scores)
        is_answer = sample.label_entries(ids) & mask
        results[name] = count_answers_by_probability(probabilities[mask], is_answer[mask])

    # The same answers and lists, ranked by each score.
    rows, columns = np.nonzero(is_answer)
    is_negative = (mask & ~is_answer)[rows]
    first_stage = engine.scorer.first_stage or engine.scorer
    for name, list_scores in {
        "mrr": scores,
        "first_stage_mrr": first_stage.score_candidate_lists(anchors, slots, ids).numpy(),
    }.items():
        is_above = list_scores[rows] >= list_scores[rows, columns, None]
        results[name] = float(np.mean(1 / (1 + (is_above & is_negative).sum(axis=1))))
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    flags.adopt_module_key_flags(run_flags)
    command.run(main)
