"""The base of the models whose relations multiply an entity's vector."""

from typing import Any

import keras
from keras import ops

from tfkg.graph import Graph
from tfkg.graph.slots import TAIL
from tfkg.layers import DotScore
from tfkg.layers.algebra import Tensor
from tfkg.models.base import Representation
from tfkg.models.vectors import VectorModel


class MultiplicativeModel(VectorModel):
    """Scores `multiply(h, r)` against `t`, and `multiply(t, adjoint(r))` against `h`.

    Args:
        n3: The weight of the N3 regularizer (Lacroix et al. 2018): the cubed moduli of a query's
            anchor, relation and answer.
        reciprocal: Whether head queries learn a relation of their own instead of using the adjoint.
            It has no label. A triple's score is its tail query's.
        **kwargs: As for `VectorModel`.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        n3: float = 0.0,
        reciprocal: bool = False,
        initial_scale: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(graph, initial_scale=initial_scale, **kwargs)
        self.n3, self.reciprocal = n3, reciprocal
        self.relation_vectors = self.add_relations("relation_vectors")
        if reciprocal:
            self.relation_reciprocals = self.add_relations("relation_reciprocals")
        self.comparison = DotScore()

    def add_relations(self, name: str) -> keras.Variable:
        """Adds a table with a row for each relation."""
        return self.add_vectors(name, len(self.schema.relations))

    def multiply(self, vectors: Tensor, relations: Tensor) -> Tensor:
        """Applies each chunk's relation to its `[..., n, dim]` vectors."""
        raise NotImplementedError

    def compute_adjoint(self, relations: Tensor) -> Tensor:
        """Returns the relation parameters that give a triple the same score from its tail."""
        raise NotImplementedError

    def compute_n3(self, vectors: Tensor) -> Tensor:
        """Sums the cubed moduli along the last axis."""
        return ops.sum(ops.abs(vectors) * vectors * vectors, axis=-1)

    def compute_relation_n3(self, relations: Tensor) -> Tensor:
        return self.compute_n3(relations)

    def get_relations(self, slots: Tensor) -> Tensor:
        """Returns the relation parameters of each slot."""
        forward = ops.take(self.relation_vectors, slots // 2, axis=0)
        if self.reciprocal:
            backward = ops.take(self.relation_reciprocals, slots // 2, axis=0)
        else:
            backward = self.compute_adjoint(forward)
        trailing_axes = [None] * (len(self.relation_vectors.shape) - 1)
        return ops.where(ops.equal(slots % 2, TAIL)[(..., *trailing_axes)], forward, backward)

    def move(self, anchors: Representation, slots: Tensor) -> Representation:
        return self.multiply(anchors, self.get_relations(slots))

    def compute_regularization_loss(
        self, anchors: Representation, slots: Tensor, answers: Representation
    ) -> Tensor | float:
        if not self.n3:
            return 0.0
        relation_n3 = self.compute_relation_n3(self.get_relations(slots))[..., None]
        return self.n3 * (self.compute_n3(anchors) + self.compute_n3(answers) + relation_n3)

    @property
    def options(self) -> dict[str, Any]:
        return {**super().options, "n3": self.n3, "reciprocal": self.reciprocal}
