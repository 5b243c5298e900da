"""DKRL (Xie et al. 2016): with its CNN, with its CBOW, and summed with a TransE."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tfkg.graph import Graph
from tfkg.graph.slots import TAIL
from tfkg.layers.algebra import Tensor
from tfkg.layers.score_function import ScoreFunction
from tfkg.layers.text_encoders import BagOfWordsEncoder, ConvolutionalEncoder
from tfkg.models.base import KnowledgeGraphModel, Projection, Representation
from tfkg.models.concatenation import Concatenation
from tfkg.models.text import StepView, TextModel

_STRUCTURE, _DESCRIPTION = 0, 1
# The weight of each loss term, by the vectors of its head and its tail.
_TERM_WEIGHTS = {
    (_STRUCTURE, _STRUCTURE): 1.0,
    (_DESCRIPTION, _DESCRIPTION): 1.0,
    (_STRUCTURE, _DESCRIPTION): 0.4,
    (_DESCRIPTION, _STRUCTURE): 0.4,
}
_PART_WEIGHTS = 0.75, 0.25


@keras.saving.register_keras_serializable(package="tfkg")
class DKRL(TextModel):
    """`score = -|d_h + r - d_t|`, where `d` is a CNN's encoding of an entity's description.

    Training sums four losses, in which the head and the tail are each `d` or a structure vector of
    `entity_vectors`. Arguments are `TextModel`'s.
    """

    default_description_length = 32

    def build_encoder(self) -> keras.layers.Layer:
        return ConvolutionalEncoder(dim=self.dim, seed=self.seed, dtype=self.dtype_policy)

    def lookup(self, entities: Tensor) -> Representation:
        return self.get_cached_encodings(entities)

    def build_loss_terms(self, entities: Tensor) -> list[tuple[float, Any]]:
        get_encodings = self.encode_step(entities)

        def look_up(ids: Tensor) -> Representation:
            return ops.take(self.entity_vectors, ids, axis=0), get_encodings(ids)

        return [
            (weight, StepView(self, look_up, functools.partial(_select_vectors, *indices)))
            for indices, weight in _TERM_WEIGHTS.items()
        ]


@keras.saving.register_keras_serializable(package="tfkg")
class BagOfWordsDKRL(DKRL):
    """DKRL whose `d` is the sum of the vectors of a description's 20 best TF-IDF keywords."""

    default_description_length = 20
    uses_keywords = True

    def build_encoder(self) -> keras.layers.Layer:
        return BagOfWordsEncoder(dtype=self.dtype_policy)


@keras.saving.register_keras_serializable(package="tfkg")
class DKRLWithTransE(Concatenation):
    """0.75 of a TransE's score plus 0.25 of a DKRL's, which are its `parts` in that order."""

    def __init__(
        self, graph: Graph, *, parts: Sequence[KnowledgeGraphModel], **kwargs: Any
    ) -> None:
        super().__init__(graph, parts=parts, **kwargs)
        self.comparison = _WeightedScoreSum([part.comparison for part in parts])


class _WeightedScoreSum:
    def __init__(self, comparisons: Sequence[ScoreFunction]) -> None:
        self._terms = list(zip(_PART_WEIGHTS, comparisons, strict=True))
        self.is_elementwise = any(each.is_elementwise for each in comparisons)

    def paired(self, queries: Representation, candidates: Representation) -> Tensor:
        parts = zip(self._terms, queries, candidates, strict=True)
        return sum(weight * each.paired(*rows) for (weight, each), *rows in parts)

    def block(self, queries: Representation, candidates: Representation) -> Tensor:
        parts = zip(self._terms, queries, candidates, strict=True)
        return sum(weight * each.block(*rows) for (weight, each), *rows in parts)


def _select_vectors(head_index: int, tail_index: int, slots: Tensor) -> Projection:
    """Returns a projection that takes one part of a head's representation, and one of a tail's."""
    if head_index == tail_index:
        return lambda rows: rows[head_index]
    is_tail = ops.equal(slots % 2, TAIL)[..., None, None]
    return lambda rows: ops.where(is_tail, rows[tail_index], rows[head_index])
