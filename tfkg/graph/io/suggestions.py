"""Errors for tables whose columns are ambiguous, each with a selection to paste.

The heuristics here only word a suggestion. They never decide how a table is read.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from tfkg.errors import InputError
from tfkg.graph.io.columns import TRIPLES, is_attribute_name
from tfkg.graph.io.options import NO_COLUMN, TableRequest

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_MAX_COMPARED_COLUMNS = 30


@dataclass(frozen=True)
class Sample:
    """The start of a table.

    Attributes:
        header: The header cells, or None.
        columns: The stripped cells of the first rows, by column.
    """

    header: list[str] | None
    columns: list[list[str]]

    def get_values(self, index: int) -> set[str]:
        """Returns the distinct non-empty cells of a column."""
        return set(self.columns[index]) - {""}

    def is_numeric(self, index: int) -> bool:
        values = self.get_values(index)
        return bool(values) and all(map(is_number, values))

    def is_decimal(self, index: int) -> bool:
        """Returns whether a column is numeric and has a fractional value."""
        is_fractional = (re.search(r"[.,]\d*[1-9]", cell) for cell in self.columns[index])
        return self.is_numeric(index) and any(is_fractional)

    def describe_columns(self) -> str:
        """Lists the columns by number, with their names or their first cells."""
        cells = self.header or [column[0] if column else "" for column in self.columns]
        listed = ", ".join(f"{number} {cell[:40]!r}" for number, cell in enumerate(cells[:60], 1))
        return f"{'The columns are' if self.header else 'The first row is'}: {listed}."

    def get_references(self, indices: Sequence[int | None]) -> list[str]:
        """Returns each column's name, or its number if the name cannot be used in a selection."""
        names = [name.strip() for name in self.header or []]

        def get_reference(index: int) -> str:
            name = names[index] if names else ""
            is_usable = re.fullmatch(r"(?!\d+$)[^,;\r\n]+", name) and names.count(name) == 1
            return name if is_usable and name != NO_COLUMN else str(index + 1)

        return [NO_COLUMN if index is None else get_reference(index) for index in indices]


def is_number(cell: str) -> bool:
    """Returns whether `cell` is a decimal number."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def create_columns_error(
    request: TableRequest,
    sample: Sample,
    problem: str,
    candidates: Mapping[str, Sequence[int]] | None = None,
) -> InputError:
    """Returns an error that states `problem`, lists the columns and suggests a selection."""
    message = f"{request.origin}: {problem}. {sample.describe_columns()}"
    chosen = {
        name: min(indices, key=lambda index: len(sample.get_values(index)) < 2)
        for name, indices in (candidates or {}).items()
    }
    if len(sample.columns) < min(request.schema.widths[0], 2):
        return InputError(message)
    if request.schema is TRIPLES:
        if "relation" in chosen and len(sample.columns) < 3:
            return InputError(message)
        indices = _suggest_triple_columns(sample, chosen)
    else:
        unused = (index for index in range(len(sample.columns)) if index not in chosen.values())
        required_names = request.schema.names[: request.schema.widths[0]]
        indices = [
            chosen[name]
            if name in chosen
            else next(unused, None)
            if name in required_names
            else None
            for name in request.schema.names
        ]
        if None in indices[: len(required_names)]:
            return InputError(message)
    references = sample.get_references(indices)
    if request.schema is TRIPLES and len(indices) == 2:
        selection = request.format_selection(references, is_edge_list=True)
        return InputError(
            f"{message} No column holds a relation. To read an edge list, select its head and "
            f"tail and name the relation of all edges, as in {selection}."
        )
    return InputError(
        f"{message} Select the columns for {', '.join(request.schema.names)} by name or by "
        f"number, as in {request.format_selection(references)}."
    )


def _suggest_triple_columns(sample: Sample, chosen: Mapping[str, int]) -> list[int | None]:
    """Returns the likely (head, relation, tail) indices, or (head, tail) for an edge list."""
    indices = list(range(min(len(sample.columns), _MAX_COMPARED_COLUMNS)))
    values = [sample.get_values(index) for index in range(len(sample.columns))]

    def is_attribute(index: int) -> bool:
        is_named = sample.header is not None and (
            is_attribute_name(sample.header[index]) or values[index] <= {"1", "0", "-1"}
        )
        return sample.is_decimal(index) or not values[index] or is_named

    def is_row_number(index: int) -> bool:
        cells = sample.columns[index]
        return any(cells == [str(start + row) for row in range(len(cells))] for start in (0, 1))

    def score_ends(pair: tuple[int, int]) -> tuple[float, ...]:
        head, tail = pair
        return (
            (head == chosen.get("head")) + (tail == chosen.get("tail")),
            -(chosen.get("relation") in pair),
            -sum(sample.is_decimal(index) or not values[index] for index in pair),
            # Columns of types or sources also share their values, but have few.
            len(values[head] & values[tail]),
            -sum(is_row_number(index) for index in pair),
            -sum(sample.is_numeric(index) for index in pair),
            min(len(values[head]), len(values[tail])),
        )

    if "head" in chosen and "tail" in chosen:
        head, tail = chosen["head"], chosen["tail"]
    else:
        head, tail = max(combinations(indices, 2), key=score_ends)
    others = [index for index in indices if index not in (head, tail) and not is_attribute(index)]
    relation = chosen.get("relation")
    if relation is None or relation in (head, tail):
        relation = min(
            others,
            key=lambda i: (sample.is_numeric(i), len(values[i]) == 1, len(values[i])),
            default=None,
        )
    return [head, tail] if relation is None else [head, relation, tail]
