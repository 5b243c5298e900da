"""The lines of a text file, with their encoding and quoting."""

import gzip
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import chardet

from tfkg.errors import InputError
from tfkg.graph.io.formats import check_text_signature, is_gzipped, translate_format_errors

MAX_LINE_LENGTH = 1 << 22

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_SCAN_BLOCK_BYTES = 1 << 22
# Plain files are scanned far beyond the size of a spreadsheet. Decompressing twice would be slow.
_MAX_SCANNED_BLOCKS, _MAX_SCANNED_GZIP_BLOCKS = 64, 1
_EXCERPT_BYTES = 1 << 16
_UNDECODED = re.compile("[\0\udc80-\udcff]")
_NON_LATIN_WORD = re.compile(rb"[\x80-\xff]{4}")
_ENCODING_ADVICE = "Save it as UTF-8, or name its encoding with --encoding (`encoding`)."


class TextFile:
    """A text file, optionally gzipped.

    Args:
        path: The file.
        encoding: Its encoding. By default UTF-8, UTF-16 or Windows-1252, as detected.

    Attributes:
        encoding: The given or detected encoding, in lower case.
        quoted_excerpt: The lines from the first quotation mark on, to infer the quoting from.
        read_fraction: The fraction of the file that `iter_lines` has read.
    """

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self.read_fraction = 0.0
        non_ascii_line, quoted_lines = self._scan_lines()
        self.encoding = (encoding or self._detect_encoding(non_ascii_line)).lower()
        self.quoted_excerpt = quoted_lines.decode("latin-1")

    @property
    def is_utf8(self) -> bool:
        return self.encoding in ("utf-8", "utf8", "utf-8-sig")

    def iter_lines(self) -> Iterator[str]:
        """Yields the lines with their line endings."""
        encoding, number = "utf-8-sig" if self.is_utf8 else self.encoding, 0
        with translate_format_errors(self.path, "text"), self.path.open("rb") as raw_file:
            size = max(self.path.stat().st_size, 1)
            stream = gzip.GzipFile(fileobj=raw_file) if is_gzipped(self.path) else raw_file
            with io.TextIOWrapper(stream, encoding, "surrogateescape", newline="") as file:
                try:
                    lines = iter(partial(file.readline, MAX_LINE_LENGTH), "")
                    for number, line in enumerate(lines, 1):
                        if len(line) == MAX_LINE_LENGTH or _UNDECODED.search(line):
                            raise self._create_line_error(number, line)
                        if not number % 1024:
                            self.read_fraction = raw_file.tell() / size
                        yield line
                except UnicodeError as error:
                    raise InputError(
                        f"{self.path}, after line {number}: {error}. {_ENCODING_ADVICE}"
                    ) from None

    def _create_line_error(self, number: int, line: str) -> InputError:
        if len(line) == MAX_LINE_LENGTH:
            problem = f"longer than the limit of {MAX_LINE_LENGTH:,} characters: {line[:40]!a}"
        elif "\0" in line and line.count("\0") < len(line) / 4:
            problem = f"a NUL character, which text must not contain: {line[:80]!a}"
        else:
            found = line[:80].encode(errors="surrogateescape")
            problem = f"not {self.encoding.upper()} text: {found!r}. {_ENCODING_ADVICE}"
        return InputError(f"{self.path}, line {number}: {problem}")

    def _detect_encoding(self, line: bytes) -> str:
        result = chardet.detect(
            line + b"\n", include_encodings=_ENCODINGS, no_match_encoding="utf-8"
        )
        if result["encoding"] == "Windows-1252" and _NON_LATIN_WORD.search(line):
            raise InputError(
                f"{self.path} is not UTF-8, UTF-16 or Windows-1252 text: {line[:80]!r}. "
                f"{_ENCODING_ADVICE}"
            )
        return result["encoding"] or "utf-8"

    def _scan_lines(self) -> tuple[bytes, bytes]:
        """Returns the first non-ASCII line, and the lines from the first quotation mark on."""
        non_ascii_line = quoted_lines = b""
        is_compressed = is_gzipped(self.path)
        with (
            translate_format_errors(self.path, "text"),
            gzip.open(self.path) if is_compressed else self.path.open("rb") as file,
        ):
            blocks = iter(lambda: file.read(_SCAN_BLOCK_BYTES) + file.readline(_EXCERPT_BYTES), b"")
            block_count = _MAX_SCANNED_GZIP_BLOCKS if is_compressed else _MAX_SCANNED_BLOCKS
            for block_index, block in enumerate(islice(blocks, block_count)):
                if not block_index:
                    check_text_signature(self.path, block[:1000].removeprefix(b"\xef\xbb\xbf"))
                if not non_ascii_line and not block.isascii():
                    lines = (line for line in block.splitlines() if not line.isascii())
                    non_ascii_line = next(lines)
                if not quoted_lines and (index := block.find(b'"')) >= 0:
                    start = block.rfind(b"\n", 0, index) + 1
                    end = block.find(b"\n", index + _EXCERPT_BYTES)
                    quoted_lines = block[start : end if end > 0 else None]
                if non_ascii_line and quoted_lines:
                    break
        return non_ascii_line, quoted_lines
