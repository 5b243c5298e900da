"""Linking a concept graph's instances to entities."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tfkg.errors import InputError
from tfkg.graph.graph import Concepts, Graph
from tfkg.graph.io.budget import MemoryBudget
from tfkg.graph.io.options import ColumnSelection, ReadOptions
from tfkg.graph.io.tables import Source, Table, open_table
from tfkg.graph.matrices import build_boolean_matrix
from tfkg.graph.notes import Notes, increment_counter
from tfkg.graph.vocabulary import Vocabulary, to_string_array

_MIN_BATCH_ROW_COUNT = 1_000_000
_NUMBER = r"^\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_THOUSANDS = r"^[1-9]\d{0,2}\.\d{3}$"
_UNLINKED_REASON = "concepts rows skipped, as their instance is not in the graph"


def link_concepts(
    graph: Graph, source: Source, *, columns: ColumnSelection = None, **reading_options: Any
) -> Graph:
    """Returns the graph with its concepts replaced by those of a table.

    An instance links to the entity that has it as a label, or else to every entity with that name,
    ignoring case and reading underscores as spaces. A file is streamed, and only linked rows kept.

    Args:
        graph: The graph to link to.
        source: A table of (concept, instance[, count]).
        columns: Those columns, as header names or numbers from 1, or a mapping as for `read_graph`.
        **reading_options: `quoting` or `encoding`, as for `read_graph`.
    """
    if columns is not None and not isinstance(columns, Mapping):
        columns = {"concepts": columns}
    table = open_table(source, "concepts", ReadOptions(columns, **reading_options))
    notes = {reason: count for reason, count in graph.notes.items() if reason != _UNLINKED_REASON}
    concepts = read_concepts(table, graph.entities, Vocabulary(), notes)
    return replace(graph, concepts=concepts, notes=notes)


def concepts_from_types(graph: Graph) -> Graph:
    """Returns the graph with each entity's types, and their ancestors, as its concepts."""
    inherited_types = graph.types.compute_inherited_types()
    used_ids = np.unique(inherited_types.indices)
    if not len(used_ids):
        raise InputError("The graph has no concepts, and no entity types to serve as concepts.")
    counts = inherited_types[:, used_ids].astype(np.float32).sorted_indices()
    return replace(graph, concepts=Concepts(graph.types.vocabulary.select_ids(used_ids), counts))


def read_concepts(
    table: Table, entities: Vocabulary, existing_concepts: Vocabulary, notes: Notes
) -> Concepts:
    """Links a table to the entities, numbering new concepts after `existing_concepts`."""
    linker, budget = Linker(entities), MemoryBudget(table.origin)
    keys, concepts, counts = [], [], []
    is_key_of_concept = np.zeros(linker.entities_of_key.shape[0] + 1, bool)
    distinct_concept_count = distinct_instance_count = 0
    row_count = linked_count = linked_bytes = 0
    for rows in iter_large_batches(table, entities):
        instances = to_string_array(rows["instance"]).dictionary_encode()
        batch_keys = linker.find_keys(instances.dictionary)[instances.indices.to_numpy()]
        is_linked = batch_keys >= 0
        keys.append(batch_keys[is_linked])
        linked_concepts = to_string_array(rows["concept"].filter(is_linked))
        concepts.append(linked_concepts)
        linked_count += len(linked_concepts)
        linked_bytes += linked_concepts.nbytes
        budget.check_size(linked_bytes, linked_count)
        counts.append(_parse_counts(table, rows, row_count)[is_linked])
        if table.is_positional:
            distinct = pc.unique(rows["concept"])
            is_key_of_concept[linker.find_keys(distinct)] = True
            distinct_concept_count += len(distinct)
            distinct_instance_count += len(instances.dictionary)
        row_count += len(rows)
    if not row_count:
        raise InputError(f"{table.origin} is empty: it has no rows of concept, instance.")

    key = np.concatenate(keys)
    if table.is_positional:
        first = _ColumnStatistics(distinct_concept_count, int(is_key_of_concept[:-1].sum()))
        _check_order(table, first, _ColumnStatistics(distinct_instance_count, len(np.unique(key))))
    if not len(key):
        raise _create_no_link_error(table, entities)
    increment_counter(notes, _UNLINKED_REASON, row_count - len(key))
    vocabulary, (concept,) = existing_concepts.encode(pa.chunked_array(concepts))
    shape = linker.entities_of_key.shape[0], len(vocabulary)
    key_counts = sparse.csr_array((np.concatenate(counts), (key, concept)), shape=shape)
    return Concepts(vocabulary, (linker.entities_of_key.T.tocsr() @ key_counts).sorted_indices())


