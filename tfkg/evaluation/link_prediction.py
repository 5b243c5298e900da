"""All the metrics of one split, or of given triples."""

import functools
from typing import Any

import numpy as np

from tfkg.evaluation.baseline import FrequencyBaseline
from tfkg.evaluation.breakdowns import compute_breakdowns
from tfkg.evaluation.corruptions import label_examples
from tfkg.evaluation.entity_ranking import EntityRanker
from tfkg.evaluation.metrics import compute_rank_metrics
from tfkg.evaluation.relation_ranking import rank_relations
from tfkg.evaluation.selection import Selection, select_triples
from tfkg.evaluation.ties import TIE_RULE
from tfkg.evaluation.triple_classification import TripleClassification
from tfkg.evaluation.triple_scores import score_triples
from tfkg.graph import Graph
from tfkg.graph.mirrors import find_mirrored_triples
from tfkg.graph.slots import HEAD, TAIL
from tfkg.graph.triples import NO_TRIPLES, TripleSets
from tfkg.inference.conversion import ScorerLike, to_scorer

_WORST_QUERY_COUNT = 8


def evaluate(
    model: ScorerLike,
    graph: Graph,
    *,
    split: str = "test",
    triples: np.ndarray | None = None,
    negatives: np.ndarray = NO_TRIPLES,
    relations: np.ndarray | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Ranks every triple of a split against all entities and all relations, and classifies it.

    Args:
        model: A model or a `Scorer`, with the vocabularies of `graph`.
        graph: Gives the split, and the triples that filtered ranks exclude.
        split: `"test"`, `"valid"` or `"train"`. Validation triples that a reranker was fitted on
            are left out.
        triples: `[n, 3]` ids to evaluate instead of a split, with -1 for an unknown label. Filtered
            ranks exclude them too. Those that the model was fitted on are skipped and counted.
        negatives: `[m, 3]` false triples, for the classification of `triples`.
        relations: The ids of the relations to evaluate. All by default.
        seed: Seeds the negatives of triple classification, where there are no verified ones.

    Returns:
        `ranked` and `skipped` triple counts, with `skipped_by_reason` and `in_validation` for
        `triples`; the `tie_rule`; `raw` and `filtered` metrics of heads and tails together; the
        same pair under `head`, `tail`, `relation` and, on a typed graph, `tce`;
        `triple_classification`; the same metrics for the `baseline`; `breakdowns`; and the
        `worst_misses`. A scorer with a `first_stage` adds that stage's entity ranking metrics
        under `embedding`. With no triple to rank, there are only the counts.
    """
    scorer = to_scorer(model, graph)
    selection = select_triples(
        graph, [scorer], split=split, triples=triples, negatives=negatives, relations=relations
    )
    # A split that tfkg made holds mirrors out together.
    may_have_mirrors = triples is not None or split not in [
        "train",
        *graph.holdout.get("split_names", []),
    ]
    graph, triples = selection.graph, selection.triples
    if not len(triples):
        return selection.counts
    ranks = EntityRanker(scorer, graph)(triples)
    relation_ranks = rank_relations(scorer, graph, triples)
    metrics = selection.counts | {"tie_rule": TIE_RULE}
    metrics |= _compute_side_metrics(ranks.raw, ranks.filtered)
    if graph.types.of_slots.nnz:
        metrics["tce"] = _compute_side_metrics(ranks.raw_tce, ranks.filtered_tce)
    metrics["relation"] = _compute_raw_and_filtered(*relation_ranks)

    if may_have_mirrors:
        metrics |= _summarize_mirrored(find_mirrored_triples(triples, graph.train), ranks.filtered)
    if scorer.first_stage is not None:
        first_stage_ranks = EntityRanker(scorer.first_stage, graph, tce=False)(triples)
        metrics["embedding"] = _compute_side_metrics(
            first_stage_ranks.raw, first_stage_ranks.filtered
        )

    baseline = FrequencyBaseline(graph)
    baseline_ranks = EntityRanker(baseline, graph, tce=False)(triples)
    baseline_metrics = _compute_side_metrics(baseline_ranks.raw, baseline_ranks.filtered)
    baseline_metrics["relation"] = _compute_raw_and_filtered(
        *rank_relations(baseline, graph, triples)
    )
    if split != "train" and (classify := _build_classification(selection, split, seed)).is_possible:
        for each, each_metrics in (scorer, metrics), (baseline, baseline_metrics):
            each_metrics["triple_classification"] = classify(functools.partial(score_triples, each))
    return metrics | {
        "baseline": baseline_metrics,
        "breakdowns": compute_breakdowns(
            graph,
            triples,
            ranks=ranks.filtered,
            baseline_ranks=baseline_ranks.filtered,
            relation_ranks=relation_ranks.filtered,
        ),
        "worst_misses": _find_worst_queries(graph, triples, ranks.filtered),
    }


def _build_classification(selection: Selection, split: str, seed: int) -> TripleClassification:
    graph, positives = selection.graph, selection.triples
    if selection.counts.get("in_validation"):  # The thresholds are fitted on those.
        sets = TripleSets(len(graph.entities), len(graph.relations))
        positives = sets.exclude_triples(positives, graph.add_reversed_triples(graph.valid))
    examples = label_examples(graph, positives, selection.negatives, split=split, seed=seed)
    return TripleClassification(graph, split=split, seed=seed, examples=examples)


def _compute_side_metrics(raw: np.ndarray, filtered: np.ndarray) -> dict[str, Any]:
    return {
        **_compute_raw_and_filtered(raw, filtered),
        "head": _compute_raw_and_filtered(raw[HEAD], filtered[HEAD]),
        "tail": _compute_raw_and_filtered(raw[TAIL], filtered[TAIL]),
    }


def _compute_raw_and_filtered(raw: np.ndarray, filtered: np.ndarray) -> dict[str, Any]:
    return {"raw": compute_rank_metrics(raw), "filtered": compute_rank_metrics(filtered)}


def _summarize_mirrored(is_mirrored: np.ndarray, ranks: np.ndarray) -> dict[str, Any]:
    if not is_mirrored.any():
        return {}
    summary: dict[str, Any] = {"fraction": float(is_mirrored.mean())}
    if not is_mirrored.all():
        summary["filtered_without"] = compute_rank_metrics(ranks[:, ~is_mirrored])
    return {"mirrored": summary}


def _find_worst_queries(
    graph: Graph, triples: np.ndarray, ranks: np.ndarray
) -> list[dict[str, Any]]:
    """Returns the queries with the worst ranks, at most one per relation."""
    worst_ranks = ranks.max(axis=0)
    order = np.argsort(-worst_ranks, kind="stable")
    rows = order[np.sort(np.unique(triples[order, 1], return_index=True)[1])[:_WORST_QUERY_COUNT]]
    return [
        {
            "head": graph.entities.labels[head].as_py(),
            "relation": graph.relations.labels[relation].as_py(),
            "tail": graph.entities.labels[tail].as_py(),
            "asked": "head" if ranks[HEAD, row] > ranks[TAIL, row] else "tail",
            "rank": float(worst_ranks[row]),
        }
        for row, (head, relation, tail) in zip(rows, triples[rows], strict=True)
        if worst_ranks[row] > 1
    ]
