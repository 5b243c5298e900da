"""Keeps the validation triples that a scorer was fitted on out of its validation metrics."""

from dataclasses import replace

import numpy as np

from tfkg.graph import Graph
from tfkg.graph.index import AnswerIndex
from tfkg.inference.scorer import Scorer


def select_held_out_triples(graph: Graph, *scorers: Scorer) -> np.ndarray:
    """Returns a mask of the rows of `graph.valid` that none of `scorers` was fitted on."""
    sizes = len(graph.entities), len(graph.relations), len(graph.entities)
    mask = np.ones(len(graph.valid), bool)
    for scorer in scorers:
        if scorer.held_out_triples is not None:
            mask &= AnswerIndex(scorer.held_out_triples, sizes).contains(*graph.valid.T)
    return mask


def restrict_validation(graph: Graph, *scorers: Scorer) -> Graph:
    """Returns a graph whose validation split is held out from all `scorers`.

    The other validation triples join the test split, so filters still know them. Verified negatives
    are thinned in proportion.
    """
    mask = select_held_out_triples(graph, *scorers)
    if mask.all():
        return graph
    negatives = np.random.default_rng(0).permutation(graph.valid_negatives)
    return replace(
        graph,
        valid=graph.valid[mask],
        valid_negatives=negatives[: round(len(negatives) * mask.mean())],
        test=np.concatenate([graph.test, graph.valid[~mask]]),
    )
