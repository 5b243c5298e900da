"""Finds the paths and the feature groups behind a reranked score."""

import numpy as np
import tensorflow as tf

from tfkg.graph.slots import TAIL
from tfkg.inference.explanation import (
    CONTRIBUTION_NAMES,
    MAX_PATH_COUNT,
    MAX_PATH_LENGTH,
    Explanation,
    RuleTable,
)
from tfkg.inference.tensors import gather_rows
from tfkg.layers.algebra import Tensor
from tfkg.reranking.evidence import Evidence
from tfkg.reranking.network import RerankingNetwork
from tfkg.reranking.segments import PADDING_ID, find_true, pack_pairs, select_top, unpack_pairs
from tfkg.reranking.shortlist import Shortlist, ShortlistBuilder


def explain_candidates(
    builder: ShortlistBuilder,
    network: RerankingNetwork,
    anchors: Tensor,
    slots: Tensor,
    answers: Tensor,
    *,
    as_candidates: bool,
) -> Explanation:
    """Explains one answer for each of `[query_count]` queries, as `Scorer.explain_answers` does."""
    shortlist = builder(anchors, slots, answers[:, None] if as_candidates else None)
    is_answer = shortlist.ids == answers[:, None]
    is_answer &= tf.cumsum(tf.cast(is_answer, tf.int32), axis=1) == 1
    return Explanation(
        *_find_best_paths(builder, anchors, slots, answers),
        contributions=_compute_contributions(network, shortlist, builder.width, slots, is_answer),
        is_reranked=tf.reduce_any(is_answer, axis=1),
    )


def list_best_rules(evidence: Evidence, count: int) -> RuleTable:
    """Returns the `count` most confident rules for the tail of each relation."""
    keys, confidences, _, supports = (np.asarray(part)[:-1] for part in evidence.rules)
    slots, bodies = evidence.codec.decode_keys(keys)
    order = np.lexsort((-confidences, slots))
    is_best = np.arange(len(slots)) - np.searchsorted(slots, slots) < count
    order = order[is_best & (slots % 2 == TAIL)]
    return RuleTable(slots[order] // 2, bodies[order], confidences[order], supports[order])


def _find_best_paths(
    builder: ShortlistBuilder, anchors: Tensor, slots: Tensor, answers: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the triples, confidences and supports of one path for each of the best rules."""
    evidence = builder.evidence
    paths, path_rules = builder.expand_paths(anchors, slots)
    reaching = find_true(paths.endpoints == tf.gather(answers, paths.queries))
    keys, segments = tf.unique(pack_pairs(*gather_rows((paths.queries, path_rules), reaching)))
    paths = gather_rows(paths, tf.math.unsorted_segment_min(reaching, segments, tf.size(keys)))
    queries, rules = unpack_pairs(keys)
    best, confidences = select_top(
        queries, gather_rows(evidence.rules.confidences, rules), tf.size(anchors), MAX_PATH_COUNT
    )

    # A body's digits are right-aligned, and a path's entities are left-aligned.
    hop_count = evidence.codec.hop_count
    columns = (tf.range(hop_count) - paths.lengths[:, None]) % hop_count
    body_slots = tf.cast(evidence.codec.decode_bodies(paths.bodies), tf.int32)
    body_slots = tf.gather(body_slots, columns, batch_dims=1)
    sources = tf.concat([tf.gather(anchors, queries)[:, None], paths.entities[:, :-1]], axis=1)
    is_forward = body_slots % 2 == TAIL
    heads = tf.where(is_forward, sources, paths.entities)
    tails = tf.where(is_forward, paths.entities, sources)
    triples = tf.stack([heads, body_slots // 2, tails], axis=-1)
    triples = tf.where(body_slots[..., None] < 0, PADDING_ID, triples)
    # The appended row is the one that the padding of `best` selects.
    padding = [[0, 1], [0, MAX_PATH_LENGTH - hop_count], [0, 0]]
    triples = tf.pad(triples, padding, constant_values=PADDING_ID)
    supports = tf.pad(gather_rows(evidence.rules.supports, rules), [[0, 1]])
    return tf.gather(triples, best), confidences, tf.gather(supports, best)


def _compute_contributions(
    network: RerankingNetwork, shortlist: Shortlist, width: int, slots: Tensor, is_answer: Tensor
) -> Tensor:
    """Compares each answer with the mean of the first `width` candidates, by feature group."""
    mask = shortlist.ids != PADDING_ID
    weights = tf.cast(mask[:, :width, None], tf.float32)
    weights /= tf.maximum(tf.reduce_sum(weights, axis=1, keepdims=True), 1)
    features = shortlist.concatenate_features()
    means = tf.reduce_sum(features[:, :width] * weights, axis=1, keepdims=True)

    # One call of the network scores every variant. The first replaces no feature.
    sizes = {name: group.shape[-1] for name, group in shortlist.features.items()}
    names = [name for name in CONTRIBUTION_NAMES if name in sizes]
    is_replaced = np.repeat(
        np.eye(len(names) + 1, dtype=bool)[:, 1:], [sizes[name] for name in names], 1
    )
    variants = tf.where(is_replaced[:, None, None] & is_answer[..., None], means, features)
    count = len(is_replaced)
    inputs = tf.concat(tf.unstack(variants), 0), tf.tile(slots, [count]), tf.tile(mask, (count, 1))
    logits = network(inputs, context_size=width)[:, :-1]
    logits = tf.reduce_sum(tf.where(tf.tile(is_answer, (count, 1)), logits, 0.0), axis=1)
    actual, *neutral = tf.split(logits, count)
    by_name = dict(zip(names, neutral, strict=True))
    return tf.stack([actual - by_name.get(name, actual) for name in CONTRIBUTION_NAMES], axis=1)
