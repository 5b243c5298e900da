"""Compares two models on the same queries."""

from typing import Any

import numpy as np

from tfkg.errors import InputError
from tfkg.evaluation.entity_ranking import EntityRanker
from tfkg.evaluation.metrics import compute_rank_metrics
from tfkg.evaluation.selection import select_triples
from tfkg.evaluation.ties import TIE_RULE
from tfkg.graph import Graph
from tfkg.graph.slots import build_both_queries
from tfkg.graph.triples import NO_TRIPLES
from tfkg.inference.conversion import ScorerLike, to_scorer
from tfkg.inference.scorer import Scorer
from tfkg.layers.algebra import check_choice

# KEC's Table 5.
_GOOD_RANK, _POOR_RANKS = 100, (500, 1000, 2000, 3000)
_MAX_HARD_NEGATIVE_TRIPLES, _BIN_COUNT = 10_000, 20


def compare(
    model: ScorerLike,
    other: ScorerLike,
    graph: Graph,
    *,
    split: str = "test",
    triples: np.ndarray | None = None,
    negatives: np.ndarray = NO_TRIPLES,
    relations: np.ndarray | None = None,
) -> dict[str, Any]:
    """Compares two models by their filtered ranks.

    Args:
        model, other: Models or `Scorer`s, with the vocabularies of `graph`.
        graph: Gives the split, and the triples that filtered ranks exclude.
        split: `"test"` or `"valid"`.
        triples, negatives, relations: As for `evaluate`.

    Returns:
        `mrr_difference` (the model's minus the other's) with its 95% `interval` over triples; and
        for the `model` and the `other` each, `filtered` metrics, `rescued` and `hard_negatives`.
        Any second model corrects some errors of the first by chance, so read both directions.
    """
    from scipy import stats

    scorers = to_scorer(model, graph), to_scorer(other, graph)
    check_choice("split", split, ("valid", "test"))
    selection = select_triples(
        graph, scorers, split=split, triples=triples, negatives=negatives, relations=relations
    )
    graph, triples = selection.graph, selection.triples
    if len(triples) < 2:
        raise InputError(
            f"A comparison needs at least two {split} triples. Found: {selection.counts}."
        )
    rankers = [EntityRanker(scorer, graph, tce=False) for scorer in scorers]
    ranks = [ranker(triples).filtered for ranker in rankers]
    # A triple's two queries are not independent, so the triple is the unit.
    differences = np.mean(1 / ranks[0] - 1 / ranks[1], axis=0)
    half_width = stats.t.ppf(0.975, len(triples) - 1) * stats.sem(differences)
    sample = np.random.default_rng(0).permutation(triples)[:_MAX_HARD_NEGATIVE_TRIPLES]

    def summarize_model(index: int) -> dict[str, Any]:
        is_good, other_ranks = ranks[index] <= _GOOD_RANK, ranks[1 - index]
        return {
            "filtered": compute_rank_metrics(ranks[index]),
            "rescued": {
                str(rank): int(np.sum(is_good & (other_ranks >= rank))) for rank in _POOR_RANKS
            },
            "hard_negatives": _evaluate_hard_negatives(scorers[index], rankers[1 - index], sample),
        }

    return {
        **selection.counts,
        "tie_rule": TIE_RULE,
        "mrr_difference": float(differences.mean()),
        "interval": [
            float(differences.mean() - half_width),
            float(differences.mean() + half_width),
        ],
        "model": summarize_model(0),
        "other": summarize_model(1),
    }


def _evaluate_hard_negatives(
    scorer: Scorer, other_ranker: EntityRanker, triples: np.ndarray
) -> dict[str, Any]:
    """KEC's Fig. 5: the score margins of true triples over the other model's hard negatives."""
    queries, negatives = (
        build_both_queries(triples),
        other_ranker.find_hard_negatives(triples).ravel(),
    )
    true_queries = queries[negatives >= 0]
    if not len(true_queries):
        return {"pairs": 0}
    false_queries = np.column_stack([true_queries[:, :2], negatives[negatives >= 0]])
    scores = scorer.score_query_array(np.concatenate([true_queries, false_queries]))
    margins = np.subtract(*scores.reshape(2, -1))
    half_width = np.percentile(np.abs(margins), 99) or 1.0
    counts, edges = np.histogram(
        np.clip(margins, -half_width, half_width), _BIN_COUNT, (-half_width, half_width)
    )
    return {
        "pairs": len(margins),
        "put_right": float(np.mean(margins > 0)),
        "edges": edges.tolist(),
        "shares": (counts / len(margins)).tolist(),
    }
