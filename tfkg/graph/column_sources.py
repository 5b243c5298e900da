"""Converts the tables of TFDS and of the Open Graph Benchmark (OGB). Imports neither."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfkg.errors import InputError
from tfkg.graph.io.columns import TABLES, TRIPLES, find_candidates
from tfkg.graph.io.tables import Source

# The argument of `build_graph` for each split. Missing splits are held out from "triples".
_SPLIT_TABLES = {
    "train": "triples",
    **dict.fromkeys(("valid", "validation"), "valid"),
    "test": "test",
    **dict.fromkeys(("valid_negatives", "validation_negatives"), "valid_negatives"),
    "test_negatives": "test_negatives",
}
# In these tables, a mapping may also give a list of values for each label.
_LIST_TABLES = ("entity_types", "type_parents")
_BATCH_SIZE = 65_536
_INFINITE_CARDINALITY = -1


def unpack_dataset(source: Source) -> dict[str, Source]:
    """Returns the tables in a result of `tfds.load` or of OGB's `get_edge_split`, by name.

    Any other source is returned as the table "triples".
    """
    tables = {}
    if isinstance(source, tuple) and len(source) == 2 and hasattr(source[1], "metadata"):
        source, info = source
        tables = {name: table for name, table in (info.metadata or {}).items() if name in TABLES}
    if not isinstance(source, Mapping) or _SPLIT_TABLES.keys().isdisjoint(source):
        return tables | {"triples": source}
    if "train" not in source or source.keys() - _SPLIT_TABLES.keys():
        raise InputError(
            f"A dataset must have the split train, and no others than {', '.join(_SPLIT_TABLES)}. "
            f"Received: {', '.join(map(str, source))}."
        )
    return tables | {_SPLIT_TABLES[name]: split for name, split in source.items()}


def convert_source(source: Source, table_name: str) -> Source:
    """Returns a `tf.data.Dataset`, a dict of columns or an iterable of dicts as an Arrow table.

    Any other source is returned as it is, or as a list if it can be iterated only once.
    """
    if hasattr(source, "cardinality"):
        return _read_dataset(source, table_name)
    if isinstance(source, Mapping):
        return _build_table(source, table_name) if _has_columns(source, table_name) else source
    if not isinstance(source, Iterable) or isinstance(source, str) or hasattr(source, "shape"):
        return source
    rows = source if isinstance(source, list) else list(source)
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        return rows
    return _build_table({key: [row.get(key) for row in rows] for key in rows[0]}, table_name)


def convert_column(cells: Any) -> pa.Array:
    """Returns a sequence, array or tensor as an Arrow array. A matrix gives a list per row."""
    if isinstance(cells, pa.ChunkedArray):
        return cells.combine_chunks()
    cells = cells.numpy() if hasattr(cells, "numpy") else cells
    if isinstance(cells, np.ndarray) and cells.ndim == 2:
        offsets = np.arange(len(cells) + 1) * cells.shape[1]
        return pa.LargeListArray.from_arrays(offsets, convert_column(cells.ravel()))
    array = pa.array(cells, from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def has_typed_ids(columns: Mapping[str, pa.Array]) -> bool:
    """Returns whether heads and tails are integers with `head_type` and `tail_type` columns."""
    return all(
        {side, f"{side}_type"} <= columns.keys() and pa.types.is_integer(columns[side].type)
        for side in ("head", "tail")
    )


def add_type_prefixes(ids: pa.Array, types: pa.Array | pa.Scalar) -> pa.Array:
    """Returns labels such as "drug:7", because OGB numbers the entities of each type from 0."""
    types, ids, separator = (each.cast(pa.large_string()) for each in (types, ids, pa.scalar(":")))
    return pc.binary_join_element_wise(types, ids, separator)


def _has_columns(source: Mapping[Any, Any], table_name: str) -> bool:
    """Returns whether the keys are column names, as opposed to labels."""
    if not source or not all(
        isinstance(cells, list | tuple | pa.Array) or len(getattr(cells, "shape", ()))
        for cells in source.values()
    ):
        return False
    schema = TABLES[table_name]
    return table_name not in _LIST_TABLES or (
        len(source) == len(schema.names) == len(find_candidates(schema, list(map(str, source))))
    )


def _build_table(columns: Mapping[Any, Any], table_name: str) -> pa.Table:
    try:
        arrays = {
            str(name): convert_column(cells)
            for name, cells in columns.items()
            if name not in ("head_neg", "tail_neg")
        }
        if TABLES[table_name] is TRIPLES and has_typed_ids(arrays):
            for side in ("head", "tail"):
                arrays[side] = add_type_prefixes(arrays[side], arrays.pop(f"{side}_type"))
        return pa.table(arrays)
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"{table_name}: the columns do not form a table: {error}") from None


def _read_dataset(dataset: Any, table_name: str) -> pa.Table:
    """Reads a dataset of dicts or, as with `as_supervised=True`, of nested tuples."""
    if dataset.cardinality() == _INFINITE_CARDINALITY:
        raise InputError(f"{table_name}: the dataset is infinite. Pass it without `repeat`.")
    specs = _flatten_element(dataset.element_spec)
    ranks = {spec.shape.rank if hasattr(spec, "shape") else None for spec in specs.values()}
    if ranks not in ({0}, {1}):
        raise InputError(
            f"{table_name}: each feature must be one label, or a batch of labels. Received: "
            f"{dataset.element_spec}."
        )
    batches = dataset.batch(_BATCH_SIZE) if ranks == {0} else dataset
    tables = [_build_table(_flatten_element(batch), table_name) for batch in batches]
    return (
        pa.concat_tables(tables) if tables else pa.table(dict.fromkeys(specs, pa.array([], "str")))
    )


def _flatten_element(element: Any) -> Mapping[str, Any]:
    """Returns the features of an element by name. Those of a tuple are numbered from 1."""
    if isinstance(element, Mapping):
        return element
    parts: Sequence[Any] = [element]
    if isinstance(element, tuple):
        parts = [leaf for part in element for leaf in _flatten_element(part).values()]
    return {str(number): part for number, part in enumerate(parts, 1)}
