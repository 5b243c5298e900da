"""The score function of the bilinear models."""

import keras

from tfkg.layers.algebra import Tensor, compute_pairwise_dots, dot
from tfkg.layers.score_function import InnerProductForm, ScoreFunction


@keras.saving.register_keras_serializable(package="tfkg")
class DotScore(ScoreFunction):
    """Scores a candidate by its inner product with the query.

    Call arguments:
        queries, candidates: `[..., dim]` vectors, which broadcast. The result is `[...]`.

    Example:
        >>> float(DotScore()(np.array([[1.0, 2.0]]), np.array([[3.0, 4.0]]))[0])
        11.0
    """

    is_inner_product = True
    inner_product_form = InnerProductForm(1.0, None, lambda products: products)

    def paired(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return dot(queries, candidates)

    def block(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return compute_pairwise_dots(queries, candidates)
