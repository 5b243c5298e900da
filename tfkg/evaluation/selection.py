"""Selects the triples to evaluate, and counts those that are not held out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tfkg.errors import InputError
from tfkg.evaluation.held_out import restrict_validation, select_held_out_triples
from tfkg.graph import Graph
from tfkg.graph.graph import SPLITS
from tfkg.graph.index import AnswerIndex
from tfkg.graph.notes import Notes, increment_counter
from tfkg.graph.triples import NO_TRIPLES, TripleSets
from tfkg.inference.scorer import Scorer
from tfkg.layers.algebra import check_choice


@dataclass(frozen=True)
class Selection:
    """The triples that an evaluation ranks.

    Attributes:
        graph: A graph whose `known` has all true triples, including those that were given.
        triples: The `[n, 3]` ids to rank.
        negatives: `[m, 3]` verified false triples of the same relations.
        counts: The entries of the metrics that say what was ranked and what was skipped.
        mask: For given triples, whether each is among `triples`.
    """

    graph: Graph
    triples: np.ndarray
    negatives: np.ndarray
    counts: dict[str, Any]
    mask: np.ndarray = field(default_factory=lambda: np.empty(0, bool))


def select_triples(
    graph: Graph,
    scorers: Sequence[Scorer],
    *,
    split: str = "test",
    triples: np.ndarray | None = None,
    negatives: np.ndarray = NO_TRIPLES,
    relations: np.ndarray | None = None,
    keep_duplicates: bool = False,
) -> Selection:
    """Returns a split, or those of `triples` that none of `scorers` was fitted on.

    Args:
        graph: The graph that the scorers were trained on.
        scorers: The scorers to evaluate.
        split, triples, negatives, relations: As for `evaluate`.
        keep_duplicates: Whether a triple that `triples` repeats is selected each time.
    """
    check_choice("split", split, SPLITS)
    if triples is None:
        return _select_split(graph, scorers, split, relations)
    if split != "test":
        raise InputError(f"Pass either `triples` or `split`. Received both, with split={split!r}.")
    sizes = len(graph.entities), len(graph.relations), len(graph.entities)
    triples, negatives = (_validate_ids(each, sizes) for each in (triples, negatives))
    is_unknown = (triples < 0).any(axis=1)

    def find_members(members: np.ndarray) -> np.ndarray:
        return AnswerIndex(graph.add_reversed_triples(members), sizes).contains(
            *np.maximum(triples, 0).T
        )

    trained_triples = np.concatenate([graph.train, graph.retracted_triples])
    fitted_triples = graph.valid[~select_held_out_triples(graph, *scorers)]
    is_duplicate = np.full(len(triples), not keep_duplicates)
    is_duplicate[np.unique(triples, axis=0, return_index=True)[1]] = False
    mask, skipped = np.ones(len(triples), bool), Notes()
    increment_counter(skipped, "marked as false", len(negatives))
    for reason, is_skipped in {
        "with an unknown or ambiguous label": is_unknown,
        "of other relations": ~_match_relations(triples, relations),
        "that the model was trained on": find_members(trained_triples),
        "that the reranker was fitted on": find_members(fitted_triples),
        "that repeat an earlier row": is_duplicate,
    }.items():
        increment_counter(skipped, reason, np.sum(mask & is_skipped))
        mask &= ~is_skipped
    counts = _build_counts(graph, int(mask.sum()), relations) | {
        "skipped": sum(skipped.values()),
        "skipped_by_reason": skipped,
        "in_validation": int(np.sum(mask & find_members(graph.valid))),
    }

    sets = TripleSets(*sizes[:2])
    new_triples = sets.exclude_triples(sets.drop_duplicates(triples[~is_unknown]), graph.triples)
    graph = replace(graph, test=np.concatenate([graph.test, new_triples]))
    negatives = negatives[(negatives >= 0).all(axis=1) & _match_relations(negatives, relations)]
    negatives = sets.exclude_triples(negatives, graph.known)
    return Selection(graph, triples[mask], negatives, counts, mask)


def _select_split(
    graph: Graph, scorers: Sequence[Scorer], split: str, relations: np.ndarray | None
) -> Selection:
    if split == "valid":
        graph = restrict_validation(graph, *scorers)
    triples, negatives = (
        rows[_match_relations(rows, relations)]
        for rows in (getattr(graph, split), getattr(graph, f"{split}_negatives"))
    )
    return Selection(graph, triples, negatives, _build_counts(graph, len(triples), relations))


def _build_counts(graph: Graph, ranked_count: int, relations: np.ndarray | None) -> dict[str, Any]:
    labels = {} if relations is None else {"relations": graph.relations.get_labels(relations)}
    return {"ranked": ranked_count, "skipped": 0, **labels}


def _match_relations(triples: np.ndarray, relations: np.ndarray | None) -> np.ndarray:
    return np.ones(len(triples), bool) if relations is None else np.isin(triples[:, 1], relations)


def _validate_ids(triples: np.ndarray, sizes: tuple[int, int, int]) -> np.ndarray:
    triples = np.asarray(triples)
    if triples.shape[1:] != (3,) or triples.dtype.kind not in "iu" or (triples >= sizes).any():
        raise InputError(
            f"Triples must be an `[n, 3]` array of ids below {sizes}. Received: shape "
            f"{triples.shape}, dtype {triples.dtype}. For labels, use `tfkg.runs.evaluate_run`."
        )
    return triples.astype(np.int32)
