"""Encoding tables of triples as ids, with the checks that need all of their labels."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfkg.errors import InputError
from tfkg.graph.io.column_order import EncodedTable, validate_columns
from tfkg.graph.io.id_spaces import resolve_id_spaces
from tfkg.graph.io.tables import IS_NEGATED, Table
from tfkg.graph.io.truth import TRUTH
from tfkg.graph.notes import Notes, increment_counter
from tfkg.graph.vocabulary import Vocabulary


@dataclass(frozen=True)
class EncodedTriples:
    """Tables of triples as ids.

    Attributes:
        entities: The heads and tails of the facts.
        relations: The relations of the facts.
        facts: For each table, the int32 `[n, 3]` ids of its facts.
        negatives: For each table, the ids of the rows marked as false whose labels are known.
    """

    entities: Vocabulary
    relations: Vocabulary
    facts: dict[str, np.ndarray]
    negatives: dict[str, np.ndarray]


def encode_triple_tables(
    tables: Mapping[str, Table],
    notes: Notes,
    existing: tuple[Vocabulary, Vocabulary] | None = None,
) -> EncodedTriples:
    """Reads, validates and encodes tables of triples.

    Args:
        tables: The tables by name, the training triples first.
        notes: Receives the counts of rows marked as false and of suspicious labels.
        existing: The entities and relations of a graph to extend. They keep their ids.
    """
    entities, relations = existing or (Vocabulary(), Vocabulary())
    resolved_tables = resolve_id_spaces(list(tables.values()), entities, notes)
    fact_rows, negated_rows = zip(*(_read_rows(t, notes) for t in resolved_tables), strict=True)
    if existing is None and not len(fact_rows[0]):
        problem = "every row is marked as false" if len(negated_rows[0]) else "it has no triples"
        raise InputError(f"{resolved_tables[0].origin} is empty: {problem}.")
    entities, relations, facts = encode_rows(resolved_tables, list(fact_rows), entities, relations)
    del fact_rows
    pa.default_memory_pool().release_unused()
    _check_float_ids(resolved_tables, facts, entities, notes)
    for vocabulary in (entities, relations) if existing is None else ():
        _count_suspicious_labels(vocabulary, notes)
    negatives = [look_up_triples(rows, entities, relations) for rows in negated_rows]
    unknown_count = sum(map(len, negated_rows)) - sum(map(len, negatives))
    increment_counter(
        notes, "rows marked as false removed, as a label is in no fact", unknown_count
    )
    return EncodedTriples(
        entities,
        relations,
        dict(zip(tables, facts, strict=True)),
        dict(zip(tables, negatives, strict=True)),
    )


def encode_rows(
    tables: list[Table], rows: list[pa.Table], entities: Vocabulary, relations: Vocabulary
) -> tuple[Vocabulary, Vocabulary, list[np.ndarray]]:
    """Encodes the `rows` of each of `tables`, and validates their column order.

    Returns:
        `entities` and `relations` with the new labels appended, and each table's `[n, 3]` ids.
    """
    existing_entity_count, known_relation_ids = len(entities), np.arange(len(relations))
    entities, ends = entities.encode(*(part[end] for part in rows for end in ("head", "tail")))
    relations, middles = relations.encode(*(part["relation"] for part in rows))
    columns = zip(ends[::2], middles, ends[1::2], strict=True)
    triples = [np.stack(ids, axis=1) for ids in columns]
    for table, ids in zip(tables, triples, strict=True):
        encoded = EncodedTable(table, ids, entities, relations, known_relation_ids)
        others = [other_ids for other_ids in triples if other_ids is not ids]
        validate_columns(encoded, others, existing_entity_count)
        if not len(known_relation_ids):
            known_relation_ids = np.flatnonzero(np.bincount(ids[:, 1]))
    return entities, relations, triples


def validate_column_order(
    table: Table, rows: pa.Table, entities: Vocabulary, relations: Vocabulary
) -> None:
    """Validates the columns of `rows`, whose cells may be labels or names of the vocabularies."""
    if table.is_file or table.is_positional:
        encode_rows([table], [rows], _add_names(entities), _add_names(relations))


def look_up_triples(rows: pa.Table, entities: Vocabulary, relations: Vocabulary) -> np.ndarray:
    """Returns the `[n, 3]` ids of the `rows` whose head, relation and tail are all known."""
    if not len(rows):
        return np.empty((0, 3), np.int32)
    ids = (
        entities.get_ids(rows["head"]),
        relations.get_ids(rows["relation"]),
        entities.get_ids(rows["tail"]),
    )
    triples = np.stack(ids, axis=1)
    return triples[(triples >= 0).all(axis=1)]


def _read_rows(table: Table, notes: Notes) -> tuple[pa.Table, pa.Table]:
    """Returns the facts, and the rows that are marked as false."""
    rows = table.read(with_marks=True)
    if not table.has_marks:
        return rows, rows.slice(0, 0)
    negated_rows = rows.filter(rows[IS_NEGATED])
    column_name = table.layout and table.layout.get_header_names().get(TRUTH)
    mark = f"as false by the column {column_name}" if column_name else "as false"
    increment_counter(
        notes, f"rows marked {mark}, taken as negatives and not facts", len(negated_rows)
    )
    return rows.filter(pc.invert(rows[IS_NEGATED])), negated_rows


def _check_float_ids(
    tables: list[Table], triples: list[np.ndarray], entities: Vocabulary, notes: Notes
) -> None:
    """Raises if a numeric column has "1.0" and the graph has "1", as after pandas' `dropna`."""
    labels = entities.labels
    candidates = labels.filter(pc.ends_with(labels, ".0"))
    candidates = candidates.filter(pc.match_substring_regex(candidates, r"^-?\d+\.0$"))
    if not len(candidates):
        return
    has_twin = entities.get_ids(pc.utf8_slice_codeunits(candidates, 0, -2)) >= 0
    float_ids = entities.get_ids(candidates)[has_twin]
    is_number = pc.match_substring_regex(labels, r"^-?\d+(\.0)?$").to_numpy(zero_copy_only=False)
    for table, ids in zip(tables, triples, strict=True):
        for name, column in ("head", ids[:, 0]), ("tail", ids[:, 2]):
            if is_number[column].all() and len(found_ids := np.intersect1d(column, float_ids)):
                (label,) = entities.get_labels(found_ids[:1])
                raise InputError(
                    f"{table.origin}: the {name} {label!r} and the entity {label[:-2]!r} look "
                    "like one id, written as a float and as an integer. pandas converts a column "
                    'with a missing value to floats: restore it with `.astype("Int64")` before '
                    "saving, or pass the DataFrame to `build_graph`."
                )
    reason = "labels such as 1.0 beside 1, kept as separate entities"
    increment_counter(notes, reason, len(float_ids))


