"""Excel workbooks."""

import contextlib
import datetime
import warnings
import zipfile
from collections.abc import Iterator
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

from tfkg.errors import InputError
from tfkg.graph.io.budget import MemoryBudget
from tfkg.graph.io.layout import SAMPLE_ROW_COUNT
from tfkg.graph.io.options import MAIN_TABLES, TableRequest
from tfkg.graph.io.rows import Row, RowReader, count_cells, is_comment


class WorkbookReader(RowReader):
    """The worksheet that is named after the table, or else the first visible one with a table."""

    _row_unit = "row"

    def __init__(self, path: Path, request: TableRequest) -> None:
        self._path, self._first_line = path, 1
        names = MAIN_TABLES if request.table_name in MAIN_TABLES else (request.table_name,)
        with self._open_workbook() as workbook:
            sheets = sorted(
                workbook.worksheets,
                key=lambda sheet: (
                    sheet.title.lower() not in names,
                    sheet.sheet_state != "visible",
                ),
            )
            rows: list[Row] = []
            for sheet in sheets:
                self._title = sheet.title
                data_rows = dropwhile(lambda row: _is_note(request, row), self._iter_sheet(sheet))
                rows = list(islice(data_rows, SAMPLE_ROW_COUNT))
                if any(count_cells(cells) >= min(request.min_width, 2) for _, cells in rows):
                    break
        super().__init__(request, rows, allows_aliases=True)
        if len(sheets) > 1:
            self.details.append(f"only sheet {self._title!r} of {len(sheets)}")

    def _iter_rows(self) -> Iterator[Row]:
        with self._open_workbook() as workbook:
            yield from self._iter_sheet(workbook[self._title])

    def _iter_sheet(self, sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # Some writers declare a wrong size.
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            cells = list(map(_format_value, values))
            if number >= self._first_line and count_cells(cells):
                yield number, cells

    @contextlib.contextmanager
    def _open_workbook(self) -> Iterator[Any]:
        import openpyxl

        try:
            with self._path.open("rb") as file:
                expanded_size = sum(member.file_size for member in zipfile.ZipFile(file).filelist)
                MemoryBudget(str(self._path)).check_size(expanded_size)
                with warnings.catch_warnings(action="ignore"):  # They concern styles.
                    workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
                yield workbook
        except InputError:
            raise
        except Exception as error:  # openpyxl raises whatever a damaged part leads to.
            raise InputError(f"{self._path} cannot be read as an Excel workbook: {error}") from None


def _is_note(request: TableRequest, row: Row) -> bool:
    """Returns whether a row is a comment. A cell that is only "#" heads a column of row numbers."""
    return is_comment(request, row[1]) and count_cells(row[1]) < max(request.min_width, 2)


def _format_value(value: object) -> str:
    """Returns a cell as text, with whole numbers as digits and dates in ISO 8601."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case float() if value.is_integer():
            return str(int(value))
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
    return str(value)
