"""Adjusts the regularization and the epochs of a chosen recipe, by short trials on validation."""

import gc
import logging
import math
import time
from collections.abc import Callable, Collection
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tfkg.config import Recipe
from tfkg.files import read_json, write_json
from tfkg.graph import Graph
from tfkg.runs.auto_config import DEFAULT_MODEL, round_significant

logger = logging.getLogger(__name__)

# A trial's `recipe` as a dict, its validation `mrr` and its `seconds`.
type Trial = dict[str, Any]

_TUNED_OPTIONS = ("n3", "stand_ins", "epochs")
_MIN_VALIDATION_TRIPLES, _MAX_VALIDATION_TRIPLES = 400, 1500
# Below this `triples * dim * epochs`, trials and their compilation would dominate the training.
_MIN_TRAINING_COST = 6e8
# With fewer epochs, even trials of one epoch would.
_MIN_EPOCHS = 4
_DIM_DIVISOR, _MIN_TRIAL_DIM, _EPOCH_DIVISOR = 4, 32, 12
# The bounds of each line search, and its step factors in the order tried. Feature embeddings speed
# up the first epochs, so short trials would overrate a higher `stand_ins`.
_LINE_SEARCHES = {"n3": (0.0005, 0.12, (1 / 4, 4)), "stand_ins": (0.01, math.inf, (1 / 8,))}
# Twice the standard deviation of the difference between two trials' MRRs on one triple.
_NOISE_PER_TRIPLE = 0.4
# The gain from doubling a trial's epochs that doubles the recipe's: absolute and relative.
_MIN_DOUBLING_GAIN, _MIN_DOUBLING_RATIO, _MAX_DOUBLINGS = 0.03, 1.2, 2
_TIME_BUDGET_FRACTION = 0.3


def tune_recipe(
    graph: Graph,
    recipe: Recipe,
    fixed_names: Collection[str],
    cache_path: Path,
    *,
    time_budget: float | None = None,
    replicas: int = 1,
) -> tuple[Recipe, list[Trial]]:
    """Returns `recipe` with the `n3`, `stand_ins` and `epochs` that trials favor, and the trials.

    No trial runs for a model other than the default, a small graph or a small validation split.

    Args:
        graph: The graph. Its test split is not read.
        recipe: The result of `choose_recipe`. A value changes only for a gain above the noise.
        fixed_names: The fields that the user set, which keep their values.
        cache_path: A JSON file of finished trials, which a killed process resumes from.
        time_budget: The seconds that `recipe.epochs` fills. The trials' time is deducted from it.
        replicas: The number of replicas of the training that follows.
    """
    names = set(_TUNED_OPTIONS).difference(fixed_names, ["epochs"] if time_budget else [])
    if not names or not _is_tunable(graph, recipe):
        return recipe, []
    time_limit = _TIME_BUDGET_FRACTION * time_budget if time_budget else math.inf
    min_gain = _NOISE_PER_TRIPLE / min(len(graph.valid), _MAX_VALIDATION_TRIPLES) ** 0.5

    best = _shrink_recipe(recipe, scale_learning_rate="learning_rate" not in fixed_names)
    runner = _TrialRunner(graph, best, cache_path, time_limit, replicas)
    for name in _LINE_SEARCHES:
        if name in names:
            best = _search_line(runner.measure_mrr, best, name, min_gain)
    epochs = recipe.epochs
    if "epochs" in names:
        epochs *= 2 ** _count_doublings(runner.measure_mrr, best)
    elif time_budget:
        epochs = max(1, round(epochs * (1 - runner.seconds / time_budget)))
    trials = runner.trials
    del runner
    gc.collect()  # The compiled step is in a reference cycle, and holds the trials' weights.
    return replace(recipe, n3=best.n3, stand_ins=best.stand_ins, epochs=epochs), trials


def _is_tunable(graph: Graph, recipe: Recipe) -> bool:
    return (
        recipe.model == DEFAULT_MODEL
        and len(graph.valid) >= _MIN_VALIDATION_TRIPLES
        and recipe.epochs >= _MIN_EPOCHS
        and len(graph.train) * recipe.dim * recipe.epochs >= _MIN_TRAINING_COST
    )


