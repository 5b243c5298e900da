"""Reads tables of queries in blocks: triples with `?` in one column. Imports no TensorFlow."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.graph.io.options import ReadOptions
from tfkg.graph.io.tables import Source, open_table
from tfkg.graph.names import resolve_ids
from tfkg.graph.vocabulary import to_string_array

PLACEHOLDER = "?"
HEAD_COLUMN, RELATION_COLUMN, TAIL_COLUMN = range(3)


class QueryBlock(NamedTuple):
    """Consecutive queries.

    Attributes:
        rows: The columns `query`, which is a row's index in the input, `head`, `relation` and
            `tail` as they were given, and `known`.
        ids: int32 `[n, 3]`. They are valid where `known`, except in the target column.
        targets: `[n]`, the column of each row's placeholder.
    """

    rows: pa.Table
    ids: np.ndarray
    targets: np.ndarray


class QueryTable:
    """A table of queries, which is validated whole and then read again, in bounded memory.

    Args:
        source: A file, a DataFrame or a list of triples.
        graph: Gives the labels and names.
        **reading_options: As for `read_triples`.

    Raises:
        InputError: A row does not have exactly one placeholder, or the columns are misordered.
    """

    def __init__(self, source: Source, graph: Graph, **reading_options: Any) -> None:
        self._table = open_table(source, "triples", ReadOptions(**reading_options))
        self._graph, self.row_count = graph, 0
        for rows in self._iter_rows():
            is_invalid = pa.array(_find_placeholders(rows).sum(axis=1) != 1)
            problem = f"a query must have {PLACEHOLDER} in exactly one column"
            self._table.raise_on_invalid_row(is_invalid, rows, problem, self.row_count)
            if not self.row_count and self._table.is_positional:
                self._check_column_order(rows)
            self.row_count += len(rows)

    def iter_blocks(self, block_size: int) -> Iterator[QueryBlock]:
        """Yields all queries in order, at most `block_size` at a time."""
        row_count = 0
        for rows in self._iter_rows():
            # Each call hashes the vocabulary, so heads and tails are resolved together.
            ends = pa.chunked_array([*rows["head"].chunks, *rows["tail"].chunks])
            heads, tails = np.split(resolve_ids(self._graph.entities, ends), 2)
            relations = resolve_ids(self._graph.relations, rows["relation"])
            ids, is_target = np.stack([heads, relations, tails], axis=1), _find_placeholders(rows)
            rows = rows.add_column(0, "query", pa.array(row_count + np.arange(len(rows))))
            rows = rows.append_column("known", pa.array(((ids >= 0) | is_target).all(axis=1)))
            for start in range(0, len(rows), block_size):
                part = slice(start, start + block_size)
                yield QueryBlock(rows[part], ids[part], is_target[part].argmax(axis=1))
            row_count += len(rows)

    def _iter_rows(self) -> Iterator[pa.Table]:
        names = list(self._table.names)
        for batch, _ in self._table.iter_batches():
            if len(batch):
                yield pa.table([to_string_array(batch[name]) for name in names], names=names)

    def _check_column_order(self, rows: pa.Table) -> None:
        is_open = _find_placeholders(rows)[:, RELATION_COLUMN]
        counts = [np.sum(resolve_ids(self._graph.relations, cells) >= 0) for cells in rows.columns]
        if counts[RELATION_COLUMN]:
            return
        for index, columns in (HEAD_COLUMN, "2,1,3"), (TAIL_COLUMN, "1,3,2"):
            # With integer labels, the entities of a relation query can look like relations.
            is_entity = resolve_ids(self._graph.entities, rows[index]) >= 0
            if counts[index] and not (is_open.all() and is_entity.any()):
                raise InputError(
                    f"{self._table.origin} has relations in column {index + 1}, and none in column "
                    f"2. To read it so, use --columns={columns} (in Python, columns={columns!r})."
                )


def _find_placeholders(rows: pa.Table) -> np.ndarray:
    """Returns boolean `[n, 3]`."""
    cells = (pc.utf8_trim_whitespace(column) for column in rows.columns)
    return np.stack([pc.equal(column, PLACEHOLDER).to_numpy() for column in cells], axis=1)
