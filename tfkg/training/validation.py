"""The validation metrics of `model.fit`."""

from typing import Any

import numpy as np

from tfkg.errors import InputError
from tfkg.evaluation import EntityRanker
from tfkg.graph import Graph
from tfkg.inference.conversion import ScorerLike


class ValidationMrr:
    """Computes filtered MRR on `triples`. It filters them, train and valid, but not test."""

    def __init__(self, model: ScorerLike, graph: Graph, triples: np.ndarray) -> None:
        held_out = np.unique(np.concatenate([graph.valid, triples]), axis=0)
        known_triples = graph.add_reversed_triples(np.concatenate([graph.train, held_out]))
        self._ranker = EntityRanker(model, graph, known=known_triples, tce=False)
        self._triples = triples

    def __call__(self) -> float:
        return float(np.mean(1 / self._ranker(self._triples).filtered))


def convert_validation_data(validation_data: Any, graph: Graph) -> np.ndarray:
    """Returns `validation_data` as `[n, 3]` int32 ids of `graph`, or raises `InputError`."""
    requirement = "`validation_data` must be an `[n, 3]` array of ids with n > 0, as `graph.valid`"
    if isinstance(validation_data, tuple):  # Keras's `(inputs, targets)`.
        raise InputError(f"{requirement}, without targets. Received a tuple.")
    triples = np.asarray(validation_data)
    if triples.shape[1:] != (3,) or not len(triples) or triples.dtype.kind not in "iu":
        raise InputError(f"{requirement}. Received: shape={triples.shape}, dtype={triples.dtype}")
    entity_count, relation_count = len(graph.entities), len(graph.relations)
    is_invalid = (triples < 0) | (triples >= [entity_count, relation_count, entity_count])
    if is_invalid.any():
        raise InputError(
            f"`validation_data` must hold head, relation and tail ids of a graph with "
            f"{entity_count:,} entities and {relation_count:,} relations. "
            f"Received: {triples[is_invalid.any(axis=1)][0].tolist()}"
        )
    return triples.astype(np.int32)
