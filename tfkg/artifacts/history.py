"""Commits a new version of a run atomically, and keeps the earlier ones. Callers hold its lock.

An update writes every file of the version to `versions/pending`, and then renames its SavedModel
to `export/N`. That one rename is the commit: from then on `RunFolder` reads `versions/pending`,
until `finish_commit` has linked its files into the run directory.
"""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from tfkg.artifacts.run_directory import COMMIT_MARKER, VERSIONED_FILE_NAMES, RunFolder
from tfkg.files import (
    check_absent,
    link_file,
    list_numbered_directories,
    remove_atomically,
    write_atomically,
)


def get_current_version(run: RunFolder) -> int:
    """Returns the number of the run's version, which is that of its SavedModel."""
    record = run.read_record()
    if record.get("grown") and "previous_version" not in record:  # tfkg 0.1 did not record it.
        return max(list_numbered_directories(run.export_dir), default=record["export_version"])
    return record["export_version"]


def list_earlier_versions(run: RunFolder) -> list[int]:
    """Returns the versions that a rollback can restore, in ascending order."""
    versions = set(list_numbered_directories(run.versions_dir)) - {get_current_version(run)}
    return sorted(each for each in versions if _is_archive(open_version(run, each)))


def open_version(run: RunFolder, version: int) -> RunFolder:
    """Returns an earlier version, whose directory has the run's versioned files."""
    return RunFolder(run.versions_dir / str(version))


@contextlib.contextmanager
def stage_version(run: RunFolder, source: RunFolder, saved_model_dir: Path) -> Iterator[RunFolder]:
    """Yields the next version, whose files are links to those of `source` until they are replaced.

    Args:
        run: The run directory. Its current version is archived.
        source: `run`, or an earlier version.
        saved_model_dir: The temporary directory whose renaming will commit the version.
    """
    archive = open_version(run, get_current_version(run))
    if _is_archive(archive):  # A killed update left it.
        remove_atomically(archive.path)
    check_absent(archive.path)
    with write_atomically(archive.path) as temporary_dir:
        _link_files(run.path, temporary_dir)
    with write_atomically(run.pending_dir) as temporary_dir:
        _link_files(source.path, temporary_dir)
        yield RunFolder(temporary_dir)
    (saved_model_dir / COMMIT_MARKER).parent.mkdir(exist_ok=True)
    (saved_model_dir / COMMIT_MARKER).touch()


def finish_commit(run: RunFolder) -> None:
    """Installs a committed pending version, or discards an uncommitted one. It is idempotent."""
    if run.find_current_directory() == run.pending_dir:
        _link_files(run.pending_dir, run.path)
    remove_atomically(run.pending_dir)
    for abandoned_dir in run.versions_dir.glob(".partial*"):
        shutil.rmtree(abandoned_dir)


def prune_versions(run: RunFolder, keep_count: int) -> list[int]:
    """Keeps the newest `keep_count` versions and SavedModels, and returns the deleted numbers."""
    versions = [*list_earlier_versions(run), get_current_version(run)][:-keep_count]
    exports = list_numbered_directories(run.export_dir)[:-keep_count]
    for directory, numbers in (run.versions_dir, versions), (run.export_dir, exports):
        for number in numbers:
            remove_atomically(directory / str(number))
    return sorted({*versions, *exports})


def _is_archive(version: RunFolder) -> bool:
    """Tells a directory that `stage_version` wrote from a user's own, which is never deleted."""
    names = {path.name for path in version.path.glob("*")}
    return version.record_path.name in names and names <= set(VERSIONED_FILE_NAMES)


def _link_files(source_dir: Path, target_dir: Path) -> None:
    for name in VERSIONED_FILE_NAMES:
        if (source_dir / name).exists():
            link_file(source_dir / name, target_dir / name)
