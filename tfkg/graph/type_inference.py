"""Infers a slot's required types from the entities that occur in it."""

import numpy as np
from scipy import sparse

from tfkg.graph.matrices import build_boolean_matrix, count_row_entries, get_row_indices
from tfkg.graph.types import Types

MAX_SLOT_TYPES = 4
# The fraction of a slot's typed entities to cover, and a fallback. The rest may be noise.
COVERAGES = 0.95, 0.85
# A slot with a lower fraction of typed entities stays untyped.
MIN_TYPED_FRACTION = 0.1
# Each type costs a matrix per training step, so it must shrink the cover by this factor.
TYPE_COST_FACTOR = 1.5


def infer_slot_types(
    types: Types, slot_entities: sparse.csr_array, slots: np.ndarray
) -> sparse.csr_array:
    """Finds, for each of `slots`, the types with the fewest members that cover its entities.

    Args:
        types: The hierarchy and the types of entities.
        slot_entities: Boolean `[slot_count, entity_count]`, the entities of each slot in train.
        slots: The slots to infer. One that needs more than `MAX_SLOT_TYPES` stays untyped.

    Returns:
        Boolean `[slot_count, type_count]`.
    """
    inherited_types = types.compute_inherited_types()
    is_typed = count_row_entries(inherited_types) > 0
    # Between types with the same members, the fraction favors the one with more ancestors.
    type_sizes = np.bincount(inherited_types.indices, minlength=len(types))
    type_sizes = type_sizes + 0.5 / count_row_entries(types.compute_ancestor_closure())
    pairs = []
    for slot in slots:
        entities = get_row_indices(slot_entities, slot)
        typed_entities = entities[is_typed[entities]]
        if len(typed_entities) >= max(MIN_TYPED_FRACTION * len(entities), 1):
            cover = _find_smallest_cover(inherited_types[typed_entities], type_sizes)
            pairs += [(slot, type_id) for type_id in cover]
    rows, columns = np.array(pairs, np.int32).reshape(-1, 2).T
    return build_boolean_matrix(rows, columns, (slot_entities.shape[0], len(types)))


def _find_smallest_cover(has_type: sparse.csr_array, type_sizes: np.ndarray) -> np.ndarray:
    """Returns the type ids that cover the rows of `[entity_count, type_count]` at least cost."""
    entity_count = has_type.shape[0]
    candidates, columns = np.unique(has_type.indices, return_inverse=True)
    rows = np.repeat(np.arange(entity_count), count_row_entries(has_type))
    type_sizes = type_sizes[candidates]
    best_cover: list[int] = []
    for coverage in COVERAGES:
        required_count, best_cost = int(np.ceil(coverage * entity_count)), np.inf
        for max_types in range(1, MAX_SLOT_TYPES + 1):
            if best_cost <= required_count * TYPE_COST_FACTOR ** (max_types - 1):
                break
            cover = _find_greedy_cover(rows, columns, type_sizes, required_count, max_types)
            cost = type_sizes[cover].sum() * TYPE_COST_FACTOR ** (len(cover) - 1)
            if cover and cost < best_cost:
                best_cover, best_cost = cover, cost
        if best_cover:
            break
    return candidates[best_cover]


def _find_greedy_cover(
    rows: np.ndarray,
    columns: np.ndarray,
    type_sizes: np.ndarray,
    required_count: int,
    max_types: int,
) -> list[int]:
    """Returns up to `max_types` columns that cover `required_count` rows, or an empty list."""
    cover: list[int] = []
    is_covered = np.zeros(rows[-1] + 1, bool)
    while required_count > 0:
        gains = np.bincount(columns, minlength=len(type_sizes))
        is_sufficient = gains * (max_types - len(cover)) >= required_count
        if not is_sufficient.any():
            return []
        cover.append(int(np.argmax(is_sufficient * gains / type_sizes)))
        required_count -= gains[cover[-1]]
        is_covered[rows[columns == cover[-1]]] = True
        is_remaining = ~is_covered[rows]
        rows, columns = rows[is_remaining], columns[is_remaining]
    return cover
