"""TSV and CSV files: detecting the delimiter, and reading the rows."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import mode

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from tfkg.errors import InputError
from tfkg.graph.io.formats import is_gzipped
from tfkg.graph.io.layout import SAMPLE_ROW_COUNT, Block
from tfkg.graph.io.options import TableRequest
from tfkg.graph.io.quoting import ESCAPED_QUOTE, QUOTED_CELL, Quoting, infer_quoting
from tfkg.graph.io.rows import Row, RowReader, count_cells, is_comment, split_header
from tfkg.graph.io.text import TextFile

MAX_LEADING_LINE_COUNT = 1_000_000

_BLOCK_BYTES = 1 << 22
# Makes Arrow read each line as one cell.
_UNUSED_DELIMITER = "\x01"


class DelimitedReader(RowReader):
    """A text table, whose delimiter, quoting and header are detected from its first rows.

    Arrow parses the file for as long as each line is one well-formed row of the usual width.
    From there the `csv` module continues, which is slower, but is strict about quotation marks and
    reports line numbers.
    """

    def __init__(self, path: Path, request: TableRequest, *, skipped_line_count: int = 0) -> None:
        self._request = request
        self._file = TextFile(path, request.options.encoding)
        self._first_line = skipped_line_count + 1
        self._is_padded = False
        self._delimiter, self._quoting, rows = self._detect_dialect()
        # In "a, b, c" the space belongs to the delimiter, or a head would never equal a tail.
        later_cells = [
            cell
            for _, cells in split_header(request, rows)[1]
            for cell in cells[1:]
            if cell and (self._quoting is Quoting.NONE or not {self._delimiter, '"'} & set(cell))
        ]
        self._is_padded = bool(later_cells) and all(cell.startswith(" ") for cell in later_cells)
        if self._is_padded:
            rows = self._sample_rows(self._delimiter)[1]
        super().__init__(request, rows, allows_aliases=self._delimiter == "\t")
        if not self._file.is_utf8:
            self.details.append(f"encoding {self._file.encoding}")
        if self._delimiter in "\t " and self._quoting is not Quoting.NONE:
            self.details.append("quoted")

    def iter_blocks(self) -> Iterable[Block]:
        row_count = 0
        if self._file.is_utf8 and not self._is_padded:
            try:
                for batch, read_fraction in self._iter_arrow_batches():
                    extra_columns = [] if self._has_aliases else batch.columns[self._width :]
                    if any(pc.any(pc.not_equal(cells, "")).as_py() for cells in extra_columns):
                        break
                    row_count += len(batch)
                    yield Block(batch.select(self._indices).columns, read_fraction)
                else:
                    return
            except pa.ArrowInvalid, OSError:
                pass  # The `csv` module either reads what Arrow could not, or reports the line.
        yield from self._iter_row_blocks(row_count)

    def _iter_arrow_batches(self) -> Iterator[tuple[pa.Table, float]]:
        """Yields batches of rows, and raises `pa.ArrowInvalid` at the first irregular one."""
        cell_count = max(mode(len(cells) for _, cells in self._data_rows), max(self._indices) + 1)
        if self._quoting is Quoting.NONE or not self._file.quoted_excerpt:
            for rows, read_fraction in self._split_file(self._delimiter, cell_count):
                if self._quoting is not Quoting.NONE and any(map(_has_quoted_cell, rows.columns)):
                    raise pa.ArrowInvalid("A cell is quoted.")
                yield rows, read_fraction
            return
        # Arrow accepts misplaced quotation marks, so each line is validated before it is parsed.
        cell = f'(?:{QUOTED_CELL}|(?:[^"{self._delimiter}][^{self._delimiter}]*)?)'
        row_pattern = f"^{cell}(?:[{self._delimiter}]{cell})*$"
        for rows, read_fraction in self._split_file(_UNUSED_DELIMITER, 1):
            if pc.match_substring_regex(rows[0], row_pattern).false_count:
                raise pa.ArrowInvalid("A line is not one well-formed row.")
            text = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows[0]), "\n")[0]
            options = _create_arrow_options(self._delimiter, cell_count, quote_char='"')
            yield arrow_csv.read_csv(pa.BufferReader(text.as_buffer()), *options), read_fraction

    def _split_file(self, delimiter: str, width: int) -> Iterator[tuple[pa.RecordBatch, float]]:
        raw_file = pa.OSFile(str(self._file.path))
        size, is_compressed = raw_file.size(), is_gzipped(self._file.path)
        options = _create_arrow_options(delimiter, width, skipped_line_count=self._first_line - 1)
        stream = pa.CompressedInputStream(raw_file, "gzip") if is_compressed else raw_file
        for batch in arrow_csv.open_csv(stream, *options):
            # Arrow reads ahead, so the fraction errs on the side of accepting the file.
            yield batch, 1.0 if raw_file.closed else raw_file.tell() / size

    def _iter_rows(self) -> Iterator[Row]:
        lines = islice(self._file.iter_lines(), self._first_line - 1, None)
        for row in self._parse_rows(lines, self._first_line, self._delimiter, self._quoting):
            self._read_fraction = self._file.read_fraction
            yield row

    def _parse_rows(
        self,
        lines: Iterable[str],
        first_line: int,
        delimiter: str,
        quoting: Quoting,
        *,
        strict: bool = True,
    ) -> Iterator[Row]:
        """Yields the rows of `lines`, omitting empty lines as Arrow does."""
        if quoting is Quoting.NONE:
            for number, line in enumerate(lines, first_line):
                if text := line.rstrip("\r\n"):
                    yield number, text.split(delimiter + " " * self._is_padded)
            return
        if quoting is Quoting.R:
            lines = (ESCAPED_QUOTE.sub('""', line) for line in lines)
        reader = csv.reader(
            lines, delimiter=delimiter, strict=strict, skipinitialspace=self._is_padded
        )
        number = first_line
        try:
            for cells in reader:
                if cells:
                    yield number, cells
                number = first_line + reader.line_num
        except csv.Error as error:
            line = next(islice(self._file.iter_lines(), number - 1, None)).rstrip()
            raise InputError(
                f"{self._format_line(number)}: a quotation mark is misplaced or unclosed "
                f"({error}): {line[:200]!r}. If quotation marks are part of the labels, use "
                '--quoting=none (in Python, quoting="none").'
            ) from None

    def _format_cells(self, cells: list[str]) -> str:
        text = repr(self._delimiter.join(cells)[:200])
        if self._quoting is Quoting.NONE and any('"' in cell for cell in cells):
            return f'{text}. If cells are quoted, use --quoting=csv (in Python, quoting="csv").'
        return text

    def _sample_rows(self, delimiter: str) -> tuple[Quoting, list[Row]]:
        """Returns the quoting and the first non-blank rows, from the last leading comment on."""
        numbered_lines = islice(enumerate(self._file.iter_lines(), 1), self._first_line - 1, None)
        comments: list[Row] = []
        for number, line in numbered_lines:
            cells = line.rstrip("\r\n").split(delimiter)
            if is_comment(self._request, cells):
                comments = [(number, cells)]
            elif count_cells(cells):
                break
            if number > MAX_LEADING_LINE_COUNT:
                raise InputError(
                    f"{self._request.origin} starts with more than the limit of "
                    f"{MAX_LEADING_LINE_COUNT:,} blank lines and comments."
                )
        else:
            return Quoting.NONE, comments
        lines = chain([line], (text for _, text in numbered_lines))
        first_lines = list(islice(lines, SAMPLE_ROW_COUNT))
        quoting = self._choose_quoting(delimiter, first_lines)
        rows = self._parse_rows(chain(first_lines, lines), number, delimiter, quoting, strict=False)
        filled_rows = (row for row in islice(rows, MAX_LEADING_LINE_COUNT) if count_cells(row[1]))
        return quoting, [*comments, *islice(filled_rows, SAMPLE_ROW_COUNT)]

    def _choose_quoting(self, delimiter: str, first_lines: list[str]) -> Quoting:
        if self._request.options.quoting:
            return Quoting(self._request.options.quoting)
        if delimiter not in "\t ":
            return Quoting.CSV
        is_utf8 = self._file.is_utf8
        excerpt = self._file.quoted_excerpt
        if self._file.encoding.startswith("utf-16"):
            excerpt = excerpt.replace("\0", "").removeprefix("\xff\xfe")
        return infer_quoting(delimiter, first_lines, excerpt, is_from_spreadsheet=not is_utf8)

    def _detect_dialect(self) -> tuple[str, Quoting, list[Row]]:
        """Returns the delimiter, the quoting and the first rows."""
        is_csv = ".csv" in self._file.path.name.lower()
        samples: dict[str, tuple[Quoting, list[Row]]] = {}
        for delimiter in ",;\t|" if is_csv else "\t,;|":
            _, rows = samples[delimiter] = self._sample_rows(delimiter)
            is_tsv = not is_csv and delimiter == "\t" and _get_split_fraction(rows) >= 0.5
            header = None if is_tsv else split_header(self._request, rows)[0]
            if is_tsv or len(header or ()) >= min(self._request.min_width, 2):
                return delimiter, *samples[delimiter]

        def rank_delimiter(delimiter: str) -> tuple[bool, float, float]:
            rows = split_header(self._request, samples[delimiter][1])[1]
            widths = range(self._request.min_width, self._request.schema.widths.stop)
            valid_fraction = sum(count_cells(row) in widths for _, row in rows) / max(len(rows), 1)
            split_fraction = _get_split_fraction(rows) if widths.stop > 2 else 0
            return delimiter == "\t" and split_fraction >= 0.9, valid_fraction, split_fraction

        delimiter = max(samples, key=rank_delimiter)
        if self._request.schema.allows_spaces and rank_delimiter(delimiter)[2] < 0.5:
            samples[" "] = self._sample_rows(" ")
            delimiter = " " if _get_split_fraction(samples[" "][1]) > 0.5 else delimiter
        return delimiter, *samples[delimiter]


def _create_arrow_options(
    delimiter: str, width: int, *, quote_char: str | bool = False, skipped_line_count: int = 0
) -> tuple[arrow_csv.ReadOptions, arrow_csv.ParseOptions, arrow_csv.ConvertOptions]:
    names = [str(index) for index in range(width)]
    return (
        arrow_csv.ReadOptions(
            column_names=names, skip_rows=skipped_line_count, block_size=_BLOCK_BYTES
        ),
        arrow_csv.ParseOptions(delimiter=delimiter, quote_char=quote_char),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )


def _has_quoted_cell(cells: pa.Array) -> bool:
    return bool(pc.starts_with(cells, '"').true_count)


def _get_split_fraction(rows: list[Row]) -> float:
    return sum(len(cells) > 1 for _, cells in rows) / max(len(rows), 1)
