"""Chooses the options that the user did not set, from the training split alone."""

import textwrap
from collections.abc import Container, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from tfkg.config import ModelSpec, Recipe
from tfkg.config.recipe import drop_inapplicable_options, get_defaults
from tfkg.config.sampling import SAMPLING_METHODS
from tfkg.graph import Graph
from tfkg.graph.index import AnswerIndex
from tfkg.graph.slots import count_degrees

DEFAULT_MODEL = "complex"

_DIMS = (32, 64, 128, 256, 512, 1024)
_BATCH_SIZES = (50, 100, 250, 500, 1000, 2000)
_MAX_ENTITY_TABLE_FLOATS = 2**26
# A model that is not diagonal costs `dim ** 2` per chunk.
_MAX_DIM_WITH_MATRICES = 64
_TARGET_EXAMPLE_COUNT, _MIN_EPOCHS, _MAX_EPOCHS = 10_000_000, 12, 100
# The `triples * dim` that two cores train per second. It only limits `dim` under a time budget.
_FLOATS_PER_SECOND = 60e6
# The `entities * triples * dim` at which a full softmax takes 0.2 seconds per epoch.
_MAX_FULL_SOFTMAX_COST = 4e9


def build_default_recipe(overrides: Mapping[str, Any]) -> Recipe:
    """Returns `overrides` with the model's defaults, which validates them without a graph."""
    return Recipe(**{"model": DEFAULT_MODEL, "rerank": "model" not in overrides, **overrides})


def choose_recipe(graph: Graph, *, time_budget: float | None = None, **overrides: Any) -> Recipe:
    """Returns a recipe whose unset fields are chosen for the graph.

    Only bilinear models are adapted. The others get their fixed defaults.

    Args:
        graph: The graph. Only its training split is read.
        time_budget: Seconds. A short budget lowers `dim`, so that the model has time to converge.
        **overrides: Fields of `Recipe` to keep as given. `model` defaults to `"complex"`, and
            `rerank` is on where `model` is absent.
    """
    default_recipe = build_default_recipe(overrides)
    spec, triple_count = default_recipe.model_spec, len(graph.train)
    if not spec.is_bilinear or not triple_count:
        return default_recipe
    entity_count, relation_count = len(graph.entities), len(graph.relations)
    dim = overrides.get("dim") or _choose_dim(graph, spec, time_budget)
    # Where most links have an inverse, memorizing them is optimal, so regularization is lowered.
    asymmetry = 1 - _compute_inverse_link_fraction(graph)
    degrees = count_degrees(graph.train, entity_count)
    rarity = float(np.mean(1 / (1 + degrees[graph.train[:, ::2]])))
    feature_prior_weight = 1.5 * asymmetry**4
    max_batch_size = max(triple_count / 300, min(500, triple_count / 20))
    chosen = {
        "model": spec.name,
        "rerank": default_recipe.rerank,
        "dim": dim,
        "n3": min(0.06, 0.04 * asymmetry**2 * min(2, entity_count / 7000) + 0.2 * rarity),
        "stand_ins": feature_prior_weight if feature_prior_weight * rarity > 0.003 else 0.0,
        "relation_negatives": min(64 if spec.is_diagonal else 4, relation_count),
        "relation_weight": float(np.clip((relation_count / 150) ** 2, 0.02, 1)),
        # A step moves each of `dim` weights by about the learning rate; a score is cubic in them.
        "learning_rate": 0.45 * (128 / dim) ** 0.5,
        "batch_size": _round_down(max_batch_size, _BATCH_SIZES),
        "chunk_size": 32 if triple_count > 400_000 else 16,
        "epochs": int(np.clip(_TARGET_EXAMPLE_COUNT // triple_count, _MIN_EPOCHS, _MAX_EPOCHS)),
        # Most of the gain comes late in the learning rate decay, so early stopping is disabled.
        "patience": 0,
    }
    sampling = default_recipe.sampling
    is_small = entity_count * triple_count * dim <= _MAX_FULL_SOFTMAX_COST
    if is_small and overrides.keys().isdisjoint({"negatives", "sampling"}):
        sampling = chosen["sampling"] = "all"
    if not SAMPLING_METHODS[sampling].uses_all_entities:
        chosen |= {"negatives": 256 if triple_count < 100_000 else 128, "own_anchor": True}
    chosen = {
        name: round_significant(value) if isinstance(value, float) else value
        for name, value in drop_inapplicable_options(chosen).items()
    }
    return Recipe(**chosen | overrides)


def format_chosen_options(recipe: Recipe, overridden_names: Container[str]) -> str:
    """Returns the flags that were chosen and differ from the model's defaults, or `""`."""
    defaults = get_defaults(recipe.model_spec)
    flags = [
        f"--{name}={value}"
        for name, value in asdict(recipe).items()
        if name not in overridden_names and (name == "model" or value != defaults[name])
    ]
    lines = textwrap.wrap(" ".join(flags), 86, break_on_hyphens=False)
    return "\n".join(f"{'' if index else 'Chosen':14}{line}" for index, line in enumerate(lines))


def round_significant(value: float) -> float:
    """Rounds to two significant digits, which keeps flagfiles readable."""
    return float(f"{value:.2g}")


def _choose_dim(graph: Graph, spec: ModelSpec, time_budget: float | None) -> int:
    """Scales `dim` with the triples per entity, within the memory and time limits."""
    triple_count, entity_count = len(graph.train), len(graph.entities)
    limits = [
        max(256, 32 * triple_count / entity_count),
        triple_count / 10,
        _MAX_ENTITY_TABLE_FLOATS / entity_count,
    ]
    if time_budget:
        limits.append(time_budget * _FLOATS_PER_SECOND / (_MIN_EPOCHS * triple_count))
    if not spec.is_diagonal:
        limits.append(_MAX_DIM_WITH_MATRICES)
    return _round_down(min(limits), _DIMS)


def _round_down(limit: float, sizes: tuple[int, ...]) -> int:
    """Returns the largest of `sizes` that is at most `limit`, or else the smallest."""
    return max(size for size in sizes if size <= max(limit, sizes[0]))


def _compute_inverse_link_fraction(graph: Graph) -> float:
    """Returns the fraction of training triples whose tail also links to their head."""
    heads, _, tails = graph.train.T
    shape = len(graph.entities), len(graph.entities), 1
    pairs = AnswerIndex(np.stack([heads, tails, 0 * heads], axis=1), shape)
    return float(np.mean(pairs.contains(tails, heads, 0 * heads)))
