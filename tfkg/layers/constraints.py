"""Constraints on the rows of a table."""

import keras
from keras import ops

from tfkg.layers.algebra import Tensor, dot


@keras.saving.register_keras_serializable(package="tfkg")
class UnitBall(keras.constraints.Constraint):
    """Scales rows longer than 1 back to length 1. Unlike `MaxNorm`, it leaves others unchanged."""

    def __call__(self, rows: Tensor) -> Tensor:
        return rows * ops.rsqrt(ops.maximum(dot(rows, rows), 1.0))[..., None]
