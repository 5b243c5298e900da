"""Hard negatives for triple classification and calibration."""

import math
from typing import NamedTuple

import numpy as np

from tfkg.graph import Graph
from tfkg.graph.index import AnswerIndex
from tfkg.graph.matrices import count_row_entries
from tfkg.graph.slots import build_queries, find_slot_entities

_HARD_ATTEMPTS, _EASY_ATTEMPTS = 24, 24


class Examples(NamedTuple):
    """True and false triples. `negatives` says where the false ones come from."""

    triples: np.ndarray
    is_true: np.ndarray
    negatives: str


def build_labeled_examples(
    graph: Graph, split: str, *, seed: int = 0, is_selected: np.ndarray | None = None
) -> Examples:
    """Returns a held-out split with its verified negatives, or else with sampled hard ones.

    Args:
        graph: Gives the split, and the triples that a negative may not be.
        split: `"valid"` or `"test"`.
        seed: Seeds the sampled negatives.
        is_selected: A boolean mask of the split's triples to use. Verified negatives are
            subsampled by the same fraction.
    """
    positives, negatives = getattr(graph, split), getattr(graph, f"{split}_negatives")
    if is_selected is not None and not is_selected.all():
        negative_count = math.ceil(len(negatives) * is_selected.mean())
        positives = positives[is_selected]
        negatives = np.random.default_rng(seed).permutation(negatives)[:negative_count]
    return label_examples(graph, positives, negatives, split=split, seed=seed)


def label_examples(
    graph: Graph, positives: np.ndarray, negatives: np.ndarray, *, split: str, seed: int
) -> Examples:
    """Returns `positives` of a `split` with `negatives`, which are sampled if there are none."""
    source = "verified" if len(negatives) else "sampled"
    if len(positives) and not len(negatives):
        # Thresholds and probabilities are fitted on valid, so its negatives may not read test.
        known = (
            graph.known
            if split == "test"
            else graph.add_reversed_triples(np.concatenate([graph.train, graph.valid]))
        )
        positives, negatives = corrupt_triples(graph, positives, known=known, seed=seed)
    triples = np.concatenate([positives, negatives if len(positives) else positives])
    return Examples(triples, np.arange(len(triples)) < len(positives), source)


def corrupt_triples(
    graph: Graph, positives: np.ndarray, *, known: np.ndarray, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Makes one negative for each positive, by the protocol of Socher et al. (2013).

    The head or the tail is swapped for an entity that train shows in that slot of that relation,
    so that the result is not among `known`. If none is found, any entity may be used.

    Returns:
        The positives that could be corrupted, and their negatives, aligned.
    """
    entity_count, relation_count = len(graph.entities), len(graph.relations)
    slot_entities = find_slot_entities(graph.train, relation_count, entity_count)
    sizes = count_row_entries(slot_entities)
    # A negative keeps one end of its positive, so other triples need no index.
    is_endpoint = np.zeros(entity_count, bool)
    is_endpoint[positives[:, ::2]] = True
    adjacent_triples = np.concatenate(
        [known[is_endpoint[known[:, 0]] | is_endpoint[known[:, 2]]], positives]
    )
    index = AnswerIndex.for_relation_queries(adjacent_triples, entity_count, relation_count)

    random = np.random.default_rng(seed)
    negatives, pending = positives.copy(), np.arange(len(positives))
    for attempt in range(_HARD_ATTEMPTS + _EASY_ATTEMPTS):
        samples = positives[pending]
        sides = random.integers(2, size=len(samples))
        slots = build_queries(samples, sides)[:, 1]
        replacements = random.integers(entity_count, size=len(samples))
        is_hard = (sizes[slots] > 0) & (attempt < _HARD_ATTEMPTS)
        replacements[is_hard] = slot_entities.indices[
            slot_entities.indptr[slots[is_hard]] + random.integers(sizes[slots[is_hard]])
        ]
        samples[np.arange(len(samples)), 2 * sides] = replacements
        negatives[pending] = samples
        pending = pending[index.contains(samples[:, 0], samples[:, 2], samples[:, 1])]
    return np.delete(positives, pending, axis=0), np.delete(negatives, pending, axis=0)
