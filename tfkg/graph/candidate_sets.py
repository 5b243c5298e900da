"""Triples with negatives of their own, in the format of the Open Graph Benchmark (OGB)."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfkg.errors import InputError
from tfkg.files import translate_read_errors
from tfkg.graph.column_sources import add_type_prefixes, convert_column, has_typed_ids
from tfkg.graph.graph import Graph
from tfkg.graph.io import formats
from tfkg.graph.io.tables import Source
from tfkg.graph.names import resolve_ids
from tfkg.graph.slots import HEAD, TAIL
from tfkg.graph.vocabulary import Vocabulary

_SIDES = {"head": HEAD, "tail": TAIL}
_EXPECTED_COLUMNS = "head, relation, tail, and head_neg or tail_neg"


@dataclass(frozen=True)
class CandidateSets:
    """Triples, and the entities to rank their heads and tails against. An unknown id is -1.

    Attributes:
        triples: `[n, 3]` ids of head, relation and tail.
        negatives: For `HEAD`, `TAIL` or both, `n` lists of int32 entity ids.
    """

    triples: np.ndarray
    negatives: dict[int, pa.LargeListArray]


def read_candidate_sets(source: Source, graph: Graph) -> CandidateSets:
    """Reads the columns `head`, `relation` and `tail`, and the lists `head_neg` and `tail_neg`.

    One of the lists may be absent. Integers are labels, not ids of `graph`. With `head_type` and
    `tail_type`, as in ogbl-biokg, the integer 7 of the type "drug" is the label "drug:7".

    Args:
        source: A `.npz` or Parquet file, a dict of arrays, a DataFrame or an Arrow table.
        graph: Gives the labels and names.
    """
    origin = os.fspath(source) if isinstance(source, str | os.PathLike) else "candidate_sets"
    columns = {str(name).strip().lower(): cells for name, cells in _open_columns(source).items()}
    sides = [side for side in _SIDES if f"{side}_neg" in columns]
    if not sides or not {"head", "relation", "tail"} <= columns.keys():
        raise InputError(
            f"{origin} must have the columns {_EXPECTED_COLUMNS}. Found: {', '.join(columns)}."
        )
    try:
        names = "head", "relation", "tail", "head_type", "tail_type", "head_neg", "tail_neg"
        arrays = {name: convert_column(columns[name]) for name in names if name in columns}
        pa.table(arrays)  # Validates the lengths.
        is_typed = has_typed_ids(arrays)
        types = {side: arrays[f"{side}_type"] if is_typed else None for side in _SIDES}

        def resolve_column(name: str, vocabulary: Vocabulary) -> np.ndarray:
            return _resolve_cells(arrays[name], types.get(name), vocabulary)

        def resolve_lists(side: str) -> pa.LargeListArray:
            lists = arrays[f"{side}_neg"]
            if not pa.types.is_nested(lists.type) or lists.null_count:
                raise InputError(f"{origin}: each row of {side}_neg must be a list of labels.")
            lengths = pc.list_value_length(lists).to_numpy()
            ids = _resolve_cells(lists.flatten(), types[side], graph.entities, lengths)
            return pa.LargeListArray.from_arrays(np.cumsum(np.append(0, lengths)), ids)

        vocabularies = {"head": graph.entities, "relation": graph.relations, "tail": graph.entities}
        return CandidateSets(
            np.stack([resolve_column(*item) for item in vocabularies.items()], axis=1),
            {_SIDES[side]: resolve_lists(side) for side in sides},
        )
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"{origin}: the columns do not form a table of labels: {error}") from None


def _open_columns(source: Source) -> Mapping[Any, Any]:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        suffix = path.suffix.lower()
        if suffix != ".npz" and suffix not in formats.PARQUET_SUFFIXES:
            raise InputError(
                f"{path}: candidate sets are read from .npz or Parquet files with the columns "
                f"{_EXPECTED_COLUMNS}. Save a split of OGB with `numpy.savez(path, **split)`."
            )
        with translate_read_errors(path):
            if suffix == ".npz":
                with path.open("rb") as file:
                    return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            from pyarrow import parquet

            source = parquet.read_table(path)
    if isinstance(source, pa.Table):
        return dict(zip(source.column_names, source.columns, strict=True))
    if not hasattr(source, "items"):
        raise InputError(
            f"candidate_sets must be a path or a table with the columns {_EXPECTED_COLUMNS}. "
            f"Received: {type(source).__name__}."
        )
    return dict(source.items())


def _resolve_cells(
    cells: pa.Array,
    types: pa.Array | None,
    vocabulary: Vocabulary,
    lengths: np.ndarray | int = 1,
) -> np.ndarray:
    """Returns the id of each cell. Only the distinct cells are converted to text.

    Args:
        types: The type of each row, or None if the cells are whole labels.
        lengths: The number of consecutive cells in each row.
    """
    encoded = cells.dictionary_encode(null_encoding="encode")
    labels, indices = encoded.dictionary.cast(pa.large_string()), encoded.indices.to_numpy()
    if types is None:
        return resolve_ids(vocabulary, labels.fill_null(""))[indices]
    types = types.dictionary_encode(null_encoding="encode")
    ids = np.empty((len(types.dictionary), len(labels)), np.int32)
    for row, type_name in zip(ids, types.dictionary, strict=True):
        row[:] = resolve_ids(vocabulary, add_type_prefixes(labels, type_name).fill_null(""))
    return ids[np.repeat(types.indices.to_numpy(), lengths), indices]
