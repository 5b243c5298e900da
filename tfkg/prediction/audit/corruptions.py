"""Synthetic errors, which the audit learns to tell from facts."""

import numpy as np

from tfkg.graph.slots import HEAD, TAIL, encode_slot, find_slot_entities
from tfkg.prediction.edges import EdgeIndex

# The replacement is uniform among the slot's entities, follows their frequencies, or is any entity.
# Then: the entities of another fact, the reverse direction, and a self-loop.
_ERROR_PROBABILITIES = 0.45, 0.35, 0.09, 0.05, 0.05, 0.01


def corrupt_facts(
    index: EdgeIndex, fact_ids: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Returns `[n, 3]`: a corruption of each fact with the same relation. Some may be facts."""
    facts, triples = index.facts, index.facts[fact_ids]
    rows, relations = np.arange(len(triples)), triples[:, 1]
    sides = random.choice([HEAD, TAIL], len(triples))
    columns, slots = 2 * sides, encode_slot(relations, sides)
    members = find_slot_entities(facts, len(index.is_symmetric), index.entity_count)
    relation_starts = np.searchsorted(facts[:, 1], np.arange(len(index.is_symmetric) + 1))

    def replace_entities(entities: np.ndarray) -> np.ndarray:
        return np.where(np.arange(3) == columns[:, None], entities[:, None], triples)

    same_relation = random.integers(relation_starts[relations], relation_starts[relations + 1])
    alternatives = [
        replace_entities(members.indices[random.integers(*members.indptr[[slots, slots + 1]])]),
        replace_entities(facts[same_relation, columns]),
        replace_entities(random.integers(index.entity_count, size=len(triples))),
        np.where([True, False, True], random.choice(facts, len(triples)), triples),
        triples[:, ::-1],
        replace_entities(triples[rows, 2 - columns]),
    ]
    errors = random.choice(len(alternatives), len(triples), p=_ERROR_PROBABILITIES)
    return np.stack(alternatives, dtype=np.int32)[errors, rows]
