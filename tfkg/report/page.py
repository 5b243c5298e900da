"""Collects the report's data and renders its template."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from tfkg.files import write_atomically
from tfkg.graph import Graph
from tfkg.graph.slots import build_queries
from tfkg.inference.calibration import Calibration
from tfkg.inference.conversion import ScorerLike, to_scorer
from tfkg.prediction.explanations import describe_rules
from tfkg.prediction.formats import escape_control_characters
from tfkg.prediction.samples import sample_predictions, sample_queries
from tfkg.report import charts
from tfkg.report.entity_map import compute_entity_map
from tfkg.report.metrics_summary import describe_counts, get_summary_rows, get_triples_title

_SAMPLE_COUNT = 6
_RULES_PER_RELATION, _MAX_LISTED_RULES = 3, 6000
_MAX_CHARTED_RELATIONS, _MAX_LISTED_RELATIONS = 15, 2000


class Report:
    """The report on one split. It keeps no model, so it can be written after a refit.

    Args:
        metrics: What `evaluate` returned for the model and that split.

    Attributes:
        samples: Predictions for a few queries of different relations.
    """

    def __init__(
        self,
        model: ScorerLike,
        graph: Graph,
        calibration: Calibration,
        metrics: Mapping[str, Any],
        *,
        split: str = "test",
    ) -> None:
        self._graph, self._metrics, self._split = graph, metrics, split
        worst_queries, sampled_queries = (
            metrics.get("worst_misses", []),
            sample_queries(graph, _SAMPLE_COUNT),
        )
        queries = np.concatenate(
            [sampled_queries, *(self._encode_query(worst_query) for worst_query in worst_queries)]
        )
        predictions = sample_predictions(model, graph, calibration, queries)
        self.samples = predictions[: len(sampled_queries)]
        self._worst_queries = list(
            zip(predictions[len(sampled_queries) :], worst_queries, strict=True)
        )
        rules = to_scorer(model, graph).get_best_rules(_RULES_PER_RELATION)
        self._rules = describe_rules(graph, rules)[:_MAX_LISTED_RULES] if rules else []
        self._entity_map = compute_entity_map(model, graph)

    def write(self, path: Path, *, title: str, run: Mapping[str, Any], recipe: str) -> None:
        """Writes the page. `run` is what `metrics.json` holds, and `recipe` the run's flags."""
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("tfkg.report", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters["escape_controls"] = escape_control_characters
        list_metrics = self._metrics.get("list_probabilities")
        page = templates.get_template("report.html").render(
            title=title,
            run=run,
            recipe=recipe,
            triples_title=get_triples_title(self._split),
            count_notes=describe_counts(self._metrics),
            metrics=self._metrics,
            summary=self._graph.summary(),
            samples=self.samples,
            rules=self._rules,
            worst_queries=self._worst_queries,
            curves=charts.plot_learning_curves(run["stages"]),
            reliability_chart=list_metrics and charts.plot_reliability(list_metrics),
            entity_map=self._entity_map and charts.plot_entity_map(self._entity_map),
            **self._plot_breakdowns() if self._metrics["ranked"] else {},
        )
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(page, encoding="utf-8", errors="replace")

    def _plot_breakdowns(self) -> dict[str, Any]:
        breakdowns, relations = self._metrics["breakdowns"], self._graph.relations
        names = relations.get_names(relations.get_ids(breakdowns["relation"]))
        relation_rows = sorted(
            zip(names, breakdowns["relation"].values(), strict=True),
            key=lambda row: -row[1]["triples"],
        )
        return {
            "rows": get_summary_rows(self._metrics),
            "relations": relation_rows[:_MAX_LISTED_RELATIONS],
            "by_relation": charts.plot_breakdown(relation_rows[:_MAX_CHARTED_RELATIONS], width=11),
            "by_frequency": charts.plot_breakdown(list(breakdowns["frequency"].items())),
            "by_degree": charts.plot_breakdown(list(breakdowns["degree"].items())),
            "by_category": charts.plot_breakdown(list(breakdowns["category"].items())),
        }

    def _encode_query(self, worst_query: Mapping[str, Any]) -> np.ndarray:
        head, tail = self._graph.entities.get_ids([worst_query["head"], worst_query["tail"]])
        triple = np.array([[head, *self._graph.relations.get_ids([worst_query["relation"]]), tail]])
        return build_queries(triple, int(worst_query["asked"] == "tail"))
