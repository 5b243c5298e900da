"""Every form of a file gives the same graph, and an invalid one is reported with its line."""

import csv
import datetime
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.graph.table_files import (
    HEADER,
    TRIPLES,
    format_csv,
    format_tsv,
    get_labeled_triples,
    read_rows,
    write_file,
)
from tfkg.errors import InputError
from tfkg.graph import build_graph, read_graph, read_triples
from tfkg.graph.io import delimited, text

LABELS = ["007", "7", "1.0", "NA", "null", "nan", 'say "hi"', '"q"', "a,b", "a;b", "é", "#x", "a b"]
ROWS = [
    (LABELS[i], f"rel{(i + j) % 3}", LABELS[(i + j) % 13]) for i in range(13) for j in (1, 2, 5)
]
FRAME = pd.DataFrame(ROWS, columns=HEADER)
CHAIN = "".join(f"a{i}\tknows\ta{i + 1}\n" for i in range(500))


def format_r_table(rows, delimiter, *, has_row_names):
    """Formats rows as R's `write.table` does: all quoted, with backslash escapes."""
    numbered_rows = [(str(number), *row) for number, row in enumerate(rows, 1)]
    return "".join(
        delimiter.join('"' + cell.replace('"', '\\"') + '"' for cell in row) + "\n"
        for row in [HEADER, *(numbered_rows if has_row_names else rows)]
    )


TEXT_FORMS = {
    "plain.tsv": format_tsv(ROWS),
    "plain.tsv.gz": format_tsv(ROWS),
    "windows.txt": "\ufeff" + format_tsv(ROWS, "\r\n"),
    "old_mac.tsv": format_tsv([HEADER, *ROWS], "\r"),
    "no_last_newline.tsv": format_tsv(ROWS).rstrip(),
    "header.tsv": "\ufeff" + format_tsv([("Subject ", "PREDICATE", "object_id"), *ROWS]),
    "title.tsv": "My graph\t\t\n\n\t\t\n" + format_tsv([HEADER, *ROWS]),
    "blank_rows.tsv": f"\n{format_tsv(ROWS[:5])}\n\t\t\n  \n{format_tsv(ROWS[5:])}\n\n",
    "padded.tsv": format_tsv([(*row, "", "") for row in ROWS]),
    "uneven.tsv": format_tsv([(*row, *[""] * (i % 3)) for i, row in enumerate(ROWS)]),
    "reordered.tsv": format_tsv([(t, "x", h, r) for h, r, t in [HEADER, *ROWS]]),
    "plain.csv": format_csv(ROWS),
    "quoted.csv.gz": format_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "semicolon.csv": format_csv(ROWS, delimiter=";"),
    "excel.csv": "sep=;\r\n" + format_csv([HEADER, *ROWS], delimiter=";"),
    "comments.tsv": "# Exported today\n# 39 rows\n" + format_tsv(ROWS),
    "many_comments.tsv": "#key: value\n" * 500 + format_tsv([HEADER, *ROWS]),
    "comments_with_commas.csv": '# by Ann, Bo, and "Cy\n' * 300 + format_csv(ROWS),
    "commented_header.csv": "# Edges\n# " + format_csv((t, h, r) for h, r, t in [HEADER, *ROWS]),
    "tabs.csv": format_tsv(ROWS),
    "pandas_index.csv": FRAME.to_csv(),
    "pandas_numbered_columns.csv": pd.DataFrame(ROWS).to_csv(),
    "pandas.tsv": FRAME.to_csv(sep="\t", index=False),
    "pandas_quote_all.tsv": FRAME.to_csv(sep="\t", index=False, quoting=csv.QUOTE_ALL),
    "r.tsv": format_r_table(ROWS, "\t", has_row_names=False),
    "r_row_names.tsv": format_r_table(ROWS, "\t", has_row_names=True),
    "r_default.txt": format_r_table(ROWS, " ", has_row_names=True),
    "r_default_names.csv": format_csv([("V1", "V2", "V3"), *ROWS]),
    "excel_ansi.csv": format_csv([HEADER, *ROWS]).encode("cp1252"),
    "excel_unicode.txt": format_csv([HEADER, *ROWS], delimiter="\t")
    .replace("a,b", '"a,b"')
    .encode("utf-16"),
}


@pytest.mark.parametrize("name", TEXT_FORMS)
def test_text_forms_give_the_same_graph(tmp_path, name):
    path = write_file(tmp_path / name, TEXT_FORMS[name])
    assert read_rows(path) == ROWS
    assert read_graph(path).fingerprint() == build_graph(triples=ROWS).fingerprint()


