"""The score of TransE and its descendants."""

from typing import Any

import keras
from keras import ops

from tfkg.layers.algebra import (
    Tensor,
    check_choice,
    compute_squared_distances,
    dot,
    reduce_pairwise,
    safe_sqrt,
)
from tfkg.layers.score_function import InnerProductForm, ScoreFunction

NORMS = ("l1", "l2", "squared_l2")


@keras.saving.register_keras_serializable(package="tfkg")
class TranslationScore(ScoreFunction):
    """Scores a triple by the distance from the translated head to the tail: `-|h + r - t|`.

    Args:
        norm: `"l1"`, `"l2"` or `"squared_l2"`.

    Call arguments:
        head, relation, tail: `[..., dim]` vectors, which broadcast. The result is `[...]`.

    Example:
        >>> h, r, t = np.array([[[1.0, 0.0]], [[2.0, 4.0]], [[0.0, 0.0]]])
        >>> float(TranslationScore(norm="l2")(h, r, t)[0])
        -5.0
    """

    def __init__(self, *, norm: str = "l2", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.norm = check_choice("norm", norm, NORMS)

    def call(self, head: Tensor, relation: Tensor, tail: Tensor) -> Tensor:  # type: ignore[override]
        return self.paired(head + relation, tail)

    def paired(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """Scores each translated anchor against its own candidate."""
        residual = queries - candidates
        if self.norm == "l1":
            return -ops.sum(ops.abs(residual), axis=-1)
        return self.from_squared_distance(dot(residual, residual))

    def block(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """Scores `[chunks, m, dim]` against `[chunks or 1, n, dim]`, giving `[chunks, m, n]`."""
        if self.norm == "l1":
            return -reduce_pairwise(
                lambda query, candidate: ops.abs(query - candidate), [queries], [candidates]
            )
        return self.from_squared_distance(compute_squared_distances(queries, candidates))

    def from_squared_distance(self, squares: Tensor) -> Tensor:
        """Converts squared Euclidean distances into scores."""
        return -safe_sqrt(squares) if self.norm == "l2" else -squares

    @property
    def is_elementwise(self) -> bool:
        return self.norm == "l1"

    @property
    def is_euclidean(self) -> bool:
        return self.norm != "l1"

    @property
    def inner_product_form(self) -> InnerProductForm | None:
        """`-|query - candidate|^2 = 2 query.candidate - |query|^2 - |candidate|^2`."""
        if not self.is_euclidean:
            return None
        return InnerProductForm(
            2.0,
            lambda vectors: -dot(vectors, vectors),
            lambda negated_squares: self.from_squared_distance(ops.relu(-negated_squares)),
        )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "norm": self.norm}
