import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from tfkg.errors import InputError
from tfkg.graph import build_graph
from tfkg.runs import evaluate_run, train

ENTITY, RELATION, TYPE = "<script>e()</script>", '"><img src=x> $\\bad{$', "_<b>{{ 7*7 }}&東京"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.sources = set(), "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text

    def get_chart_text(self):
        prefix = "data:image/svg+xml;base64,"
        assert all(source.startswith(prefix) for source in self.sources)
        images = (base64.b64decode(source.removeprefix(prefix)) for source in self.sources)
        return " ".join(text for svg in images for text in ElementTree.fromstring(svg).itertext())


@pytest.mark.filterwarnings("error::UserWarning")
def test_report_shows_metrics_and_escapes_labels(tmp_path):
    labels = [f"{ENTITY}\x07{i}" for i in range(30)]
    triples = [(a, RELATION, b) for i, a in enumerate(labels) for b in labels[i % 7 :: 1 + i % 5]]
    types = [(label, TYPE) for label in labels[::3]]
    graph = build_graph(triples=triples, entity_types=types, held_out=20)
    metrics = train(graph, {"epochs": 3}, tmp_path / "run")
    page = Page(tmp_path / "run/report.html")
    assert "script" not in page.tags
    assert len(page.sources) == 7
    assert "Probability threshold" in page.get_chart_text()
    assert ENTITY in page.text and RELATION in page.text
    assert RELATION in page.get_chart_text() and TYPE in page.get_chart_text()
    for split_metrics in (metrics["test"], metrics["test"]["baseline"]):
        assert f"{split_metrics['filtered']['mrr']:.3f}" in page.text
    assert re.search(r"worst-ranked queries.*\?", page.text, re.S)

    valid = evaluate_run(tmp_path / "run", split="valid", report=tmp_path / "valid.html")["valid"]
    assert f"{valid['filtered']['mrr']:.3f}" in Page(tmp_path / "valid.html").text
    with pytest.raises(InputError, match="exists already"):
        evaluate_run(tmp_path / "run", report=tmp_path / "valid.html")


def test_report_is_written_without_held_out_triples(tmp_path):
    train(build_graph(train=[("a", "r", "b")]), {"epochs": 1}, tmp_path)
    text = Page(tmp_path / "report.html").text
    assert "0 test triples" in text
    assert "Sample predictions" in text
