"""The latent factor model (Jenatton et al. 2012)."""

from typing import Any

import keras
from keras import ops

from tfkg.graph import Graph
from tfkg.layers.algebra import Tensor
from tfkg.layers.l1_ball import UnitL1Ball
from tfkg.models.biaffine import BiaffineModel
from tfkg.models.vectors import UniformRows

_FACTORS_PER_DIMENSION = 4


@keras.saving.register_keras_serializable(package="tfkg")
class LFM(BiaffineModel):
    """`score = y R y' + h R z + z' R t + h R t`, with `R = sum_k a_rk u_k v_k^T`.

    The relations share `y`, `y'`, `z`, `z'` and the factors `u` and `v`, and `|a_r|_1 <= 1`. The
    score is linear in `a_r`, so a loss's `scale` of lambda gives the bound lambda.

    Args:
        factor_count: The number of rank-one factors. `4 * dim` by default.
        **kwargs: As for `VectorModel`.
    """

    def __init__(self, graph: Graph, *, factor_count: int | None = None, **kwargs: Any) -> None:
        super().__init__(graph, **kwargs)
        self.factor_count = factor_count or _FACTORS_PER_DIMENSION * self.dim
        self.left_factors = self.add_vectors("left_factors", self.factor_count)
        self.right_factors = self.add_vectors("right_factors", self.factor_count)
        # The rows are y and z' on the left, and y' and z on the right.
        self.left_biases = self.add_vectors("left_biases", 2)
        self.right_biases = self.add_vectors("right_biases", 2)
        self.relation_coefficients = self.add_weight(
            name="relation_coefficients",
            shape=(len(graph.relations), self.factor_count),
            initializer=UniformRows(0.5 / self.factor_count**0.5, seed=[self.seed]),
            constraint=UnitL1Ball(),
        )

    def compute_matrices(self, relations: Tensor) -> Tensor:
        coefficients = ops.take(self.relation_coefficients, relations, axis=0)
        left = ops.einsum("...k,ki->...ki", coefficients, self.left_factors)
        matrices = ops.einsum("...ki,kj->...ij", left, self.right_factors)
        # The rows are y R and z' R.
        biased_rows = ops.einsum("bi,...ij->...bj", self.left_biases, matrices)
        y_prime, z = ops.unstack(self.right_biases)
        last_column = ops.concatenate(
            [ops.sum(matrices * z, axis=-1), ops.sum(biased_rows[..., :1, :] * y_prime, axis=-1)],
            axis=-1,
        )
        columns = ops.concatenate([matrices, biased_rows[..., 1:, :]], axis=-2)
        return ops.concatenate([columns, last_column[..., None]], axis=-1)

    @property
    def options(self) -> dict[str, Any]:
        return {**super().options, "factor_count": self.factor_count}
