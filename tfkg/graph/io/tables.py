"""Tables of labels, from files or from memory, validated and with every cell kept as text."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from tfkg.errors import EmptyTableError, InputError
from tfkg.graph.io import formats, truth
from tfkg.graph.io.budget import MemoryBudget
from tfkg.graph.io.columnar import MemoryReader, ParquetReader
from tfkg.graph.io.columns import TABLES, TRIPLES, get_id_space
from tfkg.graph.io.delimited import DelimitedReader
from tfkg.graph.io.layout import Block, Layout, Reader
from tfkg.graph.io.options import NO_COLUMN, ReadOptions, TableRequest
from tfkg.graph.io.truth import TRUTH
from tfkg.graph.io.workbook import WorkbookReader

MAX_LABEL_BYTES = 4096
# The boolean column that `Table.read(with_marks=True)` adds.
IS_NEGATED = "is_negated"

_TEXT_COLUMNS = ("text", "name", "description")

# A path, DataFrame, Arrow table, array, mapping, iterable of tuples, or `Table`.
type Source = Any


@dataclass(frozen=True)
class Table:
    """A table that has been opened, and whose rows are read on demand.

    Attributes:
        origin: The file or argument that it came from.
        names: Its columns.
        iter_blocks: Yields those columns, validated, and then `IS_NEGATED` if `has_marks`.
        format_location: Returns the location of a row, for a message.
        is_file: Whether the rows come from a file, which must not be empty.
        has_marks: Whether a column marks rows as false.
        request: The options that it was opened with, unless it was derived from other tables.
        layout: The columns that were chosen, likewise.
        description: The columns that were chosen, for the summary.
        file_size: The size of its file in bytes, or 0.
        id_spaces: The Neo4j ID space of each column that declares one.
        max_relation_count: The number of relations that a file beside it lists.
        first_rows: Holds the first row that is a fact, once it has been read.
    """

    origin: str
    names: Sequence[str]
    iter_blocks: Callable[[], Iterable[Block]]
    format_location: Callable[[int], str]
    is_file: bool = False
    has_marks: bool = False
    request: TableRequest | None = None
    layout: Layout | None = None
    description: str = ""
    file_size: int = 0
    id_spaces: Mapping[str, str] = field(default_factory=dict)
    max_relation_count: int | None = None
    first_rows: list[tuple[str, ...]] = field(default_factory=list)

    @property
    def is_positional(self) -> bool:
        """Whether the columns could be in another order with no name to show it."""
        return self.layout is not None and self.layout.is_positional

    def iter_batches(self) -> Iterator[tuple[pa.Table, float]]:
        """Yields batches of rows, each with the fraction of the input that has been read."""
        names = [*self.names, *[IS_NEGATED] * self.has_marks]
        for block in self.iter_blocks():
            batch = pa.table(list(block.columns), names=names)
            if not self.first_rows:
                facts = batch.filter(pc.invert(batch[IS_NEGATED])) if self.has_marks else batch
                rows = facts.select(self.names).slice(0, 1).to_pylist()
                self.first_rows.extend(tuple(cell[:80] for cell in row.values()) for row in rows)
            yield batch, block.read_fraction

    def read(self, *, with_marks: bool = False) -> pa.Table:
        """Returns all rows. With `with_marks`, `IS_NEGATED` is included if the table has it."""
        budget, batches = MemoryBudget(self.origin), []
        byte_count = row_count = 0
        for batch, read_fraction in self.iter_batches():
            byte_count, row_count = byte_count + batch.nbytes, row_count + len(batch)
            budget.check_size(byte_count, row_count, read_fraction)
            batches.append(batch if with_marks else batch.select(self.names))
        if not row_count and self.is_file:
            raise EmptyTableError(
                f"{self.origin} is empty: it has no rows of {', '.join(self.names)}."
            )
        return pa.concat_tables(batches, promote_options="permissive")

    def raise_on_invalid_row(
        self, is_invalid: pa.Array, rows: pa.Table, problem: str, start_index: int = 0
    ) -> None:
        """Raises `InputError` for the first of `rows` where `is_invalid` is true, if any.

        Args:
            is_invalid: One boolean per row.
            rows: Consecutive rows of this table.
            problem: The start of the message.
            start_index: The index of the first of `rows` in the table.
        """
        if pc.any(is_invalid).as_py():
            index = pc.index(is_invalid, True).as_py()
            found = tuple(cells[index].as_py()[:80] for cells in rows.columns)
            raise InputError(f"{self.format_location(start_index + index)}: {problem}: {found}")


def open_table(source: Source, table_name: str, options: ReadOptions | None = None) -> Table:
    """Opens `source` as one of `columns.TABLES`, "nodes" or "entities". A `Table` is kept."""
    if isinstance(source, Table):
        return source
    options = options or ReadOptions()
    if not isinstance(source, str | os.PathLike):
        request = options.create_request(table_name, table_name)
        return _wrap_reader(MemoryReader(source, request), request)
    path = Path(source).expanduser()
    if not (parts := find_parquet_parts(path)):
        return open_file(path, options.create_request(table_name, str(path)))
    tables = []
    for part in parts:
        request = options.create_request(table_name, str(part))
        keys = (name.split("=", 1) for name in part.parent.relative_to(path).parts if "=" in name)
        partition = {unquote(key): _parse_partition_value(value) for key, value in keys}
        tables.append(_wrap_reader(ParquetReader(part, request, partition), request, part))
    return concatenate_tables(tables, str(path), is_file=True)


def open_sources(sources: Mapping[str, Source], options: ReadOptions) -> dict[str, Table]:
    """Opens each source that is not None as the table that its key names."""
    return {
        name: open_table(source, name, options)
        for name, source in sources.items()
        if source is not None
    }


def open_file(path: Path, request: TableRequest, *, skipped_line_count: int = 0) -> Table:
    """Opens a Parquet file or a workbook, or any other file as delimited text."""
    formats.require_file(path)
    suffix = formats.get_suffix(path)
    reader: Reader
    if suffix in formats.RDF_SUFFIXES:
        raise InputError(f"{path} is RDF, which is read only as a graph's triples, by read_graph.")
    if suffix in formats.PARQUET_SUFFIXES:
        reader = ParquetReader(path, request, {})
    elif suffix in formats.WORKBOOK_SUFFIXES:
        reader = WorkbookReader(path, request)
    else:
        reader = DelimitedReader(path, request, skipped_line_count=skipped_line_count)
    return _wrap_reader(reader, request, path)


def find_parquet_parts(path: Path) -> list[Path]:
    """Returns the Parquet files in the directory `path` and in its `key=value` subdirectories."""
    parts: list[Path] = []
    for directory, subdirectory_names, file_names in path.walk():
        subdirectory_names[:] = [name for name in subdirectory_names if "=" in name]
        files = (directory / name for name in file_names if not name.startswith((".", "_")))
        parts += (file for file in files if formats.get_suffix(file) in formats.PARQUET_SUFFIXES)
    return sorted(parts)


def create_table(origin: str, rows: pa.Table, unit: str = "row") -> Table:
    """Wraps string columns that already have a table's names. Locations are "{unit} N"."""
    nullable = {name for schema in TABLES.values() for name in schema.nullable}
    unvalidated = Table(
        origin,
        rows.column_names,
        lambda: [Block(rows.columns)],
        lambda row_index: f"{origin}, {unit} {row_index + 1}",
    )
    return replace(
        unvalidated,
        iter_blocks=lambda: _iter_valid_blocks(unvalidated, rows.column_names, nullable),
    )


