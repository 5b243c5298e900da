import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.rows import TABLES

ROOT = Path(__file__).parents[2]
# The only flags that may differ between the rows of one table.
MODEL_FLAGS = {
    *("model", "stc", "encoder", "eta", "type_levels", "matrix_scale", "length_penalty"),
    *("pretrain_epochs", "pretrain_learning_rate"),
    *("concepts", "concept_epochs", "balance", "train_semantics", "topic_weight"),
}


def test_a_table_takes_new_runs_and_keeps_its_other_rows(tmp_path):
    setting = {"mr": 12.4, "hits@10": 0.5}
    metrics = {"train_seconds": 3.2, "test": {"raw": setting, "filtered": setting}}
    (tmp_path / "wn18-kec").mkdir()
    (tmp_path / "wn18-kec" / "metrics.json").write_text(json.dumps(metrics))
    # In a subprocess, because the script defines flags.
    program = (
        "import pathlib, sys; from benchmarks.tables import update_tables; "
        "print(update_tables(sys.argv[1], pathlib.Path(sys.argv[2])))"
    )
    kept, stale = "| KEC, paper | `wn18/paper_kec.cfg` | 1 |", "| KEC, tuned | `wn18/kec.cfg` | 2 |"
    page = f"before\n<!-- kec_wn18 -->\n{stale}\n{kept}\n<!-- end -->\nafter"
    arguments = [sys.executable, "-c", program, page, tmp_path]
    lines = subprocess.check_output(arguments, cwd=ROOT, text=True).splitlines()
    cells = "12 (165) | 12 (154) | 50.0 (81.5) | 50.0 (93.8) | 3 s |"
    assert lines[4:6] == [kept, f"| KEC, tuned | `wn18/kec.cfg` | {cells}"]
    assert lines[7].startswith("Not yet run: ")
    assert lines[7].count(".cfg") == 8
    assert lines[8:] == ["<!-- end -->", "after"]


@pytest.mark.parametrize(
    ("name", "recipe_name"),
    [
        (name, recipe_name)
        for name in sorted(TABLES.keys() - {"baselines"})
        for recipe_name in ([""] if name == "ssp_code" else ["paper", "tuned"])
    ],
)
def test_the_rows_of_a_table_share_a_recipe(name, recipe_name):
    def read_shared_flags(row):
        lines = (ROOT / "configs" / row.flagfile).read_text().splitlines()
        flags = (line[2:] for line in lines if line.startswith("--"))
        return frozenset(flag for flag in flags if flag.partition("=")[0] not in MODEL_FLAGS)

    assert (
        len(
            {read_shared_flags(row) for row in TABLES[name].rows if row.title.endswith(recipe_name)}
        )
        == 1
    )
