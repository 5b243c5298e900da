"""Resolves a recipe from the user's overrides, the run directory, the graph and the time budget."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tfkg.artifacts.run_directory import RunFolder
from tfkg.config import Recipe
from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.runs.auto_config import build_default_recipe, choose_recipe
from tfkg.runs.preflight import check_memory
from tfkg.runs.rerank_budget import choose_rerank_options, get_embedding_budget
from tfkg.runs.resume import find_resumed_recipe
from tfkg.runs.warm_start import apply_warm_start_defaults


def resolve_recipe(
    graph: Graph,
    overrides: Mapping[str, Any],
    run: RunFolder,
    *,
    warm_start_run: RunFolder | None = None,
    time_budget: float | None = None,
    replicas: int = 1,
) -> Recipe:
    """Returns the recipe to train. A repeated request keeps the choices that `run` recorded.

    Args:
        overrides: The fields that the user set.
        time_budget: Seconds. It sets `rerank_queries`, and `epochs` by timing a few steps.
    """
    if time_budget is not None and not 0 < time_budget < math.inf:
        raise InputError(f"time_budget must be a positive number of seconds, not {time_budget}.")
    recipe = find_resumed_recipe(run, graph, overrides)
    if recipe is None:
        options = apply_warm_start_defaults(overrides, warm_start_run)
        options |= choose_rerank_options(
            graph, build_default_recipe(options), overrides, time_budget
        )
        embedding_budget = get_embedding_budget(graph, build_default_recipe(options), time_budget)
        recipe = choose_recipe(graph, time_budget=embedding_budget, **options)
    elif time_budget and time_budget == run.read_record().get("time_budget"):
        return replace(recipe, epochs=run.read_recipe().epochs)
    else:
        recipe = replace(recipe, **choose_rerank_options(graph, recipe, overrides, time_budget))
    check_memory(graph, recipe, replicas)
    if (embedding_budget := get_embedding_budget(graph, recipe, time_budget)) is None:
        return recipe

    from tfkg.runs.budget import estimate_epochs

    epochs = estimate_epochs(graph, recipe, embedding_budget, replicas=replicas)
    return replace(recipe, epochs=epochs)
