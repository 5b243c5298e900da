"""Mines path rules from the training split."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import sparse

from tfkg.graph.keys import MAX_KEY
from tfkg.inference.batching import map_batches
from tfkg.layers.algebra import Tensor
from tfkg.reranking.adjacency import Adjacency, AnswerGroups
from tfkg.reranking.batching import trace_query_function
from tfkg.reranking.paths import expand_paths
from tfkg.reranking.rules import RuleCodec, Rules
from tfkg.reranking.segments import pack_pairs, unpack_pairs

_MIN_SUPPORT = 2
_MAX_RULE_COUNT = 2_000_000
# Added to the denominators, so that a rule of low support has a low confidence.
_ENDPOINT_SMOOTHING, _WALK_SMOOTHING = 10, 3
_MAX_DENSE_TOTALS = 2**23


class _Counts(NamedTuple):
    """What the paths of some anchors reach, for each distinct (anchor, body) and for each hit.

    Values are complex, so that one sum serves both: a count, and a walk probability times i.
    """

    anchors: np.ndarray
    bodies: np.ndarray
    totals: np.ndarray
    hit_keys: np.ndarray
    hits: np.ndarray


def mine_rules(
    adjacency: Adjacency,
    groups: AnswerGroups,
    budgets: Sequence[int],
    codec: RuleCodec,
    *,
    anchor_count: int,
    seed: int,
) -> Rules:
    """Returns NumPy rules, from the same paths that a query expands.

    Args:
        adjacency: As variables.
        anchor_count: The number of anchors to sample. Rare slots get theirs first.
    """
    anchors = _sample_anchors(groups, anchor_count, np.random.default_rng(seed))
    entity_count = groups.answers.shape[1]
    sampled_groups = np.flatnonzero(np.isin(groups.anchors, anchors))
    edges = groups.answers[sampled_groups].tocoo()
    edge_groups = sampled_groups[edges.row]
    pairs, pair_indices = np.unique(
        (groups.anchors[edge_groups].astype(np.int64) << 32) + edges.col, return_inverse=True
    )
    slots_of_pairs = sparse.csr_array(
        (np.ones(len(pair_indices), bool), (pair_indices, groups.slots[edge_groups])),
        shape=(len(pairs), codec.slot_count),
    )
    pairs = np.append(pairs, MAX_KEY)

    def find_endpoints(batch: Tensor) -> tuple[Tensor, ...]:
        paths = expand_paths(adjacency, batch, budgets, codec.slot_count)
        keys, sources = tf.unique(
            tf.cast(paths.queries, tf.int64) * codec.body_count + paths.bodies
        )
        distinct, segments = tf.unique(pack_pairs(sources, paths.endpoints))
        masses = tf.math.unsorted_segment_sum(paths.probabilities, segments, tf.size(distinct))
        return keys // codec.body_count, keys % codec.body_count, *unpack_pairs(distinct), masses

    traced_function = trace_query_function(find_endpoints, argument_count=1)

    def count_batch(batch: np.ndarray) -> _Counts:
        queries, bodies, sources, endpoints, masses = map(np.asarray, traced_function(batch))
        totals = np.bincount(sources) + 1j * np.bincount(sources, masses)
        keys = (batch.astype(np.int64)[queries] << 32)[sources] + endpoints
        first, last = np.searchsorted(pairs, np.array([batch[0], batch[-1] + 1], np.int64) << 32)
        indices = first + np.searchsorted(pairs[first:last], keys)
        linked = np.flatnonzero(pairs[indices] == keys)
        rows, slots = slots_of_pairs[indices[linked]].nonzero()
        hit_bodies = bodies[sources[linked[rows]]]
        is_rule = hit_bodies != slots + 1  # A slot trivially predicts itself.
        hit_keys = slots.astype(np.int64) * codec.body_count + hit_bodies
        hits = _sum_by_key(hit_keys[is_rule], 1 + 1j * masses[linked[rows]][is_rule])
        return _Counts(batch[queries], bodies, totals.astype(np.complex64), *hits)

    results = map_batches(count_batch, anchors, progress="Mining rules")
    counts = _Counts(*map(np.concatenate, zip(*results, strict=True)))
    keys, hits = _sum_by_key(counts.hit_keys, counts.hits)
    kept = np.flatnonzero(hits.real >= _MIN_SUPPORT)
    kept = np.sort(kept[np.argsort(-hits.real[kept], kind="stable")[:_MAX_RULE_COUNT]])
    keys, hits = keys[kept], hits[kept]
    has_slot = sparse.csr_array(
        (np.ones(len(groups.slots), np.float32), (groups.slots, groups.anchors)),
        shape=(codec.slot_count, entity_count),
    )
    totals = _sum_totals(counts, has_slot, *np.divmod(keys, codec.body_count))
    return Rules(
        keys=np.append(keys, MAX_KEY),
        confidences=np.append(hits.real / (totals.real + _ENDPOINT_SMOOTHING), 0).astype("float32"),
        walk_confidences=np.append(hits.imag / (totals.imag + _WALK_SMOOTHING), 0).astype(
            "float32"
        ),
        supports=np.append(hits.real, 0).astype(np.int32),
    )


def _sample_anchors(groups: AnswerGroups, count: int, random: np.random.Generator) -> np.ndarray:
    """Takes a random anchor of each slot, then a second one, and so on. The result is sorted."""
    order = np.lexsort((random.random(len(groups.slots)), groups.slots))
    turns = np.arange(len(order)) - np.searchsorted(groups.slots, groups.slots)
    anchors = groups.anchors[order[np.argsort(turns, kind="stable")]]
    return np.sort(anchors[np.sort(np.unique(anchors, return_index=True)[1])[:count]])


def _sum_by_key(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, indices = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(indices, values.real) + 1j * np.bincount(indices, values.imag)


def _sum_totals(
    counts: _Counts, has_slot: sparse.csr_array, slots: np.ndarray, bodies: np.ndarray
) -> np.ndarray:
    """Sums the totals of each rule's body over the anchors that have its slot. Slots are sorted."""
    distinct, columns = np.unique(bodies, return_inverse=True)
    indices = np.searchsorted(distinct, counts.bodies)
    used = np.append(distinct, -1)[indices] == counts.bodies
    by_anchor = sparse.csr_array(
        (counts.totals[used], (counts.anchors[used], indices[used])),
        shape=(has_slot.shape[1], len(distinct)),
    )
    totals = np.zeros(len(slots), complex)
    step = max(1, _MAX_DENSE_TOTALS // max(len(distinct), 1))
    for start in range(0, has_slot.shape[0], step):
        rules = slice(*np.searchsorted(slots, [start, start + step]))
        block = (has_slot[start : start + step] @ by_anchor).toarray()
        totals[rules] = block[slots[rules] - start, columns[rules]]
    return totals
