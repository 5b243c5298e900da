"""Chooses which heads to search for missing facts, where there is no time to search them all."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfkg.inference.engine import InferenceEngine
from tfkg.inference.filters import CandidateFilter
from tfkg.layers.algebra import Tensor
from tfkg.reranking.batching import map_queries, trace_query_function

# Maps int32 heads to the value of each one's best missing fact.
type SearchFunction = Callable[[np.ndarray], np.ndarray]

_MIN_ROUND_SIZE, _MAX_ROUND_COUNT = 256, 10
_PROJECTION_SIZE = 32
_TREE_COUNT, _MIN_LEAF_SIZE = 32, 3


def compute_head_features(engine: InferenceEngine, heads: np.ndarray, slot: int) -> np.ndarray:
    """Returns `[heads, features]`: known answers, a sketch of the embedding, and any evidence."""
    scorer, random = engine.scorer, np.random.default_rng(0)
    shape = scorer.embed_entities(heads[:1]).shape[1], _PROJECTION_SIZE
    projection = random.standard_normal(shape, np.float32)

    def compute_features(anchors: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
        vectors = scorer.embed_entities(anchors)
        return (
            tf.cast(engine.known_filter.count_answers(anchors, slots), tf.float32),
            tf.norm(vectors, axis=1),
            vectors @ projection,
            scorer.compute_query_features(CandidateFilter(engine.known_filter, anchors, slots)),
        )

    queries = np.stack([heads, np.full_like(heads, slot)], axis=1)
    function = trace_query_function(compute_features)
    return np.column_stack(map_queries(function, queries, progress="Selecting heads"))


def search_promising_heads(
    search: SearchFunction, heads: np.ndarray, features: np.ndarray, head_count: int
) -> None:
    """Calls `search` on `head_count` of `heads`, in rounds. The choice is deterministic.

    The first round is random. Each later one fits a forest to the values so far, and takes the
    heads with the highest upper confidence bound.
    """
    from sklearn.ensemble import ExtraTreesRegressor

    round_size = max(_MIN_ROUND_SIZE, -(-head_count // _MAX_ROUND_COUNT))
    values, is_searched = np.zeros(len(heads)), np.zeros(len(heads), bool)
    priorities = np.random.default_rng(0).random(len(heads))
    forest = ExtraTreesRegressor(
        _TREE_COUNT, min_samples_leaf=_MIN_LEAF_SIZE, max_features=0.5, random_state=0
    )
    for start in range(0, head_count, round_size):
        if start:
            forest.fit(features[is_searched], values[is_searched])
            predictions = np.stack([tree.predict(features) for tree in forest.estimators_])
            priorities = predictions.mean(axis=0) + predictions.std(axis=0)
        order = np.argsort(np.where(is_searched, np.inf, -priorities), kind="stable")
        indices = order[: min(round_size, head_count - start)]
        values[indices], is_searched[indices] = search(heads[indices]), True
