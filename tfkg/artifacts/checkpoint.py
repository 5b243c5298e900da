"""The checkpoint of a training stage: one `.npz` file that is replaced atomically."""

import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfkg.files import check_version, translate_read_errors, write_atomically
from tfkg.training.keep_best import EarlyStoppingState, KeepBest

FORMAT_VERSION = 1

# The interval between saves is at least this multiple of a save's duration, which caps the
# overhead at 5%, and at least this many seconds, so that short epochs are not all saved.
_INTERVAL_TO_DURATION_RATIO = 20
_MIN_INTERVAL_SECONDS = 2.0


@dataclass
class StageProgress:
    """The progress of a stage, summed over all processes that ran it. Field names are stored.

    Attributes:
        epoch: The number of completed epochs.
        planned: The number of epochs last requested.
        steady_examples, steady_seconds: Examples and time, excluding compilation and validation.
    """

    epoch: int = 0
    planned: int = 0
    seconds: float = 0.0
    steady_examples: float = 0.0
    steady_seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


class Checkpoint(keras.callbacks.Callback):
    """Saves the weights, the optimizer and the early stopping state after epochs.

    It needs no sampler state, because samples are a function of the seed and the epoch.

    Args:
        path: The checkpoint file.
        early_stopping: The preceding callback, whose state is saved too.
        examples_per_execution: Examples in one compiled call, for the throughput.
        is_chief: Whether this process writes the file.
    """

    def __init__(
        self, path: Path, early_stopping: KeepBest, *, examples_per_execution: float, is_chief: bool
    ) -> None:
        super().__init__()
        self._path, self._early_stopping, self._is_chief = path, early_stopping, is_chief
        self._examples_per_execution = examples_per_execution
        self.progress = StageProgress()

    def restore_state(self, model: keras.Model) -> None:
        """Restores `model`, its optimizer and the callbacks' state, if the file exists."""
        if not self._path.exists():
            return
        with translate_read_errors(self._path), self._path.open("rb") as file:
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
            check_version(self._path, int(arrays["format_version"]), FORMAT_VERSION)
            state = json.loads(arrays["state"].item())
            self.progress = StageProgress(**state["progress"])
            self._early_stopping.standing = EarlyStoppingState(**state["standing"])
            for key, variable in _get_variables(model).items():
                variable.assign(arrays[key])
            self._early_stopping.weights = [
                tf.convert_to_tensor(arrays.get(f"best/{index}", variable.value))
                for index, variable in enumerate(model.trainable_variables)
            ]

    def on_train_begin(self, logs: Any = None) -> None:
        self.progress.planned = self.params["epochs"]
        self._epoch_start_time = time.perf_counter()
        self._next_save_time = self._epoch_start_time + _MIN_INTERVAL_SECONDS
        self._execution_count = 0

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._execution_start_time = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._execution_count += 1
        progress = self.progress
        # The first execution includes compilation, so it counts only until there is a second.
        if self._execution_count == 2 and progress.steady_examples == self._examples_per_execution:
            progress.steady_examples = progress.steady_seconds = 0.0
        if self._execution_count > 1 or not progress.steady_examples:
            progress.steady_examples += self._examples_per_execution
            progress.steady_seconds += time.perf_counter() - self._execution_start_time

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        now = time.perf_counter()
        self.progress.epoch = epoch + 1
        self.progress.seconds += now - self._epoch_start_time
        self._epoch_start_time = now
        self.progress.history.append({"epoch": epoch + 1, "seconds": self.progress.seconds, **logs})
        is_last_epoch = self.model.stop_training or epoch + 1 == self.params["epochs"]
        if self._is_chief and (is_last_epoch or now >= self._next_save_time):
            self._save_state()
            interval = _INTERVAL_TO_DURATION_RATIO * (time.perf_counter() - now)
            self._next_save_time = now + max(interval, _MIN_INTERVAL_SECONDS)

    def _save_state(self) -> None:
        stopping_state, best_weights = self._early_stopping.standing, self._early_stopping.weights
        state = {"progress": asdict(self.progress), "standing": asdict(stopping_state)}
        variables = _get_variables(self.model)
        tensors = {key: tf.convert_to_tensor(variable.value) for key, variable in variables.items()}
        if stopping_state.epoch != self.progress.epoch:
            tensors |= {f"best/{index}": tensor for index, tensor in enumerate(best_weights)}
        with write_atomically(self._path) as path:
            np.savez(path, format_version=FORMAT_VERSION, state=json.dumps(state), **tensors)


def _get_variables(model: keras.Model) -> dict[str, keras.Variable]:
    return {
        **{f"weights/{i}": variable for i, variable in enumerate(model.weights)},
        **{f"optimizer/{i}": variable for i, variable in enumerate(model.optimizer.variables)},
    }
