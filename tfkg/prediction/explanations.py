"""Explanations by label and by name, as table columns and as sentences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfkg.graph import Graph
from tfkg.graph.slots import TAIL
from tfkg.inference.explanation import CONTRIBUTION_NAMES, Explanation, RuleTable

_DECIMALS = 4
PATH_TYPE = pa.struct(
    {"triples": pa.list_(pa.list_(pa.string())), "confidence": pa.float64(), "support": pa.int64()}
)
EXPLANATION_FIELDS = {
    "paths": pa.list_(PATH_TYPE),
    "contributions": pa.struct(dict.fromkeys(CONTRIBUTION_NAMES, pa.float64())),
    "explanation": pa.list_(pa.string()),
}


def build_explanation_columns(
    graph: Graph, anchors: np.ndarray, explanation: Explanation, *, mask: np.ndarray | None = None
) -> dict[str, pa.Array]:
    """Returns the columns of `EXPLANATION_FIELDS`.

    Args:
        graph: Gives the labels and names.
        anchors: `[n]`, the entity that each row's paths start from.
        explanation: The evidence for `n` answers.
        mask: Boolean `[n]`, true for the rows to leave null.
    """
    rows = [Explanation(*row) for row in zip(*map(np.asarray, explanation), strict=True)]
    contributions = [
        dict(zip(CONTRIBUTION_NAMES, map(_round_value, row.contributions), strict=True))
        if row.is_reranked
        else None
        for row in rows
    ]
    lines = [describe_evidence(graph, *pair) for pair in zip(anchors, rows, strict=True)]
    columns = [label_paths(graph, row) for row in rows], contributions, lines
    return {
        name: pa.array(values, data_type, mask=mask)
        for (name, data_type), values in zip(EXPLANATION_FIELDS.items(), columns, strict=True)
    }


def describe_evidence(graph: Graph, anchor: int, row: Explanation) -> list[str]:
    """Returns a line for each path of a row of `Explanation`, and one for its contributions."""
    lines = describe_paths(graph, anchor, row) or ["No path supports it."]
    if not row.is_reranked:
        return [*lines, "The score is the embedding's alone: the answer was not reranked."]
    parts = zip(CONTRIBUTION_NAMES, row.contributions, strict=True)
    return [
        *lines,
        "Log-odds: " + ", ".join(f"{name} {value:+.1f}" for name, value in parts if value),
    ]


def describe_paths(graph: Graph, anchor: int, row: Explanation) -> list[str]:
    """Returns a line for each path of a row of `Explanation`."""
    return [
        f"{format_path(graph, anchor, triples)}  (confidence {confidence:.2f}, support {support:,})"
        for triples, confidence, support in _get_paths(row)
    ]


def format_path(graph: Graph, anchor: int, triples: np.ndarray) -> str:
    """Formats `[n, 3]` triples that lead from `anchor`, by name."""
    entities, slots = [anchor], []
    for head, relation, tail in triples:
        is_forward = head == entities[-1]
        entities.append(tail if is_forward else head)
        slots.append(2 * relation + is_forward)
    return format_route(graph, graph.entities.get_names(np.array(entities)), slots)


def describe_rules(graph: Graph, rules: RuleTable) -> list[tuple[str, str, float, int]]:
    """Returns each rule's relation by name, body from X to Y, confidence and support."""
    rows = []
    for relation, body, confidence, support in zip(*rules, strict=True):
        slots = body[body >= 0]
        route = format_route(graph, ["X", *"ABC"[: len(slots) - 1], "Y"], slots)
        rows.append((str(graph.relations.names[relation]), route, float(confidence), int(support)))
    return rows


def format_route(graph: Graph, names: Sequence[str], slots: Sequence[int] | np.ndarray) -> str:
    """Joins names with arrows that point from each triple's head to its tail."""
    route = names[0]
    for name, slot in zip(names[1:], slots, strict=True):
        relation = graph.relations.names[slot // 2]
        route += f" -[{relation}]-> {name}" if slot % 2 == TAIL else f" <-[{relation}]- {name}"
    return route


def _get_paths(row: Explanation) -> list[tuple[np.ndarray, float, int]]:
    paths = zip(row.triples, row.confidences, row.supports, strict=True)
    return [(triples[triples[:, 0] >= 0], *rule) for triples, *rule in paths if rule[1]]


def label_paths(graph: Graph, row: Explanation) -> list[dict[str, Any]]:
    """Returns the paths of a row of `Explanation` as values of `PATH_TYPE`."""
    vocabularies = graph.entities, graph.relations, graph.entities
    return [
        {
            "triples": [
                [
                    each.labels[index].as_py()
                    for each, index in zip(vocabularies, triple, strict=True)
                ]
                for triple in triples
            ],
            "confidence": _round_value(confidence),
            "support": int(support),
        }
        for triples, confidence, support in _get_paths(row)
    ]


def _round_value(value: float) -> float:
    return round(float(value), _DECIMALS)
