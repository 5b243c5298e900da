"""Compiled training steps, on one replica or on several.

A step computes the gradients of rows and applies them. One replica runs all steps of an execution
in one XLA loop. Several replicas compile the two parts separately, and all-gather rows in between.
"""

from collections.abc import Callable
from typing import Any, TypeAliasType

import keras
import numpy as np
import tensorflow as tf

from tfkg.errors import InputError
from tfkg.layers.algebra import Tensor
from tfkg.layers.compilation import compile_function
from tfkg.training.batch_layout import Batch, PerStep, get_step, map_arrays
from tfkg.training.optimizers import RowOptimizer

# Maps the batch of one step to its loss.
type StepFunction = Callable[[Batch], Tensor]
# Returns a faster step with the same effect. It is applied at the start of each execution.
type StepWrapper = Callable[[StepFunction], StepFunction]


def build_train_function(
    model: keras.Model, compute_loss: StepFunction, step_wrapper: StepWrapper | None = None
) -> Callable[[Batch], float]:
    """Returns a function that trains on the batches of an execution and returns their total loss.

    Args:
        model: A compiled model. Its optimizer is built if necessary.
        compute_loss: Returns the scalar loss of one step's batch.
        step_wrapper: Used only on a single replica with a `RowOptimizer`.
    """
    strategy, optimizer = model.distribute_strategy, model.optimizer
    if not optimizer.built:
        with strategy.scope():
            optimizer.build(model.trainable_variables)
    if strategy.num_replicas_in_sync == 1 and isinstance(optimizer, RowOptimizer):
        return _build_single_replica_function(model, compute_loss, step_wrapper)
    return _build_replicated_function(model, compute_loss)


def build_loss_function(model: keras.Model, compute_loss: StepFunction) -> Callable[[Batch], float]:
    """Returns a function that gives the total loss of an execution, on one device."""

    def run_step(batch: Batch) -> Tensor:
        return sum(_compute_weight_penalties(model), start=compute_loss(batch))

    run_execution = _compile_step(model, lambda execution: _run_steps(run_step, execution))
    return lambda execution: float(run_execution(execution))


def _compile_step(
    model: keras.Model, function: Callable[..., Any], *, jit: bool = True
) -> Callable[..., Any]:
    if not model.run_eagerly:
        return compile_function(function, jit=jit)

    def convert_array(value: Any) -> Any:
        return tf.constant(value) if isinstance(value, np.ndarray) else value

    return lambda *arguments: function(*tf.nest.map_structure(convert_array, arguments))


def _compute_gradients(
    model: keras.Model, compute_loss: StepFunction, batch: Batch
) -> tuple[Tensor, list[Any]]:
    replica_count = model.distribute_strategy.num_replicas_in_sync
    with tf.GradientTape() as tape:
        loss = compute_loss(batch)
        for penalty in _compute_weight_penalties(model):
            loss += penalty / replica_count
        scaled_loss = model.optimizer.scale_loss(loss)
    return loss, tape.gradient(scaled_loss, [each.value for each in model.trainable_variables])


def _compute_weight_penalties(model: keras.Model) -> list[Tensor]:
    """Returns the scalar loss of each weight that has a regularizer."""
    penalties = model.losses
    if len(penalties) > sum(each.regularizer is not None for each in model.trainable_weights):
        raise InputError(
            "`fit` on `Batches` does not support `add_loss` or `activity_regularizer`: a step "
            "calls a layer several times, also on padding. Return the terms from the model's "
            "`compute_regularization_loss`."
        )
    return list(map(tf.reduce_sum, penalties))


def _run_steps(run_step: StepFunction, execution: Batch) -> Tensor:
    """Runs `run_step` on each batch of `execution` in order, and sums the results."""
    step_count = execution[0].shape[0]
    return tf.while_loop(
        lambda index, _: index < step_count,
        lambda index, total: (index + 1, total + run_step(get_step(execution, index))),
        (0, 0.0),
        parallel_iterations=1,
    )[1]


def _build_single_replica_function(
    model: keras.Model, compute_loss: StepFunction, step_wrapper: StepWrapper | None
) -> Callable[[Batch], float]:
    optimizer = model.optimizer

    def run_step(batch: Batch) -> Tensor:
        loss, gradients = _compute_gradients(model, compute_loss, batch)
        optimizer.update_rows(gradients, model.trainable_variables, _get_learning_rate(optimizer))
        optimizer.iterations.assign_add(1)
        return loss

    run_execution = _compile_step(
        model,
        lambda execution: _run_steps(
            step_wrapper(run_step) if step_wrapper else run_step, execution
        ),
    )
    return lambda execution: float(run_execution(execution))


def _build_replicated_function(
    model: keras.Model, compute_loss: StepFunction
) -> Callable[[Batch], float]:
    strategy, optimizer = model.distribute_strategy, model.optimizer
    variables, replica_count = model.trainable_variables, strategy.num_replicas_in_sync
    is_sparse = isinstance(optimizer, RowOptimizer)
    compute_gradients = _compile_step(
        model, lambda batch: _compute_gradients(model, compute_loss, batch)
    )
    update_rows = _compile_step(
        model, lambda gradients, rate: optimizer.update_rows(gradients, variables, rate)
    )

    def run_replica_step(shards: Batch) -> Tensor:
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        loss, gradients = compute_gradients(map_arrays(lambda array, _: array[replica], shards))
        if is_sparse:
            gradients = [_all_gather_gradient(gradient) for gradient in gradients]
            update_rows(gradients, _get_learning_rate(optimizer))
        else:
            # Given sparse gradients, Keras optimizers square a repeated row's before summing them.
            dense = [None if each is None else tf.convert_to_tensor(each) for each in gradients]
            optimizer.apply(dense, variables)
        return loss

    def run_step(shards: Batch) -> Tensor:
        losses = strategy.run(run_replica_step, (shards,))
        if is_sparse:
            optimizer.iterations.assign_add(1)
        return strategy.reduce("SUM", losses, axis=None)

    run_execution = _compile_step(
        model, lambda execution: _run_steps(run_step, execution), jit=False
    )
    return lambda execution: float(run_execution(_shard_batch(execution, replica_count)))


def _get_learning_rate(optimizer: RowOptimizer) -> Tensor:
    return tf.convert_to_tensor(optimizer.learning_rate)


def _shard_batch(execution: Batch, replica_count: int) -> Batch:
    """Inserts a replica axis after the step axis, padding the chunk axis with all-zero chunks."""

    def shard_array(array: np.ndarray, layout: TypeAliasType) -> np.ndarray:
        if layout is PerStep:
            return np.repeat(array[:, None], replica_count, axis=1)
        padding = [(0, 0), (0, -array.shape[1] % replica_count)] + [(0, 0)] * (array.ndim - 2)
        return np.pad(array, padding).reshape(len(array), replica_count, -1, *array.shape[2:])

    return map_arrays(shard_array, execution)


def _all_gather_gradient(gradient: Any) -> Any:
    """Returns the rows of all replicas for a sparse gradient, and their sum for a dense one."""
    context = tf.distribute.get_replica_context()
    if not isinstance(gradient, tf.IndexedSlices):
        return None if gradient is None else context.all_reduce("SUM", gradient)
    row_count = context.num_replicas_in_sync * gradient.indices.shape[0]
    values, rows = (
        tf.ensure_shape(context.all_gather(part, axis=0), [row_count, *part.shape[1:]])
        for part in (gradient.values, gradient.indices)
    )
    return tf.IndexedSlices(values, rows)
