"""Seeded property-based tests: any input gives a graph or an `InputError`."""

import contextlib
import csv
import gzip
import io

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.graph.table_files import (
    HEADER,
    TRIPLES,
    format_csv,
    format_tsv,
    read_rows,
    write_file,
    write_files,
)
from tfkg.errors import InputError
from tfkg.graph import build_graph, read_additions, read_graph
from tfkg.graph.io.columns import TABLES

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)

WORDS = """head relation tail source target type label id name weight negated subject predicate
object node1 node2 :START_ID(A) :END_ID(B) :TYPE :ID(A) :LABEL _id _labels _start _type _end x_index
y_index V1 V2 Dev Gus visits a|b ['a'] 0 1 -1 1.0 0.5 2 True # #x " "a" "a""b" \\" é /a/[ /x/y"""
cells = st.sampled_from([*WORDS.split(), "", " ", " a", "a,b", "a\nb"])
ragged_rows = st.lists(st.lists(cells, max_size=6), max_size=7)
even_rows = st.integers(1, 5).flatmap(
    lambda width: st.lists(st.lists(cells, min_size=width, max_size=width), min_size=1, max_size=12)
)


@st.composite
def text_files(draw):
    delimiter = draw(st.sampled_from(["\t", ",", ";", " ", ", "]))
    text = draw(st.sampled_from(["\n", "\r\n", "\r"])).join(
        map(delimiter.join, draw(even_rows | ragged_rows))
    )
    return text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))


column_lists = st.lists(st.integers(0, 5) | cells | st.just("none"), max_size=5)
reading_options = st.just({}) | st.fixed_dictionaries(
    {},
    optional={
        "columns": column_lists | st.permutations([1, 2, 3]),
        "edge_relation": st.just("r"),
        "quoting": st.sampled_from(["csv", "none"]),
        "encoding": st.sampled_from(["latin-1", "utf-16", "hex"]),
        "header": st.booleans(),
    },
)


def check_graph_or_input_error(read):
    with contextlib.suppress(InputError):
        graph = read()
        assert graph.triples.min() >= 0
        assert all(label.strip() for label in graph.entities.labels.to_pylist())
        assert f"{len(graph.train):,} train" in graph.summary()


@seeded
@given(
    text_files() | st.binary(max_size=40),
    st.sampled_from(["tsv", "csv", "txt.gz"]),
    reading_options,
)
def test_any_file_of_triples(tmp_path_factory, content, suffix, options):
    path = write_file(tmp_path_factory.getbasetemp() / f"any.{suffix}", content)
    check_graph_or_input_error(lambda: read_graph(path, held_out=0, **options))
    check_graph_or_input_error(lambda: read_additions(build_graph(train=TRIPLES), path, **options))


@seeded
@given(text_files(), st.sampled_from([*TABLES, "nodes"]), st.none() | column_lists)
def test_any_side_table(tmp_path_factory, content, table_name, columns):
    files = {"edges.tsv": format_tsv(TRIPLES), f"{table_name}.txt": content}
    directory = write_files(tmp_path_factory.mktemp("graph"), files)
    selection = None if columns is None else {table_name: columns}
    check_graph_or_input_error(lambda: read_graph(directory, held_out=0, columns=selection))


values = (
    st.none() | st.booleans() | st.integers() | st.floats() | cells | st.lists(cells, max_size=2)
)


@seeded
@given(even_rows, st.lists(st.lists(values, min_size=1, max_size=4), max_size=3), reading_options)
def test_any_table_in_memory(rows, mixed_rows, options):
    for source in (
        pd.DataFrame(rows[1:], columns=rows[0]),
        rows,
        mixed_rows,
        pd.DataFrame([(*row, None, None)[:3] for row in mixed_rows]),
    ):
        check_graph_or_input_error(lambda source=source: build_graph(train=source, **options))
        check_graph_or_input_error(
            lambda source=source: build_graph(train=TRIPLES, entity_types=source)
        )


def serialize_frame(method_name):
    file = io.BytesIO()
    getattr(pd.DataFrame(TRIPLES, columns=HEADER), method_name)(file)
    return file.getvalue()


BINARY_FILES = {
    "t.parquet": serialize_frame("to_parquet"),
    "t.xlsx": serialize_frame("to_excel"),
    "t.tsv.gz": gzip.compress(format_tsv(TRIPLES).encode(), mtime=0),
}


@seeded
@given(st.sampled_from(sorted(BINARY_FILES)), st.integers(0, 999), st.binary(max_size=3))
def test_any_damaged_binary_file(tmp_path_factory, name, position, replacement):
    content = bytearray(BINARY_FILES[name])
    index = position * len(content) // 1000
    content[index : index + 2] = replacement
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(content)
    check_graph_or_input_error(lambda: read_graph(path, held_out=0))


labels = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=6)
labels = (labels | cells).filter(lambda label: label.strip() and not label.startswith(" "))


@seeded
@given(
    st.lists(st.tuples(labels, labels, labels), min_size=1, max_size=8),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_label_survives_csv(tmp_path_factory, rows, quoting):
    header = "subject_id", "predicate_id", "object_id"
    content = format_csv([header, *rows], quoting=quoting)
    assert read_rows(write_file(tmp_path_factory.getbasetemp() / "any.csv", content)) == rows
