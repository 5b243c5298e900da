"""One progress bar for a whole training stage."""

import sys
from typing import Any

import keras
from tqdm import tqdm

_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"


class ProgressBar(keras.callbacks.Callback):
    """Shows the epoch, the loss, the throughput and the remaining time, on standard error."""

    def __init__(self, unit: str, *, enabled: bool) -> None:
        super().__init__()
        self._unit, self._enabled = unit, enabled
        self._validation_text = ""
        self._bar: Any = None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._first_step = epoch * self.params["steps"]
        if self._bar is None:
            self._bar = tqdm(
                desc=type(self.model.get_base_model()).__name__,
                total=self.params["epochs"] * self.params["steps"],
                initial=self._first_step,
                bar_format=_BAR_FORMAT,
                # Limits the number of lines in a log file.
                mininterval=0.2 if sys.stderr.isatty() else 15,
                maxinterval=60,
                smoothing=0.05,
                disable=not self._enabled,
            )
        self._epoch_text = f"epoch {epoch + 1}/{self.params['epochs']}"

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._update_postfix(logs)
        self._bar.update(self._first_step + batch + 1 - self._bar.n)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if "val_mrr" in logs:
            self._validation_text = f", valid MRR {logs['val_mrr']:.3f}"
            self._update_postfix(logs)

    def close(self) -> None:
        """Ends the bar's line, so that an error message starts on a new one."""
        if self._bar is not None:
            self._bar.close()

    def _update_postfix(self, logs: dict[str, float]) -> None:
        rate = f"{tqdm.format_sizeof(logs['per_second'])} {self._unit}/s"
        text = f"{self._epoch_text}, loss {logs['loss']:.4g}, {rate}{self._validation_text}"
        self._bar.set_postfix_str(text, refresh=False)
