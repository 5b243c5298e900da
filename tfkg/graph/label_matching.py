"""Matches the cells of additions to a graph's labels, so that no duplicate shadows an entity."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfkg.errors import InputError
from tfkg.graph.graph import Graph
from tfkg.graph.io.layout import Block
from tfkg.graph.io.tables import Table
from tfkg.graph.io.triple_tables import validate_column_order
from tfkg.graph.names import format_choices, resolve_ids
from tfkg.graph.notes import Notes, increment_counter
from tfkg.graph.side_tables import attach_names
from tfkg.graph.vocabulary import Vocabulary, to_string_array

# For each table, the kind of label in each column. Concepts link to names by their own rules.
_COLUMN_KINDS = {
    "entity_names": {"label": "entity"},
    "relation_names": {"label": "relation"},
    "type_names": {"label": "type"},
    "triples": {"head": "entity", "relation": "relation", "tail": "entity"},
    "entity_types": {"entity": "entity", "type": "type"},
    "type_parents": {"subtype": "type", "parent": "type"},
    "relation_types": {"relation": "relation", "head type": "type", "tail type": "type"},
    "symmetric_relations": {"relation": "relation"},
    "descriptions": {"label": "entity"},
}
# Apart from these and `TEXT_TABLES`, a table skips a row with an unknown label, and creates none.
_CHECKED_TABLES = ("triples", "entity_types", "type_parents")
TEXT_TABLES = ("entity_names", "descriptions")
# A side table with more unknown entities describes a larger collection, and lists no new ones.
MAX_UNKNOWN_ENTITIES = 1_000
_SPACES_AND_QUOTES = r"""[\s\p{Z}\p{Pi}\p{Pf}\x{200B}\x{FEFF}\x{201A}\x{201E}"']"""


def resolve_labels(
    tables: Mapping[str, Table], graph: Graph, notes: Notes, *, resolve_names: bool, force: bool
) -> dict[str, Table]:
    """Returns `tables` with each unique name replaced by its label.

    Args:
        tables: The additions, by table name.
        graph: The graph that they extend.
        notes: Receives the count of replaced cells.
        resolve_names: If false, every cell is a label.
        force: Accept the labels that would raise.

    Raises:
        InputError: A new label is the name of several labels, or differs from a label or a name
            only by spaces or quotation marks.
    """
    existing = {"entity": graph.entities, "relation": graph.relations}
    existing["type"] = graph.types.vocabulary
    if not resolve_names:
        existing = {kind: Vocabulary(each.labels) for kind, each in existing.items()}
    vocabularies, matched_tables = dict(existing), dict(tables)
    for table_name in filter(tables.__contains__, _COLUMN_KINDS):
        table, column_kinds = tables[table_name], _COLUMN_KINDS[table_name]
        rows = table.read(with_marks=True)
        if table_name == "triples" and resolve_names:
            validate_column_order(table, rows, graph.entities, graph.relations)
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        for kind in dict.fromkeys(column_kinds.values()):
            column_names = [name for name in column_kinds if column_kinds[name] == kind]
            cells = pa.concat_arrays([to_string_array(rows[name]) for name in column_names])
            labels = _replace_names(cells, vocabularies[kind], kind, notes)
            adds_labels = table_name in _CHECKED_TABLES or (
                table_name in TEXT_TABLES and len(find_described_entities(labels, existing[kind]))
            )
            if adds_labels and not force:
                _check_new_labels(
                    table, len(rows), labels, existing[kind], vocabularies[kind], kind
                )
            for index, name in enumerate(column_names):
                columns[name] = labels.slice(index * len(rows), len(rows))
        block = Block(list(columns.values()))
        matched_tables[table_name] = table = replace(table, iter_blocks=[block].copy)
        if table_name.endswith("_names") and resolve_names:
            # The other tables may refer to a new label by the name that this one gives it.
            kind = column_kinds["label"]
            named = attach_names(existing[kind].append_labels(columns["label"]), table, kind, {})
            names = pa.concat_arrays([existing[kind].names, named.names[len(existing[kind]) :]])
            vocabularies[kind] = Vocabulary(named.labels, names)
    return matched_tables


def find_described_entities(labels: pa.Array, entities: Vocabulary) -> pa.Array:
    """Returns the new entities among the `labels` of a table of names or descriptions.

    There are none if it has known entities too, and over `MAX_UNKNOWN_ENTITIES` others.
    """
    labels = pc.unique(labels)
    unknown_labels = labels.filter(entities.get_ids(labels) < 0)
    is_catalog = MAX_UNKNOWN_ENTITIES < len(unknown_labels) < len(labels)
    return labels[:0] if is_catalog else unknown_labels


def _replace_names(cells: pa.Array, vocabulary: Vocabulary, kind: str, notes: Notes) -> pa.Array:
    if vocabulary.names is vocabulary.labels:
        return cells
    ids = resolve_ids(vocabulary, cells)
    labels = pc.coalesce(vocabulary.labels.take(pa.array(ids, mask=ids < 0)), cells)
    if len(indices := np.flatnonzero(pc.not_equal(labels, cells))):
        name, label = (texts[indices[0]].as_py() for texts in (cells, labels))
        increment_counter(notes, f"{kind} names resolved, as {name!r} to {label!r}", len(indices))
    return labels


def _check_new_labels(
    table: Table,
    row_count: int,
    labels: pa.Array,
    existing: Vocabulary,
    declared: Vocabulary,
    kind: str,
) -> None:
    """Raises `InputError` for the first new label that could be mistaken for another.

    Args:
        labels: The concatenated columns of `table`, each of `row_count` cells.
        existing: The labels and names of the graph.
        declared: `existing`, then the new labels that the additions give a name.
    """
    new_indices = np.flatnonzero(
        (existing.get_ids(labels) < 0) & np.asarray(pc.not_equal(labels, ""))
    )
    if not len(new_indices):
        return
    new_indices = new_indices[np.argsort(new_indices % row_count, kind="stable")]
    new_labels = labels.take(new_indices)
    texts = [existing.labels, *[existing.names] * (existing.names is not existing.labels)]
    keys, new_keys = (
        _strip_spaces_and_quotes(pa.concat_arrays(texts)),
        _strip_spaces_and_quotes(new_labels),
    )
    is_similar = pc.is_in(new_keys, keys.filter(pc.is_in(keys, new_keys)))
    names = declared.names.filter(pc.not_equal(declared.names, declared.labels))
    is_name = pc.is_in(new_labels, names.filter(pc.is_in(names, new_labels)))
    if (index := pc.index(pc.or_(is_similar, is_name), True).as_py()) < 0:
        return
    if is_name[index].as_py():
        problem = "is an ambiguous name. Give one of its labels:"
        choices = format_choices(
            declared, np.flatnonzero(pc.equal(declared.names, new_labels[index]))
        )
    else:
        problem = "differs only by spaces or quotation marks from:"
        ids = np.unique(np.flatnonzero(pc.equal(keys, new_keys[index])) % len(existing))
        choices = format_choices(existing, ids)
    raise InputError(
        f"{table.format_location(new_indices[index] % row_count)}: the new {kind} "
        f"{new_labels[index].as_py()!r} {problem}{choices}\n"
        f"To add it as a separate {kind}, use --force (in Python, force=True)."
    )


def _strip_spaces_and_quotes(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, _SPACES_AND_QUOTES, "")
