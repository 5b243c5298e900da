"""Early stopping on validation, and the check for divergence."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tfkg.errors import InputError
from tfkg.layers.algebra import Tensor
from tfkg.layers.compilation import compile_function
from tfkg.models.base import CustomLoopModel

# A mean loss has exploded above this value, or above this multiple of the first execution's.
_MAX_LOSS, _MAX_LOSS_RATIO = 1e9, 1e4


class DivergedError(InputError):
    """The loss exploded, or it or a weight is not finite. The model holds the last good weights."""


@dataclass
class EarlyStoppingState:
    """The state of `KeepBest`. Checkpoints store it by these field names.

    Attributes:
        epoch: The number of epochs after which the kept weights were taken.
        mrr: Their validation MRR, if they were validated.
        misses: The wait count: consecutive validations without an improvement.
    """

    epoch: int = 0
    mrr: float | None = None
    misses: int = 0


class KeepBest(keras.callbacks.Callback):
    """Early stopping. Restores the best validated weights, or the last before divergence.

    Args:
        validate: Returns the model's validation MRR, which is logged as `val_mrr`. Without it,
            the `val_mrr` of `fit(validation_data=...)` is used, if there is one.
        epochs: The epoch counts after which to call `validate`. Every epoch by default.
        patience: The number of validations without improvement that stops training. 0 disables it.
        keep_last: Whether to only log validations, train all epochs and keep the last weights.

    Raises:
        DivergedError: From `fit`, after the kept weights have been restored.
    """

    def __init__(
        self,
        validate: Callable[[], float] | None = None,
        *,
        epochs: Collection[int] | None = None,
        patience: int = 0,
        keep_last: bool = False,
    ) -> None:
        super().__init__()
        self._validate, self._epochs, self._keep_last = validate, epochs, keep_last
        self._patience = 0 if keep_last else patience
        self._are_all_finite = compile_function(_are_all_finite)
        self.standing = EarlyStoppingState()
        self.weights: list[Tensor] = []

    @property
    def should_stop(self) -> bool:
        return 0 < self._patience <= self.standing.misses

    def on_train_begin(self, logs: Any = None) -> None:
        self._first_loss: float | None = None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # Any callback's `on_train_begin` may load weights, so the first snapshot follows them all.
        if not self.weights:
            self.standing.epoch, self.weights = epoch, self._snapshot_weights()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._first_loss is None:
            self._first_loss = logs["loss"]
        if self._is_diverged(logs["loss"]):
            self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._is_diverged(logs["loss"]) or not self._are_all_finite(self._snapshot_weights()):
            self.restore()
            raise DivergedError(
                f"Training diverged in epoch {epoch + 1}: the loss ({logs['loss']:.3g}) or a "
                f"weight exploded, or turned NaN or infinite. The weights after "
                f"{self.standing.epoch} epochs are kept. Lower the learning rate."
            )
        mrr = logs.get("val_mrr")
        if self._validate and (self._epochs is None or epoch + 1 in self._epochs):
            mrr = logs["val_mrr"] = self._validate()
        best_mrr = None if self._keep_last else self.standing.mrr
        if best_mrr is None or (mrr is not None and mrr >= best_mrr):
            wait_count = self.standing.misses + 1 if mrr is not None and mrr == best_mrr else 0
            self.standing, self.weights = (
                EarlyStoppingState(epoch + 1, mrr, wait_count),
                self._snapshot_weights(),
            )
        elif mrr is not None:
            self.standing.misses += 1
        self.model.stop_training |= self.should_stop

    def on_train_end(self, logs: Any = None) -> None:
        if self.weights:
            self.restore()

    def restore(self) -> None:
        """Assigns the kept weights to the model."""
        for variable, value in zip(self.model.trainable_variables, self.weights, strict=True):
            variable.assign(value)
        if isinstance(self.model, CustomLoopModel):
            self.model.refresh_caches()

    def _is_diverged(self, loss: float) -> bool:
        limit = min(_MAX_LOSS, _MAX_LOSS_RATIO * max(abs(self._first_loss or 0.0), 1.0))
        return not abs(loss) <= limit  # True for NaN.

    def _snapshot_weights(self) -> list[Tensor]:
        # Copy-on-write: TensorFlow copies a variable only when it is next written.
        return [tf.convert_to_tensor(variable.value) for variable in self.model.trainable_variables]


def _are_all_finite(tensors: list[Tensor]) -> Tensor:
    # Scores are products of weights, so a weight whose square overflows is unusable too.
    return tf.math.is_finite(sum(tf.reduce_sum(tensor * tensor) for tensor in tensors))
