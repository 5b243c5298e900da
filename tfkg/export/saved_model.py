"""Writes a SavedModel that needs no tfkg, no dataset and no XLA."""

import contextlib
import gc
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from tfkg.errors import translate_disk_full_error
from tfkg.export.signatures import Signatures
from tfkg.export.versions import create_version
from tfkg.export.warmup import write_warmup
from tfkg.files import StrPath
from tfkg.graph import Graph
from tfkg.inference.calibration import Calibration
from tfkg.inference.conversion import ScorerLike
from tfkg.inference.engine import InferenceEngine


def write_saved_model(
    model: ScorerLike,
    graph: Graph,
    export_dir: StrPath,
    *,
    calibration: Calibration,
    version: int | None = None,
) -> Path:
    """Writes `export_dir/VERSION`, and returns its path.

    Args:
        model: A model or a `Scorer`, built outside any distribution strategy.
        graph: Gives the names, the type constraints and the known triples.
        export_dir: The directory of versions.
        calibration: The result of `tfkg.export.calibration.calibrate`.
        version: The version number. The next one by default.

    Raises:
        InputError: The version exists, the disk is full, the weights are not finite, or the
            vocabularies of `model` and `graph` differ.
    """
    with (
        translate_disk_full_error(export_dir),
        create_version(export_dir, version) as (temporary_dir, version_dir),
    ):
        save_engine(InferenceEngine(model, graph, calibration), graph, temporary_dir)
    return version_dir


def save_engine(engine: InferenceEngine, graph: Graph, output_directory: Path) -> None:
    """Writes the signatures, exactly the variables that they read, and warm-up requests."""
    with _pause_garbage_collection():
        signatures = Signatures(engine, graph)  # It owns variables, so it must outlive the save.
        functions = signatures.trace_functions()
        root = tf.Module()
        variables = (variable for function in functions.values() for variable in function.variables)
        root.weights = list({id(variable): variable for variable in variables}.values())
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(root, str(output_directory), signatures=functions, options=options)
    write_warmup(output_directory, functions, graph)


@contextlib.contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Tracing creates many long-lived objects, which the collector would traverse repeatedly."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
