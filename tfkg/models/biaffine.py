"""The base of the models whose score is affine in the head and in the tail."""

from typing import Any

from keras import ops

from tfkg.graph import Graph
from tfkg.graph.slots import TAIL
from tfkg.layers import DotScore
from tfkg.layers.algebra import Tensor, compute_pairwise_dots
from tfkg.models.base import Representation
from tfkg.models.vectors import VectorModel


class BiaffineModel(VectorModel):
    """`score = [h, 1] M_r [t, 1]`. In this form, candidates need no projection to be ranked.

    Arguments are `VectorModel`'s.
    """

    def __init__(self, graph: Graph, *, initial_scale: float = 1.0, **kwargs: Any) -> None:
        super().__init__(graph, initial_scale=initial_scale, **kwargs)
        self.comparison = DotScore()

    def compute_matrices(self, relations: Tensor) -> Tensor:
        """Returns `M_r` for `[...]` relation ids, with shape `[..., dim + 1, dim + 1]`."""
        raise NotImplementedError

    def build_representation(self, vectors: Tensor, entities: Tensor) -> Representation:
        return append_ones(vectors)

    def get_embedding(self, rows: Representation) -> Tensor:
        return rows[..., :-1]

    def move(self, anchors: Representation, slots: Tensor) -> Representation:
        matrices = self.compute_matrices(slots // 2)
        is_tail_query = ops.equal(slots % 2, TAIL)[..., None, None]
        matrices = ops.where(is_tail_query, ops.swapaxes(matrices, -1, -2), matrices)
        return compute_pairwise_dots(anchors, matrices)


def append_ones(vectors: Tensor) -> Tensor:
    """Returns `[..., dim + 1]` homogeneous coordinates."""
    return ops.concatenate([vectors, ops.ones_like(vectors[..., :1])], axis=-1)
