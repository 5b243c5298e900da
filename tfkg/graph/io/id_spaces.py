"""Neo4j's ID spaces, in which `:ID(Person)` 1 and `:ID(Movie)` 1 are different nodes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from tfkg.graph.io.layout import Block
from tfkg.graph.io.tables import Table
from tfkg.graph.notes import Notes, increment_counter
from tfkg.graph.vocabulary import Vocabulary


def resolve_id_spaces(
    tables: Sequence[Table], existing_entities: Vocabulary, notes: Notes
) -> list[Table]:
    """Prefixes ids with their space, as in "Person:1", if they are not unique without it.

    Args:
        tables: The tables of one graph.
        existing_entities: The entities of a graph that they add to, which may have prefixes.
        notes: Receives the count of prefixed ids.

    Returns:
        The tables, without `id_spaces`.
    """
    ids_by_space: dict[str, Vocabulary] = defaultdict(Vocabulary)
    for table in tables:
        if table.id_spaces:
            rows = table.read()
            for name, id_space in table.id_spaces.items():
                ids_by_space[id_space] = ids_by_space[id_space].append_labels(rows[name])
    id_count = sum(map(len, ids_by_space.values()))
    is_unique = (
        len(Vocabulary().append_labels(*(ids.labels for ids in ids_by_space.values()))) == id_count
    )
    has_prefixes = any(
        (existing_entities.get_ids(_add_prefix(ids.labels, id_space)) >= 0).any()
        for id_space, ids in ids_by_space.items()
    )
    if is_unique and not has_prefixes:
        return [replace(table, id_spaces={}) for table in tables]
    increment_counter(notes, "ids prefixed with their Neo4j ID space, to keep them apart", id_count)
    return list(map(_prefix_table, tables))


def _prefix_table(table: Table) -> Table:
    def iter_blocks() -> Iterator[Block]:
        for columns, read_fraction in table.iter_blocks():
            prefixed_columns = list(columns)
            for name, id_space in table.id_spaces.items():
                index = table.names.index(name)
                prefixed_columns[index] = _add_prefix(columns[index], id_space)
            yield Block(prefixed_columns, read_fraction)

    return replace(table, iter_blocks=iter_blocks, id_spaces={}, first_rows=[])


def _add_prefix(ids: pa.Array, id_space: str) -> pa.Array:
    return pc.utf8_replace_slice(ids, 0, 0, f"{id_space}:")
