"""The steps of a run in order: train, save, evaluate, refit, export."""

import gc
import logging
from dataclasses import dataclass, replace
from typing import Any

from tfkg.artifacts.predictor import load_reranker, merge_splits, open_predictor
from tfkg.artifacts.run_directory import RunFolder
from tfkg.config import Recipe
from tfkg.export.calibration import calibrate
from tfkg.export.saved_model import write_saved_model
from tfkg.export.versions import get_next_version
from tfkg.files import write_json
from tfkg.graph import Graph
from tfkg.inference.calibration import Calibration, write_calibration
from tfkg.inference.conversion import ScorerLike
from tfkg.models import KnowledgeGraphModel
from tfkg.prediction.samples import format_samples
from tfkg.report.page import Report
from tfkg.runs.evaluation import compute_list_metrics, compute_metrics, write_report
from tfkg.runs.reranking import calibrate_cold_start, run_rerank_stage
from tfkg.runs.stages import StageRunner
from tfkg.training.cold_start import embed_cold_entities
from tfkg.training.strategies import check_replicas_equal, make_strategy

logger = logging.getLogger(__name__)

_PRINTED_SAMPLE_COUNT = 3


@dataclass(frozen=True)
class _Evaluation:
    """What the held-out predictor yields. It holds no model, so a refit can reuse the memory."""

    metrics: dict[str, Any]
    calibration: Calibration
    report: Report


def execute_run(
    run: RunFolder,
    record: dict[str, Any],
    graph: Graph,
    recipe: Recipe,
    *,
    replicas: int,
    multi_worker: bool,
    warm_start_run: RunFolder | None,
    is_chief: bool,
) -> None:
    """Finishes a run. Every step is idempotent, so the process can be killed at any point.

    Args:
        record: The contents of `run.json`, which this updates.
        is_chief: Whether this worker writes the run directory.
    """
    strategy = make_strategy(replicas, multi_worker=multi_worker)
    warm_start_model = warm_start_run.load_model() if warm_start_run else None
    runner = StageRunner(run, strategy, is_chief=is_chief, warm_start_model=warm_start_model)

    model = _train_and_save(runner, graph, recipe, refit=False)
    # Replicas share the ranking of an embedding. A reranker is fitted and ranked on one device.
    metrics = None if recipe.rerank else compute_metrics(model, graph, recipe)
    if is_chief:
        if strategy.num_replicas_in_sync > 1:
            # A model built under a strategy would be exported with one copy per replica.
            model = run.load_model(held_out=True)
        predictor = run_rerank_stage(run, record, model, graph, recipe) if recipe.rerank else model
        metrics = metrics or compute_metrics(predictor, graph, recipe)
        calibration = replace(
            calibrate(predictor, graph, seed=recipe.seed),
            cold_lists=calibrate_cold_start(run, model, graph, recipe),
        )
        metrics["test"] |= compute_list_metrics(predictor, graph, calibration, recipe)
        report = Report(predictor, graph, calibration, metrics["test"])
        evaluation = _Evaluation(metrics, calibration, report)

    if recipe.refit:
        logger.info("Refitting on all splits. The metrics remain those of the held-out model.")
        _train_and_save(runner, merge_splits(graph), recipe, refit=True)
        if is_chief:
            if reranker := load_reranker(run, held_out=True):
                reranker.update_graph(merge_splits(graph)).save(run.get_reranker_path())
            del reranker
            predictor = open_predictor(run, graph)

    if is_chief:
        _export_predictor(run, record, predictor, graph, evaluation.calibration)
        _write_results(runner, record, graph, recipe, evaluation)
        run.write_record({**record, "finished": True})
        if not recipe.refit and (held_out_count := len(graph.valid) + len(graph.test)):
            logger.info(
                f"The export has not learned the {held_out_count:,} held-out triples. To train on "
                "them too, repeat the command with --refit (in Python, refit=True)."
            )
    # A barrier: the chief would treat a worker that exits early as failed.
    check_replicas_equal(strategy, 0)


def _train_and_save(
    runner: StageRunner, graph: Graph, recipe: Recipe, *, refit: bool
) -> KnowledgeGraphModel:
    model = runner.train_model(graph, recipe, refit=refit)
    gc.collect()  # Compiled steps are in reference cycles, and hold a copy of the weights.
    if recipe.rerank:  # The papers' recipes keep the vectors that they train.
        model = embed_cold_entities(model, graph, seed=recipe.seed)
    if runner.is_chief:
        runner.run.save_model(model, held_out=recipe.refit and not refit)
    return model


def _export_predictor(
    run: RunFolder,
    record: dict[str, Any],
    predictor: ScorerLike,
    graph: Graph,
    calibration: Calibration,
) -> None:
    write_calibration(run.calibration_path, calibration)
    # Recording the version first lets a resumed run detect that it has been exported.
    version = record.setdefault("export_version", get_next_version(run.export_dir))
    run.write_record(record)
    if not (run.export_dir / str(version)).exists():
        write_saved_model(
            predictor, graph, run.export_dir, calibration=calibration, version=version
        )


def _write_results(
    runner: StageRunner,
    record: dict[str, Any],
    graph: Graph,
    recipe: Recipe,
    evaluation: _Evaluation,
) -> None:
    run, stages = runner.run, runner.stage_metrics
    main_stage = stages[(recipe.model, *recipe.model_spec.parts)[-1]]
    reranking = {"rerank": record["rerank"]} if recipe.rerank else {}
    timed_parts = [*record["trials"], *(stages | reranking).values()]
    metrics = {
        "train_seconds": sum(part["seconds"] for part in timed_parts),
        "triples_per_second": main_stage["per_second"],
        "resumed_from_epoch": main_stage["resumed_from_epoch"],
        "measured_model": (run.held_out_model_path if recipe.refit else run.model_path).name,
        **evaluation.metrics,
        "trials": record["trials"],
        "samples": format_samples(evaluation.report.samples[:_PRINTED_SAMPLE_COUNT]),
        "data": graph.statistics(),
        "stages": stages,
        **reranking,
    }
    write_json(run.metrics_path, metrics)
    write_report(evaluation.report, run.report_path, run, recipe, metrics)
