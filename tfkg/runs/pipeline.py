"""The entry point of a run. TensorFlow is imported only after the input has been validated."""

import contextlib
import logging
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tfkg.artifacts.history import finish_commit
from tfkg.artifacts.run_directory import RunFolder
from tfkg.config import Recipe
from tfkg.config.flagfiles import format_flagfile
from tfkg.errors import InputError, translate_disk_full_error
from tfkg.files import StrPath, read_json, write_atomically
from tfkg.graph import Graph
from tfkg.progress import ProgressCallback, forward_progress
from tfkg.reranking.sentences.encoder import SentenceEncoder
from tfkg.runs import cluster
from tfkg.runs.auto_config import build_default_recipe, format_chosen_options
from tfkg.runs.auto_tuning import tune_recipe
from tfkg.runs.preflight import prepare_graph
from tfkg.runs.rerank_budget import get_embedding_budget
from tfkg.runs.resolution import resolve_recipe
from tfkg.runs.resume import find_resumed_recipe, has_results, validate_resume
from tfkg.runs.staleness import format_retraining_command
from tfkg.runs.stored_split import adopt_stored_split
from tfkg.runs.warm_start import (
    apply_warm_start_defaults,
    hash_model_file,
    inherit_updates,
    move_leaked_triples,
)

logger = logging.getLogger(__name__)


def train(
    graph: Graph,
    recipe: Recipe | Mapping[str, Any],
    run_dir: StrPath,
    *,
    time_budget: float | None = None,
    replicas: int = 1,
    multi_worker: bool = False,
    warm_start: StrPath | None = None,
    source_flags: Mapping[str, str] | None = None,
    say: ProgressCallback | None = None,
) -> dict[str, Any] | None:
    """Trains, evaluates and exports a model, resuming from the checkpoints in `run_dir`.

    Args:
        graph: The graph.
        recipe: A `Recipe`, or a mapping of some of its fields; the others are then chosen for
            the graph.
        run_dir: The run directory.
        time_budget: Seconds to train for. It sets `epochs`.
        replicas: How many GPUs, or logical CPU devices, share each step.
        multi_worker: Whether to train with the other workers that TF_CONFIG lists.
        warm_start: A run whose model initializes this one, matching rows by label.
        source_flags: The flags that load the graph, for `flags.cfg`.
        say: Receives the progress messages that are logged, and enables the progress bars.

    Returns:
        The contents of `metrics.json`, or None on a worker that is not the chief.
    """
    run, is_chief = RunFolder(run_dir), not multi_worker or cluster.is_chief()
    warm_start_run = None if warm_start is None else RunFolder.open_trained(warm_start)
    if time_budget and multi_worker:
        raise InputError("time_budget is not supported with multi_worker. Set epochs instead.")
    overrides = asdict(recipe) if isinstance(recipe, Recipe) else dict(recipe)
    default_recipe = build_default_recipe(apply_warm_start_defaults(overrides, warm_start_run))

    if default_recipe.rerank_encoder:  # Otherwise its errors would appear after the training.
        SentenceEncoder(default_recipe.rerank_encoder)

    with forward_progress(say):
        source_graph, graph = graph, prepare_graph(graph.mark_trained(), default_recipe)
        # A warm start that an earlier release began keeps the graph that it began with.
        is_resumed = run.record_path.exists() and has_results(run)
        inherits_updates = not is_resumed or run.read_record().get("inherits_updates", False)
        base_graph = None
        if warm_start_run:
            graph = move_leaked_triples(graph, warm_start_run)
            if inherits_updates:
                graph, base_graph = inherit_updates(graph, warm_start_run)
        graph = adopt_stored_split(run, graph, source_graph)
        if logger.isEnabledFor(logging.INFO):
            logger.info(graph.summary())
        recipe = resolve_recipe(
            graph,
            overrides,
            run,
            warm_start_run=warm_start_run,
            time_budget=time_budget,
            replicas=replicas,
        )
        lock = run.acquire_lock() if is_chief else contextlib.nullcontext()
        with translate_disk_full_error(run.path), lock:
            if is_chief and run.record_path.exists():
                finish_commit(run)
            warm_start_digest = hash_model_file(warm_start_run) if warm_start_run else None
            record = validate_resume(run, graph, recipe, warm_start_digest)
            if has_results(run) or find_resumed_recipe(run, graph, overrides):
                trials = run.read_record().get("trials", [])
            elif multi_worker:
                trials = []  # Workers could differ in their results, and so in their recipes.
            else:
                recipe, trials = tune_recipe(
                    graph,
                    recipe,
                    overrides.keys(),
                    run.log_dir / "trials.json",
                    time_budget=get_embedding_budget(graph, recipe, time_budget),
                    replicas=replicas,
                )
                record["recipe"] = asdict(recipe)
            overridden_names = overrides.keys() - {"epochs"} if time_budget else overrides.keys()
            if chosen_options := format_chosen_options(recipe, overridden_names):
                logger.info(chosen_options)
            if record.get("grown"):
                logger.info(
                    f"{run.path} is finished already, and has been updated since. To retrain with "
                    f"the updates: {format_retraining_command(run)}"
                )
            elif record["finished"]:
                logger.info(f"{run.path} is finished already. A higher --epochs would continue it.")
            else:
                # Resuming with flags.cfg, which sets every option, keeps the original request.
                record.setdefault("given", sorted(overrides))
                record |= {"time_budget": time_budget, "trials": trials}
                record["inherits_updates"] = inherits_updates
                flagfile = format_flagfile(
                    {
                        **(source_flags or {"graph": run.graph_path.resolve()}),
                        "warm_start": warm_start_run and warm_start_run.path.resolve(),
                        "run_dir": run.path.resolve(),
                        "replicas": replicas,
                        "multi_worker": multi_worker,
                        **asdict(recipe),
                    }
                )
                if is_chief:
                    _write_inputs(run, record, graph, base_graph, flagfile)

                from tfkg.runs.execution import execute_run

                execute_run(
                    run,
                    record,
                    graph,
                    recipe,
                    replicas=replicas,
                    multi_worker=multi_worker,
                    warm_start_run=warm_start_run,
                    is_chief=is_chief,
                )
            return read_json(run.metrics_path) if is_chief else None


def _write_inputs(
    run: RunFolder, record: dict[str, Any], graph: Graph, base_graph: Graph | None, flagfile: str
) -> None:
    run.write_record(record)
    if base_graph is not None:
        base_graph.save(run.base_graph_path)
    elif not has_results(run):  # An abandoned start on another graph may have left one.
        run.base_graph_path.unlink(missing_ok=True)
    with write_atomically(run.graph_path) as temporary_path, temporary_path.open("wb") as file:
        graph.save(file)
    with write_atomically(run.flags_path) as temporary_path:
        temporary_path.write_text(flagfile, encoding="utf-8")
