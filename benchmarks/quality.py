"""Plots MRR against training time on FB15K, beside the peers': `python -m benchmarks.quality`."""

import json
import sys
import tempfile
from pathlib import Path

from absl import flags

from benchmarks import results, run
from benchmarks.workers.protocol import Metrics
from tfkg.cli import command

CURVES_PATH = run.BENCHMARKS_DIR / "quality.json"
PLOT_PATH = run.BENCHMARKS_DIR.parent / "docs" / "images" / "quality.svg"

WORKERS = flags.DEFINE_list("workers", ["tfkg", "biggraph", "pykeen"], "The workers to rerun.")


def compute_min_speedup(tfkg_curve: list[list[float]], peer_curve: list[list[float]]) -> float:
    """Returns the minimum ratio of the peer's time to tfkg's, over the MRRs of `peer_curve`."""
    return min(
        seconds
        / min(
            (tfkg_seconds for tfkg_seconds, tfkg_mrr in tfkg_curve if tfkg_mrr >= mrr),
            default=float("inf"),
        )
        for seconds, mrr in peer_curve
    )


def plot_curves(workers: dict[str, Metrics]) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, metrics in workers.items():
        seconds, mrrs = zip(*metrics["curve"], strict=True)
        axes.plot(seconds, mrrs, "o-", markersize=4, label=results.NAMES.get(name, name))
    axes.set(xscale="log", xlabel="Training time on 2 cores (s)", ylabel="Filtered MRR on FB15K")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tfkg"}):
        figure.savefig(PLOT_PATH, metadata={"Date": None, "Creator": None})


def main() -> None:
    workers = json.loads(CURVES_PATH.read_text())["workers"] if CURVES_PATH.exists() else {}
    with tempfile.TemporaryDirectory() as data:
        run.prepare_data("fb15k", Path(data, "fb15k"))
        for name in WORKERS.value:
            workers[name] = run.run_worker(name, "quality", Path(data, "fb15k"))
            if "error" in workers[name]:
                sys.exit(f"Error: {name} failed; its messages are above.")
            stored = {"version": results.FORMAT_VERSION, "hardware": results.get_hardware()}
            CURVES_PATH.write_text(json.dumps(stored | {"workers": workers}, indent=2) + "\n")
    plot_curves(workers)
    for name in workers.keys() - {"tfkg"} if "tfkg" in workers else ():
        speedup = compute_min_speedup(workers["tfkg"]["curve"], workers[name]["curve"])
        print(
            f"tfkg reaches every MRR of {results.NAMES[name]} at least {speedup:.1f} times as soon."
        )


if __name__ == "__main__":
    flags.adopt_module_key_flags(run)
    command.run(main)
