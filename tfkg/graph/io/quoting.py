"""Whether the quotation marks of a tab- or space-separated file are syntax or part of labels."""

import enum
import re
from collections.abc import Sequence

# A cell as CSV writers quote it. The syntax is valid for both `re` and Arrow's RE2.
QUOTED_CELL = '"[^"]*(?:""[^"]*)*"'
# R's `write.table` escapes an inner quotation mark with a backslash.
ESCAPED_QUOTE = re.compile(r'\\"(?![\t\r\n]|$)')

_R_CELL = r'"(?:\\"|""|[^"])*+"|"[^"]*"|[-+.\deE]*|NA|TRUE|FALSE'


class Quoting(enum.Enum):
    NONE = "none"
    CSV = "csv"
    R = "R"


def infer_quoting(
    delimiter: str, first_lines: Sequence[str], excerpt: str, *, is_from_spreadsheet: bool
) -> Quoting:
    """Returns `Quoting.NONE` unless the quotation marks are where a CSV writer puts them.

    Args:
        delimiter: A tab or a space.
        first_lines: The first lines of the file.
        excerpt: The lines from the first quotation mark on.
        is_from_spreadsheet: Whether the writer was Excel, which also quotes cells with commas.
    """
    # R, and pandas with `QUOTE_ALL` or `QUOTE_NONNUMERIC`, quote every string.
    lines = [line.rstrip("\r\n") for line in first_lines if delimiter in line and line[0] != "#"]
    cell = f"(?>(?:{_R_CELL})(?={delimiter}|$))"
    row_pattern = re.compile(f"{cell}(?:{delimiter}{cell})*")
    if any('"' in line for line in lines) and all(map(row_pattern.fullmatch, lines)):
        return Quoting.R
    # By default, pandas quotes exactly the cells that need it.
    cell_pattern = re.compile(f"(?<![^{delimiter}\r\n]){QUOTED_CELL}(?![^{delimiter}\r\n])")
    contents = [found[1:-1] for found in cell_pattern.findall(excerpt)]
    special_characters = f'"{delimiter}\r\n{",;" * is_from_spreadsheet}'
    is_minimal = all(
        any(character in content for character in special_characters)
        # Two stray quotation marks can enclose whole rows.
        and not (delimiter == "\t" and "\t" in content and "\n" in content)
        for content in contents
    )
    has_stray_quotes = '"' in cell_pattern.sub("", excerpt)
    return Quoting.CSV if contents and is_minimal and not has_stray_quotes else Quoting.NONE
