"""Hyperparameter search on the validation split, with Optuna."""

import gc
import importlib.util
import logging
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfkg.artifacts.run_directory import RunFolder
from tfkg.config import Recipe
from tfkg.config.flagfiles import format_flagfile
from tfkg.config.groups import LOSS_OPTIONS
from tfkg.errors import InputError
from tfkg.files import StrPath, check_absent, write_atomically
from tfkg.graph import Graph
from tfkg.progress import ProgressCallback, forward_progress
from tfkg.runs.auto_config import build_default_recipe, choose_recipe, round_significant
from tfkg.runs.preflight import check_memory, prepare_graph

if TYPE_CHECKING:
    import optuna

logger = logging.getLogger(__name__)

# The lower and upper bound of each option, which is sampled on a logarithmic scale.
type SearchSpace = dict[str, tuple[float, float]]

_RANDOM_TRIAL_COUNT, _MAX_VALIDATION_TRIPLES = 5, 5000


def search(
    graph: Graph,
    flagfile: StrPath,
    *,
    trials: int = 20,
    source_flags: Mapping[str, str] | None = None,
    say: ProgressCallback | None = None,
    **overrides: Any,
) -> tuple[Recipe, float]:
    """Searches for the recipe with the best validation MRR. The first trial is `choose_recipe`'s.

    Args:
        graph: The graph. Its test split is not read.
        flagfile: A new file, which is rewritten whenever a trial improves on the best.
        trials: How many recipes to train.
        source_flags: The flags that load the graph, for that file.
        say: Receives the progress messages that are logged.
        **overrides: Fields of `Recipe` to keep fixed.

    Returns:
        The best recipe and its filtered validation MRR.
    """
    path = Path(flagfile).expanduser()
    if importlib.util.find_spec("optuna") is None:
        raise InputError('A search needs Optuna. In tfkg\'s directory: pip install ".[search]"')
    check_absent(path)
    graph = prepare_graph(graph, build_default_recipe(overrides))
    if not len(graph.valid):
        raise InputError("A search needs validation triples, and the graph has none.")
    graph = replace(graph, test=graph.test[:0], test_negatives=graph.test[:0])
    base_recipe = choose_recipe(graph, **overrides)
    check_memory(graph, base_recipe, 1)
    space = {k: bounds for k, bounds in _build_space(base_recipe).items() if k not in overrides}

    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=_RANDOM_TRIAL_COUNT, seed=base_recipe.seed
    )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    best_recipe, best_mrr = base_recipe, -1.0
    with forward_progress(say):
        for index in range(trials if space else 1):
            trial = study.ask() if index else None
            recipe = base_recipe if trial is None else _suggest_recipe(trial, base_recipe, space)
            mrr = _run_trial(graph, recipe)
            if trial is not None:
                study.tell(trial, mrr)
            if mrr > best_mrr:
                best_recipe, best_mrr = recipe, mrr
                flags = format_flagfile({**(source_flags or {}), **asdict(recipe)})
                with write_atomically(path) as temporary_path:
                    temporary_path.write_text(f"# Validation MRR {mrr:.4f}\n{flags}", "utf-8")
            values = " ".join(f"--{name}={getattr(recipe, name)}" for name in space)
            logger.info(f"Trial {index + 1}/{trials}: MRR {mrr:.4f} (best {best_mrr:.4f}) {values}")
    return best_recipe, best_mrr


def _build_space(recipe: Recipe) -> SearchSpace:
    def build_range(name: str, factor: float) -> SearchSpace:
        value = getattr(recipe, name)
        return {name: (value / factor, value * factor)} if value else {}

    space = build_range("learning_rate", 2.5) | {"stand_ins": (0.03, 8)}
    if recipe.model_spec.is_bilinear and "n3" in recipe.model_spec.options:
        space |= {"n3": (0.002, 0.12)}
    else:
        space |= build_range(
            "margin" if "margin" in LOSS_OPTIONS[recipe.loss] else "score_scale", 3
        )
    return space | (build_range("relation_weight", 8) if recipe.relation_negatives else {})


def _suggest_recipe(trial: optuna.Trial, base_recipe: Recipe, space: SearchSpace) -> Recipe:
    values: dict[str, Any] = {
        name: round_significant(trial.suggest_float(name, *bounds, log=True))
        for name, bounds in space.items()
    }
    return replace(base_recipe, **values)


def _run_trial(graph: Graph, recipe: Recipe) -> float:
    """Trains without writing files, and returns the validation MRR, or 0 if training diverges."""
    import tensorflow as tf

    from tfkg.runs.stages import StageRunner
    from tfkg.training.keep_best import DivergedError
    from tfkg.training.validation import ValidationMrr

    gc.collect()  # The compiled steps of the previous trial hold its weights.
    with tempfile.TemporaryDirectory() as directory:
        strategy = tf.distribute.get_strategy()
        runner = StageRunner(
            RunFolder(directory), strategy, is_chief=False, log_level=logging.DEBUG
        )
        try:
            model = runner.train_model(graph, recipe)
        except DivergedError:
            return 0.0
    triples = np.random.default_rng(recipe.seed).permutation(graph.valid)
    return ValidationMrr(model, graph, triples[:_MAX_VALIDATION_TRIPLES])()
