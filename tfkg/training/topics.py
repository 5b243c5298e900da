"""SSP's topic vectors, from the words of descriptions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from keras import ops
from scipy import sparse

from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.layers.algebra import Tensor
from tfkg.models import KnowledgeGraphModel
from tfkg.training.batches import Batches
from tfkg.training.triple_batch import TripleBatch, WordCounts

_MAX_WORDS = 20_000
_NMF_ITERATIONS = 30


def count_words(graph: Graph) -> sparse.csr_array:
    """Returns `[entities, words]` counts of the most frequent words, without English stop words."""
    from sklearn.feature_extraction.text import CountVectorizer

    vectorizer = CountVectorizer(stop_words="english", max_features=_MAX_WORDS, dtype=np.float32)
    try:
        texts = [] if graph.descriptions is None else graph.descriptions.to_pylist()
        return sparse.csr_array(vectorizer.fit_transform(texts))
    except ValueError as error:
        raise InputError("SSP needs descriptions with words in them.") from error


def factorize_counts(
    counts: sparse.csr_array, dim: int, *, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns `[entities, dim]` and `[words, dim]` non-negative factors of `counts`."""
    from sklearn.decomposition import non_negative_factorization

    initialization = "nndsvd" if dim <= min(counts.shape) else "random"
    entities, words, _ = non_negative_factorization(
        counts,
        n_components=dim,
        init=initialization,
        tol=0,
        max_iter=_NMF_ITERATIONS,
        random_state=seed,
    )
    return entities, words.T


class JointBatches(Batches):
    """Batches for SSP(Joint.), which add `mu * sum (count - s.w)^2` over the words that occur.

    Args:
        graph, **kwargs: As for `Batches`.
        counts: From `count_words`. An epoch covers each of its nonzero entries once.
        weight: Mu, the weight of the topic loss.
    """

    def __init__(
        self, graph: Graph, *, counts: sparse.csr_array, weight: float, **kwargs: Any
    ) -> None:
        super().__init__(graph, **kwargs)
        self._entries, self.weight = counts.tocoo(), weight

    def generate_epoch(self, epoch: int) -> Iterator[TripleBatch]:
        entries, rng = self._entries, np.random.default_rng([self.seed, epoch, 1])
        per_chunk = -(-entries.nnz // (self.steps_per_epoch * self.chunks_per_step))
        all_indices = self.shuffle_chunk_indices(rng, self.chunks_per_step * per_chunk)
        for batch, indices in zip(super().generate_epoch(epoch), all_indices, strict=True):
            indices = indices.reshape(self.steps_per_execution, -1, per_chunk)
            word_counts = WordCounts(
                entities=entries.row.take(indices, mode="wrap").astype(np.int32),
                words=entries.col.take(indices, mode="wrap").astype(np.int32),
                counts=entries.data.take(indices, mode="wrap") * (indices < entries.nnz),
            )
            yield batch._replace(word_counts=word_counts)

    def compute_loss(self, model: KnowledgeGraphModel, batch: TripleBatch) -> Tensor:
        assert batch.word_counts is not None
        entities, words, counts = batch.word_counts
        errors = counts - model.get_base_model().predict_word_counts(entities, words)
        topic_loss = ops.sum(ops.where(counts > 0, errors * errors, 0.0))
        return super().compute_loss(model, batch) + self.weight * topic_loss
