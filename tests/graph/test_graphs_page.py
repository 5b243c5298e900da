"""The Python examples of docs/graphs.md."""

import re
from pathlib import Path

from tests.graph.table_files import get_labeled_triples

PAGE = Path(__file__).parents[2] / "docs/graphs.md"


def test_the_examples_run(graph_dir, tmp_path, monkeypatch, capsys):
    (tmp_path / "my_graph").symlink_to(graph_dir)
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        exec(example, namespace)
    assert "first row: ('Hamlet', 'author', 'Shakespeare')" in capsys.readouterr().out
    assert get_labeled_triples(namespace["graph"]) == [("a", "cites", "b"), ("b", "cites", "c")]
