"""The run directory and its files."""

import contextlib
import json
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import filelock

from tfkg.artifacts.snapshot import Snapshot
from tfkg.config import ModelSpec, Recipe, get_model_spec
from tfkg.errors import InputError
from tfkg.files import (
    StrPath,
    check_version,
    read_json,
    translate_read_errors,
    write_atomically,
    write_json,
)
from tfkg.graph import Graph
from tfkg.inference.calibration import Calibration, read_calibration

if TYPE_CHECKING:
    from tfkg.models import KnowledgeGraphModel

# Version 2 adds the reranker, and 3 the history of updates. Neither is required in a run.
FORMAT_VERSION = 3

# The files that an update replaces together.
VERSIONED_FILE_NAMES = "graph.npz", "model.keras", "reranker.npz", "calibration.json", "run.json"
# A file in the SavedModel of an update, which tells it from one that `tfkg.export` wrote.
COMMIT_MARKER = "assets.extra/tfkg_update"


class RunFolder:
    """A run directory. Nothing in it is pickled, and opening it runs no code from it.

    Args:
        path: The directory, which need not exist yet.

    Attributes:
        record_path: The format version, the recipe, the graph's fingerprint and the run's state.
        model_path: The embedding model that is exported.
        held_out_model_path: After `--refit`, the model that the metrics describe.
        base_graph_path: In a run with updates, its own or inherited, the graph without them.
        versions_dir, pending_dir: The earlier versions, and the one that is being committed.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).expanduser()
        self.record_path = self.path / "run.json"
        self.flags_path = self.path / "flags.cfg"
        self.graph_path = self.path / "graph.npz"
        self.model_path = self.path / "model.keras"
        self.held_out_model_path = self.path / "held_out_model.keras"
        self.last_good_model_path = self.path / "last_good.keras"
        self.calibration_path = self.path / "calibration.json"
        self.metrics_path = self.path / "metrics.json"
        self.report_path = self.path / "report.html"
        self.checkpoint_dir = self.path / "checkpoints"
        self.log_dir = self.path / "logs"
        self.export_dir = self.path / "export"
        self.base_graph_path = self.path / "base_graph.npz"
        self.versions_dir = self.path / "versions"
        self.pending_dir = self.versions_dir / "pending"
        self._snapshot: Snapshot | None = None

    @classmethod
    def open_trained(cls, path: StrPath) -> Self:
        """Opens a directory that holds a trained model, or raises `InputError` with the cause.

        The result reads the version that is current now, whatever later updates or prunes the run.
        """
        run = cls(path)
        if not run.record_path.exists():
            cause = "it has no run.json" if run.path.exists() else "it does not exist"
            raise InputError(f"{run.path} is not a run directory: {cause}.")
        run._pin_current_version()
        run._find_model_spec()
        if not run.model_path.exists():
            raise InputError(
                f"{run.path} has no model yet. Finish training it with: "
                f"python -m tfkg.train --flagfile={run.flags_path}"
            )
        return run

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Excludes other writers. The operating system releases the lock if the process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another process is writing to {self.path}.") from None
        try:
            yield
        finally:
            lock.release()

    def find_current_directory(self) -> Path:
        """Returns `pending_dir` if it holds a committed version, and otherwise `path`."""
        try:
            record = json.loads((self.pending_dir / self.record_path.name).read_bytes())
        except FileNotFoundError, NotADirectoryError:
            return self.path
        is_committed = (self.export_dir / str(record["export_version"]) / COMMIT_MARKER).exists()
        return self.pending_dir if is_committed else self.path

    def read_file[Result](self, path: Path, read: Callable[[Path], Result]) -> Result:
        """Applies `read` to the pinned or else the current version of the run's file `path`."""
        if path.name not in VERSIONED_FILE_NAMES:
            return read(path)
        if self._snapshot:
            return self._snapshot.read_file(path.name, read)
        return read(self.find_current_directory() / path.name)

    def read_record(self) -> dict[str, Any]:
        """Returns the contents of `run.json`, after checking its format version."""
        record = self.read_file(self.record_path, read_json)
        with translate_read_errors(self.record_path):
            check_version(self.record_path, record["format_version"], FORMAT_VERSION)
        return record

    def write_record(self, record: dict[str, Any]) -> None:
        """Replaces `run.json` with `record` and the current format version."""
        write_json(self.record_path, {**record, "format_version": FORMAT_VERSION})

    def read_recipe(self) -> Recipe:
        """Returns the recipe of the run."""
        self._find_model_spec()
        with translate_read_errors(self.record_path):
            return Recipe.from_stored(self.read_record()["recipe"])

    def load_graph(self) -> Graph:
        """Returns the graph that the model was trained on or grown to."""
        return self.read_file(self.graph_path, Graph.load)

    def load_base_graph(self) -> Graph | None:
        """Returns the graph without the updates, or None if there are none or it was not kept."""
        return Graph.load(self.base_graph_path) if self.base_graph_path.exists() else None

    def load_calibration(self) -> Calibration:
        """Returns the mappings from scores to probabilities."""
        return self.read_file(self.calibration_path, read_calibration)

    def load_model(self, *, held_out: bool = False) -> KnowledgeGraphModel:
        """Returns the embedding model.

        Args:
            held_out: After `--refit`, return the model that was trained without valid and test.
        """
        spec = self._find_model_spec()

        import keras

        import tfkg.models  # noqa: F401 (registers the built-in models with Keras)

        classes = [spec.load_class()] if spec else []
        custom_objects = {keras.saving.get_registered_name(cls): cls for cls in classes}

        def load_file(path: Path) -> KnowledgeGraphModel:
            with translate_read_errors(path):
                zipfile.ZipFile(path).close()  # Keras would report a truncated file as missing.
                return keras.saving.load_model(path, custom_objects, compile=False, safe_mode=True)

        use_held_out = held_out and self.held_out_model_path.exists()
        return self.read_file(
            self.held_out_model_path if use_held_out else self.model_path, load_file
        )

    def save_model(self, model: KnowledgeGraphModel, *, held_out: bool = False) -> None:
        """Replaces `model.keras` or, with `held_out`, `held_out_model.keras`."""
        path = self.held_out_model_path if held_out else self.model_path
        with write_atomically(path) as temporary_path:
            model.save(temporary_path)

    def get_reranker_path(self, *, held_out: bool = False) -> Path:
        """Returns the file of the reranker or, with `held_out`, that of a refitted run's first."""
        return self.path / ("held_out_reranker.npz" if held_out else "reranker.npz")

    def _pin_current_version(self) -> None:
        while True:  # A commit between opening two files would mix versions.
            self._snapshot = Snapshot(self.find_current_directory(), VERSIONED_FILE_NAMES)
            is_same_directory = self.find_current_directory() == self._snapshot.directory
            if is_same_directory and self._snapshot.is_current():
                return

    def _find_model_spec(self) -> ModelSpec | None:
        """Returns the registry entry that `run.json` names. The name is never imported."""
        record = self.read_record() if self.record_path.exists() else {}
        if "recipe" not in record:
            return None
        with translate_read_errors(self.record_path):
            try:
                return get_model_spec(record["recipe"]["model"])
            except InputError as error:
                raise InputError(f"Cannot open {self.path}. {error}") from None
