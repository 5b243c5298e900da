"""Slots: directed relation ids, one for a relation's domain and one for its range.

A query gives an anchor entity and predicts the entity on the other `side` of a relation. Its slot
is `2 * relation + side`, and the anchor's slot is `slot ^ 1`.
"""

import numpy as np
from scipy import sparse

from tfkg.graph.matrices import count_row_entries

HEAD, TAIL = 0, 1


def encode_slot[Ids: (int, np.ndarray)](relation: Ids, side: int | Ids) -> Ids:
    """Returns the slot of a relation's `HEAD` or `TAIL` side. The arguments broadcast."""
    return 2 * relation + side


def decode_slot[Ids: (int, np.ndarray)](slot: Ids) -> tuple[Ids, Ids]:
    """Returns the relation and the side of a slot."""
    return slot // 2, slot % 2


def build_queries(triples: np.ndarray, side: int | np.ndarray) -> np.ndarray:
    """Converts triples into queries.

    Args:
        triples: `[n, 3]` ids of (head, relation, tail).
        side: `HEAD` or `TAIL`, the side to predict, or an `[n]` array of them.

    Returns:
        int32 `[n, 3]` ids of (anchor, slot, answer).
    """
    head, relation, tail = triples.T
    is_tail = np.equal(side, TAIL)
    anchor, answer = np.where(is_tail, head, tail), np.where(is_tail, tail, head)
    return np.stack([anchor, encode_slot(relation, side), answer], axis=1, dtype=np.int32)


def build_both_queries(triples: np.ndarray) -> np.ndarray:
    """Returns `[2 * n, 3]`: the head queries of `[n, 3]` triples, then their tail queries."""
    return np.concatenate([build_queries(triples, HEAD), build_queries(triples, TAIL)])


def count_answers(triples: np.ndarray, relation_count: int, entity_count: int) -> sparse.csr_array:
    """Returns `[2 * relation_count, entity_count]`: how often each entity occurs in each slot."""
    _, slots, answers = build_both_queries(triples).T
    ones = np.ones(len(slots), np.int32)
    return sparse.csr_array((ones, (slots, answers)), shape=(2 * relation_count, entity_count))


def find_slot_entities(
    triples: np.ndarray, relation_count: int, entity_count: int
) -> sparse.csr_array:
    """Returns boolean `[2 * relation_count, entity_count]`: the entities seen in each slot."""
    return count_answers(triples, relation_count, entity_count).astype(bool)


def compute_mean_answer_counts(
    triples: np.ndarray, relation_count: int, entity_count: int
) -> np.ndarray:
    """Returns `[relation_count, 2]`: mean heads per tail and tails per head, or 1 if undefined."""
    slot_entities = find_slot_entities(triples, relation_count, entity_count)
    anchor_counts = count_row_entries(slot_entities).reshape(-1, 2)[:, ::-1]
    triple_counts = np.bincount(triples[:, 1], minlength=relation_count)[:, None]
    return np.maximum(triple_counts, 1) / np.maximum(anchor_counts, 1)


def count_degrees(triples: np.ndarray, entity_count: int) -> np.ndarray:
    """Returns `[entity_count]`: how often each entity is a head or a tail of `triples`."""
    return np.bincount(triples[:, ::2].ravel(), minlength=entity_count)
