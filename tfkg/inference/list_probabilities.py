"""The probability that an entry of a top-k list is a missing fact.

Fitting and serving compute the same features here. None depends on k.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfkg.inference.calibration import ListCalibration
from tfkg.layers.algebra import Tensor

# The softmax of a query is taken over this many of its best new candidates.
REFERENCE_SIZE = 10
# The logit must not decrease in the first `MONOTONE_FEATURE_COUNT`, which increase with the score.
FEATURE_NAMES = ("score", "log_softmax", "softmax_surprisal", "has_known", "log_known_count")
MONOTONE_FEATURE_COUNT = 3

_MIN_REMAINING_MASS = 1e-4
# A power of two, so that scaling is exact, at which a logsumexp equals the maximum.
_HARD_MAX_SCALE = 2.0**30


class ListEntries(NamedTuple):
    """The inputs of the features, for `[queries, k]` entries.

    Attributes:
        scores: `[queries, k]`, best first. Padding is -inf.
        reference_scores: The best `REFERENCE_SIZE` scores of each query's new candidates.
        is_new: `[queries, k]` or a scalar: whether an entry is one of the new candidates.
        known_counts: `[queries, k or 1]`: the query's known answers, other than the entry.
        groups: `[queries, k or 1]`: the result of `encode_groups`, which selects an offset.
    """

    scores: Tensor
    reference_scores: Tensor
    is_new: Tensor
    known_counts: Tensor
    groups: Tensor


def encode_groups(slots: Tensor, answer_counts: Tensor) -> Tensor:
    """Returns `2 * slot + has_known_answer`, given the anchor's known answers in each slot."""
    return 2 * slots + tf.minimum(answer_counts, 1)


def compute_list_features(entries: ListEntries, logit_scale: float) -> list[Tensor]:
    """Returns a tensor that broadcasts to `[queries, k]` for each of `FEATURE_NAMES`."""
    scores, reference_scores, is_new, known_counts, _ = entries
    log_normalizers = tf.reduce_logsumexp(logit_scale * reference_scores, axis=1, keepdims=True)
    log_ratios = logit_scale * scores - log_normalizers
    # Any other entry is first added to the normalizer.
    is_reference = tf.logical_and(is_new, scores >= reference_scores[:, -1:])
    log_softmax = tf.where(is_reference, log_ratios, tf.math.log_sigmoid(log_ratios))
    surprisal = -tf.math.log(tf.maximum(1 - tf.exp(log_softmax), _MIN_REMAINING_MASS))
    counts = tf.cast(known_counts, tf.float32)
    return [scores, log_softmax, surprisal, tf.minimum(counts, 1), tf.math.log1p(counts)]


def compute_list_probabilities(
    entries: ListEntries, calibration: ListCalibration, offsets: Tensor
) -> Tensor:
    """Returns `[queries, k]` probabilities that do not increase along a row. Padding gets 0.

    Args:
        entries: The lists.
        calibration: The fitted weights.
        offsets: The term of the logit for each group.
    """
    features = compute_list_features(entries, calibration.logit_scale)
    logits = calibration.intercept + tf.gather(offsets, entries.groups)
    for name, feature in zip(FEATURE_NAMES, features, strict=True):
        logits += calibration.weights[name] * feature
    probabilities = tf.where(entries.scores > -np.inf, tf.sigmoid(logits), 0.0)
    # A cumulative minimum, since the groups and known counts can differ within a list.
    negated = tf.math.cumulative_logsumexp(_HARD_MAX_SCALE * -probabilities, axis=1)
    return tf.maximum(0.0, negated / -_HARD_MAX_SCALE)
