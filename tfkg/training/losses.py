"""Ranking losses, which train positive triples to score higher than negatives.

Each is called as `loss(positive, negatives)`, on scores `[..., 1]` and `[..., k]`. Losses are
summed, not averaged, so a learning rate applies per triple whatever the batch size.
"""

from typing import Any

import keras
from keras import ops

from tfkg.layers.algebra import Tensor

# The score of a masked negative, which contributes neither loss nor gradient.
MASKED_SCORE = -1e9


@keras.saving.register_keras_serializable(package="tfkg")
class MarginLoss(keras.losses.Loss):
    """`sum_j max(margin - positive + negative_j, 0)`: Eq. 8 of TKRL and Eq. 7 of KEC."""

    def __init__(self, *, margin: float = 1.0, reduction: str = "sum", **kwargs: Any) -> None:
        super().__init__(reduction=reduction, **kwargs)
        self.margin = margin

    def call(self, positive: Tensor, negatives: Tensor) -> Tensor:
        return ops.sum(ops.relu(self.margin - positive + negatives), axis=-1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "margin": self.margin}


@keras.saving.register_keras_serializable(package="tfkg")
class SoftmaxLoss(keras.losses.Loss):
    """The cross-entropy of the positive among its negatives, on scores multiplied by `scale`."""

    def __init__(self, *, scale: float = 15.0, reduction: str = "sum", **kwargs: Any) -> None:
        super().__init__(reduction=reduction, **kwargs)
        self.scale = scale

    def call(self, positive: Tensor, negatives: Tensor) -> Tensor:
        return ops.softplus(self.scale * (self.reduce_logsumexp(negatives) - positive))[..., 0]

    def reduce_logsumexp(self, negatives: Tensor) -> Tensor:
        """Returns `logsumexp(scale * negatives) / scale` over the last axis.

        Args:
            negatives: `[..., k]` scores.

        Returns:
            A `[..., 1]` score that gives the same softmax loss as `negatives`.
        """
        return ops.logsumexp(self.scale * negatives, axis=-1, keepdims=True) / self.scale

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scale": self.scale}


@keras.saving.register_keras_serializable(package="tfkg")
class SelfAdversarialLoss(keras.losses.Loss):
    """The logistic loss of Sun et al. 2019, which weights negatives by their scores.

    `-log sigmoid(margin + s) - sum_j p_j log sigmoid(-margin - s_j)`, where each score `s` is
    multiplied by `scale`, and `p = softmax(temperature * s)` is treated as a constant.
    """

    def __init__(
        self,
        *,
        margin: float = 6.0,
        scale: float = 15.0,
        temperature: float = 1.0,
        reduction: str = "sum",
        **kwargs: Any,
    ) -> None:
        super().__init__(reduction=reduction, **kwargs)
        self.margin, self.scale, self.temperature = margin, scale, temperature

    def call(self, positive: Tensor, negatives: Tensor) -> Tensor:
        positive, negatives = self.scale * positive[..., 0], self.scale * negatives
        weights = ops.exp(ops.log_softmax(self.temperature * ops.stop_gradient(negatives)))
        negative_loss = ops.sum(weights * ops.softplus(self.margin + negatives), axis=-1)
        return ops.softplus(-self.margin - positive) + negative_loss

    def get_config(self) -> dict[str, Any]:
        options = {"margin": self.margin, "scale": self.scale, "temperature": self.temperature}
        return {**super().get_config(), **options}