def test_typed_tables_give_the_same_graph(tmp_path):
    FRAME.iloc[::-1][["tail", "head", "relation"]].to_parquet(tmp_path / "a.parquet")
    parquet.write_table(pa.table(FRAME).rename_columns(list("xyz")), tmp_path / "b.parquet")
    write_file(tmp_path / "c.parquet.gz", (tmp_path / "b.parquet").read_bytes())
    FRAME.to_parquet(tmp_path / "partitioned", partition_cols=["relation"])
    FRAME.to_excel(tmp_path / "d.xlsx", startrow=2, startcol=1, index=False)
    sources = [
        *tmp_path.iterdir(),
        FRAME,
        FRAME.astype("category"),
        FRAME[["head", "tail", "relation"]].rename(columns={"relation": "verb"}),
        pd.DataFrame(ROWS),
        pa.table(FRAME),
        np.array(ROWS),
        iter(ROWS),
    ]
    expected = build_graph(triples=ROWS).fingerprint()
    assert [build_graph(triples=source).fingerprint() for source in sources] == [expected] * 12


def test_a_workbook_is_read_from_the_sheet_named_after_the_table(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("Edges")
    for row in [HEADER, (1, "built", datetime.date(2020, 3, 1)), (), (2.0, "weighs", 2.5)]:
        sheet.append(row)
    workbook.save(tmp_path / "book.xlsx")
    assert read_rows(tmp_path / "book.xlsx") == [
        ("1", "built", "2020-03-01"),
        ("2", "weighs", "2.5"),
    ]
    summary = build_graph(train=tmp_path / "book.xlsx").summary()
    assert "only sheet 'Edges' of 2" in summary


def test_the_csv_module_resumes_where_arrow_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 256)
    rows = [(f"a{i}", "knows", f"b{i}") for i in range(900)]
    rows[400], rows[700] = ('"a"', "knows", "x,y"), ("two\r\nlines", "knows", "x,y")
    content = f"Title\n\n{format_csv([HEADER, *rows[:300]])}\n,,\n{format_csv(rows[300:])}"
    assert read_rows(write_file(tmp_path / "t.csv", content)) == rows


def test_spaces_are_a_delimiter_only_where_nothing_else_is(tmp_path):
    path = write_file(tmp_path / "t.txt", "a r b\nb r c \n")
    assert read_rows(path) == [tuple("arb"), tuple("brc")]
    with pytest.raises(InputError, match="found 2"):
        read_triples(write_file(path, "New York City\tUSA\n"))


def test_a_space_after_every_delimiter_is_not_part_of_a_label(tmp_path):
    path = write_file(tmp_path / "t.csv", 'a, r, b\nb, r, "c"\n')
    assert read_rows(path) == [tuple("arb"), tuple("brc")]
    assert read_rows(write_file(path, 'a, r,"b,c"\n')) == [("a", "r", "b,c")]
    assert read_rows(write_file(path, "a,r, b\n")) == [("a", "r", " b")]


@pytest.mark.parametrize("label", ['"Heroes"', '"Big" Al', '12" single', '"Paris, Texas"', '"open'])
def test_quotation_marks_in_tsv_labels_are_kept(tmp_path, label):
    rows = [*TRIPLES, (label, "visits", "Dev"), ("Dev", "visits", label)]
    assert read_rows(write_file(tmp_path / "t.tsv", format_tsv(rows))) == rows


def test_quoting_can_be_chosen(tmp_path):
    path = write_file(tmp_path / "t.tsv", 'a\tr\t"b"\nb\tr\tc\n')
    assert read_rows(path, quoting="csv")[0] == ("a", "r", "b")
    write_file(path, '"a"\t"r"\t"b"\n')
    assert read_rows(path, quoting="none") == [('"a"', '"r"', '"b"')]


