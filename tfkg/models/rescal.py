"""RESCAL (Nickel et al. 2011)."""

import keras
from keras import ops

from tfkg.layers.algebra import Tensor, compute_pairwise_dots
from tfkg.models.multiplicative import MultiplicativeModel
from tfkg.models.type_matrices import TypeMatrices


@keras.saving.register_keras_serializable(package="tfkg")
class RESCAL(MultiplicativeModel):
    """`score = t . M_r h`, with a matrix for each row of `relation_vectors`.

    A row holds `sqrt(dim) * M_r`, so that a step of the optimizer changes `M_r h` about as much as
    it would change ComplEx's `h r`. Arguments are `MultiplicativeModel`'s.
    """

    def add_relations(self, name: str) -> keras.Variable:
        return self.add_vectors(name, len(self.schema.relations), self.dim)

    def multiply(self, vectors: Tensor, relations: Tensor) -> Tensor:
        return compute_pairwise_dots(vectors, relations) * self.dim**-0.5

    def compute_adjoint(self, relations: Tensor) -> Tensor:
        return ops.swapaxes(relations, -1, -2)

    def compute_relation_n3(self, relations: Tensor) -> Tensor:
        return ops.mean(self.compute_n3(relations), axis=-1)


@keras.saving.register_keras_serializable(package="tfkg")
class TypedRESCAL(TypeMatrices, RESCAL):
    """RESCAL between entities under TKRL's projection. It takes the arguments of both."""
