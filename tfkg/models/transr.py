"""TransR (Lin et al. 2015)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from tfkg.graph import Graph
from tfkg.layers.algebra import Tensor, compute_pairwise_dots
from tfkg.models.base import Projection
from tfkg.models.transe import TransE


@keras.saving.register_keras_serializable(package="tfkg")
class TransR(TransE):
    """`score = -|M_r h + r - M_r t|`, with a square matrix per relation.

    Args:
        matrix_scale: `M_r = I + matrix_scale * offset`, and offsets start at zero. Below 1,
            matrices learn more slowly than vectors, as adaptive optimizers need.
        **kwargs: As for `TransE`.
    """

    has_linear_projection = True

    def __init__(self, graph: Graph, *, matrix_scale: float = 0.1, **kwargs: Any) -> None:
        super().__init__(graph, **kwargs)
        self.matrix_scale = matrix_scale
        self.relation_offsets = self.add_weight(
            name="relation_offsets",
            shape=(len(graph.relations), self.dim, self.dim),
            initializer="zeros",
        )

    def projection(self, slots: Tensor) -> Projection:
        offsets = ops.take(self.relation_offsets, slots // 2, axis=0)
        return lambda rows: rows + self.matrix_scale * compute_pairwise_dots(rows, offsets)

    @property
    def projection_of_slot(self) -> np.ndarray:
        return np.arange(2 * len(self.schema.relations), dtype=np.int32) // 2

    @property
    def options(self) -> dict[str, Any]:
        return {**super().options, "matrix_scale": self.matrix_scale}
