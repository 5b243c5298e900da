"""Converts the `model` argument of a public function into a `Scorer`."""

import numpy as np
import pyarrow.compute as pc

from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.inference.model_scorer import ModelScorer
from tfkg.inference.pairwise_scorer import PairwiseScorer
from tfkg.inference.scorer import Scorer
from tfkg.models import KnowledgeGraphModel

type ScorerLike = KnowledgeGraphModel | Scorer


def to_scorer(model: ScorerLike, graph: Graph | None = None) -> Scorer:
    """Returns `model` if it is a `Scorer`, and otherwise a scorer on its current weights.

    Args:
        model: A model or a scorer.
        graph: If given, the graph whose ids will be scored.

    Raises:
        InputError: The entities or relations of `model` differ from those of `graph`.
    """
    if not isinstance(model, Scorer):
        model = ModelScorer(model) if model.supports_block_scoring() else PairwiseScorer(model)
    if graph is not None:
        _check_vocabularies(model, graph)
    return model


def _check_vocabularies(scorer: Scorer, graph: Graph) -> None:
    """Raises `InputError` unless each entity and relation id has the same label in both."""
    for name in ("entities", "relations"):
        actual, expected = getattr(scorer, name).labels, getattr(graph, name).labels
        if actual.equals(expected):
            continue
        if len(actual) != len(expected):
            difference = f"it has {len(actual):,}, and the graph has {len(expected):,}"
        else:
            index = int(np.argmin(pc.equal(actual, expected)))
            difference = (
                f"id {index} is {actual[index].as_py()!r} in the model and "
                f"{expected[index].as_py()!r} in the graph"
            )
        raise InputError(f"The model was built on other {name} than this graph's: {difference}.")
