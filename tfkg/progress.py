"""Connects the package's log records to a callback, such as the `say=` argument."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator

type ProgressCallback = Callable[[str], None]


def print_progress(message: str) -> None:
    """The callback that writes to standard error."""
    print(message, file=sys.stderr, flush=True)


class _CallbackHandler(logging.Handler):
    def __init__(self, callback: ProgressCallback) -> None:
        super().__init__(logging.INFO)
        self._callback = callback

    def emit(self, record: logging.LogRecord) -> None:
        self._callback(self.format(record))


@contextlib.contextmanager
def forward_progress(
    callback: ProgressCallback | None, logger_name: str = "tfkg"
) -> Iterator[None]:
    """Passes each message of level INFO or above to `callback` while the block runs.

    Args:
        callback: Takes the formatted message. With None, logging stays as it is configured.
        logger_name: The root of the loggers to forward.
    """
    if callback is None:
        yield
        return
    logger, handler = logging.getLogger(logger_name), _CallbackHandler(callback)
    level, propagate = logger.level, logger.propagate
    if not logger.isEnabledFor(logging.INFO):
        # The application's own handlers did not ask for these records.
        logger.setLevel(logging.INFO)
        logger.propagate = False
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