def _shrink_recipe(recipe: Recipe, *, scale_learning_rate: bool) -> Recipe:
    """Returns the recipe of the first trial, which has a smaller `dim` and fewer `epochs`."""
    even_dim = 2 * (recipe.dim // _DIM_DIVISOR // 2)
    dim = min(recipe.dim, max(even_dim, _MIN_TRIAL_DIM))
    rate_factor = (recipe.dim / dim) ** 0.5 if scale_learning_rate else 1
    return replace(
        recipe,
        dim=dim,
        learning_rate=rate_factor * recipe.learning_rate,
        epochs=max(recipe.epochs // _EPOCH_DIVISOR, 2) if recipe.epochs >= _EPOCH_DIVISOR else 1,
        pretrain_epochs=0,
    )


def _search_line(
    measure_mrr: Callable[[Recipe], float], start: Recipe, name: str, min_gain: float
) -> Recipe:
    """Scales option `name` repeatedly, in the first direction that raises the MRR."""
    minimum, maximum, factors = _LINE_SEARCHES[name]
    for factor in factors:
        best = start
        while True:
            value = round_significant(factor * getattr(best, name))
            if value < minimum if factor < 1 else value > maximum:
                break
            options: dict[str, Any] = {name: value}
            previous, best = best, _select_recipe(measure_mrr, best, replace(best, **options), 0.0)
            if measure_mrr(best) - measure_mrr(previous) < min_gain / 2:
                break
        if best is not start:
            return _select_recipe(measure_mrr, start, best, min_gain)
    return start


def _select_recipe(
    measure_mrr: Callable[[Recipe], float], current: Recipe, candidate: Recipe, min_gain: float
) -> Recipe:
    return candidate if measure_mrr(current) + min_gain < measure_mrr(candidate) else current


def _count_doublings(measure_mrr: Callable[[Recipe], float], recipe: Recipe) -> int:
    """Returns how many times in a row doubling `recipe.epochs` gives a large gain."""
    for count in range(_MAX_DOUBLINGS):
        longer = replace(recipe, epochs=2 * recipe.epochs)
        min_gain = max(_MIN_DOUBLING_GAIN, (_MIN_DOUBLING_RATIO - 1) * measure_mrr(recipe))
        if _select_recipe(measure_mrr, recipe, longer, min_gain) is recipe:
            return count
        recipe = longer
    return _MAX_DOUBLINGS


class _TrialRunner:
    """Runs each trial once, within `time_limit` seconds in all, and caches it in a file."""

    def __init__(
        self, graph: Graph, base_recipe: Recipe, cache_path: Path, time_limit: float, replicas: int
    ) -> None:
        self._graph, self._base_recipe, self._cache_path = graph, base_recipe, cache_path
        self._time_limit, self._replicas = time_limit, replicas
        self._fingerprint = graph.fingerprint()
        cache = read_json(cache_path) if cache_path.exists() else {}
        self._cached_trials: list[Trial] = cache.get(self._fingerprint, [])
        self._trainer: Any = None
        self.trials: list[Trial] = []

    @property
    def seconds(self) -> float:
        return sum(trial["seconds"] for trial in self.trials)

    def measure_mrr(self, recipe: Recipe) -> float:
        """Returns the trial's validation MRR, or 0 if it would exceed the time limit."""
        options = asdict(recipe)
        if trial := _find_trial(self.trials, options):
            return trial["mrr"]
        # The first trial includes compilation, so the second is the first to predict a duration.
        if len(self.trials) > 1 and self.seconds + self.trials[-1]["seconds"] > self._time_limit:
            return 0.0
        trial = _find_trial(self._cached_trials, options) or self._run_trial(recipe)
        self.trials.append(trial)
        flags = " ".join(f"--{name}={options[name]}" for name in ("dim", *_TUNED_OPTIONS))
        logger.info(f"Trial {len(self.trials)}: validation MRR {trial['mrr']:.3f} with {flags}")
        return trial["mrr"]

    def _run_trial(self, recipe: Recipe) -> Trial:
        from tfkg.runs.trials import TrialTrainer
        from tfkg.training.strategies import make_strategy

        start_time = time.perf_counter()
        if self._trainer is None:
            make_strategy(self._replicas)  # Logical devices must precede the first operation.
            self._trainer = TrialTrainer(self._graph, self._base_recipe, _MAX_VALIDATION_TRIPLES)
        mrr = self._trainer.run_trial(recipe)
        trial = {"recipe": asdict(recipe), "mrr": mrr, "seconds": time.perf_counter() - start_time}
        self._cached_trials.append(trial)
        write_json(self._cache_path, {self._fingerprint: self._cached_trials})
        return trial


def _find_trial(trials: list[Trial], options: dict[str, Any]) -> Trial | None:
    return next((trial for trial in trials if trial["recipe"] == options), None)
