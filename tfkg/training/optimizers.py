"""Sparse optimizers, whose cost depends on the rows in a batch and not on the table size."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfkg.layers.algebra import Tensor

# Keras options that need every row of a table, or all tables at once.
_DENSE_OPTIONS = (
    "weight_decay",
    "clipnorm",
    "clipvalue",
    "global_clipnorm",
    "use_ema",
    "loss_scale_factor",
    "gradient_accumulation_steps",
)


class RowOptimizer(keras.optimizers.Optimizer):
    """Sums the gradients of duplicate rows, then updates and constrains only those rows."""

    def __init__(self, learning_rate: Any, **kwargs: Any) -> None:
        unsupported = [key for key in _DENSE_OPTIONS if kwargs.get(key)]
        if unsupported:
            raise ValueError(f"Row optimizers do not support {', '.join(unsupported)}.")
        super().__init__(learning_rate=learning_rate, **kwargs)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._variable_indices = {
            v.value.ref(): variable_index for variable_index, v in enumerate(variables)
        }
        # Scratch space for finding duplicate rows without sorting.
        self._scratch_buffers = [self.add_variable(v.shape[:1], dtype="int64") for v in variables]

    def update_rows(
        self, gradients: Sequence[Any], variables: Sequence[keras.Variable], learning_rate: Tensor
    ) -> None:
        """Applies one step to this replica's copy of the variables."""
        for gradient, variable in zip(gradients, variables, strict=True):
            if gradient is not None:
                self._update_variable(gradient, variable.value, learning_rate, variable.constraint)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Tensor) -> None:
        # Keras's built-in `fit` calls this, and applies constraints itself.
        self._update_variable(gradient, variable, learning_rate, None)

    def compute_update(self, gradient: Tensor, variable_index: int, rows: Tensor | None) -> Tensor:
        """Returns the update of `rows` at learning rate 1. If `rows` is None, of all rows."""
        raise NotImplementedError

    def _update_variable(
        self, gradient: Any, variable: tf.Variable, learning_rate: Tensor, constraint: Any
    ) -> None:
        variable_index = self._variable_indices[variable.ref()]
        rows, gradient = self._sum_duplicate_rows(
            gradient, self._scratch_buffers[variable_index].value
        )
        updated = read_rows(variable, rows) - learning_rate * self.compute_update(
            gradient, variable_index, rows
        )
        write_rows(variable, rows, constraint(updated) if constraint else updated)

    def _sum_duplicate_rows(
        self, gradient: Any, scratch: tf.Variable
    ) -> tuple[Tensor | None, Tensor]:
        """Returns rows and their summed gradients. Each duplicate of a row has the full sum."""
        if not isinstance(gradient, tf.IndexedSlices):
            return None, gradient
        rows, row_count = gradient.indices, gradient.indices.shape[0]
        if _is_dense_cheaper(gradient, scratch):
            return None, tf.math.unsorted_segment_sum(gradient.values, rows, scratch.shape[0])
        write_rows(scratch, rows, tf.range(row_count, dtype=tf.int64))
        segment_ids = read_rows(scratch, rows)
        return rows, tf.gather(
            tf.math.unsorted_segment_sum(gradient.values, segment_ids, row_count), segment_ids
        )


@keras.saving.register_keras_serializable(package="tfkg")
class RowSGD(RowOptimizer):
    """Plain stochastic gradient descent, as in both papers."""

    def __init__(self, learning_rate: Any = 0.001, **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)

    def compute_update(self, gradient: Tensor, variable_index: int, rows: Tensor | None) -> Tensor:
        return gradient

    def _update_variable(
        self, gradient: Any, variable: tf.Variable, learning_rate: Tensor, constraint: Any
    ) -> None:
        if not isinstance(gradient, tf.IndexedSlices):
            return super()._update_variable(gradient, variable, learning_rate, constraint)
        # The update is linear, so duplicate rows need not be summed first.
        variable.scatter_sub(tf.IndexedSlices(learning_rate * gradient.values, gradient.indices))
        if constraint:
            rows = None if _is_dense_cheaper(gradient, variable) else gradient.indices
            write_rows(variable, rows, constraint(read_rows(variable, rows)))


@keras.saving.register_keras_serializable(package="tfkg")
class RowAdagrad(RowOptimizer):
    """Adagrad with one accumulator per row: the sum over steps of its mean squared gradient.

    Args:
        learning_rate: A number or a Keras schedule.
        epsilon: Added to the accumulator, so that a tiny first gradient gives a small update.
        memory: The decay (rho) of a row's accumulator at each of its updates. Below 1, updates
            stop shrinking, as in RMSprop, and only the schedule reduces them.
    """

    def __init__(
        self, learning_rate: Any = 0.1, *, epsilon: float = 1e-3, memory: float = 1.0, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.epsilon, self.memory = epsilon, float(memory)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._accumulators = [self.add_variable(v.shape[:1], dtype=v.dtype) for v in variables]

    def compute_update(self, gradient: Tensor, variable_index: int, rows: Tensor | None) -> Tensor:
        row_axes = list(range(1, len(gradient.shape)))
        accumulators = self._accumulators[variable_index].value
        squares = tf.reduce_mean(gradient**2, row_axes)
        total = read_rows(accumulators, rows) * tf.where(squares > 0, self.memory, 1.0) + squares
        write_rows(accumulators, rows, total)
        return gradient * tf.math.rsqrt(total + self.epsilon)[(..., *[None] * len(row_axes))]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "epsilon": self.epsilon, "memory": self.memory}


def _is_dense_cheaper(gradient: tf.IndexedSlices, table: tf.Variable) -> bool:
    """Returns whether a pass over all of `table` is cheaper than one over the gradient's rows."""
    row_count = gradient.indices.shape[0]
    return row_count is None or table.shape[0] <= 2 * row_count


def read_rows(variable: tf.Variable, rows: Tensor | None) -> Tensor:
    """Returns `rows` of `variable`, or all of it if `rows` is None."""
    table = tf.convert_to_tensor(variable)
    return table if rows is None else tf.gather(table, rows)


def write_rows(variable: tf.Variable, rows: Tensor | None, values: Tensor) -> None:
    """Assigns `values` to `rows` of `variable`, or to all of it if `rows` is None."""
    if rows is None:
        variable.assign(values)
    else:
        variable.scatter_update(tf.IndexedSlices(values, rows))
