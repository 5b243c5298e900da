"""Features of the paths from the anchor to a candidate, and the candidates that rules propose."""

from collections.abc import Callable

import tensorflow as tf

from tfkg.inference.tensors import gather_rows
from tfkg.layers.algebra import Tensor
from tfkg.reranking.paths import Paths
from tfkg.reranking.rules import Rules
from tfkg.reranking.segments import (
    find_listed,
    find_true,
    gather_padded,
    pack_pairs,
    select_top,
    unpack_pairs,
)

_LOG_EPSILON = 1e-4
_MIN_PROPOSAL_CONFIDENCE = 0.001


def propose_by_rules(
    paths: Paths,
    path_rules: Tensor,
    rules: Rules,
    is_known: Callable[[Tensor, Tensor], Tensor],
    query_count: Tensor,
    k: int,
) -> Tensor:
    """Returns padded `[query_count, k]` ids: the endpoints with the best rules, best first.

    Args:
        path_rules: Each path's index in `rules`.
        is_known: Tells which (query index, entity) pairs are known answers, and so left out.
    """
    confidences = gather_rows(rules.confidences, path_rules)
    walks = gather_rows(rules.walk_confidences, path_rules) * paths.probabilities
    kept = find_true(confidences > _MIN_PROPOSAL_CONFIDENCE)
    keys, segments = tf.unique(pack_pairs(*gather_rows((paths.queries, paths.endpoints), kept)))
    priorities = tf.math.unsorted_segment_max(tf.gather(confidences, kept), segments, tf.size(keys))
    priorities += tf.math.unsorted_segment_sum(tf.gather(walks, kept), segments, tf.size(keys))
    queries, entities = unpack_pairs(keys)
    priorities = tf.where(is_known(queries, entities), 0.0, priorities)
    return gather_padded(entities, select_top(queries, priorities, query_count, k)[0])


def compute_path_features(
    paths: Paths, path_rules: Tensor, rules: Rules, shortlists: Tensor
) -> list[Tensor]:
    """Pools the paths that end at each of the padded `[query_count, n]` ids of `shortlists`."""
    size, hop_count = tf.size(shortlists), paths.entities.shape[1]
    indices, path_positions = find_listed(shortlists, paths.queries, paths.endpoints)
    path_rules = tf.gather(path_rules, indices)

    def pool_sum(values: Tensor, segments: Tensor, count: int = 1) -> Tensor:
        return tf.math.unsorted_segment_sum(values, segments, size * count)

    def pool_max(values: Tensor, segments: Tensor, count: int = 1) -> Tensor:
        return tf.nn.relu(tf.math.unsorted_segment_max(values, segments, size * count))

    def split_by_length(values: Tensor) -> list[Tensor]:
        return tf.unstack(tf.reshape(values, (size, hop_count)), axis=1)

    # A rule counts once for a candidate, with the summed probability of its paths.
    keys, segments = tf.unique(pack_pairs(path_positions, path_rules))
    positions, distinct_rules = unpack_pairs(keys)
    probabilities = tf.gather(paths.probabilities, indices)
    masses = tf.math.unsorted_segment_sum(probabilities, segments, tf.size(keys))
    confidences = gather_rows(rules.confidences, distinct_rules)
    walks = gather_rows(rules.walk_confidences, distinct_rules) * masses

    best, remaining = [], confidences
    for _ in range(3):
        best.append(pool_max(remaining, positions))
        remaining = tf.where(remaining < tf.gather(best[-1], positions), remaining, 0.0)
    by_length = path_positions * hop_count + tf.gather(paths.lengths, indices) - 1
    best_walk = pool_max(walks, positions)
    weights = [
        *best,
        best_walk,
        pool_sum(confidences, positions),
        pool_sum(walks, positions),
        pool_sum(confidences * masses, positions),
        *split_by_length(
            pool_max(gather_rows(rules.confidences, path_rules), by_length, hop_count)
        ),
        *split_by_length(pool_sum(probabilities, by_length, hop_count)),
    ]
    counts = [
        pool_sum(tf.sign(confidences), positions),
        *split_by_length(pool_sum(tf.ones_like(probabilities), by_length, hop_count)),
    ]
    features = tf.concat(
        [
            tf.stack([*best[:2], best_walk]),
            tf.math.log(tf.stack(weights) + _LOG_EPSILON),
            tf.math.log1p(tf.stack(counts)),
        ],
        0,
    )
    return tf.unstack(tf.reshape(features, (features.shape[0], -1, tf.shape(shortlists)[1])))
