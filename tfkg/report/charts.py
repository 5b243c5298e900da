"""The report's charts, as data URLs of SVG images, so that a label is never parsed as markup."""

import base64
import functools
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tfkg.prediction.formats import escape_control_characters
from tfkg.report.entity_map import EntityMap

_BLUE, _GRAY = "#2563a8", "#b8bec7"
_PALETTE = [_BLUE, *(f"C{index}" for index in (1, 2, 3, 4, 5, 6, 8, 9))]  # C7 is gray.
_MAX_LABEL_LENGTH = 48
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tfkg",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def _render_to_data_url(draw: Callable[..., Figure]) -> Callable[..., str]:
    @functools.wraps(draw)
    def render(*arguments: Any, **options: Any) -> str:
        image = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            # The SVG holds text, not glyph paths, so the browser supplies any missing font.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            draw(*arguments, **options).savefig(image, format="svg", metadata={"Date": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"

    return render


@_render_to_data_url
def plot_learning_curves(stages: Mapping[str, Mapping[str, Any]]) -> Figure:
    """Plots each stage's loss and, if it was validated, its validation MRR by epoch."""
    figure = Figure(figsize=(11, 2.6))
    panels = {"loss": "Loss", "val_mrr": "Validation MRR"}
    for axes, (key, title) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for index, (name, stage) in enumerate(stages.items()):
            if points := [(row["epoch"], row[key]) for row in stage["history"] if key in row]:
                marker, color = "o" if len(points) <= 30 else "", _PALETTE[index % len(_PALETTE)]
                axes.plot(*np.transpose(points), marker=marker, ms=3, color=color, label=name)
        axes.set(xlabel="Epoch", ylabel=title, visible=bool(axes.lines))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if len(stages) > 1 and axes.lines:
            axes.legend()
    return figure


@_render_to_data_url
def plot_breakdown(rows: Sequence[tuple[str, Mapping[str, Any]]], *, width: float = 3.6) -> Figure:
    """Plots the MRR of the model and of the baseline for each `(name, metrics)` in `rows`."""
    figure = Figure(figsize=(width, max(2.6, 0.6 + 0.3 * len(rows))))
    axes, positions = figure.subplots(), np.arange(len(rows))
    model_bars = axes.barh(
        positions - 0.14, [row["filtered"]["mrr"] for _, row in rows], 0.48, color=_BLUE
    )
    axes.barh(positions + 0.24, [row["baseline"]["mrr"] for _, row in rows], 0.24, color=_GRAY)
    axes.bar_label(model_bars, fmt="%.2f", padding=3)
    sizes = [row.get("triples") or row["queries"] for _, row in rows]
    labels = [
        f"{_truncate_label(name)} ({size:,})" for (name, _), size in zip(rows, sizes, strict=True)
    ]
    axes.set_yticks(positions, labels)
    axes.set(xlim=(0, 1.12), xticks=[0, 0.5, 1], ylim=(len(rows) - 0.4, -0.6), xlabel="MRR")
    return figure


@_render_to_data_url
def plot_reliability(metrics: Mapping[str, Any]) -> Figure:
    """Plots the result of `evaluate_list_probabilities`: precision by bin, and by threshold."""
    figure = Figure(figsize=(11, 3.4))
    panels = [
        ("reliability", "probability", "Mean probability of a bin", "Precision in the bin"),
        ("precision_by_threshold", "threshold", "Probability threshold", "Precision above it"),
    ]
    for axes, (name, key, x_label, y_label) in zip(figure.subplots(1, 2), panels, strict=True):
        rows = metrics[name]
        x, y = [row[key] for row in rows], [row["precision"] for row in rows]
        axes.plot([0, 1], [0, 1], color=_GRAY, linestyle="--")
        axes.plot(x, y, marker="o", ms=4, color=_BLUE)
        for row, point in zip(rows, zip(x, y, strict=True), strict=True):
            label = f"({row['entries']:,})"
            axes.annotate(label, point, (0, 6), textcoords="offset points", ha="center", size=7)
        axes.set(xlim=(-0.05, 1.05), ylim=(0, 1.1), xlabel=x_label, ylabel=y_label)
    return figure


@_render_to_data_url
def plot_entity_map(entity_map: EntityMap) -> Figure:
    """Plots the points of `entity_map`, colored by type."""
    figure = Figure(figsize=(11, 5))
    axes, (points, type_indices, types) = figure.subplots(), entity_map
    x, y = points.T
    other_marks = axes.scatter(
        x[type_indices < 0],
        y[type_indices < 0],
        s=12,
        linewidths=0,
        color=_GRAY if types else _BLUE,
    )
    marks = [
        axes.scatter(
            x[type_indices == type_index],
            y[type_indices == type_index],
            s=14,
            linewidths=0,
            color=_PALETTE[type_index],
        )
        for type_index in range(len(types))
    ]
    axes.set_axis_off()
    if types:
        labels = [*map(_truncate_label, types), "other"]
        figure.legend([*marks, other_marks], labels, loc="outside right center", markerscale=2)
    return figure


def _truncate_label(label: str) -> str:
    """Keeps the suffix of a long label, which is where paths and URLs differ."""
    text = escape_control_characters(label)
    return text if len(text) <= _MAX_LABEL_LENGTH else "…" + text[1 - _MAX_LABEL_LENGTH :]
