"""The model of KEC's concept graph embedding."""

from typing import Any

from keras import ops

from tfkg.layers.algebra import Tensor, compute_pairwise_dots
from tfkg.models.base import CustomLoopModel
from tfkg.models.vectors import UniformRows


class SkipGram(CustomLoopModel):
    """Scores how well an entity or a concept predicts a context entity (Eq. 1, 2).

    As in word2vec, an entity has one vector as an input and another as a context.

    Args:
        entity_count, concept_count: The sizes of the two vocabularies.
        dim: The size of a vector.
        seed: Seeds the initial weights.

    Call arguments:
        inputs: `[chunks, m]` ids: the entities, then the concepts.
        contexts: `[chunks, n]` entity ids. The result is `[chunks, m, n]` logits.
    """

    def __init__(
        self, *, entity_count: int, concept_count: int, dim: int, seed: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.input_vectors = self.add_weight(
            name="input_vectors",
            shape=(entity_count + concept_count, dim),
            initializer=UniformRows(0.1, seed=[seed]),
        )
        self.context_vectors = self.add_weight(
            name="context_vectors", shape=(entity_count, dim), initializer="zeros"
        )
        self.built = True

    def call(self, inputs: Tensor, contexts: Tensor) -> Tensor:
        return compute_pairwise_dots(
            ops.take(self.input_vectors, inputs, axis=0),
            ops.take(self.context_vectors, contexts, axis=0),
        )
