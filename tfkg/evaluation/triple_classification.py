"""Classifies triples as true or false by a threshold on the score (Socher et al. 2013)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfkg.evaluation.corruptions import Examples, build_labeled_examples
from tfkg.graph import Graph


class TripleClassification:
    """A split's true and false triples, and the validation ones that set the thresholds.

    Args:
        split: `"test"`, or `"valid"`, where each half uses the other half's thresholds.
        seed: Seeds the negatives of a split that has no verified ones.
        examples: The examples to classify instead of the whole split.
    """

    def __init__(
        self, graph: Graph, *, split: str = "test", seed: int = 0, examples: Examples | None = None
    ) -> None:
        self._relation_count = len(graph.relations)
        self._evaluated = self._valid = examples or build_labeled_examples(graph, split, seed=seed)
        if split != "valid":
            self._valid = build_labeled_examples(graph, "valid", seed=seed)

    @property
    def is_possible(self) -> bool:
        """False where either split is empty."""
        return min(len(self._valid.triples), len(self._evaluated.triples)) > 1

    def __call__(self, score: Callable[[np.ndarray], np.ndarray]) -> dict[str, Any]:
        """Returns the `accuracy` of a function from `[n, 3]` triples to their scores."""
        valid, evaluated = self._valid, self._evaluated
        triples = (
            valid.triples
            if evaluated is valid
            else np.concatenate([valid.triples, evaluated.triples])
        )
        # NaN is never classified as true.
        scores = np.nan_to_num(score(triples).astype(float), nan=-np.inf, neginf=-np.inf)
        valid_scores, evaluated_scores = (
            scores[: len(valid.triples)],
            scores[-len(evaluated.triples) :],
        )

        def fit_on_rows(rows: np.ndarray | slice) -> np.ndarray:
            examples = valid_scores[rows], valid.is_true[rows], valid.triples[rows, 1]
            return fit_thresholds(*examples, self._relation_count)[evaluated.triples[:, 1]]

        if evaluated is valid:
            # Each half gets every other one of a relation's true triples, and of its false ones.
            half = np.argsort(np.lexsort((valid.is_true, valid.triples[:, 1]))) % 2 == 0
            thresholds = np.where(half, fit_on_rows(~half), fit_on_rows(half))
        else:
            thresholds = fit_on_rows(slice(None))
        return {
            "accuracy": float(np.mean((evaluated_scores > thresholds) == evaluated.is_true)),
            "examples": len(evaluated.triples),
            "negatives": evaluated.negatives,
        }


def fit_thresholds(
    scores: np.ndarray, is_true: np.ndarray, relation_ids: np.ndarray, relation_count: int
) -> np.ndarray:
    """Returns the score above which each relation's triples count as true.

    A relation that lacks true or false examples takes the best threshold for all relations.
    """
    global_threshold = _find_best_threshold(scores, is_true, preferred=float(np.median(scores)))
    thresholds, order = (
        np.full(relation_count, global_threshold),
        np.argsort(relation_ids, kind="stable"),
    )
    for rows in np.split(order, np.flatnonzero(np.diff(relation_ids[order])) + 1):
        if 0 < is_true[rows].sum() < len(rows):
            best = _find_best_threshold(scores[rows], is_true[rows], preferred=global_threshold)
            thresholds[relation_ids[rows[0]]] = best
    return thresholds


def _find_best_threshold(scores: np.ndarray, is_true: np.ndarray, *, preferred: float) -> float:
    """Returns the most accurate threshold. Of several, it takes the closest to `preferred`."""
    values, indices = np.unique(scores, return_inverse=True)
    # Raising the threshold past a false triple removes an error, and past a true one adds one.
    gains = np.cumsum(np.append(0, np.bincount(indices, np.where(is_true, -1, 1))))
    thresholds = np.concatenate([[-np.inf], (values[:-1] + values[1:]) / 2, [np.inf]])
    best = thresholds[gains == gains.max()]
    return float(best[np.argmin(np.abs(np.nan_to_num(best) / 2 - np.nan_to_num(preferred) / 2))])
