"""Semantic Matching Energy (Bordes et al. 2014), in its linear and bilinear forms."""

from typing import Any

import keras
from keras import ops

from tfkg.graph import Graph
from tfkg.layers.algebra import Tensor
from tfkg.models.biaffine import BiaffineModel
from tfkg.models.vectors import UniformRows


class SME(BiaffineModel):
    """`score = g_head(h, r) . g_tail(t, r)`, where the relations share the weights of each `g`.

    Those weights have a first axis of two sides: the head's, then the tail's. With `unit_ball`,
    entity and relation vectors are scaled to exactly length 1, as in the authors' code.

    Args:
        matrix_scale: Multiplies the stored shared weights, so below 1 they learn more slowly.
        **kwargs: As for `VectorModel`.
    """

    def __init__(self, graph: Graph, *, matrix_scale: float = 0.1, **kwargs: Any) -> None:
        super().__init__(graph, **kwargs)
        self.matrix_scale = matrix_scale
        self.relation_vectors = self.add_vectors("relation_vectors", len(graph.relations))
        if self.unit_ball:
            for table in self.entity_vectors, self.relation_vectors:
                table.constraint = keras.constraints.UnitNorm(axis=-1)
        self.biases = self.add_weight(name="biases", shape=(2, self.dim), initializer="zeros")

    def add_shared_weight(self, name: str, rank: int) -> keras.Variable:
        """Adds a tensor of `rank` axes for each side, whose scaled rows have length 1."""
        initializer = UniformRows(1 / self.matrix_scale, seed=[self.seed, *name.encode()])
        return self.add_weight(name=name, shape=(2, *[self.dim] * rank), initializer=initializer)

    def compute_affine_maps(self, relations: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each `g` before scaling and `biases`, for `[n, dim]` relation vectors.

        Returns:
            The `[n, 2, dim, dim]` matrices that multiply an entity, and `[n, 2, dim]` offsets.
        """
        raise NotImplementedError

    def compute_matrices(self, relations: Tensor) -> Tensor:
        vectors = ops.take(self.relation_vectors, ops.reshape(relations, (-1,)), axis=0)
        matrices, offsets = self.compute_affine_maps(vectors)
        maps = self.matrix_scale * ops.concatenate(
            [matrices, (offsets + self.biases)[..., None]], axis=-1
        )
        products = ops.einsum("nki,nkj->nij", maps[:, 0], maps[:, 1])
        return ops.reshape(products, (*ops.shape(relations), self.dim + 1, self.dim + 1))

    @property
    def options(self) -> dict[str, Any]:
        return {**super().options, "matrix_scale": self.matrix_scale}


@keras.saving.register_keras_serializable(package="tfkg")
class SMELinear(SME):
    """`score = (A h + B r + b) . (C t + D r + c)`. Arguments are `SME`'s."""

    def __init__(self, graph: Graph, **kwargs: Any) -> None:
        super().__init__(graph, **kwargs)
        self.matrices_of_entities = self.add_shared_weight("matrices_of_entities", 2)
        self.matrices_of_relations = self.add_shared_weight("matrices_of_relations", 2)

    def compute_affine_maps(self, relations: Tensor) -> tuple[Tensor, Tensor]:
        offsets = ops.einsum("ski,ni->nsk", self.matrices_of_relations, relations)
        return self.matrices_of_entities + ops.zeros_like(offsets)[..., None], offsets


@keras.saving.register_keras_serializable(package="tfkg")
class SMEBilinear(SME):
    """`score = (W(h, r) + b) . (V(t, r) + c)`, with `W(h, r)_k = sum_ij W_kij h_i r_j`.

    Arguments are `SME`'s.
    """

    def __init__(self, graph: Graph, **kwargs: Any) -> None:
        super().__init__(graph, **kwargs)
        self.tensors = self.add_shared_weight("tensors", 3)

    def compute_affine_maps(self, relations: Tensor) -> tuple[Tensor, Tensor]:
        matrices = ops.einsum("skij,nj->nski", self.tensors, relations)
        return matrices, ops.zeros_like(matrices[..., 0])
