"""Tables about the labels of a graph: their names, descriptions and classes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfkg.errors import InputError
from tfkg.graph.graph import Classes
from tfkg.graph.io.tables import Source, Table, open_table
from tfkg.graph.matrices import build_boolean_matrix
from tfkg.graph.notes import Notes, increment_counter
from tfkg.graph.vocabulary import Vocabulary, to_string_array

CLASSES_TEST_FRACTION = 0.1


def match_rows(
    table: Table, table_name: str, vocabulary: Vocabulary, label_kind: str, notes: Notes
) -> tuple[np.ndarray, pa.Table]:
    """Keeps the rows whose first cell is in `vocabulary`, and counts the others.

    Args:
        table: A side table.
        table_name: Its name, for `notes`.
        vocabulary: The labels to match.
        label_kind: "entity", "relation" or "type", for messages.
        notes: Receives the count of skipped rows.

    Returns:
        The `[n]` ids of the matched labels, and their `n` rows.
    """
    rows = table.read()
    ids = vocabulary.get_ids(rows[0])
    is_known = ids >= 0
    if len(rows) and not is_known.any():
        example = f"labels such as {vocabulary.labels[0].as_py()!r}" if len(vocabulary) else "none"
        raise InputError(
            f"{table.format_location(0)}: {rows[0][0].as_py()!r} matches no {label_kind}, and nor "
            f"does any other row. The graph has {example}. The columns were read as "
            f"{table.description or ', '.join(table.names)}; --table_columns (in Python, "
            "`columns`) selects others."
        )
    reason = f"{table_name} rows skipped, as their {label_kind} is not in the graph"
    increment_counter(notes, reason, np.sum(~is_known))
    return ids[is_known], rows.filter(is_known)


def attach_names(
    vocabulary: Vocabulary, source: Source, label_kind: str, notes: Notes
) -> Vocabulary:
    """Returns `vocabulary` with the names of a (label, text) table, if `source` is not None."""
    if source is None:
        return vocabulary
    table_name = f"{label_kind}_names"
    names = _merge_texts(vocabulary.names, source, table_name, vocabulary, label_kind, notes)
    return Vocabulary(vocabulary.labels, names)


def attach_descriptions(
    entities: Vocabulary, existing_texts: pa.Array | None, source: Source, notes: Notes
) -> pa.Array | None:
    """Returns one description per entity, or None if there are none.

    Args:
        entities: All entities.
        existing_texts: The descriptions of the first entities, or None.
        source: A (label, text) table that adds to and replaces them, or None.
        notes: Receives the counts of skipped rows.
    """
    if source is None and existing_texts is None:
        return None
    existing_texts = to_string_array([]) if existing_texts is None else existing_texts
    padding = to_string_array(pa.repeat("", len(entities) - len(existing_texts)))
    texts = pa.concat_arrays([existing_texts, padding])
    if source is None:
        return texts
    return _merge_texts(texts, source, "descriptions", entities, "entity", notes)


def read_classes(source: Source, entities: Vocabulary, seed: int, notes: Notes) -> Classes:
    """Reads (entity, class[, split]) rows. Without splits, a tenth of the entities are test."""
    table = open_table(source, "entity_classes")
    ids, rows = match_rows(table, "entity_classes", entities, "entity", notes)
    vocabulary, (class_ids,) = Vocabulary().encode(rows["class"])
    if "split" in table.names:
        all_rows = table.read()
        is_valid = pc.is_in(_normalize_splits(all_rows), pa.array(["train", "test"]))
        table.raise_on_invalid_row(pc.invert(is_valid), all_rows, "the split must be train or test")
        is_test = pc.equal(_normalize_splits(rows), "test").to_numpy()
        train, test = np.unique(ids[~is_test]), np.unique(ids[is_test])
        if len(shared_ids := np.intersect1d(train, test)):
            label = entities.get_labels(shared_ids[:1])[0]
            raise InputError(f"{table.origin}: {label!r} is in both train and test.")
    else:
        shuffled_ids = np.random.default_rng(seed).permutation(np.unique(ids))
        test_count = max(round(CLASSES_TEST_FRACTION * len(shuffled_ids)), 1)
        train, test = np.sort(shuffled_ids[test_count:]), np.sort(shuffled_ids[:test_count])
    if not len(train) or not len(test):
        raise InputError(
            f"{table.origin}: classification needs entities to train and to test on, "
            f"found {len(train)} and {len(test)}."
        )
    members = build_boolean_matrix(ids, class_ids, (len(entities), len(vocabulary)))
    return Classes(vocabulary, members, train, test)


def _merge_texts(
    default_texts: pa.Array,
    source: Source,
    table_name: str,
    vocabulary: Vocabulary,
    label_kind: str,
    notes: Notes,
) -> pa.Array:
    """Returns one text per label: its first in the table, or else the one in `default_texts`."""
    table = open_table(source, table_name)
    ids, rows = match_rows(table, table_name, vocabulary, label_kind, notes)
    row_indices = np.flatnonzero(pc.not_equal(rows["text"], "").to_numpy())
    label_ids, first_indices = np.unique(ids[row_indices], return_index=True)
    reason = f"{table_name} rows skipped, as their {label_kind} has an earlier one"
    increment_counter(notes, reason, len(row_indices) - len(first_indices))
    text_indices = np.arange(len(vocabulary))
    text_indices[label_ids] = len(vocabulary) + row_indices[first_indices]
    return pa.concat_arrays([default_texts, to_string_array(rows["text"])]).take(text_indices)


def _normalize_splits(rows: pa.Table) -> pa.ChunkedArray:
    return pc.utf8_lower(pc.utf8_trim_whitespace(rows["split"]))
