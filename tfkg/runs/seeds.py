"""Runs that differ in their seed, and the mean and the spread of their metrics."""

import logging
import os
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tfkg.artifacts.run_directory import RunFolder
from tfkg.config import Recipe
from tfkg.errors import InputError
from tfkg.files import StrPath
from tfkg.graph import Graph
from tfkg.runs.evaluation import check_same_splits, evaluate_run
from tfkg.runs.pipeline import train

logger = logging.getLogger(__name__)

_RUN_PREFIX = "seed_"
_METRIC_NAMES = frozenset(
    {
        "fraction",
        "mr",
        "mrr",
        "hits@1",
        "hits@3",
        "hits@10",
        "accuracy",
        "map_per_entity",
        "map_per_class",
    }
)


def train_seeds(
    graph: Graph,
    recipe: Recipe | Mapping[str, Any],
    directory: StrPath,
    seeds: Iterable[int],
    **arguments: Any,
) -> dict[str, Any]:
    """Trains a run for each seed, in `directory/seed_N`. A repeated call resumes them.

    Args:
        graph, recipe, **arguments: As for `train`. `time_budget` applies to each run.
        directory: The parent of the run directories.
        seeds: At least two distinct seeds. They do not change the split.

    Returns:
        The summary of their `metrics.json`, as `evaluate_seeds` gives it.
    """
    seeds, parent = list(seeds), RunFolder(directory)
    _check_seeds(seeds)
    if parent.record_path.exists():
        raise InputError(f"{parent.path} holds a single run. Choose another directory for seeds.")
    if arguments.get("multi_worker"):
        raise InputError("seeds is not supported with multi_worker. Train each seed on its own.")
    overrides = asdict(recipe) if isinstance(recipe, Recipe) else dict(recipe)
    for seed in seeds:
        Recipe(seed=seed)  # Validates the seed before any run is trained.
    runs, results = [RunFolder(parent.path / f"{_RUN_PREFIX}{seed}") for seed in seeds], []
    for seed, run in zip(seeds, runs, strict=True):
        logger.info(f"Seed {seed}, in {run.path}.")
        results.append(train(graph, overrides | {"seed": seed}, run.path, **arguments) or {})
    return _summarize_runs(runs, results)


def evaluate_seeds(run_dirs: StrPath | Iterable[StrPath], **arguments: Any) -> dict[str, Any]:
    """Evaluates runs that have the same model and splits, and different seeds.

    Args:
        run_dirs: The run directories, or the `directory` of `train_seeds`.
        **arguments: As for `evaluate_run`, except `report`.

    Returns:
        The `mean` and the sample standard deviation `std` of each metric that all runs have, under
        the keys of `evaluate_run`; the `seeds`; each one's result in `runs`; and the names of any
        `differing_options`.
    """
    if arguments.get("report"):
        raise InputError("A report covers one run: pass the directory of one seed.")
    if isinstance(run_dirs, str | os.PathLike):
        run_dirs = find_seed_runs(run_dirs)
    runs = list(map(RunFolder.open_trained, run_dirs))
    recipes = [run.read_recipe() for run in runs]
    _check_seeds([recipe.seed for recipe in recipes])
    graph = runs[0].load_graph()
    for run, recipe in zip(runs[1:], recipes[1:], strict=True):
        check_same_splits(runs[0], graph, run, run.load_graph())
        if recipe.model != recipes[0].model:
            raise InputError(
                f"{runs[0].path} has the model {recipes[0].model}, and {run.path} has "
                f"{recipe.model}. Compare them with --against."
            )
    return _summarize_runs(runs, [evaluate_run(run.path, **arguments) for run in runs])


def find_seed_runs(directory: StrPath) -> list[Path]:
    """Returns the `seed_N` subdirectories in the order of N, or none if `directory` is a run."""
    parent = RunFolder(directory)
    paths = [] if parent.record_path.exists() else parent.path.glob(f"{_RUN_PREFIX}[0-9]*/")
    return sorted(paths, key=lambda path: (len(path.name), path.name))


def _check_seeds(seeds: Sequence[int]) -> None:
    if len(set(seeds)) < max(len(seeds), 2):
        raise InputError(f"A spread needs at least two seeds, all distinct. Received: {seeds}.")


def _summarize_runs(
    runs: Sequence[RunFolder], results: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    recipes = [asdict(run.read_recipe()) for run in runs]
    return {
        "seeds": [recipe.pop("seed") for recipe in recipes],
        # Tuning and `time_budget` may choose other values for each seed.
        "differing_options": [name for name in recipes[0] if len({r[name] for r in recipes}) > 1],
        "mean": _reduce_metrics(results, statistics.fmean),
        "std": _reduce_metrics(results, statistics.stdev),
        "runs": list(results),
    }


def _reduce_metrics(
    results: Sequence[Mapping[str, Any]], reduce: Callable[[Sequence[float]], float]
) -> dict[str, Any]:
    reduced: dict[str, Any] = {}
    for key in results[0]:
        if not all(key in result for result in results):
            continue
        values = [result[key] for result in results]
        if isinstance(values[0], Mapping):
            reduced |= {key: nested} if (nested := _reduce_metrics(values, reduce)) else {}
        elif key in _METRIC_NAMES:
            reduced[key] = reduce(values)
    return reduced
