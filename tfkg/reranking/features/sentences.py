"""Features of pretrained sentence vectors, and the candidates that they propose."""

from typing import NamedTuple

import tensorflow as tf

from tfkg.inference.tensors import gather_rows
from tfkg.layers.algebra import Tensor
from tfkg.reranking.adjacency import Adjacency
from tfkg.reranking.features.text import TextProposals, collect_votes
from tfkg.reranking.segments import PADDING_ID
from tfkg.reranking.sentences.head import COSINE_SCALE, QueryHead
from tfkg.reranking.tables import gather_columns

_PROPOSAL_COUNT, _KNOWN_ANSWER_COUNT = 48, 4
# A neighbor's vote is the square of `exp(_VOTE_SCALE * (cosine - 1))`.
_VOTE_SCALE = 4.0


class SentenceTables(NamedTuple):
    """`[entities, dim]` unit vectors, and the head that was trained on them."""

    vectors: Tensor
    head: QueryHead


class SentenceProposals(NamedTuple):
    """The results of one scan of the vectors.

    Attributes:
        anchor_cosines, head_cosines: `[query_count, entities]`, with the anchor's vector and with
            the head's query.
        by_anchor: The anchor's nearest entities, and their answers.
        by_head: Padded `[query_count, n]` ids, the nearest to the head's query.
    """

    anchor_cosines: Tensor
    head_cosines: Tensor
    by_anchor: TextProposals
    by_head: Tensor


def propose_by_sentences(
    tables: SentenceTables, adjacency: Adjacency, anchors: Tensor, slots: Tensor
) -> SentenceProposals:
    """Compares each anchor, and the head's query for it, with every entity."""
    anchor_vectors, entity_count = gather_rows(tables.vectors, anchors), tables.vectors.shape[0]
    queries = tf.concat([anchor_vectors, tables.head.encode_queries(anchor_vectors, slots)], 0)
    cosines = tf.matmul(queries, tables.vectors, transpose_b=True)
    cells = tf.stack([tf.range(2 * tf.size(anchors)), tf.tile(anchors, [2])], axis=1)
    cosines = tf.tensor_scatter_nd_update(cosines, cells, tf.fill([2 * tf.size(anchors)], -1.0))
    best = tf.math.top_k(cosines, min(_PROPOSAL_COUNT, entity_count))
    (neighbors, by_head), similarities = tf.split(best.indices, 2), tf.split(best.values, 2)[0]
    by_anchor = collect_votes(adjacency, neighbors, tf.exp(_VOTE_SCALE * (similarities - 1)), slots)
    anchor_cosines, head_cosines = tf.split(cosines, 2)
    return SentenceProposals(anchor_cosines, head_cosines, by_anchor, by_head)


def compute_sentence_features(
    tables: SentenceTables,
    proposals: SentenceProposals,
    adjacency: Adjacency,
    anchors: Tensor,
    slots: Tensor,
    candidates: Tensor,
) -> list[Tensor]:
    """Describes `[query_count, n]` candidates of `[query_count]` queries."""
    features = [tf.sqrt(proposals.by_anchor.get_votes(candidates))]
    for cosines, nearest in (
        (proposals.anchor_cosines, proposals.by_anchor.neighbors),
        (proposals.head_cosines, proposals.by_head),
    ):
        own, best = gather_columns(cosines, candidates), gather_columns(cosines, nearest)
        log_normalizers = tf.reduce_logsumexp(COSINE_SCALE * best, axis=1, keepdims=True)
        features += [own, log_normalizers, tf.exp(COSINE_SCALE * own - log_normalizers)]

    # How near the anchor is to the candidate's known anchors, and to its anchors in the other slot.
    for own_slots in (slots ^ 1, slots):
        others = adjacency.get_answers(candidates, own_slots[:, None], _KNOWN_ANSWER_COUNT)
        cosines = gather_columns(proposals.anchor_cosines, tf.maximum(others, 0))
        features += _pool_cosines(tf.nn.relu(cosines), others != PADDING_ID)

    answers = adjacency.get_answers(anchors, slots, _KNOWN_ANSWER_COUNT)
    vectors, answer_vectors = (
        gather_rows(tables.vectors, ids) for ids in (candidates, tf.maximum(answers, 0))
    )
    cosines = vectors @ tf.transpose(answer_vectors, (0, 2, 1))
    return features + _pool_cosines(cosines, (answers != PADDING_ID)[:, None])


def _pool_cosines(cosines: Tensor, mask: Tensor) -> list[Tensor]:
    """Returns the maximum and the mean along the last axis, where masked entries count as 0."""
    weights = tf.cast(mask, tf.float32)
    counts = tf.maximum(tf.reduce_sum(weights, axis=-1), 1)
    return [tf.reduce_max(cosines * weights, -1), tf.reduce_sum(cosines * weights, -1) / counts]
