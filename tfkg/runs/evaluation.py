"""Evaluates the predictor of a run, alone or against another run's."""

import logging
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfkg.artifacts.predictor import open_predictor
from tfkg.artifacts.run_directory import RunFolder
from tfkg.config import Recipe
from tfkg.config.flagfiles import format_flagfile
from tfkg.errors import InputError
from tfkg.files import StrPath, check_absent, read_json
from tfkg.graph import Graph
from tfkg.graph.candidate_sets import read_candidate_sets
from tfkg.graph.graph import SPLITS
from tfkg.graph.io.tables import Source
from tfkg.inference.calibration import Calibration
from tfkg.report.metrics_summary import describe_counts
from tfkg.runs.evaluation_inputs import resolve_selection

if TYPE_CHECKING:
    from tfkg.inference.conversion import ScorerLike
    from tfkg.report.page import Report

logger = logging.getLogger(__name__)


def evaluate_run(
    run_dir: StrPath,
    *,
    split: str = "test",
    triples: Source = None,
    candidate_sets: Source = None,
    relations: str | Iterable[str] | None = None,
    report: StrPath | None = None,
    **reading_options: Any,
) -> dict[str, Any]:
    """Evaluates a run again. After `--refit`, it evaluates the held-out model.

    Args:
        run_dir: A run directory with a trained model. It is not modified.
        split: `"test"` or `"valid"`.
        triples: A table of labels or names to evaluate instead of a split. Rows with an unknown
            label, and those that the model was fitted on, are skipped and counted.
        candidate_sets: Instead, triples with negatives of their own: see `read_candidate_sets`.
        relations: The labels or names of the relations to evaluate. All by default.
        report: A new HTML file to write the report to.
        **reading_options: For `triples`, as for `read_triples`.

    Returns:
        The metrics under the key `split`, `"triples"` or `"candidate_sets"`, and
        `"entity_classification"` where it applies.

    Raises:
        InputError: No row of `triples` or `candidate_sets` can be ranked.
    """
    run = RunFolder.open_trained(run_dir)
    key = get_result_key(split, triples, candidate_sets)
    report_path = Path(report).expanduser() if report else None
    if report_path:
        check_absent(report_path)
        if candidate_sets is not None:
            raise InputError("A report needs ranks among all entities, not `candidate_sets`.")
    recipe, graph = run.read_recipe(), run.load_graph()
    selection = resolve_selection(graph, triples, relations, **reading_options)
    if candidate_sets is not None:
        candidate_sets = read_candidate_sets(candidate_sets, graph)
    predictor = open_predictor(run, graph, held_out=True)
    # A run that was interrupted after saving its model has no calibration yet.
    has_calibration = run.calibration_path.exists()
    calibration = run.load_calibration() if has_calibration else Calibration()

    from tfkg.evaluation import evaluate, evaluate_candidate_sets

    if candidate_sets is not None:
        metrics = {key: evaluate_candidate_sets(predictor, graph, candidate_sets, **selection)}
    elif selection:
        metrics = {key: evaluate(predictor, graph, split=split, **selection)}
    else:
        metrics = compute_metrics(predictor, graph, recipe, split=split)
        if split == "test":
            metrics[split] |= compute_list_metrics(predictor, graph, calibration, recipe)
    if key != split and not metrics[key]["ranked"]:
        raise InputError(" ".join(["No row can be ranked.", *describe_counts(metrics[key])]))
    if report_path:
        from tfkg.report.page import Report

        page = Report(predictor, graph, calibration, metrics[key], split=key)
        write_report(page, report_path, run, recipe, read_json(run.metrics_path) | metrics)
    return metrics


def compare_runs(
    run_dir: StrPath,
    other_dir: StrPath,
    *,
    split: str = "test",
    triples: Source = None,
    relations: str | Iterable[str] | None = None,
    **reading_options: Any,
) -> dict[str, Any]:
    """Returns `tfkg.evaluation.compare` of two runs.

    Args:
        run_dir, other_dir: Run directories whose graphs have the same labels and splits.
        split, triples, relations, **reading_options: As for `evaluate_run`.
    """
    run, other_run = RunFolder.open_trained(run_dir), RunFolder.open_trained(other_dir)
    get_result_key(split, triples)
    graph, other_graph = run.load_graph(), other_run.load_graph()
    check_same_splits(run, graph, other_run, other_graph)
    selection = resolve_selection(graph, triples, relations, **reading_options)

    from tfkg.evaluation import compare

    predictor = open_predictor(run, graph, held_out=True)
    other_predictor = open_predictor(other_run, other_graph, held_out=True)
    return compare(predictor, other_predictor, graph, split=split, **selection)


def get_result_key(split: str, triples: Source = None, candidate_sets: Source = None) -> str:
    """Returns the key of the metrics in a result of `evaluate_run` with these arguments."""
    sources = {"triples": triples, "candidate_sets": candidate_sets}
    keys = [key for key, source in sources.items() if source is not None]
    if len(keys) + (split != "test") > 1:
        raise InputError("Pass only one of split, triples and candidate_sets.")
    return keys[0] if keys else split


def compute_metrics(
    predictor: ScorerLike, graph: Graph, recipe: Recipe, *, split: str = "test"
) -> dict[str, Any]:
    """Returns the metrics of `split` under its name, and entity classification if it applies."""
    from tfkg.evaluation import classify_entities, evaluate

    logger.info(f"Evaluating on the {split} split.")
    metrics = {split: evaluate(predictor, graph, split=split)}
    if graph.classes is not None and split == "test":
        inputs, used_features = recipe.model_spec.inputs, recipe.stand_ins > 0
        metrics["entity_classification"] = classify_entities(
            predictor,
            graph,
            used_types=used_features or "types" in inputs or recipe.stc > 0,
            used_concepts=used_features or "concepts" in inputs or recipe.only_with_concepts,
        )
    return metrics


def compute_list_metrics(
    predictor: ScorerLike, graph: Graph, calibration: Calibration, recipe: Recipe
) -> dict[str, Any]:
    """Returns the test metrics that depend on `calibration`, or `{}` if it was not fitted."""
    from tfkg.evaluation import evaluate_list_probabilities

    metrics = evaluate_list_probabilities(predictor, graph, calibration, seed=recipe.seed)
    return {"list_probabilities": metrics} if metrics else {}


def write_report(
    report: Report, path: Path, run: RunFolder, recipe: Recipe, metrics: dict[str, Any]
) -> None:
    """Writes `report` to `path`, titled with the run's name and model."""
    title = f"{run.path.resolve().name}: {recipe.model}"
    report.write(path, title=title, run=metrics, recipe=format_flagfile(asdict(recipe)))


def check_same_splits(
    run: RunFolder, graph: Graph, other_run: RunFolder, other_graph: Graph
) -> None:
    """Raises `InputError` unless the graphs of two runs have the same labels and splits."""
    if not (
        graph.entities.labels == other_graph.entities.labels
        and graph.relations.labels == other_graph.relations.labels
        and all(np.array_equal(getattr(graph, s), getattr(other_graph, s)) for s in SPLITS)
    ):
        raise InputError(
            f"{run.path} and {other_run.path} have different triples or splits. Where "
            "tfkg splits the graph, train both with the same --split_seed."
        )
