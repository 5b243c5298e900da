"""Building `Types` from the tables of entity types, type parents and relation types."""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tfkg.errors import InputError
from tfkg.graph.io.tables import Source, is_blank, open_table
from tfkg.graph.io.type_lists import split_type_cells
from tfkg.graph.matrices import (
    build_boolean_matrix,
    count_nonempty_rows,
    count_row_entries,
    get_row_indices,
    resize_matrix,
)
from tfkg.graph.notes import Notes, increment_counter
from tfkg.graph.side_tables import attach_names, match_rows
from tfkg.graph.slots import HEAD, TAIL, encode_slot, find_slot_entities
from tfkg.graph.type_inference import infer_slot_types
from tfkg.graph.types import Types
from tfkg.graph.vocabulary import Vocabulary, to_string_array

MAX_DEPTH = 100

_NO_IDS = np.empty(0, np.int32)


def create_empty_types() -> Types:
    """Returns the types of a graph with no entities and no relations."""
    empty_matrix = sparse.csr_array((0, 0), dtype=bool)
    return Types(Vocabulary(), empty_matrix, empty_matrix, empty_matrix)


def add_types(
    existing: Types,
    entities: Vocabulary,
    relations: Vocabulary,
    train: np.ndarray,
    notes: Notes,
    *,
    entity_types: Source = None,
    type_parents: Source = None,
    relation_types: Source = None,
    type_names: Source = None,
) -> Types:
    """Adds the tables to `existing`, and infers the types of new slots that they leave untyped.

    Args:
        existing: The types so far. Its slots keep their types, as a model may depend on them.
        entities: All entities.
        relations: All relations.
        train: `[n, 3]` triples, from which slot types are inferred.
        notes: Receives the counts of skipped rows.
        entity_types: (entity, type), as for `build_graph`.
        type_parents: (type, parent).
        relation_types: (relation, head type, tail type).
        type_names: (type, name).
    """
    slots, slot_labels = _read_slot_types(relation_types, relations, notes)
    declared_types = [existing.vocabulary.labels, slot_labels]
    origin, subtypes = "entity_types", to_string_array([])
    children = parents = subtypes
    if type_parents is not None:
        table = open_table(type_parents, "type_parents")
        origin, (subtypes, parent_cells) = table.origin, map(to_string_array, table.read().columns)
        declared_types.append(subtypes)
        row_indices, parents = split_type_cells(subtypes, parent_cells, declared_types, notes)
        children = subtypes.take(row_indices)
        declared_types.append(parents)
    entity_ids, entity_labels = _read_entity_types(entity_types, entities, declared_types, notes)

    path_children, path_parents = _find_path_parents(entity_labels, slot_labels, subtypes, parents)
    vocabulary, (entity_type_ids, slot_type_ids, child_ids, parent_ids, _) = (
        existing.vocabulary.encode(
            entity_labels,
            slot_labels,
            pa.concat_arrays([children, path_children]),
            pa.concat_arrays([parents, path_parents]),
            subtypes,
        )
    )
    type_count, existing_slot_count = len(vocabulary), existing.of_slots.shape[0]
    is_new = slots >= existing_slot_count
    increment_counter(notes, "slot types skipped, as their relation is not new", np.sum(~is_new))

    of_entities = build_boolean_matrix(entity_ids, entity_type_ids, (len(entities), type_count))
    duplicate_count = len(entity_ids) - of_entities.nnz
    increment_counter(notes, "duplicate entity_types rows removed", duplicate_count)
    of_slots = build_boolean_matrix(
        slots[is_new], slot_type_ids[is_new], (2 * len(relations), type_count)
    )
    parent_matrix = build_boolean_matrix(child_ids, parent_ids, (type_count, type_count))
    types = Types(
        attach_names(vocabulary, type_names, "type", notes),
        resize_matrix(existing.parents, parent_matrix.shape) + parent_matrix,
        resize_matrix(existing.of_entities, of_entities.shape) + of_entities,
        resize_matrix(existing.of_slots, of_slots.shape) + of_slots,
    )
    _check_hierarchy(types, origin)
    untyped_slots = np.flatnonzero(count_row_entries(types.of_slots) == 0)
    untyped_slots = untyped_slots[untyped_slots >= existing_slot_count]
    if not len(untyped_slots) or not types.of_entities.nnz:
        return types
    slot_entities = find_slot_entities(train, len(relations), len(entities))
    inferred_types = infer_slot_types(types, slot_entities, untyped_slots)
    reason = "relation slots whose types were inferred"
    increment_counter(notes, reason, count_nonempty_rows(inferred_types))
    return replace(types, of_slots=types.of_slots + inferred_types)


def _read_entity_types(
    source: Source, entities: Vocabulary, declared_types: list[pa.Array], notes: Notes
) -> tuple[np.ndarray, pa.Array]:
    if source is None:
        return _NO_IDS, to_string_array([])
    table = open_table(source, "entity_types")
    ids, rows = match_rows(table, "entity_types", entities, "entity", notes)
    row_indices, labels = split_type_cells(pa.array(ids), rows["type"], declared_types, notes)
    return ids[row_indices], labels


def _read_slot_types(
    source: Source, relations: Vocabulary, notes: Notes
) -> tuple[np.ndarray, pa.Array]:
    if source is None:
        return _NO_IDS, to_string_array([])
    table = open_table(source, "relation_types")
    ids, rows = match_rows(table, "relation_types", relations, "relation", notes)
    slots = np.concatenate([encode_slot(ids, HEAD), encode_slot(ids, TAIL)])
    labels = pa.concat_arrays([to_string_array(rows[name]) for name in ("head type", "tail type")])
    is_filled = pc.invert(is_blank(labels))
    return slots[is_filled.to_numpy(zero_copy_only=False)], labels.filter(is_filled)


def _find_path_parents(*columns: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Returns the (child, parent) pairs that types such as `/book/author` imply."""
    parent_of_path: dict[str, str] = {}
    for labels in map(pc.unique, columns):
        for path in labels.filter(pc.match_substring_regex(labels, "^/[^/]")).to_pylist():
            while path not in parent_of_path and (parent := path.rpartition("/")[0]):
                parent_of_path[path] = parent
                path = parent
    return to_string_array(list(parent_of_path)), to_string_array(list(parent_of_path.values()))


def _check_hierarchy(types: Types, origin: str) -> None:
    children = np.flatnonzero(count_row_entries(types.parents)).tolist()
    parents = {child: get_row_indices(types.parents, child).tolist() for child in children}
    depths: dict[int, int] = {}
    try:
        for child in TopologicalSorter(parents).static_order():
            depths[child] = 1 + max(
                (depths[parent] for parent in parents.get(child, ())), default=0
            )
            if depths[child] > MAX_DEPTH:
                label = types.vocabulary.labels[child].as_py()
                raise InputError(
                    f"{origin}: the type {label!r:.200} lies deeper than the limit of "
                    f"{MAX_DEPTH} levels."
                )
    except CycleError as error:
        cycle = types.vocabulary.get_labels(np.array(error.args[1][::-1]))
        raise InputError(
            f"{origin}: the types form a cycle, each a child of the next: "
            f"{' -> '.join(map(repr, cycle)):.1000}"
        ) from None
