"""The resume rules: whether a request starts, resumes or continues the run in a directory."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tfkg.artifacts.run_directory import RunFolder
from tfkg.config import Recipe
from tfkg.config.recipe import get_inapplicable_options
from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.runs.staleness import format_retraining_command

# Raising one of these continues a run. Any other change is a different run.
_EXTENSIBLE_OPTIONS = ("epochs", "refit", "rerank", "rerank_queries")


def find_resumed_recipe(
    run: RunFolder, graph: Graph, overrides: Mapping[str, Any]
) -> Recipe | None:
    """Returns the stored recipe with `overrides`, if they repeat the request that created `run`.

    This keeps the options that were chosen automatically, even if a later version would choose
    others. It returns None for a new directory, another graph or another request.
    """
    if not run.record_path.exists():
        return None
    record, stored_recipe = run.read_record(), run.read_recipe()
    # A record without "given" was written before any option was chosen automatically.
    stored_names = record.get("given", _diff_options(Recipe(), asdict(stored_recipe)))
    omitted_names = set(stored_names) - overrides.keys()
    omitted_names -= get_inapplicable_options(stored_recipe.model_spec)
    changed_names = omitted_names.union(_diff_options(stored_recipe, overrides))
    if changed_names.difference(_EXTENSIBLE_OPTIONS) or record["graph"] != graph.fingerprint():
        return None
    return Recipe(**{**asdict(stored_recipe), **overrides})


def validate_resume(
    run: RunFolder, graph: Graph, recipe: Recipe, warm_start_digest: str | None
) -> dict[str, Any]:
    """Returns the record to run under: the stored one to resume, or a new one to start or continue.

    Args:
        warm_start_digest: Identifies the model that initializes the run, if any.

    Raises:
        InputError: If the directory holds the results of a different run, or unrelated files.
    """
    new_record = {
        "recipe": asdict(recipe),
        "graph": graph.fingerprint(),
        "warm_start": warm_start_digest,
        "finished": False,
    }
    if not run.record_path.exists():
        reranker_paths = run.get_reranker_path(), run.get_reranker_path(held_out=True)
        for path in (
            *_get_result_paths(run),
            run.graph_path,
            run.flags_path,
            run.report_path,
            run.calibration_path,
            run.base_graph_path,
            run.held_out_model_path,
            run.last_good_model_path,
            run.versions_dir,
            *reranker_paths,
        ):
            if path.exists():
                raise InputError(
                    f"{run.path} is not a run directory, and {path} would be overwritten."
                )
        return new_record
    stored_record = run.read_record()
    if not has_results(run):
        return new_record  # No checkpoint was written, so no work is lost.

    differences = _diff_options(run.read_recipe(), asdict(recipe))
    extended_names = [
        name
        for name, (old, new) in differences.items()
        if name in _EXTENSIBLE_OPTIONS and new > old
    ]
    conflicts = [
        f"--{name} was {old} and is now {new}"
        for name, (old, new) in differences.items()
        if name not in extended_names
    ]
    if stored_record["graph"] != new_record["graph"]:
        conflicts.append(_describe_graph_change(run.load_graph(), graph))
    if stored_record["warm_start"] != warm_start_digest:
        conflicts.append("the model of --warm_start has changed")
    if stored_record.get("grown") and (conflicts or extended_names):
        changes = [*conflicts, *(f"--{name} was raised" for name in extended_names)]
        raise InputError(
            f"{run.path} has grown since its training, so it cannot be trained again in place "
            f"({'; '.join(changes)}). This continues from it and keeps its updates, with any "
            f"other training flags: {format_retraining_command(run)}"
        )
    if conflicts:
        raise InputError(
            f"{run.path} holds a different run: {'; '.join(conflicts)}. "
            "Choose another --run_dir, or delete this one to start again."
        )
    return new_record if extended_names else stored_record


def has_results(run: RunFolder) -> bool:
    """Returns whether `run` holds a checkpoint, a model, metrics or an export."""
    return any(path.is_file() or any(path.glob("[!.]*")) for path in _get_result_paths(run))


def _get_result_paths(run: RunFolder) -> tuple[Path, ...]:
    return run.checkpoint_dir, run.model_path, run.metrics_path, run.export_dir


def _diff_options(recipe: Recipe, options: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Returns `(recipe's value, new value)` for each of `options` that differs from `recipe`."""
    pairs = {name: (getattr(recipe, name), value) for name, value in options.items()}
    if not recipe.rerank:  # A run that gains a reranker may configure it freely.
        pairs = {name: pair for name, pair in pairs.items() if not name.startswith("rerank_")}
    return {name: (old, new) for name, (old, new) in pairs.items() if old != new}


def _describe_graph_change(stored_graph: Graph, graph: Graph) -> str:
    old, new = stored_graph.statistics(), graph.statistics()
    changed_counts = [
        f"{name} {old[name]:,} then, {value:,} now"
        for name, value in new.items()
        if isinstance(value, int) and isinstance(old.get(name), int) and old[name] != value
    ]
    return f"the data has changed ({', '.join(changed_counts) or 'with the same counts'})"
