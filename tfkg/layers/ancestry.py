"""Converts a type hierarchy to the weights of the matrices in `HierarchyEncoder`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

type Mixture = Mapping[int, float]


def compute_levels(type_id: int, parents: Sequence[Sequence[int]]) -> list[Mixture]:
    """Returns a type's sub-types c(1), c(2), ..., from the type itself up to the most general.

    Each level maps types to weights. A type splits its weight evenly among its parents, so the
    weights of a level sum to less than 1 once some path has reached its root.
    """
    levels: list[Mixture] = []
    level: Mixture = {type_id: 1.0}
    while level:
        if len(levels) == len(parents):
            raise ValueError(f"`parents` has a cycle above type {type_id}.")
        levels.append(level)
        level = sum_mixtures(
            ({parent: 1.0}, fraction / len(parents[child]))
            for child, fraction in level.items()
            for parent in parents[child]
        )
    return levels


def compute_level_weights(type_levels: Sequence[Mixture], eta: float) -> Mixture:
    """Returns the betas of Eq. 7: each level has `eta / (1 - eta)` of the previous weight."""
    weights = sum_mixtures((level, (eta / (1 - eta)) ** i) for i, level in enumerate(type_levels))
    return sum_mixtures([(weights, 1 / sum(weights.values()))])


def sum_mixtures(parts: Iterable[tuple[Mixture, float]]) -> Mixture:
    """Returns the weighted sum of mixtures."""
    total: dict[int, float] = defaultdict(float)
    for mixture, weight in parts:
        for key, fraction in mixture.items():
            total[key] += weight * fraction
    return total


def pad_mixtures(
    mixtures: Sequence[Mixture], rows: Mapping[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns mixtures as `[mixtures, width]` rows and weights. Padding has weight 0."""
    shape = len(mixtures), max([1, *map(len, mixtures)])
    ids, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    for i, mixture in enumerate(mixtures):
        ids[i, : len(mixture)] = [rows[key] for key in mixture]
        weights[i, : len(mixture)] = list(mixture.values())
    return ids, weights
