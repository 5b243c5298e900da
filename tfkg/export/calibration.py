"""Fits the mappings from scores to probabilities, on the validation split."""

from dataclasses import replace

import numpy as np

from tfkg.evaluation.corruptions import build_labeled_examples
from tfkg.evaluation.held_out import select_held_out_triples
from tfkg.evaluation.triple_scores import score_triples
from tfkg.export.list_calibration import calibrate_entity_lists, calibrate_relation_lists
from tfkg.export.logistic_regression import fit_logistic_regression
from tfkg.graph import Graph
from tfkg.inference.calibration import Calibration
from tfkg.inference.conversion import ScorerLike, to_scorer
from tfkg.inference.engine import InferenceEngine
from tfkg.inference.scorer import Scorer


def calibrate(model: ScorerLike, graph: Graph, *, seed: int = 0) -> Calibration:
    """Fits the probabilities of single triples and of list entries. It does not read `graph.test`.

    Args:
        model: A model or a `Scorer`. Validation triples that it was fitted on count as known, and
            only the others are used.
        graph: Gives the validation split, and its verified negatives if there are any.
        seed: Seeds the sampled negatives and queries.

    Returns:
        The calibration. It is `Calibration()` if there is nothing to fit on.
    """
    scorer = to_scorer(model, graph)
    is_selected = select_held_out_triples(graph, scorer)
    calibration = _calibrate_triples(scorer, graph, is_selected, seed)
    if not calibration.examples:
        return calibration
    known = graph.add_reversed_triples(np.concatenate([graph.train, graph.valid[~is_selected]]))
    engine = InferenceEngine(scorer, graph, calibration, known=known, max_cached=0)
    held_out = graph.add_reversed_triples(graph.valid[is_selected])
    return replace(
        calibration,
        entity_lists=calibrate_entity_lists(engine, graph, held_out, seed=seed),
        relation_lists=calibrate_relation_lists(engine, graph, held_out, seed=seed),
    )


def _calibrate_triples(
    scorer: Scorer, graph: Graph, is_selected: np.ndarray, seed: int
) -> Calibration:
    """Platt scaling against verified or sampled negatives, with a non-negative slope."""
    triples, is_true, source = build_labeled_examples(
        graph, "valid", seed=seed, is_selected=is_selected
    )
    scores = score_triples(scorer, triples).astype(float)
    if not len(triples) or not np.isfinite(scores).all():
        return Calibration()
    relations, groups = np.unique(triples[:, 1], return_inverse=True)
    fit = fit_logistic_regression(
        scores[:, None], groups, is_true, group_count=len(relations), monotone_count=1
    )
    offsets = dict(zip(graph.relations.get_labels(relations), fit.offsets.tolist(), strict=True))
    return Calibration(float(fit.weights[0]), fit.intercept, offsets, source, len(triples))
