"""Logistic regression with sign constraints and a shrunken offset per group."""

from typing import NamedTuple

import numpy as np
from scipy import optimize
from threadpoolctl import threadpool_limits

# Precisions of the Gaussian priors, on standardized features. A rare group stays near the others.
_WEIGHT_PENALTY, _OFFSET_PENALTY = 0.01, 1.0
_MAX_LOGIT = 500


class LogisticFit(NamedTuple):
    """`logit = features @ weights + intercept + offsets[group]`, and its penalized loss."""

    weights: np.ndarray
    intercept: float
    offsets: np.ndarray
    loss: float


def fit_logistic_regression(
    features: np.ndarray,
    groups: np.ndarray,
    is_true: np.ndarray,
    *,
    group_count: int,
    monotone_count: int,
    unlabeled_ratios: np.ndarray | float = 0.0,
    positive_weights: np.ndarray | float = 1.0,
) -> LogisticFit:
    """Fits the maximum a posteriori parameters.

    Args:
        features: `[n, features]`.
        groups: `[n]` ids below `group_count`.
        is_true: Boolean `[n]`.
        group_count: The number of offsets.
        monotone_count: This many leading features get non-negative weights.
        unlabeled_ratios: `[n]`: how many true examples like this one are labeled false, for each
            that is labeled true. The logit excludes those examples.
        positive_weights: `[n]`: how many true examples the logit counts for each that is labeled
            true. A label is true with probability `1 / (1 + ratio + weight * exp(-logit))`.
    """
    means, scales = features.mean(axis=0), features.std(axis=0)
    scales[scales < 1e-9] = 1
    inputs = np.column_stack([(features - means) / scales, np.ones(len(features))])
    weight_count = inputs.shape[1]
    penalties = np.repeat([_WEIGHT_PENALTY, _OFFSET_PENALTY], [weight_count, group_count])
    # Platt's soft targets keep a small, separable sample from giving probabilities of 0 and 1.
    true_count, false_count = is_true.sum(), (~is_true).sum()
    targets = np.where(is_true, (true_count + 1) / (true_count + 2), 1 / (false_count + 2))
    # Scaling each parameter by its approximate curvature takes far fewer iterations.
    sizes = np.append([len(inputs)] * weight_count, np.bincount(groups, minlength=group_count))
    steps = (penalties + sizes * targets.mean() * (1 - targets.mean())) ** -0.5

    def compute_loss(scaled_parameters: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = steps * scaled_parameters
        logits = inputs @ parameters[:weight_count] + parameters[weight_count:][groups]
        inverse_odds = positive_weights * np.exp(-np.clip(logits, -_MAX_LOGIT, _MAX_LOGIT))
        label_inverse_odds = unlabeled_ratios + inverse_odds
        errors = (1 / (1 + label_inverse_odds) - targets) * inverse_odds / label_inverse_odds
        loss = np.sum(np.log1p(label_inverse_odds) - (1 - targets) * np.log(label_inverse_odds))
        loss += penalties @ parameters**2 / 2
        gradient = np.append(errors @ inputs, np.bincount(groups, errors, group_count))
        return loss, steps * (gradient + penalties * parameters)

    bounds = [(0, None)] * monotone_count + [(None, None)] * (len(penalties) - monotone_count)
    with threadpool_limits(1):  # Threads only slow down these small products.
        result = optimize.minimize(compute_loss, np.zeros(len(penalties)), jac=True, bounds=bounds)
    weights, (intercept,), offsets = np.split(steps * result.x, [weight_count - 1, weight_count])
    weights /= scales
    return LogisticFit(weights, float(intercept - weights @ means), offsets, float(result.fun))
