"""DistMult (Yang et al. 2015)."""

import keras

from tfkg.layers.algebra import Tensor, compute_pairwise_dots
from tfkg.models.base import Representation
from tfkg.models.multiplicative import MultiplicativeModel
from tfkg.models.type_matrices import TypeMatrices


@keras.saving.register_keras_serializable(package="tfkg")
class DistMult(MultiplicativeModel):
    """`score = sum_k h_k r_k t_k`, which is symmetric in head and tail.

    Arguments are `MultiplicativeModel`'s.
    """

    formula_methods = (
        *MultiplicativeModel.formula_methods,
        "multiply",
        "multiply_elements",
        "compute_adjoint",
    )

    def multiply(self, vectors: Tensor, relations: Tensor) -> Tensor:
        return self.multiply_elements(vectors, relations[..., None, :])

    def multiply_elements(self, left: Tensor, right: Tensor) -> Tensor:
        return left * right

    def compute_adjoint(self, relations: Tensor) -> Tensor:
        return relations

    def score_relations(
        self, anchors: Representation, slots: Tensor, answers: Representation
    ) -> Tensor:
        if self.projects or not getattr(self.comparison, "is_inner_product", False):
            return super().score_relations(anchors, slots, answers)
        # The product commutes, so the relations can be scored as candidates.
        return compute_pairwise_dots(
            self.multiply_elements(self.compute_adjoint(anchors), answers),
            self.get_relations(slots),
        )


@keras.saving.register_keras_serializable(package="tfkg")
class TypedDistMult(TypeMatrices, DistMult):
    """DistMult between entities under TKRL's projection. It takes the arguments of both."""
