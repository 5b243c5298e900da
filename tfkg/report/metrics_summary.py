"""The rows of metrics, and the notes on them, that the commands and the report both show."""

from collections.abc import Mapping
from typing import Any

_CANDIDATE_SET_PATHS = [
    ("Among the candidates", "raw"),
    ("  heads", "head raw"),
    ("  tails", "tail raw"),
    ("  embedding alone", "embedding raw"),
    ("  frequency baseline", "baseline raw"),
]
_COUNT_NOTES = {
    "in_validation": "Ranked triples of the validation split, which chose the weights: {:,}.",
    "unknown_negatives": "Negatives with an unknown label, whose absence improves ranks: {:,}.",
    "known_triple_negatives": "Negatives that form a known triple, ranked as given: {:,}.",
}


def get_summary_rows(metrics: Mapping[str, Any]) -> list[tuple[str, Mapping[str, float]]]:
    """Returns `(name, metrics)` for each setting of a split. Sub-rows have indented names."""
    mirrored_fraction = metrics.get("mirrored", {}).get("fraction", 0)
    paths = [
        ("Entities, filtered", "filtered"),
        ("  heads", "head filtered"),
        ("  tails", "tail filtered"),
        ("  own type first (TCE)", "tce filtered"),
        ("  embedding alone", "embedding filtered"),
        ("  frequency baseline", "baseline filtered"),
        (f"  without {mirrored_fraction:.1%} mirrored", "mirrored filtered_without"),
        ("Entities, raw", "raw"),
        ("  frequency baseline", "baseline raw"),
        ("Relations, filtered", "relation filtered"),
        ("  frequency baseline", "baseline relation filtered"),
        ("Relations, raw", "relation raw"),
        ("  frequency baseline", "baseline relation raw"),
    ]
    if "filtered" not in metrics:
        paths = _CANDIDATE_SET_PATHS
    rows = []
    for name, path in paths:
        row = metrics
        for key in path.split():
            row = row.get(key, {})
        rows += [(name, row)] if row else []
    return rows


def describe_counts(metrics: Mapping[str, Any]) -> list[str]:
    """Returns a sentence for each restriction of an evaluation, and each kind of doubtful row."""
    lines = []
    if labels := metrics.get("relations"):
        lines.append(f"Only these relations: {', '.join(map(repr, labels))}.")
    if reasons := metrics.get("skipped_by_reason"):
        counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())
        lines.append(f"Rows not ranked: {counts}.")
    return lines + [
        note.format(metrics[key]) for key, note in _COUNT_NOTES.items() if metrics.get(key)
    ]


def get_triples_title(key: str) -> str:
    """Returns the name of the triples whose metrics `evaluate_run` gives under `key`."""
    return "given triples" if key in ("triples", "candidate_sets") else f"{key} triples"
