"""Fits the probabilities of list entries on the top-k lists of validation queries."""

from dataclasses import replace

import numpy as np

from tfkg.evaluation.list_queries import (
    ListQueries,
    sample_cold_queries,
    sample_entity_queries,
    sample_relation_queries,
)
from tfkg.export.logistic_regression import LogisticFit, fit_logistic_regression
from tfkg.graph import Graph, slot_constraints
from tfkg.graph.matrices import count_row_entries
from tfkg.graph.slots import HEAD, TAIL, count_answers, find_slot_entities
from tfkg.inference.batching import list_in_bulk
from tfkg.inference.calibration import Calibration, ListCalibration
from tfkg.inference.conversion import ScorerLike
from tfkg.inference.engine import InferenceEngine
from tfkg.inference.list_probabilities import (
    FEATURE_NAMES,
    MONOTONE_FEATURE_COUNT,
    REFERENCE_SIZE,
    ListEntries,
    compute_list_features,
)

# The logit scales tried, as the median difference in logit between a list's first and last entry.
_LOGIT_RANGES = (1.5, 4.0, 10.0)
_PRIOR_FACT_COUNT = 10


def calibrate_entity_lists(
    engine: InferenceEngine, graph: Graph, held_out: np.ndarray, *, seed: int
) -> ListCalibration | None:
    """Fits on lists of heads and tails. Returns None if every list is empty.

    Args:
        engine: An engine whose known triples exclude `held_out`.
        graph: Gives the training and validation splits, and the types.
        held_out: The `[n, 3]` validation triples that count as missing facts.
        seed: Seeds the sample of queries.
    """
    sample = sample_entity_queries(graph, held_out, seed=seed)
    ids, entries = _list_entities(engine, sample)
    ratios = _estimate_unlabeled_ratios(sample, sample.queries[:, 1], entries)
    calibration = _fit_lists(graph, held_out, entries, sample.label_entries(ids), ratios)
    if calibration is None:
        return None
    labels, offsets = graph.relations.labels.to_pylist(), _compute_scan_offsets(graph, sample)
    return replace(calibration, scan_offsets=dict(zip(labels, offsets.tolist(), strict=True)))


def calibrate_cold_lists(
    model: ScorerLike, graph: Graph, missing: np.ndarray, *, seed: int
) -> ListCalibration | None:
    """Fits on the lists of entities without training triples.

    Args:
        missing: The `[n, 3]` triples that `graph.train` lacks. They count as all missing facts.
    """
    engine = InferenceEngine(model, graph, Calibration(), known=graph.train, max_cached=0)
    sample = sample_cold_queries(graph, graph.add_reversed_triples(missing), seed=seed)
    ids, entries = _list_entities(engine, sample)
    return _fit_lists(graph, missing, entries, sample.label_entries(ids), np.zeros(len(ids)))


def calibrate_relation_lists(
    engine: InferenceEngine, graph: Graph, held_out: np.ndarray, *, seed: int
) -> ListCalibration | None:
    """As `calibrate_entity_lists`, for lists of relations."""
    sample = sample_relation_queries(graph, held_out, seed=seed)
    k = min(REFERENCE_SIZE, len(graph.relations))
    heads, tails = sample.queries.T
    plan = engine.scorer.plan_relation_scoring(heads, tails)
    scores = np.empty((len(heads), len(graph.relations)), np.float32)
    for rows in plan.tasks:
        scores[rows] = plan.score_task(rows)
    ids, entries = engine.select_relations(scores, heads, tails, k)
    ratios = _estimate_unlabeled_ratios(sample, np.zeros(len(ids), int), entries)
    return _fit_lists(graph, held_out, entries, sample.label_entries(np.asarray(ids)), ratios)


def _list_entities(engine: InferenceEngine, sample: ListQueries) -> tuple[np.ndarray, ListEntries]:
    k, trace = min(REFERENCE_SIZE, len(engine.scorer.entities)), engine.scorer.first_stage is None
    ids, entries = list_in_bulk(engine.list_entities, sample.queries, k, trace=trace)
    return np.asarray(ids), entries


