"""The reranking stage of a run: fits a reranker, and keeps it if it ranks better."""

import functools
import logging
import time
from dataclasses import replace
from typing import Any

import numpy as np

from tfkg.artifacts.predictor import attach_reranker, load_reranker, open_predictor
from tfkg.artifacts.run_directory import RunFolder
from tfkg.config import Recipe
from tfkg.config.rerank import MIN_VALIDATION_TRIPLES
from tfkg.evaluation.relation_ranking import rank_relations
from tfkg.export.list_calibration import calibrate_cold_lists
from tfkg.graph import Graph
from tfkg.inference.calibration import ListCalibration
from tfkg.inference.conversion import ScorerLike
from tfkg.models import KnowledgeGraphModel
from tfkg.reranking.fitting import fit_reranker
from tfkg.reranking.scorer import RerankedScorer
from tfkg.reranking.sentences.encoder import SentenceEncoder
from tfkg.training.cold_start import can_simulate_cold_start, simulate_cold_start
from tfkg.training.validation import ValidationMrr

logger = logging.getLogger(__name__)

# A reranked relation query costs this many entity queries, so it needs a clear gain in MRR.
_RERANKED_RELATION_COUNT, _MIN_RELATION_GAIN = 4, 0.02
_MAX_RELATION_TRIPLES = 600


def run_rerank_stage(
    run: RunFolder, record: dict[str, Any], model: KnowledgeGraphModel, graph: Graph, recipe: Recipe
) -> ScorerLike:
    """Returns the held-out predictor. A stage that `record` shows as finished is not repeated.

    Args:
        record: The contents of `run.json`. This adds `"rerank"`, which `metrics.json` repeats.
        model: The trained held-out model, built outside any distribution strategy.
    """
    if "rerank" in record:
        return open_predictor(run, graph, held_out=True, model=model)
    start_time = time.perf_counter()
    predictor: ScorerLike = model
    outcome: dict[str, Any] = {"shipped": False}
    if len(graph.valid) < MIN_VALIDATION_TRIPLES:
        outcome["summary"] = (
            f"The embedding is shipped alone: a reranker needs {MIN_VALIDATION_TRIPLES} validation "
            f"triples, and the graph has {len(graph.valid):,}."
        )
    else:
        simulate = functools.partial(simulate_cold_start, model, graph, seed=recipe.seed)
        reranker, reranked = fit_reranker(
            predictor,
            graph,
            feature_groups=recipe.feature_groups,
            max_queries=recipe.rerank_queries,
            encoder=SentenceEncoder(recipe.rerank_encoder) if recipe.rerank_encoder else None,
            simulate=simulate if can_simulate_cold_start(graph, recipe) else None,
            seed=recipe.seed,
        )
        outcome = _compare_stages(reranked, graph, reranker.held_out_triples)
        outcome["rules"] = len(reranker.evidence.rules.keys) - 1
        if outcome["shipped"]:
            outcome["relations"] = _compare_relation_ranks(
                reranked, graph, reranker.held_out_triples
            )
            count = _RERANKED_RELATION_COUNT if outcome["relations"]["shipped"] else 0
            predictor = reranked.with_reranked_relations(count)
            reranker = replace(reranker, reranked_relation_count=count)
            reranker.save(run.get_reranker_path(held_out=recipe.refit))
    logger.info(outcome["summary"])
    record["rerank"] = outcome | {"seconds": time.perf_counter() - start_time}
    run.write_record(record)
    return predictor


def calibrate_cold_start(
    run: RunFolder, model: KnowledgeGraphModel, graph: Graph, recipe: Recipe
) -> ListCalibration | None:
    """Fits `Calibration.cold_lists` on other hidden entities than the reranker was fitted on."""
    if not recipe.rerank or not can_simulate_cold_start(graph, recipe):
        return None
    graph = replace(graph, test=graph.test[:0], test_negatives=graph.test[:0])
    model, graph, hidden_triples = simulate_cold_start(model, graph, seed=recipe.seed + 1)
    reranker = load_reranker(run, held_out=True)
    predictor = attach_reranker(model, graph, reranker and reranker.update_graph(graph))
    missing = np.concatenate([hidden_triples, graph.valid])
    return calibrate_cold_lists(predictor, graph, missing, seed=recipe.seed)


def _compare_stages(reranked: RerankedScorer, graph: Graph, triples: np.ndarray) -> dict[str, Any]:
    graph = replace(graph, test=graph.test[:0])
    before, after = (
        ValidationMrr(each, graph, triples)() for each in (reranked.first_stage, reranked)
    )
    comparison = (
        f"MRR from {before:.3f} to {after:.3f} on {len(triples):,} validation triples that it was "
        "not fitted on."
    )
    return {
        "shipped": after > before,
        "summary": f"The reranker raises the {comparison}"
        if after > before
        else f"The embedding is shipped alone: the reranker changes the {comparison}",
        "held_out_triples": len(triples),
        "held_out_mrr": after,
        "held_out_embedding_mrr": before,
    }


def _compare_relation_ranks(
    reranked: RerankedScorer, graph: Graph, triples: np.ndarray
) -> dict[str, Any]:
    """Returns whether reranking relations gains enough on held-out `triples`, and the MRRs."""
    graph = replace(graph, test=graph.test[:0])
    triples = np.random.default_rng(0).permutation(triples)[:_MAX_RELATION_TRIPLES]

    def measure_mrr(scorer: RerankedScorer) -> float:
        return float(np.mean(1 / rank_relations(scorer, graph, triples).filtered))

    outcome: dict[str, Any] = {"held_out_embedding_mrr": measure_mrr(reranked)}
    required_mrr = outcome["held_out_embedding_mrr"] + _MIN_RELATION_GAIN
    if required_mrr < 1:
        scorer = reranked.with_reranked_relations(_RERANKED_RELATION_COUNT)
        outcome["held_out_mrr"] = measure_mrr(scorer)
    return outcome | {"shipped": outcome.get("held_out_mrr", 0) >= required_mrr}
