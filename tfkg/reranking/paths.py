"""Expands simple paths from each query's anchor, under a budget for each hop."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfkg.inference.tensors import gather_rows
from tfkg.layers.algebra import Tensor
from tfkg.reranking.adjacency import LEVEL_COUNT, Adjacency
from tfkg.reranking.segments import PADDING_ID, expand_ranges, find_true

# A path's cost is -log2 of its walk probability, rounded. Higher costs count as the last.
_COST_COUNT = 16
_THRESHOLD_COUNT = _COST_COUNT + LEVEL_COUNT
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
# `[costs * levels, thresholds]`: under a threshold, a path follows edges up to threshold - cost.
_LEVEL_SELECTION = np.equal(
    np.arange(LEVEL_COUNT)[:, None],
    np.clip(
        np.arange(_THRESHOLD_COUNT) - np.arange(_COST_COUNT)[:, None, None], 0, LEVEL_COUNT - 1
    ),
).reshape(-1, _THRESHOLD_COUNT)


class Paths(NamedTuple):
    """Paths of all lengths, as parallel vectors.

    Attributes:
        queries: The index of the anchor that a path starts from.
        endpoints: The entity that it reaches.
        bodies: int64. Its slots plus 1, as digits in base `slot_count + 1`, the first highest.
        probabilities: Its walk probability: the product of one over each edge's fan-out.
        lengths: Its number of edges.
        entities: `[paths, hops]`, the entity after each edge, then `PADDING_ID`.
    """

    queries: Tensor
    endpoints: Tensor
    bodies: Tensor
    probabilities: Tensor
    lengths: Tensor
    entities: Tensor


def expand_paths(
    adjacency: Adjacency, anchors: Tensor, budgets: Sequence[int], slot_count: int
) -> Paths:
    """Returns the most probable paths of each length from each anchor.

    A query's paths do not depend on the other queries, and a hub costs no more than any entity.

    Args:
        anchors: int32 `[query_count]`.
        budgets: The expected maximum of paths for one anchor, for each length from 1.
    """
    query_count = tf.size(anchors)
    queries, visited = tf.range(query_count), [anchors]
    bodies, probabilities = tf.zeros_like(anchors, tf.int64), tf.ones_like(anchors, tf.float32)
    hops = []
    for length, budget in enumerate(budgets, start=1):
        counts = _allocate_edges(
            adjacency, queries, visited[-1], probabilities, query_count, budget
        )
        parents, edges = expand_ranges(gather_rows(adjacency.first_edges, visited[-1]), counts)
        endpoints = gather_rows(adjacency.edge_answers, edges)
        is_simple = endpoints != tf.gather(visited[0], parents)
        for entities in visited[1:]:
            is_simple &= endpoints != tf.gather(entities, parents)
        kept = find_true(is_simple)
        parents, edges, endpoints = (tf.gather(part, kept) for part in (parents, edges, endpoints))

        queries = tf.gather(queries, parents)
        visited = [*(tf.gather(entities, parents) for entities in visited), endpoints]
        slots = tf.cast(gather_rows(adjacency.edge_slots, edges), tf.int64)
        bodies = tf.gather(bodies * (slot_count + 1) + 1, parents) + slots
        probabilities = tf.gather(probabilities, parents) / gather_rows(
            adjacency.edge_fanouts, edges
        )
        padding = [tf.fill(tf.shape(queries), PADDING_ID)] * (len(budgets) - length)
        lengths, route = tf.fill(tf.shape(queries), length), tf.stack([*visited[1:], *padding], 1)
        hops.append(Paths(queries, endpoints, bodies, probabilities, lengths, route))
    return Paths(*(tf.concat(parts, 0) for parts in zip(*hops, strict=True)))


def _allocate_edges(
    adjacency: Adjacency,
    queries: Tensor,
    entities: Tensor,
    probabilities: Tensor,
    query_count: Tensor,
    budget: int,
) -> Tensor:
    """Returns how many edges each path follows, so that each query spends its budget.

    Each query gets the threshold on the extended paths' cost that its budget allows. It is found
    from counts by level, so no edge outside the budget is read.
    """
    costs = tf.cast(0.5 - tf.math.log(probabilities) / math.log(2), tf.int32)
    costs = tf.minimum(costs, _COST_COUNT - 1)
    counts = gather_rows(adjacency.level_counts, entities)
    by_cost = tf.math.unsorted_segment_sum(
        counts, queries * _COST_COUNT + costs, query_count * _COST_COUNT
    )
    totals = tf.reshape(by_cost, (query_count, len(_LEVEL_SELECTION))) @ _LEVEL_SELECTION.astype(
        np.float32
    )
    thresholds = tf.reduce_sum(tf.cast(totals[:, 1:-1] <= budget, tf.int32), axis=1)
    spent, next_total = tf.unstack(
        tf.gather(totals, thresholds[:, None] + [0, 1], batch_dims=1), 2, 1
    )
    fractions = tf.minimum((budget - spent) / tf.maximum(next_total - spent, 1), 1)

    levels = tf.gather(thresholds, queries) - costs
    offsets, flat_counts = tf.range(tf.size(queries)) * LEVEL_COUNT, tf.reshape(counts, [-1])
    whole, with_next = (
        tf.gather(flat_counts, offsets + tf.clip_by_value(levels + step, 0, LEVEL_COUNT - 1))
        for step in (0, 1)
    )
    # The remaining budget goes to the next level. Dithering keeps it from being rounded away.
    dither = tf.cast(tf.bitwise.bitwise_and(entities, 1023), tf.float32) * _GOLDEN_RATIO
    partial = (with_next - whole) * tf.gather(fractions, queries) + (dither - tf.floor(dither))
    return tf.cast(tf.minimum(whole + partial, with_next), tf.int32)
