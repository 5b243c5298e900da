"""TransE (Bordes et al. 2013)."""

from typing import Any

import keras
from keras import ops

from tfkg.graph import Graph
from tfkg.layers import TranslationScore
from tfkg.layers.algebra import Tensor, dot
from tfkg.models.base import Representation
from tfkg.models.vectors import VectorModel


@keras.saving.register_keras_serializable(package="tfkg")
class TransE(VectorModel):
    """`score = -|h + r - t|`.

    Args:
        norm: `"l1"`, `"l2"` or `"squared_l2"`.
        length_penalty: The weight of `max(|v|^2 - 1, 0)` on each projected entity `v` of a
            training triple. TransR and TKRL hold projections near the unit ball in this way.
        **kwargs: As for `VectorModel`.
    """

    def __init__(
        self, graph: Graph, *, norm: str = "l2", length_penalty: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(graph, **kwargs)
        self.norm, self.length_penalty = norm, length_penalty
        self.relation_vectors = self.add_vectors("relation_vectors", len(graph.relations))
        self.comparison = TranslationScore(norm=norm)

    def move(self, anchors: Representation, slots: Tensor) -> Representation:
        return anchors + self.get_translations(slots)[..., None, :]

    def get_translations(self, slots: Tensor) -> Tensor:
        """Returns `r` for a tail slot, which lies at `h + r`, and `-r` for a head slot."""
        vectors = ops.take(self.relation_vectors, slots // 2, axis=0)
        return ops.cast(2 * (slots % 2) - 1, vectors.dtype)[..., None] * vectors

    def score_relations(
        self, anchors: Representation, slots: Tensor, answers: Representation
    ) -> Tensor:
        if self.projects or not getattr(self.comparison, "is_euclidean", False):
            return super().score_relations(anchors, slots, answers)
        # The queries are `t - h`, and the relations are their candidates.
        return self.comparison.block(answers - anchors, self.get_translations(slots))

    def compute_entity_penalty(self, projected: Representation) -> Tensor | float:
        if not self.length_penalty:
            return 0.0
        return self.length_penalty * ops.relu(dot(projected, projected) - 1)

    @property
    def options(self) -> dict[str, Any]:
        return {**super().options, "norm": self.norm, "length_penalty": self.length_penalty}
