"""Sample predictions, which are printed when training ends and shown in the report."""

from typing import NamedTuple

import numpy as np

from tfkg.graph import Graph
from tfkg.graph.slots import TAIL, build_both_queries, build_queries
from tfkg.inference.calibration import Calibration
from tfkg.inference.conversion import ScorerLike
from tfkg.inference.engine import InferenceEngine
from tfkg.inference.explanation import Explanation
from tfkg.prediction.explanations import describe_evidence
from tfkg.prediction.formats import escape_control_characters

_LIST_LENGTH = 3


class Prediction(NamedTuple):
    """An entry of a list. It is correct if it is a validation or test triple."""

    name: str
    probability: float | None
    is_correct: bool


class Sample(NamedTuple):
    """A query by name, with "?" for the target; its held-out answer; and the top predictions.

    Attributes:
        explanation: The evidence for the first prediction. It is empty without a reranker.
    """

    query: tuple[str, str, str]
    answer: str | None
    predictions: list[Prediction]
    explanation: list[str]


def sample_queries(graph: Graph, count: int) -> np.ndarray:
    """Returns up to `count` seeded tail queries of distinct relations, held out if possible."""
    triples = next(split for split in (graph.test, graph.valid, graph.train[:999]) if len(split))
    shuffled = np.random.default_rng(0).permutation(triples)
    first_indices = np.sort(np.unique(shuffled[:, 1], return_index=True)[1])
    return build_queries(shuffled[first_indices[:count]], TAIL)


def sample_predictions(
    model: ScorerLike, graph: Graph, calibration: Calibration, queries: np.ndarray
) -> list[Sample]:
    """Returns the best entities of each query, excluding the training triples only.

    Args:
        model: A model or a `Scorer`.
        graph: Gives the names and the splits.
        calibration: Maps scores to probabilities.
        queries: `[n, 3]` rows of anchor, slot and answer.
    """
    anchors, slots, _ = queries.T
    # Only triples with one of the anchors can be excluded from these lists.
    known = graph.add_reversed_triples(graph.train[np.isin(graph.train[:, ::2], anchors).any(1)])
    engine = InferenceEngine(model, graph, calibration, known=known, max_cached=0)
    lists = engine.predict_entities(anchors, slots, min(_LIST_LENGTH, len(graph.entities)))
    scores, ids, probabilities = map(np.asarray, lists)
    evidence = Explanation(*map(np.asarray, engine.explain_answers(anchors, slots, ids[:, 0])))
    held_out = graph.add_reversed_triples(np.concatenate([graph.valid, graph.test]))
    held_out_queries, names = build_both_queries(held_out), graph.entities.names

    def build_sample(row: int) -> Sample:
        anchor, slot, answer = queries[row]
        answers = held_out_queries[(held_out_queries[:, :2] == queries[row, :2]).all(axis=1), 2]
        head, tail = (str(names[anchor]), "?") if slot % 2 == TAIL else ("?", str(names[anchor]))
        predictions = [
            Prediction(
                str(names[ids[row, column]]),
                float(probabilities[row, column]) if calibration.examples else None,
                ids[row, column] in answers,
            )
            for column in np.flatnonzero(np.isfinite(scores[row]))
        ]
        query = head, str(graph.relations.names[slot // 2]), tail
        row_evidence = Explanation(*(part[row] for part in evidence))
        is_explained = predictions and row_evidence.is_reranked
        explanation = describe_evidence(graph, anchor, row_evidence) if is_explained else []
        return Sample(query, str(names[answer]) if len(answers) else None, predictions, explanation)

    return [build_sample(row) for row in range(len(queries))]


def format_samples(samples: list[Sample]) -> str:
    """Formats `samples` as lines for a terminal."""
    lines = []
    for query, answer, predictions, explanation in samples:
        lines.append(", ".join(query) + ("" if answer is None else f"  (held out: {answer})"))
        for rank, (name, probability, is_correct) in enumerate(predictions, 1):
            suffix = "" if probability is None else f"  p={probability:.2f}"
            lines.append(f"  {rank}. {name}{suffix}{'  correct' * is_correct}")
            if rank == 1:
                lines += [f"       {line}" for line in explanation]
    return "\n".join(map(escape_control_characters, lines))
