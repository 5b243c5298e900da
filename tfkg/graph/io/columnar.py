"""Tables with typed columns: Parquet files, DataFrames, Arrow tables, arrays and sequences."""

import gzip
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfkg.errors import InputError
from tfkg.graph.io.budget import MemoryBudget
from tfkg.graph.io.columns import TRIPLES
from tfkg.graph.io.formats import is_gzipped, translate_format_errors
from tfkg.graph.io.layout import SAMPLE_ROW_COUNT, Block, Layout, resolve_layout
from tfkg.graph.io.options import TableRequest
from tfkg.graph.io.suggestions import Sample
from tfkg.graph.io.truth import TRUTH

# Joins the items of a list cell. It is ASCII's unit separator.
LIST_SEPARATOR = "\x1f"

_NUMERIC_COLUMNS = ("count", TRUTH)
_LIST_COLUMNS = ("type", "parent")
_BLOCK_BYTES = 1 << 26
_MAX_BLOCK_ROW_COUNT = 1 << 16


class MemoryReader:
    """A `layout.Reader` for a DataFrame, Arrow table, array, mapping or iterable of rows."""

    def __init__(self, source: Any, request: TableRequest) -> None:
        self._origin = request.origin
        self.details: list[str] = []
        header, columns = _get_columns(source, request)
        sample = Sample(header, [_format_sample(cells) for cells in columns])
        if header is None and request.selection is None and len(columns) in request.schema.widths:
            # The order of a tuple's items is the caller's statement of what they are.
            is_edge_list = request.edge_relation and sample.is_decimal(2)
            indices = {
                name: index for index, name in enumerate(request.schema.names[: len(columns)])
            }
            self.layout = (
                resolve_layout(request, sample) if is_edge_list else Layout(indices, sample)
            )
        else:
            self.layout = resolve_layout(request, sample)
        self._block = Block(
            [_to_text(columns[i], name, self._origin) for name, i in self.layout.indices.items()]
        )

    def iter_blocks(self) -> Iterable[Block]:
        return [self._block]

    def format_location(self, row_index: int) -> str:
        return f"{self._origin}, row {row_index + 1}"


class ParquetReader:
    """A `layout.Reader` for a Parquet file.

    Args:
        path: The file.
        request: The table to read.
        partition: The constant columns that the names of its parent directories give.
    """

    def __init__(self, path: Path, request: TableRequest, partition: Mapping[str, str]) -> None:
        self._path, self._partition = path, partition
        self.details: list[str] = []
        with translate_format_errors(path, "Parquet"):
            self._unwrapped = self._unwrap_gzip()
            with self._open_file() as file:
                schema, metadata = file.schema_arrow, file.metadata
                group_sizes = (
                    metadata.row_group(index).total_byte_size
                    for index in range(metadata.num_row_groups)
                )
                MemoryBudget(str(path)).check_size(
                    max(group_sizes, default=0) // len(schema or [0])
                )
                rows = next(file.iter_batches(SAMPLE_ROW_COUNT), None) or schema.empty_table()
            # pandas stores an unnamed index as a column.
            names = [name for name in schema.names if not name.startswith("__index_level_")]
            header = [*names, *(name for name in partition if name not in names)]
            if len(set(header)) < len(header):
                raise InputError(f"{path}: column names must be distinct. Found: {header}.")
            columns = [_format_sample(self._get_column(rows, name)) for name in header]
        self.layout = resolve_layout(request, Sample(header, columns))
        # Dictionary encoding hides the size of the values, which the sample shows.
        block_row_count = _BLOCK_BYTES * len(rows) // max(rows.nbytes, 1)
        self._block_row_count = min(max(block_row_count, 1), _MAX_BLOCK_ROW_COUNT)

    def iter_blocks(self) -> Iterator[Block]:
        names, row_count = self.layout.get_header_names(), 0
        with translate_format_errors(self._path, "Parquet"), self._open_file() as file:
            stored_names = [name for name in file.schema_arrow.names if name in names.values()]
            for batch in file.iter_batches(self._block_row_count, columns=stored_names):
                batch.validate(full=True)  # Parquet does not guarantee valid UTF-8.
                row_count += len(batch)
                columns = [
                    _to_text(self._get_column(batch, stored_name), name, str(self._path))
                    for name, stored_name in names.items()
                ]
                yield Block(columns, row_count / file.metadata.num_rows)

    def format_location(self, row_index: int) -> str:
        return f"{self._path}, row {row_index + 1}"

    def _get_column(self, rows: pa.RecordBatch, name: str) -> pa.Array:
        return (
            rows[name] if name in rows.schema.names else pa.repeat(self._partition[name], len(rows))
        )

    def _open_file(self) -> Any:
        from pyarrow import parquet

        source = self._path if self._unwrapped is None else pa.BufferReader(self._unwrapped)
        return parquet.ParquetFile(source)

    def _unwrap_gzip(self) -> memoryview | None:
        """Decompresses a gzipped file. Some writers put ".gz" on one with compressed pages."""
        with self._path.open("rb") as raw_file:
            if not is_gzipped(self._path) or raw_file.peek(4).startswith(b"PAR1"):
                return None
            content, budget = io.BytesIO(), MemoryBudget(str(self._path))
            with gzip.GzipFile(fileobj=raw_file) as file:
                while content.write(file.read(_BLOCK_BYTES)):
                    budget.check_size(
                        content.tell(), 0, raw_file.tell() / self._path.stat().st_size
                    )
        return content.getbuffer()


