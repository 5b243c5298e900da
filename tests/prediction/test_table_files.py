"""Prediction tables as files, read back with independent readers."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from absl import flags
from absl.testing import flagsaver

from tfkg import predict
from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.prediction.table_files import write_table

LABELS = [
    *("=1+1", "+1", "-2", "@SUM(A1)", "{=A1}", '"unbalanced', "007", "1e5", "SEPT2", "TRUE"),
    *(" padded ", "tab\tand\nbreak", "mailto:a@b.example", "<r><t>x</t></r>", "東京 🙂", "#N/A"),
]


def read_cells(path):
    (sheet,) = openpyxl.load_workbook(path).worksheets
    return list(sheet.iter_rows())


def test_xlsx_has_labels_as_text_and_scores_as_numbers(tmp_path):
    scores = pa.array([None, float("nan"), *[0.1] * (len(LABELS) - 2)], pa.float32())
    table = pa.table({"label": LABELS, "score": scores, "known": [False] * len(LABELS)})
    write_table(table, tmp_path / "out.XLSX")
    header, *rows = read_cells((tmp_path / "out.XLSX").open("rb"))
    labels, scores, booleans = zip(*rows, strict=True)
    assert [cell.value for cell in header] == ["label", "score", "known"]
    assert [cell.value for cell in labels] == LABELS
    assert {(cell.data_type, cell.number_format, cell.hyperlink) for cell in labels} == {
        ("s", "@", None)
    }
    assert [cell.value for cell in scores[:3]] == [None, "nan", 0.1]
    assert {(cell.data_type, cell.value) for cell in booleans} == {("b", False)}


def test_xlsx_escapes_characters_that_xml_cannot_hold(tmp_path):
    labels = ["bell\x07", "return\r", "_x0041_", "\ufffe"]
    write_table(pa.table({"label": labels}), tmp_path / "out.xlsx")
    cells = [cell.value for (cell,) in read_cells(tmp_path / "out.xlsx")[1:]]
    # openpyxl does not decode the `_xHHHH_` escapes of inline strings, which Excel does.
    assert [re.sub("_x([0-9A-F]{4})_", lambda m: chr(int(m[1], 16)), x) for x in cells] == labels


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.zeros(1_048_576), "1,048,576 rows, and an Excel sheet holds 1,048,575"),
        (["short", "🙂" * 16_384], "32,768 characters, and an Excel cell holds 32,767"),
    ],
)
def test_table_beyond_the_limits_of_excel_is_refused(tmp_path, column, message):
    with pytest.raises(InputError, match=message):
        write_table(pa.table({"name": column}), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_parquet_json_and_tsv_keep_exact_values(tmp_path):
    table = pa.table({"label": LABELS, "score": np.arange(len(LABELS), dtype=np.float32)})
    write_table(table, tmp_path / "out.parquet")
    write_table(table, tmp_path / "out.json")
    write_table(table[:1], tmp_path / "out.tsv")
    assert pd.read_parquet(tmp_path / "out.parquet").to_dict("records") == table.to_pylist()
    assert json.loads((tmp_path / "out.json").read_bytes()) == table.to_pylist()
    assert (tmp_path / "out.tsv").read_bytes() == b"label\tscore\n=1+1\t0\n"


def test_existing_file_or_unknown_suffix_is_refused(tmp_path):
    table, path = pa.table({"label": ["a"]}), tmp_path / "out.xlsx"
    path.write_text("annotations")
    with pytest.raises(InputError, match="exists already"):
        write_table(table, path)
    with pytest.raises(InputError, match=r"must end in \.xlsx"):
        write_table(table, tmp_path / "out.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["annotations"]


def test_command_writes_the_rows_that_it_would_print(tmp_path, capsys):
    run_dir = shutil.copytree(Path(__file__).parents[1] / "runs/stored/version_1", tmp_path / "run")
    entity = Graph.load(run_dir / "graph.npz").entities.labels[0].as_py()
    output_file = str(tmp_path / "out.xlsx")

    def run_command(**values):
        flags.FLAGS.mark_as_parsed()
        with flagsaver.flagsaver(run_dir=str(run_dir), similar=entity, k=3, **values):
            predict.main()
        return capsys.readouterr().out

    with pytest.raises(InputError, match="--format=json conflicts with --output_file"):
        run_command(format="json", output_file=output_file)
    assert run_command(output_file=output_file) == ""
    expected = json.loads(run_command(format="json"))
    assert len(expected) == 3
    assert pd.read_excel(output_file).to_dict("records") == expected
