"""The epoch loop behind `model.fit`, for any source of batches."""

import contextlib
import functools
import itertools
import os
import time
from collections.abc import Callable, Collection, Generator, Iterator
from typing import Any

import keras
import numpy as np

from tfkg.errors import InputError
from tfkg.layers import devices
from tfkg.layers.algebra import Tensor
from tfkg.training.batch_layout import Batch, get_step, stack_steps
from tfkg.training.fit_checks import check_compiled_model, check_fit_arguments
from tfkg.training.prefetch import prefetch_executions
from tfkg.training.progress import ProgressBar
from tfkg.training.train_step import StepWrapper, build_train_function

# Large enough to amortize the call overhead, and small enough to handle Ctrl-C promptly.
_MAX_STEPS_PER_EXECUTION = 32
_MAX_SAMPLER_THREADS = 8

# Returns the metrics of the model's current weights, by name.
type Validator = Callable[[], dict[str, float]]


class BatchSource:
    """Batches that NumPy samples, one execution at a time, and the loss to train on them.

    An execution is a group of steps that run in one compiled call, as in Keras's
    `steps_per_execution`. Its batches depend only on the seed and the epoch, so a resumed run and
    any number of replicas get the same samples.

    Args:
        examples: The number of examples in an epoch.
        batch_size: The upper bound on the mean number of examples in a step.
    """

    unit = "triples"

    def __init__(self, examples: int, batch_size: int) -> None:
        if batch_size < 1:
            raise ValueError(f"`batch_size` must be positive. Received: {batch_size}")
        self.examples = examples
        steps = max(1, -(-examples // batch_size))
        self.executions_per_epoch = -(-steps // _MAX_STEPS_PER_EXECUTION)
        self.steps_per_execution = -(-steps // self.executions_per_epoch)

    @property
    def steps_per_epoch(self) -> int:
        """The number of optimizer steps in an epoch, for learning rate schedules."""
        return self.executions_per_epoch * self.steps_per_execution

    def generate_epoch(self, epoch: int) -> Iterator[Batch]:
        """Yields the stacked batches of each execution. An all-zero chunk must have zero loss."""
        raise NotImplementedError

    def prefetch_epochs(self, epochs: range) -> Generator[Batch]:
        """Yields the executions of all `epochs`, which background threads sample."""
        # Without a GPU, XLA needs the other cores.
        thread_count = (os.process_cpu_count() or 1) - 1 if devices.list_gpus() else 1
        return prefetch_executions(
            map(self.generate_epoch, epochs),
            thread_count=min(max(thread_count, 1), _MAX_SAMPLER_THREADS),
            executions_per_epoch=self.executions_per_epoch,
        )

    def shuffle_chunk_indices(self, rng: np.random.Generator, per_step: int) -> np.ndarray:
        """Returns a random permutation of indices from 0, as `[executions, steps, per_step]`."""
        indices = rng.permutation(self.steps_per_epoch * per_step)
        return indices.reshape(self.executions_per_epoch, self.steps_per_execution, per_step)

    def compute_loss(self, model: keras.Model, batch: Batch) -> Tensor:
        """Returns the summed loss of one step's batch."""
        raise NotImplementedError

    def get_step_wrapper(self, model: keras.Model) -> StepWrapper | None:
        """Returns a wrapper that speeds up the steps of a single replica, if there is one."""
        return None

    def check_model(self, model: keras.Model) -> None:
        """Raises `InputError` if `model`, as it is compiled, cannot train on these batches."""
        check_compiled_model(model)

    def build_validator(self, model: keras.Model, validation_data: Any) -> Validator:
        """Returns the function that evaluates `model` on the `validation_data` of `fit`."""
        raise InputError(f"{type(self).__name__} does not support `validation_data`.")

    def train(
        self,
        model: keras.Model,
        *,
        epochs: int = 1,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_data: Any = None,
        validation_freq: int | Collection[int] = 1,
        callbacks: Any = None,
        verbose: int | str = "auto",
        **other_arguments: Any,
    ) -> keras.callbacks.History:
        """Implements `model.fit(self, ...)`. Callbacks run between executions."""
        check_fit_arguments(other_arguments)
        for name, value in (
            ("steps_per_epoch", steps_per_epoch),
            ("validation_freq", validation_freq),
        ):
            if isinstance(value, int) and value < 1:
                raise InputError(f"`{name}` must be positive. Received: {value}")
        self.check_model(model)
        validate = None if validation_data is None else self.build_validator(model, validation_data)
        if isinstance(validation_freq, int):
            validation_freq = range(0, epochs + 1, validation_freq)
        compute_loss = functools.partial(self.compute_loss, model)
        train_function = build_train_function(model, compute_loss, self.get_step_wrapper(model))
        step_count = steps_per_epoch or self.steps_per_epoch

        callbacks = keras.tree.flatten(callbacks or [])
        uses_keras_bar = verbose == 2 or any(
            isinstance(callback, keras.callbacks.ProgbarLogger) for callback in callbacks
        )
        bar = ProgressBar(self.unit, enabled=bool(verbose) and not uses_keras_bar)
        callback_list = keras.callbacks.CallbackList(
            [*callbacks, bar],
            add_history=True,
            add_progbar=uses_keras_bar,
            model=model,
            verbose=verbose,
            epochs=epochs,
            steps=step_count,
        )
        logs: dict[str, float] = {}
        model.stop_training = False
        callback_list.on_train_begin()
        # `BackupAndRestore` reports its epoch only through this attribute.
        initial_epoch, model._initial_epoch = model._initial_epoch or initial_epoch, None
        remaining_epochs = range(initial_epoch, epochs)
        if step_count == self.steps_per_epoch:
            executions = self.prefetch_epochs(remaining_epochs)
        else:
            executions = self._regroup_steps(remaining_epochs, step_count)
        with contextlib.closing(bar), contextlib.closing(executions):
            for epoch in remaining_epochs:
                callback_list.on_epoch_begin(epoch)
                logs = self._train_epoch(train_function, executions, step_count, callback_list)
                model.refresh_caches()
                if validate and epoch + 1 in validation_freq:
                    callback_list.on_test_begin()
                    metrics = validate()
                    callback_list.on_test_end(metrics)
                    logs |= {f"val_{name}": value for name, value in metrics.items()}
                callback_list.on_epoch_end(epoch, logs)
                if model.stop_training:
                    break
        # Before the first step, the moving averages of `use_ema` are zero.
        if model.optimizer.iterations.numpy():
            model.optimizer.finalize_variable_values(model.trainable_variables)
        callback_list.on_train_end(logs)
        model.refresh_caches()
        return model.history

    def _train_epoch(
        self,
        train_function: Callable[[Batch], float],
        executions: Iterator[Batch],
        step_count: int,
        callback_list: keras.callbacks.CallbackList,
    ) -> dict[str, float]:
        """Runs `step_count` steps, unless a callback stops training, and returns the logs."""
        loss, step, start_time = 0.0, 0, time.perf_counter()
        while True:
            callback_list.on_train_batch_begin(step)
            execution = next(executions)
            loss += train_function(execution)
            step += len(execution[0])
            example_count = step * self.examples / self.steps_per_epoch
            logs = {
                "loss": loss / example_count,
                "per_second": example_count / (time.perf_counter() - start_time),
            }
            callback_list.on_train_batch_end(step - 1, logs)
            if step == step_count or callback_list.model.stop_training:
                return logs

    def _regroup_steps(self, epochs: range, step_count: int) -> Generator[Batch]:
        """Yields executions for `epochs` of `step_count` steps, cut from consecutive passes."""
        first_pass, skipped_count = divmod(epochs.start * step_count, self.steps_per_epoch)
        passes = range(first_pass, -(-epochs.stop * step_count // self.steps_per_epoch))
        with contextlib.closing(self.prefetch_epochs(passes)) as executions:
            indices = range(self.steps_per_execution)
            all_steps = (get_step(each, index) for each in executions for index in indices)
            steps = itertools.islice(all_steps, skipped_count, None)
            for _ in epochs:
                epoch_steps = itertools.islice(steps, step_count)
                groups = itertools.batched(epoch_steps, _MAX_STEPS_PER_EXECUTION, strict=False)
                yield from map(stack_steps, groups)
