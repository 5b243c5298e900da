"""The flags that select columns, from the refusal that suggests them to a rerun and an update."""

import re

import pytest

from tests.graph.table_files import TRIPLES, format_csv, get_labeled_triples, write_files
from tfkg.graph import Graph


@pytest.mark.slow
def test_suggested_flags_work_and_are_recorded(run_commands, tmp_path):
    (tmp_path / "graph").mkdir()
    header = "x_id", "y_id", "kind"
    files = {
        "graph/edges.csv": format_csv([header, *((h, t, r) for h, r, t in TRIPLES)]),
        "graph/entity_types.csv": "id,job,age\nDev,coach,40\n",
        "new.csv": format_csv([header, ("Ivy", "Dev", "visits")]),
    }
    write_files(tmp_path, files)
    refusal, misuse = run_commands(
        ["datasets --graph=graph", "search --dataset=example --output=o --columns=1,2,3"],
        cwd=tmp_path,
    )
    assert "--columns requires a --graph" in misuse.stderr
    columns = re.search(r"--columns=\S+", refusal.stderr)[0]
    flags = f"--graph=graph {columns} --table_columns=entity_types=id,job --header"
    results = run_commands(
        [
            f"datasets {flags}",
            f"train {flags} --run_dir=run --model=distmult --dim=4 --epochs=1",
            "train --flagfile=run/flags.cfg --run_dir=run",
            f"grow --run_dir=run --additions=new.csv {columns}",
        ],
        cwd=tmp_path,
        preload_tensorflow=True,
    )
    assert [result.returncode for result in results] == [0] * 4, [r.stderr for r in results]
    assert "head=x_id, relation=kind, tail=y_id" in results[0].stdout
    graph = Graph.load(tmp_path / "run/graph.npz")
    assert get_labeled_triples(graph) == sorted([*TRIPLES, ("Ivy", "visits", "Dev")])
    assert graph.types.vocabulary.labels.to_pylist() == ["coach"]
