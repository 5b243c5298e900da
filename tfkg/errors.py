"""The error that commands report without a traceback."""

import contextlib
import errno
import os
from collections.abc import Iterator


class InputError(ValueError):
    """Invalid input that the user can correct. The message names the cause."""


class EmptyTableError(InputError):
    """A file that has no rows, which in an update means that there is no change."""


@contextlib.contextmanager
def translate_disk_full_error(path: str | os.PathLike[str]) -> Iterator[None]:
    """Converts any library's ENOSPC or EDQUOT error into an `InputError` that names `path`."""
    try:
        yield
    except Exception as error:
        # TensorFlow's and HDF5's errors contain the `strerror` text, but not always the errno.
        if not any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            raise
        raise InputError(
            f"The disk is full, so {path} could not be written. What was saved before is intact: "
            "free some space and run the same command again."
        ) from error
