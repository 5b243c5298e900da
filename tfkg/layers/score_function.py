"""The base class of the layers that score candidates against queries."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras

from tfkg.layers.algebra import Tensor
from tfkg.layers.devices import disable_tensor_float_32
from tfkg.layers.fast_forms import replace_stale_fast_form


class InnerProductForm(NamedTuple):
    """A score as `to_scores(scale * query.candidate + bias(query) + bias(candidate))`.

    Attributes:
        scale: The factor of the inner product.
        compute_bias: Maps `[..., dim]` vectors to `[...]` biases. None if there is no bias.
        to_scores: A non-decreasing elementwise function.
    """

    scale: float
    compute_bias: Callable[[Tensor], Tensor] | None
    to_scores: Callable[[Tensor], Tensor]


class ScoreFunction(keras.layers.Layer):
    """A score without weights. `paired` is its formula, and calling the layer computes that.

    `block` and the attributes below are fast forms of `paired`. A subclass that overrides `paired`
    inherits none of them.

    Attributes:
        is_inner_product: Whether the score is `query.candidate`.
        is_euclidean: Whether the score is `from_squared_distance(|query - candidate|^2)`.
        is_euclidean_hyperplane: Whether the score is `ConceptHyperplane`'s, in an L2 norm.
        inner_product_form: The score as an `InnerProductForm`, or None.
    """

    is_inner_product: Any = False
    is_euclidean: Any = False
    is_euclidean_hyperplane: Any = False
    inner_product_form: Any = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in (
            "block",
            "is_elementwise",
            "is_inner_product",
            "is_euclidean",
            "is_euclidean_hyperplane",
        ):
            replace_stale_fast_form(cls, name, ["paired"], vars(ScoreFunction)[name])
        formula = [name for name in ("paired", "from_squared_distance") if hasattr(cls, name)]
        replace_stale_fast_form(cls, "inner_product_form", formula, None)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.built = True
        disable_tensor_float_32()

    def call(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return self.paired(queries, candidates)

    def paired(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """Scores each query against its own candidate.

        Args:
            queries, candidates: `[..., dim]` tensors, or tuples of them. Leading axes broadcast.

        Returns:
            A tensor of shape `[...]`.
        """
        raise NotImplementedError

    def block(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """Scores every query against every candidate. The default broadcasts `paired`.

        Args:
            queries: Shape `[chunks, m, dim]`.
            candidates: Shape `[chunks or 1, n, dim]`.

        Returns:
            A tensor of shape `[chunks, m, n]`.
        """
        return self.paired(
            keras.tree.map_structure(lambda part: part[..., :, None, :], queries),
            keras.tree.map_structure(lambda part: part[..., None, :, :], candidates),
        )

    @property
    def is_elementwise(self) -> bool:
        """Whether `block` is not a matrix product, so that callers should tile its candidates."""
        return type(self).block is ScoreFunction.block
