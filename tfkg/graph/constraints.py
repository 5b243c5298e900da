"""The valid entities of each slot, for type-constrained training (STC) and ranking (TCE)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tfkg.graph.graph import Graph
from tfkg.graph.matrices import build_boolean_matrix, count_row_entries, get_row_indices
from tfkg.graph.slots import find_slot_entities


@dataclass(frozen=True)
class SlotConstraints:
    """Sets of entities, each shared by the slots that require the same types.

    Attributes:
        set_of_slot: int32 `[2 * relation_count]`, a slot's row in `members`.
        members: `[set_count, entity_count]`, boolean, with sorted indices.
    """

    set_of_slot: np.ndarray
    members: sparse.csr_array


def slot_constraints(graph: Graph) -> SlotConstraints:
    """Returns the entities that satisfy each slot's types.

    An entity satisfies them if it has one of them or a descendant, or if it occurs in train in a
    slot with the same types (the local closed-world assumption). An untyped slot accepts all.
    """
    slot_types, entity_count = graph.types.of_slots.sorted_indices(), len(graph.entities)
    slots = np.arange(slot_types.shape[0])
    type_keys = (get_row_indices(slot_types, slot).tobytes() for slot in slots)
    set_ids: dict[bytes, int] = {}
    set_of_slot = np.array([set_ids.setdefault(key, len(set_ids)) for key in type_keys], np.int32)
    set_types = slot_types[np.unique(set_of_slot, return_index=True)[1]]
    set_slots = build_boolean_matrix(set_of_slot, slots, (len(set_ids), len(slots)))
    members = set_types @ graph.types.compute_ancestor_closure().T @ graph.types.of_entities.T
    members += set_slots @ find_slot_entities(graph.train, len(graph.relations), entity_count)
    for untyped_set in np.flatnonzero(count_row_entries(set_types) == 0):
        members += build_boolean_matrix(
            np.full(entity_count, untyped_set), np.arange(entity_count), members.shape
        )
    return SlotConstraints(set_of_slot, members.tocsr().sorted_indices())
