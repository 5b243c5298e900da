"""Divides a time budget between the embedding and the reranker."""

import logging
from collections.abc import Mapping
from typing import Any

from tfkg.config import Recipe
from tfkg.config.rerank import MIN_VALIDATION_TRIPLES
from tfkg.graph import Graph

logger = logging.getLogger(__name__)

_MAX_RERANK_FRACTION = 0.5
# Two cores' time to build the tables and trace the ops, and to mine for and fit on one query.
_SETUP_SECONDS, _SECONDS_PER_QUERY = 20.0, 0.005


def choose_rerank_options(
    graph: Graph, default_recipe: Recipe, overrides: Mapping[str, Any], time_budget: float | None
) -> dict[str, Any]:
    """Returns the fields that keep the reranker within its part of `time_budget` seconds.

    Args:
        default_recipe: `overrides` with the defaults, which say whether the run reranks.
        overrides: The fields that the user set. The result changes none of them.
    """
    if not time_budget or not _can_rerank(graph, default_recipe) or "rerank_queries" in overrides:
        return {}
    query_count = int((_MAX_RERANK_FRACTION * time_budget - _SETUP_SECONDS) / _SECONDS_PER_QUERY)
    if query_count < MIN_VALIDATION_TRIPLES and not any(map(_is_rerank_option, overrides)):
        logger.info(
            f"The embedding is shipped alone: a reranker does not fit in {time_budget:g} s."
        )
        return {"rerank": False}
    return {"rerank_queries": min(max(query_count, MIN_VALIDATION_TRIPLES), Recipe.rerank_queries)}


def get_embedding_budget(graph: Graph, recipe: Recipe, time_budget: float | None) -> float | None:
    """Returns the seconds of `time_budget` that the recipe's reranker leaves, at least half."""
    if not time_budget or not _can_rerank(graph, recipe):
        return time_budget
    query_count = min(recipe.rerank_queries, 2 * len(graph.valid))
    rerank_seconds = _SETUP_SECONDS + _SECONDS_PER_QUERY * query_count
    return time_budget - min(rerank_seconds, _MAX_RERANK_FRACTION * time_budget)


def _can_rerank(graph: Graph, recipe: Recipe) -> bool:
    return recipe.rerank and len(graph.valid) >= MIN_VALIDATION_TRIPLES


def _is_rerank_option(name: str) -> bool:
    return name.startswith("rerank")
