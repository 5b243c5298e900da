"""Parses upstream files into Arrow tables. Their checksums fix their formats."""

import tarfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

type Files = dict[str, Path]
type Tables = dict[str, pa.Table]

TRIPLE_COLUMNS = ("head", "relation", "tail")
SPLITS = ("train", "valid", "test")


def read_tsv(content: bytes, columns: Sequence[str]) -> pa.Table:
    """Parses headerless, unquoted, tab-separated text into columns of strings."""
    return csv.read_csv(
        pa.BufferReader(content),
        csv.ReadOptions(column_names=columns),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
    )


def read_member(archive: Path, name: str) -> bytes:
    """Returns one file of a tar archive."""
    with tarfile.open(archive) as tar:
        member = tar.extractfile(name)
        assert member is not None
        return member.read()


def read_splits(archive: Path, pattern: str = "{}.txt") -> Tables:
    """Returns the three splits of a tar archive whose members are named by `pattern`."""
    return {s: read_tsv(read_member(archive, pattern.format(s)), TRIPLE_COLUMNS) for s in SPLITS}


def build_table(rows: Iterable[Sequence[str]], columns: Sequence[str]) -> pa.Table:
    """Returns a table of the given rows."""
    return pa.table(dict(zip(columns, zip(*rows, strict=True), strict=True)))


def collect_distinct_values(tables: Iterable[pa.Table], *columns: str) -> pa.Array:
    """Returns the values that occur in any of the columns of any of the tables."""
    return pc.unique(pa.chunked_array(c for t in tables for n in columns for c in t[n].chunks))


def filter_rows(table: pa.Table, column: str, values: pa.Array) -> pa.Table:
    """Returns the rows whose `column` is among `values`."""
    return table.filter(pc.is_in(table[column], values))
