"""What text files and worksheets share: finding the header, and validating rows of cells."""

import abc
import re
import string
from collections.abc import Iterable, Iterator
from itertools import batched, islice
from statistics import mode

import pyarrow as pa

from tfkg.errors import EmptyTableError, InputError
from tfkg.graph.io import columns
from tfkg.graph.io.columns import NODES, TRIPLES
from tfkg.graph.io.layout import Block, find_selected_index, resolve_layout
from tfkg.graph.io.options import NO_COLUMN, TableRequest
from tfkg.graph.io.suggestions import Sample, is_number
from tfkg.graph.io.truth import TRUTH

_BLOCK_ROW_COUNT = 1 << 15
_MAX_TITLE_ROW_COUNT = 10

# The number of a row's first line, and its cells.
type Row = tuple[int, list[str]]


class RowReader(abc.ABC):
    """A `layout.Reader` for formats in which the header is an optional row like any other.

    Args:
        request: The table to read.
        rows: The first non-blank rows.
        allows_aliases: Whether the format can hold lists of aliases as extra cells.
    """

    _row_unit = "line"

    def __init__(self, request: TableRequest, rows: list[Row], *, allows_aliases: bool) -> None:
        self._request = request
        self._read_fraction = 0.0
        self.details: list[str] = []
        schema = request.schema
        header, rows = split_header(request, rows)
        if not rows:
            raise EmptyTableError(
                f"{request.origin} is empty: it has no rows of {', '.join(schema.names)}."
            )
        self._first_line = rows[0][0]
        self._data_rows = rows
        is_text_table = "text" in schema.names and (schema.allows_aliases or request.selection)
        self._has_aliases = bool(allows_aliases and is_text_table and header is None)
        self._width = len(header) if header else self._infer_width(rows)
        cells_by_column = [
            [cells[index].strip() if index < len(cells) else "" for _, cells in rows]
            for index in range(self._width)
        ]
        self.layout = resolve_layout(request, Sample(header, cells_by_column))
        self._indices = list(self.layout.indices.values())
        # Trailing cells that may be empty may also be absent.
        self._min_cell_count = 1 + max(
            index
            for name, index in self.layout.indices.items()
            if name not in (*schema.nullable, TRUTH)
        )
        for row in rows:
            self._select_cells(row)

    def iter_blocks(self) -> Iterable[Block]:
        return self._iter_row_blocks(0)

    def format_location(self, row_index: int) -> str:
        rows = (row for row in self._iter_rows() if count_cells(self._select_cells(row)))
        return self._format_line(next(islice(rows, row_index, None))[0])

    @abc.abstractmethod
    def _iter_rows(self) -> Iterator[Row]:
        """Yields the rows from `_first_line` on, and updates `_read_fraction`."""

    def _format_cells(self, cells: list[str]) -> str:
        return repr(tuple(cells))[:200]

    def _format_line(self, line: int) -> str:
        return f"{self._request.origin}, {self._row_unit} {line}"

    def _iter_row_blocks(self, start_index: int) -> Iterator[Block]:
        rows = map(self._select_cells, islice(self._iter_rows(), start_index, None))
        for batch in batched(rows, _BLOCK_ROW_COUNT, strict=False):
            arrays = [pa.array(cells, pa.large_string()) for cells in zip(*batch, strict=True)]
            yield Block(arrays, self._read_fraction)

    def _infer_width(self, rows: list[Row]) -> int:
        """Returns the column count of a table without a header."""
        schema = self._request.schema
        counts = [count_cells(cells) for _, cells in rows]
        if self._has_aliases:
            return max(counts) if self._request.selection else min(max(counts), len(schema.names))
        usual_count = mode(counts)
        if usual_count >= self._request.min_width:
            return usual_count
        widest = max(len(cells) for _, cells in rows) if schema.nullable else max(counts)
        return min(widest, schema.widths[0])

    def _select_cells(self, row: Row) -> list[str]:
        """Returns a row's cells in the columns of `layout`."""
        line, cells = row
        if len(cells) != self._width:
            count = count_cells(cells)
            is_too_wide = count > self._width and not self._has_aliases
            if is_too_wide or (count and len(cells) < self._min_cell_count):
                raise InputError(
                    f"{self._format_line(line)}: expected {self._width} columns like the "
                    f"{'header' if self.layout.sample.header else 'other rows'}, found "
                    f"{len(cells)}: {self._format_cells(cells)}"
                )
            cells = cells + [""] * (self._width - len(cells))
        return [cells[index] for index in self._indices]


def count_cells(cells: list[str]) -> int:
    """Counts cells, excluding the empty ones that spreadsheets leave at the end of a row."""
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count


