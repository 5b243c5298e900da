"""Cells that hold several types, such as `person|actor` or `['city', 'capital']`."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfkg.graph.io.columnar import LIST_SEPARATOR
from tfkg.graph.io.tables import is_blank
from tfkg.graph.notes import Notes, increment_counter
from tfkg.graph.vocabulary import Vocabulary, to_string_array

_LIST_CANDIDATE = rf"[|;,{LIST_SEPARATOR}]|^\[.*\]$"
_QUOTED_ITEM = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_BRACKETED_LIST = re.compile(rf"(?:\[|c\()(?:\s*(?:{_QUOTED_ITEM.pattern})\s*,?)*[\])]")
# A semicolon that does not end a character reference, as in "R&amp;D", or a vertical bar.
_STRONG_SEPARATOR = re.compile(r"(?<!&amp)(?<!&quot);|\|")


def split_type_cells(
    keys: pa.Array, cells: pa.Array, declared_types: Sequence[pa.Array], notes: Notes
) -> tuple[np.ndarray, pa.Array]:
    """Expands the cells that are lists into one row per type, and drops empty cells.

    Args:
        keys: The entity or subtype of each row.
        cells: The type or types of each row.
        declared_types: Columns of labels that are each one type, whatever their punctuation.
        notes: Receives the counts of cells that were split, and of doubtful ones that were not.

    Returns:
        The `[n]` index of the original row of each result, and the `n` types.
    """
    encoded = to_string_array(cells).dictionary_encode()
    distinct_cells, cell_ids = encoded.dictionary, encoded.indices.to_numpy()
    is_candidate = pc.match_substring_regex(distinct_cells, _LIST_CANDIDATE)
    for labels in declared_types:
        is_declared = pc.is_in(distinct_cells, to_string_array(labels))
        is_candidate = pc.and_not(is_candidate, is_declared)
    candidates = distinct_cells.filter(is_candidate).to_pylist()
    row_indices, types = np.arange(len(cells)), to_string_array(cells)
    if candidates:
        single_types = Vocabulary().append_labels(
            distinct_cells.filter(pc.invert(is_candidate)), *declared_types
        )
        items_of_cell = _split_cells(
            candidates,
            set(single_types.labels.to_pylist()),
            has_one_row_per_key=len(pc.unique(keys)) == len(keys),
        )
        lists = [items_of_cell.get(cell, [cell]) for cell in distinct_cells.to_pylist()]
        lists_by_row = pa.array(lists, pa.large_list(pa.large_string())).take(cell_ids)
        row_indices = pc.list_parent_indices(lists_by_row).to_numpy()
        types = lists_by_row.flatten()
        split_count = pc.greater(pc.list_value_length(lists_by_row), 1).true_count
        increment_counter(notes, "type cells that hold a list, split", split_count)
        unsplit_count = sum(
            cell not in items_of_cell and bool(re.search(r"[|;]|,[^_]", cell))
            for cell in candidates
        )
        increment_counter(notes, "types that contain a separator, kept whole", unsplit_count)
    is_filled = pc.invert(is_blank(types))
    return row_indices[is_filled.to_numpy(zero_copy_only=False)], types.filter(is_filled)


def _split_cells(
    cells: list[str], single_types: set[str], *, has_one_row_per_key: bool
) -> dict[str, list[str]]:
    """Returns the items of those distinct `cells` that are lists."""
    items_of_cell = {cell: items for cell in cells if (items := _parse_list(cell)) is not None}
    known_types = single_types.union(*items_of_cell.values())
    for separator in _STRONG_SEPARATOR, re.compile(","):
        splits = {
            cell: [item for part in separator.split(cell) if (item := part.strip())]
            for cell in cells
            if cell not in items_of_cell and separator.search(cell)
        }
        use_counts = Counter(item for items in splits.values() for item in set(items))
        is_common_format = has_one_row_per_key and len(splits) > len(single_types)
        for cell, items in splits.items():
            is_known = [item in known_types for item in items]
            is_shared = any(use_counts[item] > 1 for item in items)
            # A table with several rows per entity has no need of lists, and names contain commas.
            if separator is _STRONG_SEPARATOR:
                is_list = has_one_row_per_key or any(is_known) or is_shared
            elif has_one_row_per_key:
                is_list = any(is_known) or (is_shared and is_common_format)
            else:
                is_list = all(is_known)
            if is_list:
                items_of_cell[cell] = items
        known_types = known_types.union(*items_of_cell.values())
    return items_of_cell


def _parse_list(cell: str) -> list[str] | None:
    """Parses the forms that are always lists: those of Arrow, Python, JSON, R and Cypher."""
    if LIST_SEPARATOR in cell:
        return cell.split(LIST_SEPARATOR)[:-1] if cell.endswith(LIST_SEPARATOR) else None
    if _BRACKETED_LIST.fullmatch(cell):
        return [single or double for single, double in _QUOTED_ITEM.findall(cell)]
    if cell.startswith("[") and cell.endswith("]"):  # Cypher prints a list without quotes.
        return [item.strip() for item in cell[1:-1].split(",")]
    return None
