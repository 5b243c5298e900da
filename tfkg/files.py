"""Atomic writes, and reads that raise `InputError` for a damaged file."""

import contextlib
import json
import os
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfkg.errors import InputError, translate_disk_full_error

type StrPath = str | os.PathLike[str]


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which is synced and renamed to `path` if the block succeeds.

    Args:
        path: The destination. The block may write a file or a directory.
    """
    # The name ends as `path` does, because some writers require a suffix.
    temporary_path = path.with_name(f".partial-{path.name}")
    _remove_path(temporary_path)  # A killed process may have left it.
    try:
        with translate_disk_full_error(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary_path
            for written_path in filter(Path.is_file, [temporary_path, *temporary_path.rglob("*")]):
                with written_path.open("rb+") as file:
                    os.fsync(file.fileno())
            temporary_path.replace(path)
    finally:
        _remove_path(temporary_path)


def link_file(source: Path, destination: Path) -> None:
    """Atomically replaces `destination` by a hard link to `source`, or else by a copy."""
    with write_atomically(destination) as temporary_path:
        try:
            temporary_path.hardlink_to(source)
        except OSError:  # Mounted object stores have no hard links.
            shutil.copyfile(source, temporary_path)


def remove_atomically(directory: Path) -> None:
    """Deletes `directory`, if it exists, so that no reader sees only a part of it."""
    if directory.exists():
        temporary_path = directory.with_name(f".partial-{directory.name}")
        _remove_path(temporary_path)
        shutil.rmtree(directory.replace(temporary_path), ignore_errors=True)


def list_numbered_directories(directory: Path) -> list[int]:
    """Returns the sorted numbers that name entries of `directory`, which need not exist."""
    names = (path.name for path in directory.glob("*"))
    return sorted(int(name) for name in names if name.isascii() and name.isdigit())


@contextlib.contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Converts the errors of reading `path` into an `InputError` that names it."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"{path} is truncated or damaged: {reason}") from error


def check_absent(path: Path) -> None:
    """Raises `InputError` if the output file `path` exists."""
    if path.exists():
        raise InputError(f"{path} exists already. Remove it, or choose another file.")


def check_version(path: Path, version: int, max_version: int) -> None:
    """Raises `InputError` if the format `version` of `path` is above `max_version`."""
    if version > max_version:
        raise InputError(
            f"{path} has format version {version}, and this tfkg reads up to {max_version}. "
            "Upgrade tfkg."
        )


def read_json(path: Path) -> Any:
    with translate_read_errors(path):
        return json.loads(path.read_bytes())


def write_json(path: Path, value: Any) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(value, indent=2) + "\n")


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