def _estimate_unlabeled_ratios(
    sample: ListQueries, strata: np.ndarray, entries: ListEntries
) -> np.ndarray:
    """Returns, for each query, the expected unlabeled facts per held-out fact in such queries.

    The graph is assumed to lack a second set of facts, of the size and distribution of the held-out
    one. Their queries are in the sample at the rate of `sample.inclusion_ratios`, which is averaged
    by stratum and number of known answers, and shrunk towards the average over all strata.
    """
    buckets = np.log2(1 + np.asarray(entries.known_counts)[:, 0]).astype(int)
    ratios = np.zeros(len(buckets))
    for cells in buckets, strata * (buckets.max() + 1) + buckets:
        totals = np.bincount(cells, sample.answer_counts * sample.inclusion_ratios)[cells]
        counts = np.bincount(cells, sample.answer_counts)[cells]
        ratios = (totals + _PRIOR_FACT_COUNT * ratios) / (counts + _PRIOR_FACT_COUNT)
    return np.minimum(ratios, 1)


def _fit_lists(
    graph: Graph,
    held_out: np.ndarray,
    entries: ListEntries,
    is_true: np.ndarray,
    unlabeled_ratios: np.ndarray,
) -> ListCalibration | None:
    scores = np.asarray(entries.scores)
    mask = np.isfinite(scores)
    if not mask.any():
        return None
    groups = np.broadcast_to(entries.groups, mask.shape)[mask]
    # `held_out` can be a part of the validation split. Both the unlabeled facts and the facts that
    # the probabilities predict are assumed to be as many as the whole split.
    size_ratio = len(graph.add_reversed_triples(graph.valid)) / len(held_out)
    entry_ratios = unlabeled_ratios[np.nonzero(mask)[0]]
    group_features = _compute_group_features(graph)
    last_scores = np.where(mask, scores, np.inf).min(axis=1)
    score_range = float(np.median((scores[:, 0] - last_scores)[mask[:, 0]])) or 1.0

    def fit_with_scale(logit_scale: float) -> LogisticFit:
        features = compute_list_features(entries, logit_scale)
        columns = [np.broadcast_to(feature, mask.shape)[mask] for feature in features]
        return fit_logistic_regression(
            np.column_stack([*columns, group_features[groups]]),
            groups,
            is_true[mask],
            group_count=len(group_features),
            monotone_count=MONOTONE_FEATURE_COUNT,
            unlabeled_ratios=size_ratio * entry_ratios,
            positive_weights=1 + (size_ratio - 1) * entry_ratios,
        )

    scales = [logit_range / score_range for logit_range in _LOGIT_RANGES]
    logit_scale, fit = min(
        ((scale, fit_with_scale(scale)) for scale in scales), key=lambda pair: pair[1].loss
    )
    entry_weights, group_weights = np.split(fit.weights, [len(FEATURE_NAMES)])
    offsets = (fit.offsets + group_features @ group_weights).reshape(-1, 4)
    return ListCalibration(
        logit_scale,
        dict(zip(FEATURE_NAMES, entry_weights.tolist(), strict=True)),
        fit.intercept,
        dict(zip(graph.relations.labels.to_pylist(), offsets.tolist(), strict=True)),
        queries=len(scores),
    )


def _compute_group_features(graph: Graph) -> np.ndarray:
    """Returns `[2 * slots, 2]` features for each slot, without and with a known answer.

    Both are the smoothed log fraction of the slot's training queries that have several answers,
    which is lowest for a functional relation. Each column is zero in the other case.
    """
    counts = count_answers(graph.train, len(graph.relations), len(graph.entities))
    # An entity's count in the opposite slot is its number of answers as an anchor.
    fractions = ((counts > 1).sum(axis=1) + 0.5) / (count_row_entries(counts) + 1)
    return np.kron(np.log(fractions[np.arange(len(fractions)) ^ 1])[:, None], np.eye(2))


def _compute_scan_offsets(graph: Graph, sample: ListQueries) -> np.ndarray:
    """Returns each relation's prior correction from the sampled tail queries to all its heads.

    It is the log ratio of the sampling rates of the heads without and with a validation answer.
    """
    relation_count, constraints = len(graph.relations), slot_constraints(graph)
    head_counts = count_row_entries(constraints.members)[constraints.set_of_slot[HEAD::2]]
    valid_heads = find_slot_entities(graph.valid, relation_count, len(graph.entities))
    answered_counts = count_row_entries(valid_heads)[HEAD::2]
    positive_counts, control_counts = (
        np.bincount(sample.queries[mask, 1], minlength=2 * relation_count)[TAIL::2]
        for mask in (sample.answer_counts > 0, sample.answer_counts == 0)
    )
    control_rates = (control_counts + 1) / (np.maximum(head_counts - answered_counts, 0) + 1)
    positive_rates = (positive_counts + 1) / (answered_counts + 1)
    return np.minimum(0, np.log(control_rates / positive_rates))