def _get_columns(source: Any, request: TableRequest) -> tuple[list[str] | None, Sequence[Any]]:
    """Returns the column names, if there are any, and the columns."""
    if isinstance(source, pa.Table | pa.RecordBatch):
        return source.column_names, source.columns
    if hasattr(source, "iloc") and source.ndim == 2:
        return [str(name) for name in source.columns], [cells for _, cells in source.items()]
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return None, [cells.tolist() for cells in source.T]
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        return _get_columns(pa.table(source), request)
    schema = request.schema
    if not isinstance(source, Iterable):
        raise InputError(f"{request.origin}: expected a path or a table, found {source!r}.")
    rows = list(source.items() if isinstance(source, Mapping) else source)
    if len(schema.names) == 1:
        rows = [(row,) if isinstance(row, str | Integral) else row for row in rows]
    width = schema.widths[0]
    for number, row in enumerate(rows, 1):
        is_sequence = isinstance(row, tuple | list | np.ndarray)
        if number == 1 and is_sequence and (schema is TRIPLES or request.selection):
            width = max(len(row), 2)
        elif number == 1 and is_sequence and len(row) in schema.widths:
            width = len(row)
        if not is_sequence or len(row) != width:
            expected = schema if number == 1 else f"{width} columns like the first row"
            raise InputError(
                f"{request.origin}, row {number}: expected {expected}, found {row!r:.200}"
            )
    return None, [[row[index] for row in rows] for index in range(width)]


def _format_sample(cells: Any) -> list[str]:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        values = cells[:SAMPLE_ROW_COUNT].to_pylist()
    else:
        values = list(getattr(cells, "iloc", cells)[:SAMPLE_ROW_COUNT])
    texts = ("" if value is None else str(value).strip()[:200] for value in values)
    return ["" if text in ("nan", "<NA>") else text for text in texts]


def _to_text(cells: Any, name: str, origin: str) -> pa.Array:
    """Returns a column as strings, with whole numbers as their digits and missing cells empty."""
    try:
        array = _to_arrow(cells, name)
        if pa.types.is_dictionary(array.type):
            array = array.cast(array.type.value_type)
        if pa.types.is_nested(array.type) and name in _LIST_COLUMNS:
            items = array.cast(pa.large_list(pa.large_string()))
            separator, empty = (pa.scalar(text, pa.large_string()) for text in (LIST_SEPARATOR, ""))
            # The final separator marks even a single item as a list, which is not split further.
            array = pc.binary_join_element_wise(pc.binary_join(items, separator), empty, separator)
        if pa.types.is_floating(array.type) and name not in _NUMERIC_COLUMNS:
            array = _to_integers(array, name, origin)
        return array.cast(pa.large_string()).fill_null("")
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"{origin}: the {name} column is not text: {error}") from None


def _to_arrow(cells: Any, name: str) -> pa.Array:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    try:
        return pa.array(cells, from_pandas=True)
    except pa.ArrowInvalid, pa.ArrowTypeError, OverflowError:
        number_type = Real if name in _NUMERIC_COLUMNS else Integral
        texts = [str(cell) if isinstance(cell, number_type) else cell for cell in cells]
        return pa.array(texts, from_pandas=True)


def _to_integers(array: pa.Array, name: str, origin: str) -> pa.Array:
    """Restores the integer ids that pandas converts to floats in a column with a missing cell."""
    max_exact_value = 2.0 ** (np.finfo(array.type.to_pandas_dtype()).nmant + 1)
    values = array.cast(pa.float64())
    values = pc.if_else(pc.is_nan(values), None, values)
    is_exact = pc.and_(pc.equal(pc.trunc(values), values), pc.less(pc.abs(values), max_exact_value))
    if not pc.all(is_exact, min_count=0).as_py():
        raise InputError(
            f"{origin}: the {name} column holds decimal numbers, whose spelling is lost. "
            "Give labels as strings or integers."
        )
    return values.cast(pa.int64())
