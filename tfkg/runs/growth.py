"""Updates a trained run with additions and removals, without retraining it."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfkg.artifacts import history
from tfkg.artifacts.predictor import attach_reranker, load_reranker, merge_splits
from tfkg.artifacts.run_directory import RunFolder
from tfkg.config import Recipe
from tfkg.errors import EmptyTableError, InputError
from tfkg.files import StrPath, link_file
from tfkg.graph import Graph, apply_removals, extend_graph, read_additions
from tfkg.graph.changes import match_labels
from tfkg.graph.io.options import ReadOptions
from tfkg.graph.io.tables import Source
from tfkg.progress import ProgressCallback, forward_progress
from tfkg.runs import run_versions
from tfkg.runs.staleness import format_staleness, load_graph_with_history

if TYPE_CHECKING:
    from tfkg.models import KnowledgeGraphModel
    from tfkg.reranking.reranker import Reranker

logger = logging.getLogger(__name__)

_MAX_SHOWN_LABELS = 10


def grow(
    run_dir: StrPath,
    additions: StrPath | None = None,
    *,
    removals: Source = None,
    dry_run: bool = False,
    resolve_names: bool = True,
    force: bool = False,
    say: ProgressCallback | None = None,
    **arguments: Any,
) -> Path | str:
    """Applies additions and then removals to a run, and commits and exports them as one version.

    Trained embeddings do not change. A reranker reads the new triples, types and text at once.
    An update that changes nothing, such as a retry, creates no version.

    Args:
        run_dir: A finished run.
        additions: A file of triples, or a graph directory of triples, types, concepts and names.
        removals: The facts to retract or the entities to delete, as for `apply_removals`.
        dry_run: Only describe the update.
        resolve_names: Whether a cell of the additions that is no label may be a unique name.
        force: Accept new labels that resemble existing ones, and skip removals of unknown ones.
        say: Receives the progress messages that are logged.
        **arguments: Those of `tfkg.graph.extend_graph`: tables instead of a path, and reading
            options such as `columns`.

    Returns:
        The path of the SavedModel or, with `dry_run`, the description.
    """
    options = {
        field.name: arguments.pop(field.name)
        for field in fields(ReadOptions)
        if field.name in arguments
    }
    if additions is not None and arguments:
        raise InputError("Pass either `additions`, as one path, or tables as keyword arguments.")
    if additions is None and removals is None and not arguments:
        raise InputError("Pass `additions`, tables as keyword arguments, or `removals`.")
    with forward_progress(say), run_versions.open_finished_run(run_dir, read_only=dry_run) as run:
        previous_graph, record = load_graph_with_history(run)
        graph = replace(previous_graph, notes={}, columns={})
        matching = {"resolve_names": resolve_names, "force": force}
        if arguments:
            graph = extend_graph(graph, **arguments, **matching, **options)
        elif additions is not None:
            try:
                graph = read_additions(graph, additions, **matching, **options)
            except EmptyTableError:
                if Path(additions).expanduser().is_dir():
                    raise
        if removals is not None:
            graph = apply_removals(graph, removals, force=force, **options)
        if not len(graph.train):
            raise InputError("The removals would leave no training triple.")

        is_changed = graph.fingerprint() != previous_graph.fingerprint()
        description = _describe_update(graph, previous_graph, is_changed=is_changed)
        staleness = format_staleness(run, graph, record["trained"])
        if dry_run:
            return f"{description}\n{staleness}\nThis is a dry run: nothing was written."
        logger.info(description)
        version_dir = run.export_dir / str(history.get_current_version(run))
        # tfkg 0.1 may have been killed before it exported its last update.
        may_be_torn = record.get("grown") and "previous_version" not in record
        if is_changed or may_be_torn or not version_dir.exists():
            version_dir = _commit_update(run, record, graph, previous_graph)
        logger.info(staleness)
        return version_dir


def fold_in_entities(
    model: KnowledgeGraphModel, graph: Graph, recipe: Recipe, previous_graph: Graph | None = None
) -> KnowledgeGraphModel:
    """Returns `model` extended to the larger `graph`, with the recipe's loss and negatives."""
    from tfkg.runs import building
    from tfkg.training.fold_in import fold_in

    options = building.get_batch_options(recipe)
    if recipe.model_spec.is_bilinear:
        options |= {"learning_rate": recipe.learning_rate, "epsilon": recipe.adagrad_epsilon}
        options["relation_negatives"] = 0
    else:
        # Tuned on validation: new entities rank too low without this loss, and too high with all.
        options["relation_weight"] /= 2
    loss = building.build_loss(recipe)
    return fold_in(model, graph, previous_graph=previous_graph, loss=loss, **options)


def _commit_update(
    run: RunFolder, record: dict[str, Any], graph: Graph, previous_graph: Graph
) -> Path:
    import tfkg.reranking.reranker  # noqa: F401 (two threads must not import TensorFlow at once)

    recipe, start_time = run.read_recipe(), time.perf_counter()
    graphs = [merge_splits(each) if recipe.refit else each for each in (graph, previous_graph)]
    with ThreadPoolExecutor(1) as executor:
        updated_reranker = executor.submit(_update_reranker, run, *graphs)
        previous_model = run.load_model()
        model = fold_in_entities(previous_model, graph, recipe, previous_graph)
    reranker = updated_reranker.result()
    logger.info(f"Folded in after {time.perf_counter() - start_time:.1f} s.")
    is_model_changed = model is not previous_model
    del previous_model

    def write_files(version: RunFolder) -> None:
        graph.save(version.graph_path)
        if is_model_changed:
            version.save_model(model)
        if reranker is not None:
            reranker.save(version.get_reranker_path())

    if not record.get("grown") and not run.base_graph_path.exists():
        link_file(run.graph_path, run.base_graph_path)
    record |= {"grown": True, "previous_version": history.get_current_version(run)}
    predictor = attach_reranker(model, graphs[0], reranker)
    return run_versions.commit_version(run, run, record, predictor, graph, write_files)


def _update_reranker(run: RunFolder, graph: Graph, previous_graph: Graph) -> Reranker | None:
    reranker = load_reranker(run)
    return reranker and reranker.update_graph(graph, previous_graph)


def _describe_update(graph: Graph, previous_graph: Graph, *, is_changed: bool) -> str:
    """Returns the summary of `graph`, whose notes count the changes, and the first new labels."""
    lines = [graph.summary()]
    for title, new, old in (
        ("New entities", graph.entities, previous_graph.entities),
        ("New relations", graph.relations, previous_graph.relations),
        ("New types", graph.types.vocabulary, previous_graph.types.vocabulary),
    ):
        labels = new.labels[np.count_nonzero(match_labels(old, new) >= 0) :]  # They are appended.
        if len(labels):
            shown = [*map(repr, labels[:_MAX_SHOWN_LABELS].to_pylist())]
            lines.append(f"{title:<14}{', '.join(shown)}{', ...' * (len(labels) > len(shown))}")
    return "\n".join(lines if is_changed else [*lines, "The update changes nothing."])
