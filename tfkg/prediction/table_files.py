"""Writes predictions to a file, in the format that its suffix names."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from tfkg.errors import InputError
from tfkg.files import StrPath, write_atomically
from tfkg.prediction.formats import (
    FORMATS,
    Tables,
    flatten_explanations,
    iterate_rows,
    iterate_tables,
    widen_floats,
)

EXCEL_MAX_ROWS = 1_048_576
EXCEL_MAX_CELL_LENGTH = 32_767  # In UTF-16 code units.


def write_table(table: Tables, path: StrPath) -> None:
    """Writes a new file atomically.

    Args:
        table: A result of `Predictor`, or the tables of `Predictor.stream_predictions`.
        path: Ends in .xlsx, .parquet, .tsv or .json.

    Raises:
        InputError: `path` exists or has another suffix, or the format cannot hold `table`.
    """
    path = validate_output_path(path)
    with write_atomically(path) as temporary_path:
        _WRITERS[path.suffix.lower()](iterate_tables(table), temporary_path)


def validate_output_path(path: StrPath) -> Path:
    """Returns `path` with `~` expanded, or raises `InputError` if `write_table` would refuse it."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in _WRITERS:
        raise InputError(
            "The output file must end in .xlsx (for spreadsheets), .parquet, .tsv or .json. "
            f"Received: {path}"
        )
    if path.exists(follow_symlinks=False):
        raise InputError(f"{path} exists already. Remove it, or choose another file.")
    return path


def _write_text(format_name: str, tables: Iterator[pa.Table], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in FORMATS[format_name](tables))


def _write_parquet(tables: Iterator[pa.Table], path: Path) -> None:
    from pyarrow import parquet

    first_table = next(tables)
    with parquet.ParquetWriter(path, first_table.schema) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table)


def _iterate_sheet_rows(tables: Iterable[pa.Table]) -> Iterator[dict[str, Any]]:
    row_count = 0
    for table in tables:
        if (row_count := row_count + len(table)) >= EXCEL_MAX_ROWS:
            raise InputError(
                f"The result has at least {row_count:,} rows, and an Excel sheet holds "
                f"{EXCEL_MAX_ROWS - 1:,} below its header. Write a .parquet file instead."
            )
        yield from iterate_rows(widen_floats(table))


def _write_xlsx(tables: Iterator[pa.Table], path: Path) -> None:
    import xlsxwriter

    tables = map(flatten_explanations, tables)
    first_table = next(tables)
    rows = _iterate_sheet_rows(chain([first_table], tables))
    with path.open("wb") as file, xlsxwriter.Workbook(file, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet("predictions")
        # The Text format keeps a label from becoming a date or a formula when its cell is edited.
        text_format = workbook.add_format({"num_format": "@"})
        sheet.write_row(0, 0, first_table.column_names, workbook.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        for row_index, row in enumerate(rows, start=1):
            for column_index, value in enumerate(row.values()):
                if isinstance(value, float) and not math.isfinite(value):
                    value = str(value)
                if not isinstance(value, str):
                    sheet.write(row_index, column_index, value)
                    continue
                _check_cell_length(value)
                if value.startswith("<r>") and value.endswith("</r>"):
                    # `write_string` would emit this as raw rich-text XML.
                    fragments = value[0], value[1], value[2:]
                    sheet.write_rich_string(row_index, column_index, *fragments, text_format)
                else:
                    sheet.write_string(row_index, column_index, value, text_format)


def _check_cell_length(text: str) -> None:
    if (length := len(text.encode("utf-16-le")) // 2) > EXCEL_MAX_CELL_LENGTH:
        raise InputError(
            f"The text that starts with {text[:40]!r} has {length:,} characters, and an Excel cell "
            f"holds {EXCEL_MAX_CELL_LENGTH:,}. Write a .parquet file instead."
        )


_WRITERS: dict[str, Callable[[Iterator[pa.Table], Path], None]] = {
    ".xlsx": _write_xlsx,
    ".parquet": _write_parquet,
    ".tsv": partial(_write_text, "tsv"),
    ".json": partial(_write_text, "json"),
}
