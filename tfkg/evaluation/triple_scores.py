"""Scores arrays of triples."""

import numpy as np

from tfkg.graph.slots import TAIL, build_queries
from tfkg.inference.conversion import ScorerLike, to_scorer


def score_triples(model: ScorerLike, triples: np.ndarray) -> np.ndarray:
    """Returns the `[n]` scores of `[n, 3]` id triples, under a model or a `Scorer`.

    Unlike `model(triples)`, it builds no projection matrix per triple.
    """
    if not len(triples):
        return np.zeros(0, np.float32)
    return to_scorer(model).score_query_array(build_queries(triples, TAIL))
