"""The score of KEC (Guan et al. 2018) and of SSP (Xiao et al. 2017)."""

from typing import Any

import keras
from keras import ops

from tfkg.layers.algebra import (
    Tensor,
    check_choice,
    compute_biased_dots,
    compute_pairwise_dots,
    compute_squared_distances,
    dot,
    reduce_pairwise,
)
from tfkg.layers.score_function import ScoreFunction
from tfkg.layers.translation_score import TranslationScore

# Below this fraction of its two vectors' squared lengths, an expanded squared normal is mostly
# rounding error.
_MIN_NORMAL_RATIO = 1e-4


@keras.saving.register_keras_serializable(package="tfkg")
class ConceptHyperplane(ScoreFunction):
    """Discounts the component of a triple's residual that lies in its entities' concept hyperplane.

        l = h + r - t
        c = (a_h - a_t) / |a_h - a_t|                       (Eq. 5)
        score = -(|l|^2 - balance * |l - (c.l) c|^2)        (Eq. 6)

    The paper divides Eq. 5 by the squared norm, but a projection needs a unit normal. Where the
    normal vanishes (it is shorter than a hundredth of its two vectors), c is zero.

    Args:
        balance: Lambda of Eq. 6, in [0, 1). At 0 this is `TranslationScore`.
        norm: `"squared_l2"` as above, `"l2"` for the root of that energy, or `"l1"` in both terms.
        composition: `"difference"` for KEC's normal, or `"sum"` for SSP's `a_h + a_t`.

    Call arguments:
        head, relation, tail, head_concept, tail_concept: `[..., dim]` vectors, which broadcast.

    Example:
        >>> h, r, t, a_h, a_t = np.array([[[0.0, 0]], [[1, 2]], [[0, 0]], [[3, 0]], [[1, 0]]])
        >>> float(ConceptHyperplane(balance=0.5)(h, r, t, a_h, a_t)[0])
        -3.0
    """

    def __init__(
        self,
        *,
        balance: float = 0.3,
        norm: str = "squared_l2",
        composition: str = "difference",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not 0 <= balance < 1:
            raise ValueError(f"`balance` must be in [0, 1). Received: {balance}")
        self.balance = balance
        self.translation = TranslationScore(norm=norm)
        self.composition = check_choice("composition", composition, ("difference", "sum"))

    def call(  # type: ignore[override]
        self,
        head: Tensor,
        relation: Tensor,
        tail: Tensor,
        head_concept: Tensor,
        tail_concept: Tensor,
    ) -> Tensor:
        return self.paired((head + relation, head_concept), (tail, tail_concept))

    def paired(self, queries: tuple[Tensor, Tensor], candidates: tuple[Tensor, Tensor]) -> Tensor:
        """Scores each (vector, concept vector) query against its own candidate."""
        if not self.balance:
            return self.translation.paired(queries[0], candidates[0])
        residual = queries[0] - candidates[0]
        normal, inverse = self._compute_normal_and_inverse(queries[1], candidates[1])
        normal_dot = dot(normal, residual)
        if self.translation.norm != "l1":
            return self._compute_l2_score(dot(residual, residual), normal_dot, inverse)
        return ops.sum(
            self._compute_l1_terms(residual, (normal_dot * inverse)[..., None] * normal), axis=-1
        )

    def block(self, queries: tuple[Tensor, Tensor], candidates: tuple[Tensor, Tensor]) -> Tensor:
        """Scores `[chunks, m, dim]` pairs against `[chunks or 1, n, dim]` as `[chunks, m, n]`."""
        if not self.balance:
            return self.translation.block(queries[0], candidates[0])
        (query, a), candidate, b = queries, candidates[0], self._apply_sign(candidates[1])
        # (a - b).(query - candidate), expanded so that no [m, n, dim] tensor is made.
        normal_dot = compute_biased_dots(
            -a, candidate, dot(a, query), dot(b, candidate)
        ) - compute_pairwise_dots(query, b)
        squared_lengths = dot(a, a)[..., :, None] + dot(b, b)[..., None, :]
        inverse = _invert_squared_norm(compute_squared_distances(a, b), squared_lengths)
        if self.translation.norm != "l1":
            return self._compute_l2_score(
                compute_squared_distances(query, candidate), normal_dot, inverse
            )
        coefficients = normal_dot * inverse

        def compute_term(query: Tensor, a: Tensor, candidate: Tensor, b: Tensor) -> Tensor:
            return self._compute_l1_terms(query - candidate, coefficients * (a - b))

        return reduce_pairwise(compute_term, (query, a), (candidate, b))

    def compute_normal(self, a: Tensor, b: Tensor) -> Tensor:
        """Returns the normal of two concept vectors (not normalized), or zero where it vanishes."""
        normal, inverse = self._compute_normal_and_inverse(a, b)
        return ops.where(inverse[..., None] > 0, normal, 0.0)

    @property
    def is_elementwise(self) -> bool:
        return self.translation.is_elementwise

    @property
    def is_euclidean_hyperplane(self) -> bool:
        return self.translation.is_euclidean

    def _compute_normal_and_inverse(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        normal = a - self._apply_sign(b)
        return normal, _invert_squared_norm(dot(normal, normal), dot(a, a) + dot(b, b))

    def _apply_sign(self, concept: Tensor) -> Tensor:
        return concept if self.composition == "difference" else -concept

    def _compute_l1_terms(self, residual: Tensor, off_plane: Tensor) -> Tensor:
        return self.balance * ops.abs(residual - off_plane) - ops.abs(residual)

    def _compute_l2_score(
        self, squared_residual: Tensor, normal_dot: Tensor, inverse: Tensor
    ) -> Tensor:
        # With a unit normal, Eq. 6 is (1 - lambda) |l|^2 + lambda (c.l)^2.
        energy = (
            1 - self.balance
        ) * squared_residual + self.balance * normal_dot * normal_dot * inverse
        return self.translation.from_squared_distance(energy)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "balance": self.balance,
            "norm": self.translation.norm,
            "composition": self.composition,
        }


def _invert_squared_norm(squared_normal: Tensor, squared_lengths: Tensor) -> Tensor:
    """Returns 1 / |normal|^2, or 0 with a zero gradient where the normal vanishes."""
    exists = squared_normal > _MIN_NORMAL_RATIO * squared_lengths + 1e-12
    return ops.where(exists, 1 / ops.where(exists, squared_normal, 1.0), 0.0)
