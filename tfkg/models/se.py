"""Structured Embeddings (Bordes et al. 2011)."""

from typing import Any

import keras
from keras import ops

from tfkg.graph import Graph
from tfkg.graph.slots import TAIL
from tfkg.layers import TranslationScore
from tfkg.layers.algebra import Tensor, compute_pairwise_dots
from tfkg.models.base import Projection, Representation
from tfkg.models.vectors import VectorModel


@keras.saving.register_keras_serializable(package="tfkg")
class SE(VectorModel):
    """`score = -|L_r h - R_r t|`, with two square matrices per relation.

    With `unit_ball`, entity vectors are scaled to exactly length 1, as in the authors' code.

    Args:
        norm: `"l1"`, `"l2"` or `"squared_l2"`.
        matrix_scale: A matrix is `I + matrix_scale * offset`, and offsets start at zero.
        **kwargs: As for `VectorModel`.
    """

    has_linear_projection = True

    def __init__(
        self, graph: Graph, *, norm: str = "l2", matrix_scale: float = 0.1, **kwargs: Any
    ) -> None:
        super().__init__(graph, **kwargs)
        self.norm, self.matrix_scale = norm, matrix_scale
        if self.unit_ball:
            self.entity_vectors.constraint = keras.constraints.UnitNorm(axis=-1)
        shape = len(graph.relations), self.dim, self.dim
        self.relation_head_offsets, self.relation_tail_offsets = (
            self.add_weight(name=f"relation_{side}_offsets", shape=shape, initializer="zeros")
            for side in ("head", "tail")
        )
        self.comparison = TranslationScore(norm=norm)

    def projection(self, slots: Tensor) -> Projection:
        offsets = ops.where(
            ops.equal(slots % 2, TAIL)[..., None, None],
            ops.take(self.relation_tail_offsets, slots // 2, axis=0),
            ops.take(self.relation_head_offsets, slots // 2, axis=0),
        )
        return lambda rows: rows + self.matrix_scale * compute_pairwise_dots(rows, offsets)

    def move(self, anchors: Representation, slots: Tensor) -> Representation:
        return anchors

    @property
    def options(self) -> dict[str, Any]:
        return {**super().options, "norm": self.norm, "matrix_scale": self.matrix_scale}