def is_comment(request: TableRequest, cells: list[str]) -> bool:
    """Returns whether a row at the top of a file is a comment. "#tag" can also be a label."""
    is_narrow = cells[0].startswith("#") and count_cells(cells) < request.min_width
    return is_narrow or bool(re.match(r"[#%]( |$)|##", cells[0]))


def split_header(request: TableRequest, rows: list[Row]) -> tuple[list[str] | None, list[Row]]:
    """Separates the header from the data rows, and drops the titles and comments above it.

    Args:
        request: The table to read.
        rows: The first non-blank rows, which start with at most one comment.

    Returns:
        The header cells or None, and the data rows.
    """
    expects_header = request.options.header if request.schema is TRIPLES else None
    start_index = int(bool(rows) and is_comment(request, rows[0][1]))
    for index, (_, cells) in enumerate(rows[:_MAX_TITLE_ROW_COUNT]):
        if expects_header is False:
            break
        below = rows[index + 1 :]
        is_title = sum(bool(cell.strip()) for cell in cells) < request.min_width
        is_forced = expects_header and not is_title and index >= start_index
        if index < start_index and below:
            # The last comment can be the header, as in "# source,target".
            has_same_width = count_cells(cells) == count_cells(below[0][1])
            if not has_same_width or _is_header(request, below[0][1], below[1:]):
                continue
        if is_forced or _is_header(request, cells, below):
            return _align_header(cells, below), below
        if not is_title and not cells[0].startswith("#") and index >= start_index:
            break
    return None, rows[start_index:]


def _is_header(request: TableRequest, cells: list[str], below: list[Row]) -> bool:
    schema = request.schema
    names = [name for name in request.selection or () if not name.isdecimal() and name != NO_COLUMN]
    if names and all(find_selected_index(name, cells) is not None for name in names):
        return True
    if schema is TRIPLES and columns.find_convention(cells):
        return True
    filled_cells = [cell for cell in cells if cell.strip()]
    # A repeated header is reported later, and is no evidence that these cells are labels.
    labels = {cell for _, row in below if not set(filled_cells) <= set(row) for cell in row}
    candidates = columns.find_candidates(schema, cells)
    if schema is NODES:
        return bool(candidates) and len(filled_cells) >= min(
            count_cells(below[0][1]) if below else 1, 2
        )
    if all(name in candidates for name in schema.names[: schema.widths[0]]):
        # "e1 r e2" could be a header or a triple. It is a triple if its labels occur again.
        used_cells = [cells[indices[0]].strip() for indices in candidates.values()]
        max_reuse_count = 0 if any(map(columns.is_abbreviation, used_cells)) else 1
        return sum(cell in labels for cell in used_cells) <= max_reuse_count
    if len(filled_cells) < 2:
        return False
    has_row_index = not cells[0] and len(filled_cells) >= request.min_width and bool(below)
    if has_row_index and [row[0] for _, row in below[:2]] in (["0", "1"], ["1", "2"]):
        return True
    if labels.intersection(filled_cells):
        return False
    if all(map(columns.is_placeholder_name, filled_cells)):
        return len({cell.rstrip(string.digits) for cell in filled_cells}) == 1
    if schema is TRIPLES:
        name_count = sum(_is_distinct_column_name(cell, labels) for cell in filled_cells)
        return name_count >= 2 or _has_word_above_numbers(cells, below)
    return bool(candidates) and len(filled_cells) > schema.widths[-1] and not schema.allows_aliases


def _is_distinct_column_name(cell: str, labels: set[str]) -> bool:
    """Returns whether `cell` is a column name. "node1" is one only above labels unlike "node7"."""
    stem = cell.rstrip(string.digits)
    is_numbered_label = stem != cell and (not labels or any(x.startswith(stem) for x in labels))
    return columns.is_column_name(cell) and not is_numbered_label


def _has_word_above_numbers(cells: list[str], below: list[Row]) -> bool:
    """Returns whether a column is numeric in at least three rows, but not in `cells`."""
    if len(below) < 3 or any(map(is_number, cells)):
        return False
    return any(
        all(index < len(row) and is_number(row[index]) for _, row in below)
        for index, cell in enumerate(cells)
        if cell.strip()
    )


def _align_header(cells: list[str], below: list[Row]) -> list[str]:
    """Trims a header, and adds the cell that R's `write.table` omits above the row names."""
    header = cells[: count_cells(cells)]
    first_cells = {row[0] for _, row in below}
    has_row_names = (
        bool(below)
        and len(first_cells) == len(below)
        and all(len(row) == len(cells) + 1 and row[0].isdecimal() for _, row in below)
        and any(row[-1].strip() for _, row in below)
    )
    return ["", *header] if has_row_names else header
