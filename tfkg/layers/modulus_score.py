"""The distance of RotatE (Sun et al. 2019)."""

import keras
from keras import ops

from tfkg.layers.algebra import Tensor, reduce_pairwise
from tfkg.layers.complex_numbers import compute_moduli, compute_modulus, split_parts
from tfkg.layers.score_function import ScoreFunction


@keras.saving.register_keras_serializable(package="tfkg")
class ModulusScore(ScoreFunction):
    """Scores by the L1 distance of complex vectors: `-sum_k |query_k - candidate_k|`.

    Call arguments:
        queries, candidates: `[..., dim]` real parts followed by imaginary parts, which broadcast.

    Example:
        >>> float(ModulusScore()(np.array([[3.0, 0.0, 4.0, 1.0]]), np.zeros((1, 4)))[0])
        -6.0
    """

    is_elementwise = True

    def paired(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return -ops.sum(compute_moduli(queries - candidates), axis=-1)

    def block(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return -reduce_pairwise(
            lambda a, b, c, d: compute_modulus(a - c, b - d),
            split_parts(queries),
            split_parts(candidates),
        )
