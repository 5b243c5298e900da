"""ComplEx (Trouillon et al. 2016)."""

from typing import Any

import keras
from keras import ops

from tfkg.graph import Graph
from tfkg.layers import complex_numbers
from tfkg.layers.algebra import Tensor
from tfkg.models.distmult import DistMult
from tfkg.models.type_matrices import TypeMatrices


@keras.saving.register_keras_serializable(package="tfkg")
class ComplEx(DistMult):
    """`score = Re(sum_k h_k r_k conj(t_k))`: DistMult over the complex numbers.

    Args:
        dim: The size of a vector in real numbers, which is twice its complex rank.
        **kwargs: As for `MultiplicativeModel`.
    """

    # Complex multiplication commutes too.
    score_relations = DistMult.score_relations

    def __init__(self, graph: Graph, *, dim: int = 100, **kwargs: Any) -> None:
        if dim % 2:
            raise ValueError(f"`dim` must be even for complex vectors. Received: {dim}")
        super().__init__(graph, dim=dim, **kwargs)

    def multiply_elements(self, left: Tensor, right: Tensor) -> Tensor:
        return complex_numbers.multiply_complex(left, right)

    def compute_adjoint(self, relations: Tensor) -> Tensor:
        return complex_numbers.conjugate(relations)

    def compute_n3(self, vectors: Tensor) -> Tensor:
        moduli = complex_numbers.compute_moduli(vectors)
        return ops.sum(moduli * moduli * moduli, axis=-1)


@keras.saving.register_keras_serializable(package="tfkg")
class TypedComplEx(TypeMatrices, ComplEx):
    """ComplEx between entities under TKRL's projection. It takes the arguments of both."""
