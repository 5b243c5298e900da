"""Measures how well the probabilities of list entries predict the test triples."""

from typing import Any

import numpy as np

from tfkg.evaluation.list_queries import sample_entity_queries
from tfkg.graph import Graph
from tfkg.inference.batching import list_in_bulk
from tfkg.inference.calibration import Calibration
from tfkg.inference.conversion import ScorerLike
from tfkg.inference.engine import InferenceEngine

_LIST_LENGTH, _BIN_COUNT = 10, 10


def evaluate_list_probabilities(
    model: ScorerLike, graph: Graph, calibration: Calibration, *, seed: int = 0
) -> dict[str, Any] | None:
    """Evaluates top-10 lists of heads and tails, half of whose queries have a test answer.

    The lists exclude the training and validation triples. An entry is correct if it is in test.

    Args:
        model: A model or a `Scorer`.
        graph: Gives the splits.
        calibration: The result of `calibrate` for `model`.
        seed: Seeds the sample of queries.

    Returns:
        The counts of `queries` and `entries`; the `expected_calibration_error`; `reliability`, a
        row for each non-empty tenth of the probability range; and `precision_by_threshold`, a row
        for the entries at or above each tenth. None without a test split or a fitted calibration.
    """
    if not len(graph.test) or not calibration.examples:
        return None
    known = graph.add_reversed_triples(np.concatenate([graph.train, graph.valid]))
    engine = InferenceEngine(model, graph, calibration, known=known, max_cached=0)
    sample = sample_entity_queries(graph, graph.add_reversed_triples(graph.test), seed=seed)
    k = min(_LIST_LENGTH, len(graph.entities))
    trace = engine.scorer.first_stage is None
    lists = list_in_bulk(engine.predict_entities, sample.queries, k, trace=trace)
    mask = np.isfinite(lists.scores)
    is_correct = sample.label_entries(np.asarray(lists.ids))[mask]
    metrics = compute_reliability(np.asarray(lists.probabilities)[mask], is_correct)
    return {"queries": len(sample.queries), **metrics}


def compute_reliability(probabilities: np.ndarray, is_correct: np.ndarray) -> dict[str, Any]:
    """Returns the metrics of `evaluate_list_probabilities` for `[n]` entries."""
    bins = np.minimum(probabilities * _BIN_COUNT, _BIN_COUNT - 1).astype(int)
    counts, probability_sums, correct_counts = (
        np.bincount(bins, weights, _BIN_COUNT) for weights in (None, probabilities, is_correct)
    )
    error = np.abs(probability_sums - correct_counts).sum() / max(1, len(bins))
    return {
        "entries": len(bins),
        "expected_calibration_error": float(error),
        "reliability": [
            {
                "entries": int(counts[index]),
                "probability": float(probability_sums[index] / counts[index]),
                "precision": float(correct_counts[index] / counts[index]),
            }
            for index in np.flatnonzero(counts)
        ],
        "precision_by_threshold": [
            {
                "threshold": index / _BIN_COUNT,
                "entries": int(counts[index:].sum()),
                "precision": float(correct_counts[index:].sum() / counts[index:].sum()),
            }
            for index in range(_BIN_COUNT)
            if counts[index:].any()
        ],
    }
