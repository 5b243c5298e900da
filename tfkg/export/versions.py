"""Numbered versions in an export directory, as TensorFlow Serving polls for them."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from tfkg.errors import InputError
from tfkg.files import StrPath, list_numbered_directories, write_atomically


def get_next_version(export_dir: StrPath) -> int:
    """Returns one more than the highest version in `export_dir`, or 1."""
    return 1 + max(list_numbered_directories(Path(export_dir).expanduser()), default=0)


@contextlib.contextmanager
def create_version(
    export_dir: StrPath, version: int | None = None, *, min_version: int = 1
) -> Iterator[tuple[Path, Path]]:
    """Yields a temporary directory, and the version path that it is renamed to on success.

    Concurrent writers wait for a lock, so each gets a distinct version.

    Args:
        export_dir: The directory of versions, which is created if necessary.
        version: A positive number that does not exist yet. The next one by default.
        min_version: The lowest number that the next one may have.
    """
    export_dir = Path(export_dir).expanduser()
    if version is not None and version < 1:
        raise InputError(f"`version` must be positive. Received: {version}")
    if export_dir.is_file():
        raise InputError(f"`export_dir` must be a directory, but {export_dir} is a file.")
    export_dir.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(export_dir / ".lock"):
        version_dir = export_dir / str(version or max(get_next_version(export_dir), min_version))
        if version_dir.exists():
            raise InputError(f"{version_dir} exists already, and a version is never overwritten.")
        for abandoned_dir in export_dir.glob(".partial*"):  # Left by a killed export.
            shutil.rmtree(abandoned_dir, ignore_errors=True)
        with write_atomically(version_dir) as temporary_dir:
            temporary_dir.mkdir()
            yield temporary_dir, version_dir
