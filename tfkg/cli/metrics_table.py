"""Formats metrics as text tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from tfkg.report.metrics_summary import describe_counts, get_summary_rows, get_triples_title

_COLUMNS = {"mr": "MR", "mrr": "MRR", "hits@1": "Hits@1", "hits@3": "Hits@3", "hits@10": "Hits@10"}
_RUN_TITLES = {"model": "This run", "other": "The other run"}


def format_metrics(metrics: dict[str, Any], split: str = "test") -> str:
    """Formats one split's link prediction metrics, and any classification metrics."""
    split_metrics = metrics[split]
    if not split_metrics["ranked"]:
        return " ".join([f"There are no {split} triples to rank.", *describe_counts(split_metrics)])
    lines = _format_table(_format_title(split_metrics, split), get_summary_rows(split_metrics))
    lines += describe_counts(split_metrics)
    if triples := split_metrics.get("triple_classification"):
        lines.append(
            f"Triple classification: accuracy {triples['accuracy']:.3f} against "
            f"{triples['negatives']} negatives; frequency baseline "
            f"{split_metrics['baseline']['triple_classification']['accuracy']:.3f}."
        )
    if classes := metrics.get("entity_classification"):
        caveat = " The classes were among the model's inputs, so this is optimistic."
        lines.append(
            f"Entity classification: MAP {classes['map_per_entity']:.3f} per entity, "
            f"{classes['map_per_class']:.3f} per class.{caveat * classes['classes_were_inputs']}"
        )
    return "\n".join(lines)


def format_comparison(result: dict[str, Any], split: str) -> str:
    """Formats the result of `tfkg.evaluation.compare`."""
    rows = [(name, result[key]["filtered"]) for key, name in _RUN_TITLES.items()]
    low, high = result["interval"]
    lines = [
        *_format_table(_format_title(result, split), rows),
        *describe_counts(result),
        f"\nDifference in MRR: {result['mrr_difference']:+.4f} (95%: {low:+.4f} to {high:+.4f})",
        "\nQueries that one run ranks in its top 100, by their rank in the other run:",
        f"{'':24}" + "".join(f"{rank + '+':>9}" for rank in result["model"]["rescued"]),
    ]
    for key, name in _RUN_TITLES.items():
        lines.append(f"{name:24}" + "".join(f"{n:9,}" for n in result[key]["rescued"].values()))
    for key, name in _RUN_TITLES.items():
        if (hard_negatives := result[key]["hard_negatives"])["pairs"]:
            lines.append(
                f"\n{name} orders {hard_negatives['put_right']:.1%} of the other's "
                f"{hard_negatives['pairs']:,} hard negative pairs correctly.\n"
                f"Its score margin for the true triple: {hard_negatives['edges'][0]:.3g} "
                f"{_format_histogram(hard_negatives['shares'])} {hard_negatives['edges'][-1]:+.3g}"
            )
    return "\n".join(lines)


def format_seed_summary(summary: dict[str, Any], split: str = "test") -> str:
    """Formats the result of `evaluate_seeds` as `mean ± standard deviation`."""
    runs = [result[split] for result in summary["runs"]]
    if not all(run["ranked"] for run in runs):
        return f"There are no {split} triples to rank."
    means, deviations = (get_summary_rows(summary[key][split]) for key in ("mean", "std"))
    rows = [[_format_title(runs[0], split), *_COLUMNS.values()]]
    for (name, mean), (_, std) in zip(means, deviations, strict=True):
        cells = (f"{_format_cell(mean, key)} ± {_format_cell(std, key)}" for key in _COLUMNS)
        rows.append([name, *cells])
    lines = [f"{name:24}" + "".join(f"{cell:>15}" for cell in cells) for name, *cells in rows]
    seeds = ", ".join(map(str, summary["seeds"]))
    lines.append(f"Mean ± sample standard deviation over the seeds {seeds}.")
    if names := summary["differing_options"]:
        lines.append(f"The runs also differ in: {', '.join(names)}.")
    notes = dict.fromkeys(line for run in runs for line in describe_counts(run))
    return "\n".join([*lines, *notes])


def _format_cell(row: Mapping[str, float], key: str) -> str:
    return f"{row[key]:.1f}" if key == "mr" else f"{row[key]:.3f}"


def _format_title(metrics: Mapping[str, Any], split: str) -> str:
    return f"{metrics['ranked']:,} {get_triples_title(split)}"


def _format_table(title: str, rows: Sequence[tuple[str, Mapping[str, float]]]) -> list[str]:
    lines = [f"{title:24}" + "".join(f"{name:>9}" for name in _COLUMNS.values())]
    for name, row in rows:
        lines.append(f"{name:24}" + "".join(f"{_format_cell(row, key):>9}" for key in _COLUMNS))
    return lines


def _format_histogram(frequencies: Sequence[float]) -> str:
    """Draws the bins in one line, with a separator at zero."""
    bars = "".join("▁▂▃▄▅▆▇█"[round(7 * value / max(frequencies))] for value in frequencies)
    return f"{bars[: len(bars) // 2]}|{bars[len(bars) // 2 :]}"
