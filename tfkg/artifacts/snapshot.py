"""Files that stay readable after they are replaced or deleted."""

import contextlib
import mmap
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from tfkg.errors import InputError
from tfkg.files import translate_read_errors


class Snapshot:
    """Maps files into memory, which keeps their contents on disk and reads nothing yet.

    Args:
        directory: Holds the files. Writers must replace them by renaming, never in place.
        names: The file names. Missing and empty files are not pinned.
    """

    def __init__(self, directory: Path, names: Iterable[str]) -> None:
        self.directory = directory
        self._files: dict[str, tuple[os.stat_result, mmap.mmap]] = {}
        for name in names:
            with (
                translate_read_errors(directory / name),
                contextlib.suppress(FileNotFoundError, NotADirectoryError),
                (directory / name).open("rb") as file,
            ):
                if (status := os.fstat(file.fileno())).st_size:
                    self._files[name] = status, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def is_current(self) -> bool:
        """Returns whether no pinned file has been replaced or deleted."""
        return not any(map(self._is_replaced, self._files))

    def read_file[Result](self, name: str, read: Callable[[Path], Result]) -> Result:
        """Returns `read(path)` for the pinned file, or for a copy if it has been replaced."""
        try:
            if not self._is_replaced(name):
                result = read(self.directory / name)
                if not self._is_replaced(name):
                    return result
        except InputError:
            if not self._is_replaced(name):
                raise
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, name)
            path.write_bytes(self._files[name][1])
            return read(path)

    def _is_replaced(self, name: str) -> bool:
        try:
            return name in self._files and not os.path.samestat(
                self._files[name][0], (self.directory / name).stat()
            )
        except FileNotFoundError:
            return True