def concatenate_tables(tables: Sequence[Table], origin: str, *, is_file: bool = False) -> Table:
    """Returns the rows of `tables` one after another. They must have the same columns."""
    if len(tables) == 1:
        return replace(tables[0], is_file=is_file or tables[0].is_file)
    first, has_marks = tables[0], any(table.has_marks for table in tables)
    for table in tables:
        if list(table.names) != list(first.names):
            raise InputError(
                f"{table.origin} has the columns {', '.join(table.names)}, but {first.origin} has "
                f"{', '.join(first.names)}."
            )

    def iter_blocks() -> Iterator[Block]:
        total_size, read_size = sum(table.file_size for table in tables), 0
        for table in tables:
            for columns, read_fraction in table.iter_blocks():
                marks = [pa.repeat(False, len(columns[0]))] * (has_marks and not table.has_marks)
                size = read_size + read_fraction * table.file_size
                yield Block([*columns, *marks], size / total_size if total_size else 1.0)
            read_size += table.file_size

    def format_location(row_index: int) -> str:
        for table in tables[:-1]:
            row_count = sum(len(block.columns[0]) for block in table.iter_blocks())
            if row_index < row_count:
                return table.format_location(row_index)
            row_index -= row_count
        return tables[-1].format_location(row_index)

    description = first.description and f"{first.description} ({len(tables)} parts)"
    return replace(
        first,
        origin=origin,
        iter_blocks=iter_blocks,
        format_location=format_location,
        is_file=is_file,
        has_marks=has_marks,
        description=description,
        file_size=sum(table.file_size for table in tables),
        first_rows=[],
    )


