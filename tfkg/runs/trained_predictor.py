"""One call from a table, a path or a dataset to a trained and evaluated `Predictor`."""

import inspect
import os
import tempfile
from dataclasses import fields
from pathlib import Path
from typing import Any, Self

from tfkg.artifacts.run_directory import RunFolder
from tfkg.config import Recipe
from tfkg.errors import InputError
from tfkg.files import StrPath, read_json
from tfkg.graph import Graph, build_graph, read_graph
from tfkg.graph.io.tables import Source
from tfkg.prediction import Predictor
from tfkg.progress import ProgressCallback, print_progress
from tfkg.runs.auto_config import build_default_recipe
from tfkg.runs.evaluation import evaluate_run
from tfkg.runs.pipeline import train


class TrainedPredictor(Predictor):
    """A `Predictor` with the results of its run. `from_run` opens one.

    Attributes:
        run_dir: The run directory, which also holds the SavedModel and `report.html`.
        metrics: The contents of `metrics.json`.
    """

    run_dir: Path
    metrics: dict[str, Any]

    @classmethod
    def from_run(cls, run_dir: StrPath) -> Self:
        run, predictor = RunFolder(run_dir), super().from_run(run_dir)
        assert isinstance(predictor, cls)
        predictor.run_dir, predictor.metrics = run.path.resolve(), read_json(run.metrics_path)
        return predictor

    def evaluate(self, **arguments: Any) -> dict[str, Any]:
        """Returns `evaluate_run(run_dir, **arguments)`, such as the metrics of other `triples`."""
        return evaluate_run(self.run_dir, **arguments)

    def __repr__(self) -> str:
        metrics = self.metrics["test"]
        summary = "no test triples"
        if metrics["ranked"]:
            summary = (
                f"filtered MRR {metrics['filtered']['mrr']:.3f} and Hits@10 "
                f"{metrics['filtered']['hits@10']:.3f} on {metrics['ranked']:,} test triples"
            )
        return f"<{type(self).__name__} in {self.run_dir}: {summary}>"


def train_predictor(
    data: Graph | Source,
    run_dir: StrPath | None = None,
    *,
    time_budget: float | None = None,
    split_seed: int | None = None,
    say: ProgressCallback | None = print_progress,
    **options: Any,
) -> TrainedPredictor:
    """Trains, evaluates and exports a model, as `python -m tfkg.train` does.

    Args:
        data: A table of triples such as a DataFrame, a path as for `--graph`, a result of
            `tfds.load`, a dict of splits, or a `Graph`.
        run_dir: The run directory. A repeated call resumes or reopens it. By default, a new
            directory under the system's temporary one, which is not deleted.
        time_budget: Seconds to train for.
        split_seed: Seeds the held-out split. 0 by default.
        say: Receives the progress messages. None disables them and the progress bars.
        **options: Fields of `Recipe`, such as `model` and `epochs`, and arguments of `build_graph`,
            such as `entity_types` and `columns`.

    Example:
        predictor = train_predictor(pandas.read_csv("facts.csv"))
        predictor.metrics["test"]["filtered"]["mrr"]
    """
    recipe_names = {option.name for option in fields(Recipe)}
    overrides = {name: options.pop(name) for name in list(options) if name in recipe_names}
    if unknown_names := options.keys() - inspect.signature(build_graph).parameters.keys():
        raise InputError(
            f"{min(unknown_names)!r} is not a field of `Recipe` or an argument of `build_graph`."
        )
    build_default_recipe(overrides)
    graph = _load_graph(data, options | ({} if split_seed is None else {"seed": split_seed}))
    run_dir = tempfile.mkdtemp(prefix="tfkg-") if run_dir is None else run_dir
    train(graph, overrides, run_dir, time_budget=time_budget, say=say)
    predictor = TrainedPredictor.from_run(run_dir)
    if say is not None:
        say(repr(predictor))
    return predictor


def _load_graph(data: Graph | Source, arguments: dict[str, Any]) -> Graph:
    path = Path(data).expanduser() if isinstance(data, str | os.PathLike) else None
    if isinstance(data, Graph) or (path and path.suffix == ".npz"):
        if arguments:
            raise InputError(f"{min(arguments)} does not apply to a graph that is built already.")
        return Graph.load(path) if path else data
    table_names = arguments.keys() - inspect.signature(read_graph).parameters.keys()
    if path and not table_names:
        return read_graph(path, **arguments)
    if path and path.is_dir():
        raise InputError(f"{path} is a directory, so put {min(table_names)} into it as a file.")
    return build_graph(data, **arguments)
