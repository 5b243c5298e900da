"""Opens the predictor of a run: what evaluation, export, growth and `Predictor` score with."""

from dataclasses import replace
from typing import TYPE_CHECKING

from tfkg.artifacts.run_directory import RunFolder
from tfkg.errors import InputError
from tfkg.graph import Graph

if TYPE_CHECKING:
    from tfkg.inference.conversion import ScorerLike
    from tfkg.models import KnowledgeGraphModel
    from tfkg.reranking.reranker import Reranker


def open_predictor(
    run: RunFolder,
    graph: Graph,
    *,
    held_out: bool = False,
    model: KnowledgeGraphModel | None = None,
) -> ScorerLike:
    """Returns the scorer that a run's stages produced. That is the model, with its reranker if any.

    Args:
        run: The run directory.
        graph: The run's graph.
        held_out: After `--refit`, return the predictor that was fitted without valid and test.
        model: The embedding model, if it is in memory already.
    """
    if model is None:
        model = run.load_model(held_out=held_out)
    entities, relations = model.schema.entities, model.schema.relations
    if held_out and (
        entities.labels != graph.entities.labels or len(relations) != len(graph.relations)
    ):
        raise InputError(
            f"The graph has grown since the held-out model was evaluated: see {run.metrics_path}."
        )
    if (reranker := load_reranker(run, held_out=held_out)) is None:
        return model
    is_refitted = run.read_recipe().refit
    if is_refitted and not held_out:
        graph = merge_splits(graph)
    elif is_refitted and run.read_record().get("grown"):  # Updates patch only the shipped tables.
        reranker = reranker.update_graph(graph)
    return attach_reranker(model, graph, reranker)


def attach_reranker(
    model: KnowledgeGraphModel, graph: Graph, reranker: Reranker | None
) -> ScorerLike:
    """Returns `model` with `reranker`, if any, whose evidence is the training split of `graph`."""
    if reranker is None:
        return model

    from tfkg.reranking.scorer import RerankedScorer

    return RerankedScorer(model, graph, reranker)


def merge_splits(graph: Graph) -> Graph:
    """Returns the graph that a refit trains on, whose training split holds every triple."""
    return replace(graph, train=graph.triples, valid=graph.valid[:0], test=graph.test[:0])


def load_reranker(run: RunFolder, *, held_out: bool = False) -> Reranker | None:
    """Returns the shipped reranker, if any, or with `held_out` the one before a refit."""
    if not run.read_record().get("rerank", {}).get("shipped", False):
        return None

    from tfkg.reranking.reranker import Reranker

    path = run.get_reranker_path(held_out=held_out and run.read_recipe().refit)
    return run.read_file(path, Reranker.load)