class Linker:
    """Finds instances among keys: the labels of entities, followed by their normalized names."""

    def __init__(self, entities: Vocabulary) -> None:
        self.entities = entities
        self.names, (name_of_entity,) = Vocabulary().encode(_normalize_names(entities.names))
        ids = np.arange(len(entities), dtype=np.int32)
        keys = np.concatenate([ids, len(entities) + name_of_entity])
        shape = len(entities) + len(self.names), len(entities)
        self.entities_of_key = build_boolean_matrix(keys, np.tile(ids, 2), shape)

    def find_keys(self, instances: pa.Array) -> np.ndarray:
        """Returns each instance's key, or -1."""
        keys = self.entities.get_ids(instances).copy()
        unmatched_indices = np.flatnonzero(keys < 0)
        names = self.names.get_ids(_normalize_names(instances.take(unmatched_indices)))
        keys[unmatched_indices] = np.where(names < 0, -1, len(self.entities) + names)
        return keys


def _normalize_names(names: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(names)).as_py():
        names = pc.utf8_normalize(names, "NFKC")
    spaced = pc.replace_substring(pc.utf8_lower(names), "_", " ")
    words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(spaced))
    return pc.binary_join(words, pa.scalar(" ", names.type))


def iter_large_batches(table: Table, entities: Vocabulary) -> Iterator[pa.Table]:
    """Yields batches of at least `len(entities)` rows, as each lookup hashes all entities."""
    min_row_count = max(_MIN_BATCH_ROW_COUNT, len(entities))
    pending_batches: list[pa.Table] = []
    for batch, _ in table.iter_batches():
        pending_batches.append(batch)
        if sum(map(len, pending_batches)) >= min_row_count:
            yield pa.concat_tables(pending_batches)
            pending_batches = []
    if pending_batches:
        yield pa.concat_tables(pending_batches)


def _parse_counts(table: Table, rows: pa.Table, start_index: int) -> np.ndarray:
    if "count" not in table.names:
        return np.ones(len(rows), np.float32)
    text = pc.utf8_trim_whitespace(rows["count"])
    counts = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, "0").cast(pa.float32())
    is_invalid = pc.or_(pc.equal(counts, 0), pc.is_inf(counts))
    table.raise_on_invalid_row(
        is_invalid, rows, "the count must be a plain number above 0", start_index
    )
    is_decimal = pc.match_substring(text, ".")
    decimals = text.filter(is_decimal)
    is_mixed = table.is_file and 0 < len(decimals) < len(text)
    if is_mixed and pc.all(pc.match_substring_regex(decimals, _THOUSANDS)).as_py():
        problem = "the count's point may separate thousands; write it as a whole number"
        table.raise_on_invalid_row(is_decimal, rows, problem, start_index)
    return counts.to_numpy()


@dataclass(frozen=True)
class _ColumnStatistics:
    """The number of a column's values, distinct within each batch, and of those that link."""

    value_count: int
    linked_count: int


def _check_order(table: Table, first: _ColumnStatistics, second: _ColumnStatistics) -> None:
    """Raises for a table without a header unless its second column is clearly the instances.

    That column must name more entities than the first. General words such as "city" are entities
    in some graphs, so it must also have more values, or else consist mostly of entities.
    """
    is_general = (
        second.linked_count >= 1.25 * first.linked_count and second.value_count >= first.value_count
    )
    is_graph_specific = (
        second.linked_count >= 4 * first.linked_count
        and 2 * second.linked_count >= second.value_count
    )
    if first.linked_count + second.linked_count and not (is_general or is_graph_specific):
        raise create_swapped_columns_error(
            table,
            f"the first has {first.value_count:,} values and names "
            f"{first.linked_count:,} entities, "
            f"the second has {second.value_count:,} and names {second.linked_count:,}",
        )


def create_swapped_columns_error(table: Table, evidence: str) -> InputError:
    """Returns the error for a table whose first two columns may be in either order."""
    assert table.request is not None
    count_column = ["3"] * ("count" in table.names)
    return InputError(
        f"{table.origin} has no header, and its concept and instance columns may be swapped: "
        f"{evidence}. If the instances come first, use "
        f"{table.request.format_selection(['2', '1', *count_column])}, and otherwise "
        f"{table.request.format_selection(['1', '2', *count_column])}."
    )


def _create_no_link_error(table: Table, entities: Vocabulary) -> InputError:
    instance = next(batch for batch, _ in table.iter_batches() if len(batch))["instance"][0].as_py()
    return InputError(
        f"{table.format_location(0)}: the instance {instance!r} matches no entity's label or "
        f"name, and nor does any other. The graph has names such as {entities.names[0].as_py()!r}. "
        "The columns are concept, instance, count."
    )
