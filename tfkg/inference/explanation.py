"""The evidence for a score, by id. Imports no TensorFlow."""

from typing import Any, NamedTuple

import numpy as np

MAX_PATH_COUNT, MAX_PATH_LENGTH = 3, 4
CONTRIBUTION_NAMES = ("embedding", "paths", "counts", "types", "text")


class Explanation(NamedTuple):
    """Tensors with a row for each explained answer.

    Attributes:
        triples: int32 `[n, MAX_PATH_COUNT, MAX_PATH_LENGTH, 3]`: the training triples of the best
            paths, in order from the query's anchor. Padding is -1.
        confidences, supports: `[n, MAX_PATH_COUNT]`, of each path's rule. Padding is 0.
        contributions: `[n, len(CONTRIBUTION_NAMES)]`: how much higher the answer's logit is than
            it would be with the shortlist's mean features of that group.
        is_reranked: Boolean `[n]`. Where false, the score is the embedding's alone, and the
            contributions are 0.
    """

    triples: Any
    confidences: Any
    supports: Any
    contributions: Any
    is_reranked: Any


EXPLANATION_SHAPES = Explanation(
    (None, MAX_PATH_COUNT, MAX_PATH_LENGTH, 3),
    (None, MAX_PATH_COUNT),
    (None, MAX_PATH_COUNT),
    (None, len(CONTRIBUTION_NAMES)),
    (None,),
)


class RuleTable(NamedTuple):
    """NumPy arrays with a row for each rule, by relation and then best first.

    Attributes:
        relations: The relation whose tail a rule predicts.
        bodies: `[rules, length]` slots that lead from the head to the tail. Padding is -1.
    """

    relations: np.ndarray
    bodies: np.ndarray
    confidences: np.ndarray
    supports: np.ndarray
