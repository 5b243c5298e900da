"""The Python example of docs/curation.md."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/curation.md"


def test_the_example_runs(graph_dir, tmp_path, monkeypatch, capsys):
    (tmp_path / "my_graph").symlink_to(graph_dir)
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    exec(example, {})
    facts, types = capsys.readouterr().out.splitlines()
    assert facts.count("'explanation'") == types.count("'probability'") == 3
