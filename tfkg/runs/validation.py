"""Validation during training, sized to take under a tenth of the training time."""

from dataclasses import dataclass

import numpy as np

from tfkg.config import Recipe
from tfkg.graph import Graph
from tfkg.graph.slots import build_both_queries
from tfkg.models import KnowledgeGraphModel

VALIDATION_TIME_FRACTION = 0.08
_MAX_VALIDATION_COUNT = 20
_MIN_TRIPLES, _MAX_TRIPLES = 200, 5000
# Below this many scores, a validation takes milliseconds and is always affordable.
_NEGLIGIBLE_COST = 5e6


@dataclass(frozen=True)
class ValidationPlan:
    """Which triples to rank, and after which epochs. It does not depend on measured time.

    Attributes:
        triples: `[n, 3]`, a seeded sample of the validation split, independent of `epochs`.
        epochs: Empty if even two validations would exceed the budget.
    """

    triples: np.ndarray
    epochs: frozenset[int]


def plan_validation(model: KnowledgeGraphModel, graph: Graph, recipe: Recipe) -> ValidationPlan:
    """Sizes validation from estimates of training and ranking cost, in units of one score."""
    entity_count, sampling = len(graph.entities), recipe.sampling_method
    # The constants were fitted on two CPU cores, so as to overestimate ranking.
    projection_cost = recipe.dim if model.projects else 0
    negative_count = sampling.count_negatives(recipe.negatives, entity_count)
    triple_cost = 200 + (1 if sampling.scope == "triple" else 6) * negative_count
    triple_cost += 20 * projection_cost
    triple_cost //= (5 if recipe.norm == "l1" else 1) * recipe.model_spec.ranking_cost
    epoch_budget = VALIDATION_TIME_FRACTION * triple_cost * len(graph.train)

    sample_size = max(epoch_budget, _NEGLIGIBLE_COST / 3) // entity_count
    sample_size = int(np.clip(sample_size, _MIN_TRIPLES, _MAX_TRIPLES))
    triples = np.random.default_rng(recipe.seed).permutation(graph.valid)[:sample_size]
    projection_count = len(np.unique(model.projection_of_slot[build_both_queries(triples)[:, 1]]))
    cost = entity_count * (2 * len(triples) + projection_count * (projection_cost + 100))
    count = min(recipe.epochs, _MAX_VALIDATION_COUNT)
    if cost >= _NEGLIGIBLE_COST:
        count = min(count, int(recipe.epochs * epoch_budget // cost))
    if count < 2 or not len(triples):
        return ValidationPlan(triples[:0], frozenset())
    epochs = frozenset(recipe.epochs * (index + 1) // count for index in range(count))
    return ValidationPlan(triples, epochs)