def test_quoting_and_encoding_are_detected_beyond_the_first_block(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_SCAN_BLOCK_BYTES", 1024)
    path = write_file(tmp_path / "t.tsv", (CHAIN + 'Zoé\tknows\t"6"" nail"\n').encode("cp1252"))
    assert read_rows(path)[-1] == ("Zoé", "knows", '6" nail')


def test_another_encoding_must_be_named(tmp_path):
    rows = [("Москва", "capital of", "Россия")]
    path = write_file(tmp_path / "t.tsv", format_tsv(rows).encode("cp1251"))
    with pytest.raises(InputError, match="--encoding"):
        read_triples(path)
    assert read_rows(path, encoding="cp1251") == rows


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.tsv", "", "is empty"),
        ("t.tsv", "\n\n", "is empty"),
        ("t.tsv", "head\trelation\ttail", "is empty"),
        ("t.tsv", "a\tr\tb\n\nc\td\n", r"line 3: expected 3 columns.*found 2: 'c\\td'"),
        ("t.tsv", CHAIN + "\na\tr\tb\tc\n", "line 502: expected 3 columns.*found 4"),
        ("t.tsv", CHAIN.replace("\n", "\t\n") + "a\tr\tb\tc\n", "line 501: expected 3 columns"),
        ("t.tsv", "\n\t\t\n" + CHAIN + "a\t \tb\n", "line 503: the relation is empty"),
        ("t.tsv", f"é{CHAIN}".encode() + b"caf\xe9\tr\tb\n", r"line 501: not UTF-8 text: b'caf"),
        ("t.tsv", CHAIN.encode("utf-16-le"), "line 1: not UTF-8.*--encoding"),
        ("t.tsv", CHAIN + "x" * 5000 + "\tr\tb\n", "line 501: the head is longer than the limit"),
        ("t.tsv", "x" * 5_000_000, "line 1: longer than the limit"),
        ("t.tsv", 2 * ("head\trelation\ttail\n" + CHAIN), "line 502: the header is repeated"),
        ("t.csv", 'a,r,b\nb,r,"c\nc,r,d\n', "line 2: a quotation mark"),
        ("t.csv", 'a,r,b\n"Big" Al,r,c\n', "line 2: a quotation mark"),
        ("t.csv", "Ana Sol\0,visits,Dev\n", "line 1: a NUL character"),
        ("t.parquet", "a,r,b\n", "cannot be read as Parquet"),
        ("t.xlsx", "a,r,b\n", "cannot be read as an Excel workbook"),
        ("t.obo", "[Term]\nid: X:1\n", "is OBO, which is not read.*TSV, CSV, Parquet"),
        ("t.graphml", "<graphml/>", "is GraphML"),
        ("t.jsonl.gz", '{"subject": "a"}\n', "is JSON"),
        ("t.txt", '[\n {"source": "a", "target": "b"}]', "is JSON"),
        ("t.csv", b"PK\x03\x04\x14\0", "is a ZIP archive"),
        ("t.tsv", b"\x1f\x8b\x08\0", r"contains gzip. Rename it to end in \.gz"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_invalid_file_is_reported_with_its_line(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_graph(write_file(tmp_path / name, content))


def test_a_truncated_gzip_is_refused(tmp_path):
    path = write_file(tmp_path / "t.tsv.gz", CHAIN * 50)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="cannot be read"):
        read_graph(path)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a", "r", "b"), ("a", "r")], "row 2: expected 3 columns"),
        (["abc"], "row 1: expected 3 columns"),
        ([("a", "r", "b"), ("a", None, "b")], "row 2: the relation is empty"),
        (pd.DataFrame({"a": ["x", np.nan], "b": "r", "c": "y"}), "row 2: the head is empty"),
        ([(1.5, "r", "b")], "decimal numbers"),
        ([(2.0**53, "r", "b")], "decimal numbers"),
        ([], "empty"),
    ],
)
def test_an_invalid_table_in_memory_is_reported_with_its_row(rows, message):
    with pytest.raises(InputError, match=message):
        build_graph(train=rows)


def test_whole_numbers_become_their_digits():
    expected = [("1", "r", str(2**70)), ("01", "r", "3")]
    assert read_rows([(1, "r", 2**70), ("01", "r", 3)]) == expected


def test_ids_that_pandas_converted_to_floats_are_never_new_entities(tmp_path):
    frame = pd.DataFrame({"head": [1, 2, 3], "relation": "r", "tail": [2, 1, None]}).dropna()
    assert read_rows(frame) == [("1", "r", "2"), ("2", "r", "1")]
    frame.to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=r"'1\.0' and the entity '1'.*Int64"):
        read_graph(tmp_path / "t.csv")
    versions = build_graph(train=[("tool", "version", "1.0"), ("1", "rank of", "tool")])
    assert versions.notes == {"labels such as 1.0 beside 1, kept as separate entities": 1}


def test_labels_that_look_identical_are_kept_and_counted():
    graph = build_graph(train=[("Zo\u00eb", "r", "Zoe\u0308"), ("a b", "r", "a\u00a0b")])
    assert len(graph.entities) == 4
    assert list(graph.notes.values()) == [2]


def test_a_missing_file_is_reported_before_slow_imports(tmp_path):
    script = """
import sys, tfkg.graph
try:
    tfkg.graph.read_graph(sys.argv[1])
except ValueError as error:
    print(error, {"pandas", "tensorflow"} & set(sys.modules))
"""
    command = [sys.executable, "-c", script, tmp_path / "absent"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.endswith("absent does not exist. set()\n")


@pytest.mark.parametrize(
    "rows",
    [
        [("e1", "r", "e2"), ("e3", "r", "e4")],
        [("Hamlet", "author", "Shakespeare"), ("a", "knows", "b"), ("b", "knows", "c")],
        [("Lwala_(film)", "schema:musicBy", "Jars"), *((f"e{i}", "to", "e0") for i in range(20))],
        [("entity:1", "type", "entity:2"), ("entity:3", "likes", "entity:4")],
        [("node1", "likes", "node2"), ("node3", "knows", "node4")],
        [("node1", "likes", "node2")],
        [("#tag", "on", "post"), ("#other", "on", "post")],
        [("start", "next", "end"), ("end", "next", "stop")],
    ],
)
def test_a_first_triple_that_resembles_a_header_or_comment_is_kept(tmp_path, rows):
    graph = build_graph(train=write_file(tmp_path / "train.tsv", format_tsv(rows)))
    assert get_labeled_triples(graph) == sorted(rows)
