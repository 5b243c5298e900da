"""Features of whole queries, at a small fraction of the cost of reranking them."""

import tensorflow as tf

from tfkg.inference.filters import CandidateFilter
from tfkg.inference.tensors import gather_rows
from tfkg.layers.algebra import Tensor
from tfkg.reranking.evidence import Evidence
from tfkg.reranking.features.text import propose_by_text
from tfkg.reranking.paths import expand_paths
from tfkg.reranking.segments import find_true, sum_by_pair

_PATH_BUDGETS = (32, 96, 128)


def compute_query_features(evidence: Evidence, queries: CandidateFilter) -> Tensor:
    """Returns `[queries, features]`: the degree, and the best evidence for any new candidate."""
    anchors, slots, codec = queries.anchors, queries.slots, evidence.codec
    budgets = _PATH_BUDGETS[: len(evidence.budgets)]
    paths = expand_paths(evidence.adjacency, anchors, budgets, codec.slot_count)
    rules = codec.find_rules(evidence.rules, tf.gather(slots, paths.queries), paths.bodies)
    confidences = gather_rows(evidence.rules.confidences, rules)
    walks = gather_rows(evidence.rules.walk_confidences, rules) * paths.probabilities
    weights = tf.stack([confidences, confidences * confidences, walks], axis=1)
    rows, endpoints, weights = gather_rows(
        (paths.queries, paths.endpoints, weights), find_true(confidences > 0)
    )
    rows, endpoints, sums = sum_by_pair(rows, endpoints, weights)
    sums = tf.where(queries.select_queries(rows).is_candidate(endpoints[:, None]), sums, 0.0)
    features = [
        evidence.adjacency.get_degrees(anchors)[:, None],
        tf.nn.relu(tf.math.unsorted_segment_max(sums, rows, tf.size(anchors))),
    ]
    if evidence.text is not None:
        _, answers, votes = propose_by_text(evidence.text, evidence.adjacency, anchors, slots)
        votes = tf.where(queries.is_candidate(tf.maximum(answers, 0)), votes, 0.0)
        features.append(tf.reduce_max(votes, axis=1, keepdims=True))
    return tf.concat(features, axis=1)
