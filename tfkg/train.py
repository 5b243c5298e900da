"""Trains a model, evaluates it, and exports it for serving. Repeat the command to resume.

python -m tfkg.train (--dataset=NAME | --graph=PATH) --run_dir=DIR [--flagfile=FILE] [flags]

For ComplEx, DistMult and RESCAL, omitted flags are chosen for the graph and printed. The defaults
below are those of the other models.
"""

import logging
from typing import Any

from absl import flags

from tfkg import runs
from tfkg.cli import (
    command,
    graph_source,
    metrics_table,
    reading_flags,
    recipe_flags,
    run_flags,
    source_flags,
)
from tfkg.errors import InputError
from tfkg.runs.seeds import train_seeds

logger = logging.getLogger(__name__)

REPLICAS = flags.DEFINE_integer(
    "replicas", 1, "GPUs, or logical CPU devices, to train on.", lower_bound=1, upper_bound=64
)
MULTI_WORKER = flags.DEFINE_bool("multi_worker", False, "Train with the workers in TF_CONFIG.")
WARM_START = flags.DEFINE_string("warm_start", None, "A run to initialize from, by label.")
TIME_BUDGET = flags.DEFINE_float("time_budget", None, "Seconds to train for. It sets --epochs.")
SEEDS = flags.DEFINE_list(
    "seeds", None, "Trains a run per seed, in RUN_DIR/seed_N, and prints the mean and the spread."
)


def main() -> None:
    warm_start_run = runs.RunFolder.open_trained(WARM_START.value) if WARM_START.value else None
    overrides, run_dir = recipe_flags.get_overrides(warm_start_run), run_flags.get_run_dir()
    seeds = _parse_seeds()
    graph, graph_flags = graph_source.load_graph()
    arguments: dict[str, Any] = {
        "time_budget": TIME_BUDGET.value,
        "replicas": REPLICAS.value,
        "multi_worker": MULTI_WORKER.value,
        "warm_start": WARM_START.value or None,
        "source_flags": graph_flags,
    }
    if seeds is not None:
        summary = train_seeds(graph, overrides, run_dir, seeds, **arguments)
        print(metrics_table.format_seed_summary(summary))
        return
    metrics = runs.train(graph, overrides, run_dir, **arguments)
    if metrics is not None:
        print(metrics_table.format_metrics(metrics), metrics["samples"], sep="\n\n")
        logger.info(f"\nThe model, its SavedModel and metrics.json are in {run_dir}.")
        if (report_path := runs.RunFolder(run_dir).report_path).exists():
            logger.info(f"For a breakdown of the errors, open {report_path}.")


def _parse_seeds() -> list[int] | None:
    if SEEDS.value is None:
        return None
    if "seed" in command.get_command_line_flag_names():
        raise InputError("Pass either --seed or --seeds.")
    if not all(text.isdecimal() and len(text) <= 10 for text in SEEDS.value):
        raise InputError(f"--seeds takes integers, as in 0,1,2. Received: {SEEDS.value}.")
    return list(map(int, SEEDS.value))


if __name__ == "__main__":
    for module in (run_flags, source_flags, graph_source, reading_flags, recipe_flags):
        flags.adopt_module_key_flags(module)
    command.run(main)
