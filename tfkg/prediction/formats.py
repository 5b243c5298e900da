"""Formats predictions as lines of text, from one table or from a stream of them."""

import json
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tfkg.errors import InputError

_NAME_COLUMNS = {
    "name": "label",
    "head_name": "head",
    "tail_name": "tail",
    "alternative_name": "alternative",
}
_BATCH_SIZE = 65_536

# One table, or at least one table of one schema, which is iterated once.
type Tables = pa.Table | Iterable[pa.Table]


def iterate_tables(tables: Tables) -> Iterator[pa.Table]:
    return iter([tables] if isinstance(tables, pa.Table) else tables)


def format_table(tables: Tables) -> Iterator[str]:
    """Yields aligned columns, each table under its own header, and below a row its explanation."""
    for index, table in enumerate(iterate_tables(tables)):
        if len(table) or not index:
            yield from _format_aligned_rows(table)


def _format_aligned_rows(table: pa.Table) -> Iterator[str]:
    if "explanation" not in table.column_names:
        yield from _align_columns(table)
        return
    header, *rows = _align_columns(flatten_explanations(table).drop_columns("explanation"))
    yield header
    for row, lines in zip(rows, table["explanation"].to_pylist(), strict=True):
        yield row
        yield from (f"    {escape_control_characters(line)}" for line in lines or ())


def flatten_explanations(table: pa.Table) -> pa.Table:
    """Replaces the nested columns of an explanation by one of text, for formats of plain cells."""
    if "explanation" not in table.column_names:
        return table
    text = pc.binary_join(table["explanation"], " | ")
    nested_names = [field.name for field in table.schema if pa.types.is_nested(field.type)]
    return table.drop_columns(nested_names).append_column("explanation", text)


def _align_columns(table: pa.Table) -> Iterator[str]:
    """Omits a column of names that equals its labels."""
    name_columns = [name for name in table.column_names if name in _NAME_COLUMNS]
    table = table.drop_columns(
        [name for name in name_columns if table[name] == table[_NAME_COLUMNS[name]]]
    )
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        cells = [name, *map(_format_cell, column.to_pylist())]
        width, is_number = max(map(_compute_width, cells)), _is_numeric(column.type)
        padded = ((cell, " " * (width - _compute_width(cell))) for cell in cells)
        columns.append(
            [padding + cell if is_number else cell + padding for cell, padding in padded]
        )
    return ("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def format_tsv(tables: Tables) -> Iterator[str]:
    """Yields a header and exact cells, without quoting. A missing value is an empty cell."""
    for index, table in enumerate(map(flatten_explanations, iterate_tables(tables))):
        columns = [column.cast(pa.large_string()).fill_null("") for column in table.columns]
        for column in columns:
            if len(invalid_cells := column.filter(pc.match_substring_regex(column, r"[\t\r\n]"))):
                raise InputError(
                    f"TSV cannot represent the tab or line break in {invalid_cells[0].as_py()!r}. "
                    "Use --format=json, or an --output_file in another format."
                )
        if not index:
            yield "\t".join(table.column_names)
        separator = pa.scalar("\t", pa.large_string())
        yield from pc.binary_join_element_wise(*columns, separator).to_pylist()


def format_json(tables: Tables) -> Iterator[str]:
    """Yields one JSON array, with an object on each line. A missing value is null."""
    encode = json.JSONEncoder(ensure_ascii=False).encode
    line, separator = "[", ""
    for table in iterate_tables(tables):
        for row in iterate_rows(widen_floats(table)):
            yield line + separator
            line, separator = encode(row), ","
    yield from (line, "]")


FORMATS: dict[str, Callable[[Tables], Iterator[str]]] = {
    "table": format_table,
    "tsv": format_tsv,
    "json": format_json,
}


def escape_control_characters(text: str) -> str:
    """Escapes control characters and line separators, which a terminal would interpret."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Zl", "Zp")
        else character
        for character in text
    )


def widen_floats(table: pa.Table) -> pa.Table:
    """Casts floats to float64 through their shortest decimal form, so that 0.1 stays 0.1."""
    for index, field in enumerate(table.schema):
        if pa.types.is_floating(field.type):
            table = table.set_column(index, field.name, table[index].cast("string").cast("double"))
    return table


def iterate_rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    """Yields each row as a dictionary, converting one batch at a time."""
    for batch in table.to_batches(_BATCH_SIZE):
        yield from batch.to_pylist()


def _is_numeric(data_type: pa.DataType) -> bool:
    return pa.types.is_floating(data_type) or pa.types.is_integer(data_type)


def _format_cell(value: str | float | int | None) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return str(value)
    return f"{value:.4f}" if isinstance(value, float) else escape_control_characters(value or "")


def _compute_width(text: str) -> int:
    """Returns the width of `text` in terminal columns."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )
