"""Checks of the labels in a table of triples, for columns that parse but were misidentified."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from tfkg.errors import InputError
from tfkg.graph.io.suggestions import Sample
from tfkg.graph.io.tables import Table
from tfkg.graph.vocabulary import Vocabulary

# Below this row count, fractions of rows mean little and single labels are evidence.
_SMALL_TABLE_ROW_COUNT = 10
_COLUMN_NAME = re.compile(r"[\w .-]{1,32}|[a-z]+\(\w+\)")
# The order of a table that has its relations in each outer column, and the selection that reads it.
_ORDERS = {2: ("head, tail, relation", (0, 2, 1)), 0: ("relation, head, tail", (1, 0, 2))}


@dataclass(frozen=True)
class EncodedTable:
    """A table of triples with its ids.

    Attributes:
        table: The table.
        triples: Its `[n, 3]` ids.
        entities: Numbers the heads and tails.
        relations: Numbers the relations.
        known_relation_ids: The relations of the graph that the table adds to or is tested on.
    """

    table: Table
    triples: np.ndarray
    entities: Vocabulary
    relations: Vocabulary
    known_relation_ids: np.ndarray

    @cached_property
    def first_row(self) -> tuple[str, str, str]:
        head, tail = self.entities.get_labels(self.triples[0, ::2])
        return head, self.relations.get_labels(self.triples[0, 1:2])[0], tail

    @cached_property
    def entity_of_relation(self) -> np.ndarray:
        """`[relation_count]`: the id of the entity with the same label, or -1."""
        # Hashing the few relations is much faster than hashing all entities.
        relation_ids = self.relations.get_ids(self.entities.labels)
        entity_ids, (matched_ids,) = np.full(len(self.relations), -1), np.nonzero(relation_ids >= 0)
        entity_ids[relation_ids[matched_ids]] = matched_ids
        return entity_ids

    def count_distinct(self, column_index: int) -> int:
        return int(np.count_nonzero(np.bincount(self.triples[:, column_index])))

    def get_entity_mask(self, column_index: int) -> np.ndarray:
        """Returns boolean `[entity_count + 1]`, false at the index -1 of an unknown label."""
        mask = np.zeros(len(self.entities) + 1, bool)
        mask[self.triples[:, column_index]] = True
        return mask


def validate_columns(
    encoded: EncodedTable, other_triples: Sequence[np.ndarray], existing_entity_count: int
) -> None:
    """Raises `InputError` if a table starts with an unknown header or has another column order.

    Args:
        encoded: The table.
        other_triples: The `[n, 3]` ids of the tables that are read with it.
        existing_entity_count: The number of entities in the graph that it adds to, or 0.
    """
    table = encoded.table
    request, layout = table.request, table.layout
    if request is None or layout is None or not len(encoded.triples):
        return
    sample, indices = layout.sample, layout.indices
    location = f"{table.format_location(0)}: {encoded.first_row}" if table.is_file else None
    is_inherited = request.selection is not None and not request.has_own_selection
    if "relation" in indices and (table.is_positional or is_inherited):
        column_index = _find_relation_column(encoded, uses_statistics=table.is_positional)
    else:
        column_index = 1
    used_indices = [index for name, index in indices.items() if name in table.names]
    extra_indices = list(indices.values())[len(used_indices) :]
    if column_index != 1:
        order, permutation = _ORDERS[column_index]
        selected_indices = [*(used_indices[index] for index in permutation), *extra_indices]
    else:
        selected_indices = [*used_indices, *extra_indices]

    may_have_header = table.is_file and sample.header is None and request.options.header is None
    if may_have_header and _has_unknown_header(encoded, other_triples, existing_entity_count):
        names = Sample([cells[0] for cells in sample.columns], sample.columns)
        raise InputError(
            f"{location} looks like a header, as no other row has these labels, but they are not "
            f"known column names. If it is one, select the columns for head, relation and tail, "
            f"as in {request.format_selection(names.get_references(selected_indices))}. If it is "
            "a triple, use --noheader (in Python, header=False)."
        )
    if column_index != 1:
        references = sample.get_references(used_indices)
        edge_list = request.format_selection(references[:2], is_edge_list=True)
        raise InputError(
            f"{location or f'{table.origin}: {encoded.first_row}'} looks like {order}, judging by "
            f"the labels in each column. If so, use "
            f"{request.format_selection(sample.get_references(selected_indices))}. If the order "
            f"is head, relation, tail, use {request.format_selection(references)}."
            + f" If the third column holds weights, use {edge_list}."
            * (column_index == 2 and sample.is_numeric(used_indices[2]))
        )


def _has_unknown_header(
    encoded: EncodedTable, other_triples: Sequence[np.ndarray], existing_entity_count: int
) -> bool:
    """Returns whether the first row shares no label with the others, which reuse theirs."""
    triples, cells = encoded.triples, encoded.first_row
    head, relation, tail = triples[0]
    is_edge_list = (
        encoded.table.layout is not None and "relation" not in encoded.table.layout.indices
    )
    if not all(map(_COLUMN_NAME.fullmatch, cells[::2] if is_edge_list else cells)):
        return False
    is_small = len(triples) < _SMALL_TABLE_ROW_COUNT or is_edge_list
    if min(head, tail) < existing_entity_count or (
        is_small and re.search(r"\d", cells[0] + cells[2])
    ):
        return False
    if is_edge_list:
        use_counts = np.bincount(triples[:, ::2].ravel())
        is_isolated = use_counts[head] == use_counts[tail] == 1
        return bool(is_isolated and 4 * np.sum(use_counts == 1) <= np.count_nonzero(use_counts))
    if relation in encoded.known_relation_ids:
        return False
    # The relations may be in an outer column, where a header hides a different order.
    relation_index = _find_relation_column(encoded, uses_statistics=True)
    use_counts = np.bincount(triples[:, relation_index])
    are_others_known = (
        len(triples) > 1 and np.isin(triples[1:, 1], encoded.known_relation_ids).all()
    )
    if not are_others_known and 4 * np.sum(use_counts == 1) > len(triples):
        return False
    if np.count_nonzero(triples[:, 1] == relation) > 1:
        return False
    # A header may head every split.
    for rows in triples, *other_triples:
        rest = rows[(rows != triples[0]).any(axis=1)]
        if (rest[:, 1] == relation).any() or np.isin(rest[:, ::2], (head, tail)).any():
            return False
    return True


def _find_relation_column(encoded: EncodedTable, *, uses_statistics: bool) -> int:
    """Returns the index of the column that evidently holds the relations, or else 1."""
    triples = encoded.triples
    if len(encoded.known_relation_ids):
        as_entity_ids = encoded.entity_of_relation[encoded.known_relation_ids]
        counts = {1: np.isin(triples[:, 1], encoded.known_relation_ids).sum()}
        counts |= {index: np.isin(triples[:, index], as_entity_ids).sum() for index in _ORDERS}
        best_index = max(counts, key=counts.__getitem__)
        if best_index == 1 and counts[1]:
            return 1
        if counts[best_index] > 2 * counts[1]:
            return best_index
    candidates = (
        index for index in _ORDERS if uses_statistics and _holds_relations(encoded, index)
    )
    return next(candidates, 1)


def _holds_relations(encoded: EncodedTable, column_index: int) -> bool:
    """Returns whether an outer column is distributed as relations are, and the middle is not."""
    triples, max_count = encoded.triples, encoded.table.max_relation_count
    outer_count, middle_count = encoded.count_distinct(column_index), encoded.count_distinct(1)
    if max_count is not None and outer_count <= max_count < middle_count:
        return True
    if 3 * outer_count > middle_count and encoded.entity_of_relation.max() < 0:
        return False
    in_outer, in_other = map(encoded.get_entity_mask, (column_index, 2 - column_index))
    middle_entity_ids = encoded.entity_of_relation[triples[:, 1]]
    is_shared = in_other[middle_entity_ids]
    is_disjoint = in_other[triples[:, column_index]].mean() < 0.01
    # Integer ids of entities and of relations overlap by chance.
    is_numeric = pc.all(pc.utf8_is_decimal(encoded.relations.labels)).as_py()
    min_shared_fraction = 0 if len(triples) < _SMALL_TABLE_ROW_COUNT and not is_numeric else 0.25
    if is_disjoint and outer_count < middle_count and is_shared.mean() > min_shared_fraction:
        return True
    if is_disjoint and is_shared.mean() > 0.5 and not in_outer[middle_entity_ids].any():
        shared_count = len(np.unique(middle_entity_ids[is_shared]))
        min_shared_count = (
            max(encoded.count_distinct(2 - column_index) / 2, 10) if is_numeric else 2
        )
        if shared_count >= min_shared_count:
            return True
    has_few_tails = 3 * max(outer_count, 2) <= middle_count
    return bool(column_index == 2 and has_few_tails and (is_disjoint or is_numeric))
