"""Ranks each true head and tail among candidates of its own, as the Open Graph Benchmark does."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tfkg.evaluation.baseline import FrequencyBaseline
from tfkg.evaluation.metrics import compute_rank_metrics
from tfkg.evaluation.selection import select_triples
from tfkg.evaluation.ties import TIE_RULE, compute_ranks
from tfkg.graph import Graph
from tfkg.graph.candidate_sets import CandidateSets
from tfkg.graph.index import AnswerIndex
from tfkg.graph.slots import HEAD, TAIL, build_queries
from tfkg.inference.conversion import ScorerLike, to_scorer
from tfkg.inference.scorer import Scorer

_SIDE_NAMES = {HEAD: "head", TAIL: "tail"}
_MAX_CANDIDATES_PER_BATCH = 2**21


def evaluate_candidate_sets(
    model: ScorerLike,
    graph: Graph,
    candidate_sets: CandidateSets,
    *,
    relations: np.ndarray | None = None,
) -> dict[str, Any]:
    """Ranks each answer among itself and its negatives, which are not filtered.

    The tie and NaN rules are those of `EntityRanker`. Repeated triples and negatives are kept.

    Args:
        model: A model or a `Scorer`, with the vocabularies of `graph`.
        graph: Triples that the model was fitted on are skipped, as in `evaluate`.
        candidate_sets: The triples and their negatives.
        relations: The ids of the relations to evaluate. All by default.

    Returns:
        The counts of `evaluate`; `raw` metrics of all queries, and of each side under `head` and
        `tail`; the same for the `baseline` and any first stage, as `embedding`; and the counts of
        `negatives`, `unknown_negatives`, which are not scored, and `known_triple_negatives`.
    """
    scorer = to_scorer(model, graph)
    selection = select_triples(
        graph, [scorer], triples=candidate_sets.triples, relations=relations, keep_duplicates=True
    )
    if not len(selection.triples):
        return selection.counts
    scorers = {"model": scorer, "baseline": FrequencyBaseline(graph)}
    if scorer.first_stage is not None:
        scorers["embedding"] = scorer.first_stage
    known = AnswerIndex.for_entity_queries(
        selection.graph.known, len(graph.entities), len(graph.relations)
    )
    rows = np.flatnonzero(selection.mask)
    ranks = {
        name: {side: np.empty(len(rows)) for side in candidate_sets.negatives} for name in scorers
    }
    listed_count = scored_count = known_count = 0
    for side, lists in candidate_sets.negatives.items():
        queries, lists = build_queries(selection.triples, side), lists.take(rows)
        listed_count += len(lists.flatten())
        for indices, negatives in _iter_padded_batches(lists):
            anchors, slots, _ = queries[indices].T
            is_scored = negatives >= 0
            is_known = known.contains(anchors[:, None], slots[:, None], np.maximum(negatives, 0))
            scored_count += int(is_scored.sum())
            known_count += int(np.sum(is_known & is_scored))
            for name, each in scorers.items():
                ranks[name][side][indices] = _rank_answers(each, queries[indices], negatives)
    metrics = {name: _summarize_sides(side_ranks) for name, side_ranks in ranks.items()}
    return {
        **selection.counts,
        "tie_rule": TIE_RULE,
        "negatives": scored_count,
        "unknown_negatives": listed_count - scored_count,
        "known_triple_negatives": known_count,
        **metrics.pop("model"),
        **metrics,
    }


def _iter_padded_batches(lists: pa.LargeListArray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields row indices, longest list first, and their `[rows, width]` ids padded with -1."""
    lengths = lists.value_lengths().to_numpy()
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        width = lengths[order[0]]
        indices, order = np.split(order, [max(1, _MAX_CANDIDATES_PER_BATCH // (width + 1))])
        ids = np.full((len(indices), width), -1, np.int32)
        ids[np.arange(width) < lengths[indices, None]] = lists.take(indices).flatten().to_numpy()
        yield indices, ids


def _rank_answers(scorer: Scorer, queries: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    anchors, slots, answers = queries.T
    candidates = np.column_stack([answers, negatives])
    scores = np.asarray(scorer.score_candidate_lists(anchors, slots, candidates))
    answer_scores, scores, is_scored = scores[:, :1], scores[:, 1:], negatives >= 0
    is_greater = (scores > answer_scores) | np.isnan(answer_scores)
    # Rounding may differ between columns, but the answer always ties with itself.
    is_answer = (negatives == answers[:, None]) & ~np.isnan(answer_scores)
    is_tie = (scores == answer_scores) | is_answer
    return compute_ranks(
        *(np.sum(each & is_scored, axis=1) for each in (is_greater & ~is_tie, is_tie))
    )


def _summarize_sides(ranks: Mapping[int, np.ndarray]) -> dict[str, Any]:
    return {
        "raw": compute_rank_metrics(np.concatenate(list(ranks.values()))),
        **{_SIDE_NAMES[side]: {"raw": compute_rank_metrics(ranks[side])} for side in ranks},
    }
