"""OpenKE's directories: numbered labels, and triples of those numbers as head, tail, relation."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tfkg.errors import InputError
from tfkg.graph.io.columns import TableSchema
from tfkg.graph.io.formats import require_file
from tfkg.graph.io.options import ReadOptions, TableRequest
from tfkg.graph.io.tables import Table, create_table, open_file
from tfkg.graph.io.text import TextFile
from tfkg.graph.vocabulary import Vocabulary

SPLIT_FILES = {"triples": "train2id.txt", "valid": "valid2id.txt", "test": "test2id.txt"}
ENTITY_FILE, RELATION_FILE = LABEL_FILES = "entity2id.txt", "relation2id.txt"

_NUMBERED_LABELS = TableSchema({"label": "entity relation", "number": "id"}, allows_spaces=True)
_NUMBERED_TRIPLES = TableSchema(
    {"head": "head", "tail": "tail", "relation": "relation"}, allows_spaces=True
)


def read_openke(
    directory: Path, files: Mapping[str, Path], options: ReadOptions
) -> dict[str, Table]:
    """Returns the labeled triples of `files`, by table name, using the directory's label files."""
    entities, relations = (_read_labels(directory / name, options) for name in LABEL_FILES)
    labels = {"head": entities, "relation": relations, "tail": entities}
    tables = {}
    for table_name, path in files.items():
        table, rows = _read_counted_rows(path, _NUMBERED_TRIPLES, options)
        columns = {}
        for name, numbered_labels in labels.items():
            indices = pc.index_in(rows[name], numbered_labels["number"].combine_chunks())
            problem = f"the {name}'s number is not in {LABEL_FILES[name == 'relation']}"
            table.raise_on_invalid_row(pc.is_null(indices), rows, problem)
            columns[name] = numbered_labels["label"].take(indices)
        labeled_table = create_table(str(path), pa.table(columns))
        tables[table_name] = replace(
            labeled_table, description="head=1, relation=3, tail=2, OpenKE"
        )
    return tables


def read_row_count(path: Path, options: ReadOptions) -> int | None:
    """Returns the number on the first line, which says how many rows follow, if there is one."""
    require_file(path)
    text = next(TextFile(path, options.encoding).iter_lines(), "").strip()
    return int(text) if text.isdecimal() and len(text) < 20 else None


def count_relations(directory: Path, options: ReadOptions) -> int:
    """Returns an upper bound of the number of relations in the directory's relation2id.txt."""
    path = directory / RELATION_FILE
    return read_row_count(path, options) or sum(
        1 for _ in TextFile(path, options.encoding).iter_lines()
    )


def _read_labels(path: Path, options: ReadOptions) -> pa.Table:
    table, rows = _read_counted_rows(path, _NUMBERED_LABELS, options)
    for name in _NUMBERED_LABELS.names:
        first_indices = Vocabulary(rows[name]).get_ids(rows[name])
        is_repeated = pc.not_equal(first_indices, pa.arange(0, len(rows)))
        table.raise_on_invalid_row(is_repeated, rows, f"the {name} is repeated")
    return rows


def _read_counted_rows(
    path: Path, schema: TableSchema, options: ReadOptions
) -> tuple[Table, pa.Table]:
    row_count = read_row_count(path, options)
    request = TableRequest(path.stem, str(path), schema, options)
    table = open_file(path, request, skipped_line_count=int(row_count is not None))
    rows = table.read()
    if row_count not in (None, len(rows)):
        raise InputError(f"{path}, line 1: announces {row_count} rows, but {len(rows)} follow.")
    return table, rows
