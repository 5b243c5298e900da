"""Features of the first stage's scores and embeddings."""

import tensorflow as tf

from tfkg.inference.scorer import Scorer
from tfkg.layers.algebra import Tensor
from tfkg.reranking.segments import PADDING_ID

KNOWN_ANSWER_COUNT = 7
_MIN_LOG_PROBABILITY = -20.0


def compute_score_features(logits: Tensor, log_normalizers: Tensor) -> list[Tensor]:
    """Describes `[query_count, n]` logits, given their `[query_count, 1]` logsumexp."""
    log_probabilities = tf.maximum(logits - log_normalizers, _MIN_LOG_PROBABILITY)
    best = tf.reduce_max(log_probabilities, axis=1, keepdims=True)
    return [log_probabilities, tf.exp(log_probabilities), best, log_normalizers]


def compute_similarity_features(
    first_stage: Scorer, norms: tf.Variable, anchors: Tensor, answers: Tensor, candidates: Tensor
) -> list[Tensor]:
    """Returns each candidate's cosine with the anchor, and its mean and highest with `answers`.

    Args:
        norms: From `precompute_embedding_norms`.
        answers: Padded `[query_count, KNOWN_ANSWER_COUNT]`, some known answers of each query.
    """

    def embed_matrix(ids: Tensor) -> tuple[Tensor, Tensor]:
        vectors = first_stage.embed_entities(tf.reshape(ids, [-1]))
        vectors = tf.reshape(vectors, (-1, tf.shape(ids)[1], vectors.shape[1]))
        return vectors, tf.gather(tf.reshape(norms, [-1]), ids)

    reference_ids = tf.concat([anchors[:, None], tf.maximum(answers, 0)], 1)
    (references, reference_norms), (vectors, candidate_norms) = map(
        embed_matrix, (reference_ids, candidates)
    )
    # Eigen multiplies several times faster with the larger operand on the left.
    products = tf.transpose(vectors @ tf.transpose(references, (0, 2, 1)), (0, 2, 1))
    cosines = products / (reference_norms[..., None] * candidate_norms[:, None])
    mask = tf.cast(answers != PADDING_ID, tf.float32)[..., None]
    with_answers = cosines[:, 1:] * mask
    return [
        cosines[:, 0],
        tf.reduce_sum(with_answers, axis=1) / tf.maximum(tf.reduce_sum(mask, axis=1), 1),
        tf.reduce_max(with_answers, axis=1),
    ]