def _count_suspicious_labels(vocabulary: Vocabulary, notes: Notes) -> None:
    """Counts labels that may not be what the user meant. They are never altered."""
    labels = vocabulary.labels
    is_padded = pc.not_equal(labels, pc.utf8_trim_whitespace(labels))
    increment_counter(notes, "labels that begin or end with a space, kept", is_padded.true_count)
    is_quoted = pc.and_(pc.starts_with(labels, '"'), pc.ends_with(labels, '"'))
    reason = "labels that include surrounding quotation marks, kept"
    increment_counter(notes, reason, is_quoted.true_count)
    non_ascii_labels = labels.filter(pc.invert(pc.string_is_ascii(labels)))
    normalized_labels = pc.utf8_normalize(non_ascii_labels, "NFKC")
    changed_labels = normalized_labels.filter(pc.not_equal(normalized_labels, non_ascii_labels))
    if len(changed_labels):
        reason = "labels that differ from another only in Unicode form or no-break spaces, kept"
        increment_counter(notes, reason, np.sum(vocabulary.get_ids(changed_labels) >= 0))


def _add_names(vocabulary: Vocabulary) -> Vocabulary:
    labels = Vocabulary(vocabulary.labels)
    return (
        labels if vocabulary.names is vocabulary.labels else labels.append_labels(vocabulary.names)
    )