def describe_tables(tables: Mapping[str, Table]) -> dict[str, str]:
    """Returns the columns used and the first row of each table that had a choice of columns."""
    descriptions = {}
    for name, table in tables.items():
        is_main = name in ("triples", "train")
        if table.first_rows and (is_main or (table.description and not table.is_positional)):
            parts = table.description, f"first row: {table.first_rows[0]}"
            descriptions[name] = "; ".join(filter(None, parts))
    return descriptions


def is_blank(cells: pa.Array) -> pa.Array:
    """Returns whether each cell is empty or only whitespace."""
    return pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells))


def _parse_partition_value(text: str) -> str:
    return "" if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)


def _wrap_reader(reader: Reader, request: TableRequest, path: Path | None = None) -> Table:
    layout, schema = reader.layout, request.schema
    read_names = list(layout.indices)
    names = [name for name in schema.names if name in read_names or schema is TRIPLES]
    references = layout.sample.get_references(list(layout.indices.values()))
    used = dict(zip(read_names, references, strict=True))
    if schema is TRIPLES and "relation" not in used:
        used["relation"] = f"always {request.edge_relation!r}"
    description = ", ".join([*(f"{name}={used[name]}" for name in used), *reader.details])
    is_implied = path is None and layout.sample.header is None and request.selection is None
    unvalidated = Table(
        request.origin,
        names,
        reader.iter_blocks,
        reader.format_location,
        is_file=path is not None,
        has_marks=TRUTH in read_names,
        request=request,
        layout=layout,
        description="" if is_implied else description,
        file_size=path.stat().st_size if path else 0,
        id_spaces={
            name: id_space
            for name, cell in layout.get_header_names().items()
            if (id_space := get_id_space(cell))
        },
    )
    nullable = {*schema.nullable, TRUTH, *(["entity"] * (request.table_name == "nodes"))}
    return replace(
        unvalidated, iter_blocks=lambda: _iter_valid_blocks(unvalidated, read_names, nullable)
    )


def _iter_valid_blocks(
    table: Table, read_names: Sequence[str], nullable: set[str]
) -> Iterator[Block]:
    """Drops blank rows, validates the others, and converts the columns read to `table.names`."""
    header_names = table.layout.get_header_names() if table.layout else {}
    start_index = 0
    for columns, read_fraction in table.iter_blocks():
        rows = pa.table(list(columns), names=list(read_names))
        blank_masks = dict(zip(read_names, map(is_blank, columns), strict=True))
        if any(pc.any(mask).as_py() for mask in blank_masks.values()):
            is_kept = pc.invert(reduce(pc.and_, blank_masks.values()))
            rows = rows.filter(is_kept)
            blank_masks = {name: mask.filter(is_kept) for name, mask in blank_masks.items()}
        if header_names and table.is_file:
            is_header = reduce(
                pc.and_, map(pc.equal, rows.columns, header_names.values(), strict=True)
            )
            table.raise_on_invalid_row(is_header, rows, "the header is repeated", start_index)
        for name in read_names:
            if name not in nullable:
                problem = f"the {name} is empty"
                table.raise_on_invalid_row(blank_masks[name], rows, problem, start_index)
            if name not in _TEXT_COLUMNS:
                problem = f"the {name} is longer than the limit of {MAX_LABEL_BYTES:,} bytes"
                is_too_long = pc.greater(pc.binary_length(rows[name]), MAX_LABEL_BYTES)
                table.raise_on_invalid_row(is_too_long, rows, problem, start_index)
        relation = table.request and table.request.edge_relation
        result = [
            rows[name] if name in read_names else pa.repeat(relation, len(rows))
            for name in table.names
        ]
        if table.has_marks:
            result.append(_read_marks(table, rows, start_index))
        start_index += len(rows)
        yield Block(result, read_fraction)


def _read_marks(table: Table, rows: pa.Table, start_index: int) -> pa.Array:
    assert table.layout is not None and table.request is not None
    is_negation = truth.is_negation_name(table.layout.get_header_names().get(TRUTH, ""))
    is_negated, is_invalid = truth.parse_marks(rows[TRUTH], is_negation=is_negation)
    indices = [table.layout.indices.get(name) for name in TRIPLES.names]
    references = [*table.layout.sample.get_references(indices), NO_COLUMN]
    problem = (
        "the column that marks false triples must hold 1, -1, 0, true or false. To ignore it, use "
        f"{table.request.format_selection(references)}. Found"
    )
    table.raise_on_invalid_row(is_invalid, rows, problem, start_index)
    return is_negated
