"""Writes embeddings in the format of TensorBoard's projector."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from tfkg.errors import InputError
from tfkg.files import StrPath, write_atomically
from tfkg.graph import Vocabulary
from tfkg.prediction.formats import escape_control_characters

_FILENAMES = "vectors.tsv", "metadata.tsv", "projector_config.pbtxt"
_CONFIG = """embeddings {{
  tensor_name: "entities"
  tensor_path: "{}"
  metadata_path: "{}"
}}
"""
_BATCH_SIZE = 16384


def write_projector(output_directory: StrPath, vectors: np.ndarray, entities: Vocabulary) -> None:
    """Writes `vectors.tsv`, `metadata.tsv` (name, label) and the projector's config.

    Args:
        output_directory: Created if it does not exist.
        vectors: Floats of shape `[entity_count, dim]`.
        entities: The label and name of each row of `vectors`.

    Raises:
        InputError: One of the files exists already.
    """
    paths = [Path(output_directory).expanduser() / name for name in _FILENAMES]
    if existing_paths := [path for path in paths if path.exists()]:
        raise InputError(
            f"{existing_paths[0]} exists already. Remove it, or choose another directory."
        )
    vectors_path, metadata_path, config_path = paths
    options = csv.WriteOptions(include_header=False, delimiter="\t")
    with (
        write_atomically(metadata_path) as temporary_metadata_path,
        write_atomically(vectors_path) as temporary_vectors_path,
        temporary_metadata_path.open("w", encoding="utf-8", newline="\n") as metadata_file,
        temporary_vectors_path.open("wb") as vectors_file,
    ):
        metadata_file.write("name\tlabel\n")
        for start in range(0, len(vectors), _BATCH_SIZE):
            ids = np.arange(start, min(start + _BATCH_SIZE, len(vectors)))
            columns = {str(axis): column for axis, column in enumerate(vectors[ids].T)}
            csv.write_csv(pa.table(columns), vectors_file, options)
            rows = zip(entities.get_names(ids), entities.get_labels(ids), strict=True)
            metadata_file.writelines(
                f"{escape_control_characters(name)}\t{escape_control_characters(label)}\n"
                for name, label in rows
            )
    config_path.write_text(_CONFIG.format(vectors_path.name, metadata_path.name))
