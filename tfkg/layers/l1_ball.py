"""The sparsity constraint of LFM."""

import keras
from keras import ops

from tfkg.layers.algebra import Tensor


@keras.saving.register_keras_serializable(package="tfkg")
class UnitL1Ball(keras.constraints.Constraint):
    """Projects rows onto `|row|_1 <= 1` by soft thresholding, which makes them sparse."""

    def __call__(self, rows: Tensor) -> Tensor:
        magnitudes = ops.abs(rows)
        excesses = ops.cumsum(-ops.sort(-magnitudes, axis=-1), axis=-1) - 1
        counts = ops.arange(1, rows.shape[-1] + 1, dtype=rows.dtype)
        threshold = ops.relu(ops.max(excesses / counts, axis=-1, keepdims=True))
        return ops.sign(rows) * ops.relu(magnitudes - threshold)
