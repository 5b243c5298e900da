"""Rewrites the papers' tables in `docs/results.md` from run directories.

python -m benchmarks.tables --runs_dir=DIR [--train=PATTERN] [--manual_dir=DIR]
"""

import functools
import operator
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from absl import flags

from benchmarks.rows import TABLES, Row, Table
from tfkg.cli import command, source_flags
from tfkg.errors import InputError
from tfkg.files import read_json, write_atomically

ROOT = Path(__file__).parents[1]

RUNS_DIR = flags.DEFINE_string("runs_dir", None, "The directory of run directories. Required.")
TRAIN = flags.DEFINE_string("train", None, "First train the flagfiles that match this pattern.")


def format_table(table: Table, runs_dir: Path, current_table: str) -> str:
    """Returns the table. A row without a finished run keeps its line from `current_table`."""
    lines = [
        _format_line(
            "Model, recipe", "Flagfile in `configs/`", *(c.title for c in table.columns), "Time"
        ),
        _format_line("---", "---", *["--:"] * (len(table.columns) + 1)),
    ]
    missing = []
    for row in table.rows:
        flagfile, path = f"`{row.flagfile}`", runs_dir / row.run_name / "metrics.json"
        if path.exists():
            lines.append(
                _format_line(row.title, flagfile, *_format_cells(table, row, read_json(path)))
            )
        elif line := re.search(rf".*\| {re.escape(flagfile)} \|.*\n", current_table):
            lines.append(line[0])
        else:
            missing.append(flagfile)
    return "".join(lines) + (f"\nNot yet run: {', '.join(missing)}.\n" if missing else "")


def _format_cells(table: Table, row: Row, metrics: dict[str, Any]) -> list[str]:
    published_values = row.published or (None,) * len(table.columns)
    cells = [
        f"{factor * functools.reduce(operator.getitem, keys.split(), metrics):.{decimals}f}"
        + ("" if paper is None else f" ({paper:.{decimals}f})")
        for (_, keys, factor, decimals), paper in zip(table.columns, published_values, strict=True)
    ]
    return [*cells, f"{metrics['train_seconds']:.0f} s"]


def _format_line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |\n"


def update_tables(page: str, runs_dir: Path) -> str:
    """Replaces the text between `<!-- NAME -->` and `<!-- end -->`."""

    def replace_block(match: re.Match[str]) -> str:
        return (
            f"<!-- {match[1]} -->\n{format_table(TABLES[match[1]], runs_dir, match[2])}<!-- end -->"
        )

    return re.sub(r"<!-- (\w+) -->\n(.*?)<!-- end -->", replace_block, page, flags=re.DOTALL)


def train_row(row: Row, runs_dir: Path) -> None:
    """Trains or resumes the run of `row`. A finished run returns immediately."""
    overrides = {"flagfile": ROOT / "configs" / row.flagfile, "run_dir": runs_dir / row.run_name}
    overrides |= {
        flag.name: flag.value for flag in (source_flags.DATA_DIR, source_flags.MANUAL_DIR)
    }
    arguments = [f"--{name}={value}" for name, value in overrides.items() if value]
    subprocess.run([sys.executable, "-m", "tfkg.train", *arguments], check=True)


def main() -> None:
    if not RUNS_DIR.value:
        raise InputError("--runs_dir=DIR is required.")
    runs_dir, page = Path(RUNS_DIR.value).expanduser(), ROOT / "docs" / "results.md"
    for row in {row.run_name: row for table in TABLES.values() for row in table.rows}.values():
        if TRAIN.value is not None and re.search(TRAIN.value, row.flagfile):
            train_row(row, runs_dir)
    if not any(runs_dir.glob("*/metrics.json")):
        raise InputError(f"{runs_dir} holds no finished run.")
    with write_atomically(page) as temporary_path:
        temporary_path.write_text(update_tables(page.read_text("utf-8"), runs_dir), "utf-8")


if __name__ == "__main__":
    command.run(main)
