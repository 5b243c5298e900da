"""The versions of a run: committing one with its SavedModel, rolling back and pruning."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfkg.artifacts import history
from tfkg.artifacts.predictor import open_predictor
from tfkg.artifacts.run_directory import RunFolder
from tfkg.errors import InputError
from tfkg.export.versions import create_version
from tfkg.files import StrPath
from tfkg.graph import Graph
from tfkg.progress import ProgressCallback, forward_progress

if TYPE_CHECKING:
    from tfkg.inference.conversion import ScorerLike

logger = logging.getLogger(__name__)


def roll_back(
    run_dir: StrPath, version: int | None = None, *, say: ProgressCallback | None = None
) -> Path:
    """Restores an earlier version under the next number, as TF Serving serves the highest.

    The version that it replaces is kept, so a rollback can be undone too.

    Args:
        run_dir: A finished run.
        version: The version to restore. By default the one before the last update that is in
            effect, so that each call undoes one more update.
        say: Receives the progress messages that are logged.

    Returns:
        The path of the SavedModel.
    """
    with forward_progress(say), open_finished_run(run_dir) as run:
        record, current_version = run.read_record(), history.get_current_version(run)
        if version is not None and version in (current_version, record.get("restored_version")):
            logger.info(f"Version {version} is in effect already.")
            return run.export_dir / str(current_version)
        version = record.get("previous_version") if version is None else version
        if version is None:
            raise InputError(f"{run.path} has no update to roll back.")
        if version not in (versions := history.list_earlier_versions(run)):
            raise InputError(
                f"{run.path} has no version {version}: it may have been pruned. The earlier "
                f"versions are: {', '.join(map(str, versions)) or 'none'}."
            )
        source = history.open_version(run, version)
        if source.read_recipe() != run.read_recipe():
            raise InputError(
                f"{run.path} has been trained further since version {version}. To keep the updates "
                f"of that version, apply them again, or train on --graph={source.graph_path}."
            )
        graph, record = source.load_graph(), source.read_record() | {"restored_version": version}
        version_dir = commit_version(run, source, record, open_predictor(source, graph), graph)
        logger.info(f"Restored version {version} as version {version_dir.name}.")
        return version_dir


def prune_versions(
    run_dir: StrPath, keep_versions: int, *, say: ProgressCallback | None = None
) -> None:
    """Deletes all but the newest `keep_versions` versions of a run, and their SavedModels."""
    if keep_versions < 1:
        raise InputError(f"`keep_versions` must be at least 1. Received: {keep_versions}")
    with forward_progress(say), open_finished_run(run_dir) as run:
        if versions := history.prune_versions(run, keep_versions):
            logger.info(f"Pruned versions: {', '.join(map(str, versions))}.")


@contextlib.contextmanager
def open_finished_run(run_dir: StrPath, *, read_only: bool = False) -> Iterator[RunFolder]:
    """Yields a finished run: pinned if `read_only`, and otherwise locked with no pending commit."""
    run = RunFolder.open_trained(run_dir)
    with contextlib.ExitStack() as stack:
        if not read_only:
            run = RunFolder(run.path)
            stack.enter_context(run.acquire_lock())
            history.finish_commit(run)
        if not run.read_record()["finished"]:
            raise InputError(f"Finish {run.path} first, by running its training again.")
        yield run


def commit_version(
    run: RunFolder,
    source: RunFolder,
    record: dict[str, Any],
    predictor: ScorerLike,
    graph: Graph,
    write_files: Callable[[RunFolder], None] = lambda version: None,
) -> Path:
    """Makes the next version current in one atomic step, and returns the path of its SavedModel.

    Args:
        run: The locked run.
        source: The version whose files and calibration the new one starts from.
        record: Its `run.json`.
        predictor, graph: What to export.
        write_files: Replaces the files that differ. It runs in a thread, during the export.
    """
    from tfkg.export.saved_model import save_engine
    from tfkg.inference.engine import InferenceEngine

    min_version = history.get_current_version(run) + 1
    try:
        with (
            create_version(run.export_dir, min_version=min_version) as (temporary_dir, version_dir),
            history.stage_version(run, source, temporary_dir) as version,
            ThreadPoolExecutor(1) as executor,
        ):
            written = executor.submit(write_files, version)
            engine = InferenceEngine(predictor, graph, source.load_calibration())
            save_engine(engine, graph, temporary_dir)
            written.result()
            version.write_record(record | {"export_version": int(version_dir.name)})
    finally:
        history.finish_commit(run)
    return version_dir
