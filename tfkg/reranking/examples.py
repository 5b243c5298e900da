"""Samples the queries that the network is fitted on, and labels their shortlists."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfkg.graph import Graph
from tfkg.graph.index import AnswerIndex
from tfkg.graph.keys import encode_keys
from tfkg.graph.slots import build_both_queries
from tfkg.layers.algebra import Tensor
from tfkg.reranking.batching import map_queries
from tfkg.reranking.segments import PADDING_ID
from tfkg.reranking.shortlist import ShortlistBuilder

# Training queries without a held-out answer, for each query with one. They train the null logit.
_NULL_QUERY_RATIO = 0.2


class Examples(NamedTuple):
    """The network's inputs, and the labels of `compute_list_loss` with the null candidate last."""

    features: np.ndarray
    slots: np.ndarray
    mask: np.ndarray
    labels: np.ndarray


class Labeler:
    """Labels candidates: 1 in `positives`, -1 in `ignored` or as padding, and otherwise 0.

    Args:
        positives, ignored: `[n, 3]` triples of `graph`.
    """

    def __init__(self, graph: Graph, positives: np.ndarray, ignored: np.ndarray) -> None:
        self._positives, self._ignored = (
            AnswerIndex.for_entity_queries(triples, len(graph.entities), len(graph.relations))
            for triples in (positives, graph.add_reversed_triples(ignored))
        )

    def __call__(self, queries: np.ndarray, ids: np.ndarray) -> np.ndarray:
        triples = queries[:, :1], queries[:, 1:], np.maximum(ids, 0)
        labels = np.where(
            self._positives.contains(*triples), 1, -1 * self._ignored.contains(*triples)
        )
        return np.where(ids == PADDING_ID, -1, labels).astype(np.float32)


def build_examples(builder: ShortlistBuilder, queries: np.ndarray, labeler: Labeler) -> Examples:
    """Returns an example, with float16 features, for each of `[n, 2]` queries."""

    def compute_features(anchors: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
        shortlist = builder(anchors, slots)
        features = tf.clip_by_value(
            shortlist.concatenate_features(), tf.float16.min, tf.float16.max
        )
        return tf.cast(features, tf.float16), shortlist.ids

    features, ids = map_queries(compute_features, queries, progress="Features")
    labels = labeler(queries, ids)
    has_no_answer = (labels != 1).all(axis=1, keepdims=True)
    labels = np.concatenate([labels, has_no_answer], axis=1, dtype=np.float32)
    return Examples(features, queries[:, 1], ids != PADDING_ID, labels)


def sample_queries(
    graph: Graph, positives: np.ndarray, max_count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Returns distinct `[n, 2]` queries of `positives`, and others of the training split."""
    sizes = len(graph.entities), 2 * len(graph.relations)

    def sample_distinct(triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        queries = random.permutation(build_both_queries(triples)[:, :2])
        keys = encode_keys([*queries.T], sizes)
        firsts = np.sort(np.unique(keys, return_index=True)[1])
        return queries[firsts], keys[firsts]

    answered = sample_distinct(positives)[0][: int(max_count / (1 + _NULL_QUERY_RATIO))]
    queries, keys = sample_distinct(random.choice(graph.train, 2 * len(answered)))
    is_null = ~np.isin(keys, sample_distinct(graph.valid)[1])
    return answered, queries[is_null][: int(_NULL_QUERY_RATIO * len(answered))]
