"""Extending a graph that a model was trained on, with every existing id kept."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfkg.errors import InputError
from tfkg.files import StrPath
from tfkg.graph.concepts import (
    Linker,
    create_swapped_columns_error,
    iter_large_batches,
    read_concepts,
)
from tfkg.graph.graph import NEGATIVE_SPLITS, Concepts, Graph
from tfkg.graph.hierarchy import add_types
from tfkg.graph.io.directory import open_tables
from tfkg.graph.io.id_spaces import resolve_id_spaces
from tfkg.graph.io.options import ReadOptions
from tfkg.graph.io.tables import Source, Table, describe_tables, open_sources, open_table
from tfkg.graph.io.triple_tables import encode_triple_tables
from tfkg.graph.label_matching import (
    MAX_UNKNOWN_ENTITIES,
    TEXT_TABLES,
    find_described_entities,
    resolve_labels,
)
from tfkg.graph.matrices import resize_matrix
from tfkg.graph.notes import Notes, increment_counter
from tfkg.graph.removal import hash_texts, retract_triples
from tfkg.graph.side_tables import attach_descriptions, attach_names
from tfkg.graph.symmetry import read_symmetric_relations
from tfkg.graph.triples import TripleSets, count_mirrored_triples, count_unseen_triples
from tfkg.graph.vocabulary import Vocabulary, to_string_array

_TABLE_NAMES = (
    "triples",
    "entity_types",
    "type_parents",
    "relation_types",
    "symmetric_relations",
    "concepts",
    "entity_names",
    "relation_names",
    "type_names",
    "descriptions",
)


def extend_graph(
    graph: Graph,
    *,
    triples: Source = None,
    entity_types: Source = None,
    type_parents: Source = None,
    relation_types: Source = None,
    symmetric_relations: Source = None,
    concepts: Source = None,
    entity_names: Source = None,
    relation_names: Source = None,
    type_names: Source = None,
    descriptions: Source = None,
    resolve_names: bool = True,
    force: bool = False,
    **reading_options: Any,
) -> Graph:
    """Returns the graph with more rows in the tables of `build_graph`, which documents them.

    Entities, relations, types and concepts keep their ids, and new ones follow them. Slots keep
    their types. New triples join train and leave the other splits, and one marked as false is
    retracted. An entity may be new in `triples`, `entity_types`, `entity_names`, `descriptions` or
    `concepts`. With more than 1,000 unknown entities, `concepts` adds none, and nor does a table of
    text that has known entities too. `notes` and `columns` describe this addition.

    Args:
        resolve_names: Whether a cell that is no label may be a unique name.
        force: Accept a new label that is an ambiguous name, or that differs from an existing label
            or name only by spaces or quotation marks.
        **reading_options: `columns`, `edge_relation`, `quoting`, `encoding` and `header`, as for
            `read_graph`.
    """
    notes: Notes = {}
    sources = (
        [] if triples is None else triples,
        entity_types,
        type_parents,
        relation_types,
        symmetric_relations,
        concepts,
        entity_names,
        relation_names,
        type_names,
        descriptions,
    )
    options = ReadOptions(**reading_options)
    tables = open_sources(dict(zip(_TABLE_NAMES, sources, strict=True)), options)
    (tables["triples"],) = resolve_id_spaces([tables["triples"]], graph.entities, notes)
    tables = resolve_labels(tables, graph, notes, resolve_names=resolve_names, force=force)
    encoded = encode_triple_tables(
        {"triples": tables["triples"]}, notes, (graph.entities, graph.relations)
    )
    entities, relations = encoded.entities, encoded.relations
    if "entity_types" in tables:
        entities = _add_typed_entities(entities, tables["entity_types"], graph.types.vocabulary)
    for name in filter(tables.__contains__, TEXT_TABLES):
        entities = _add_described_entities(entities, tables[name], graph.entities)
    if "concepts" in tables:
        names = open_table(tables.get("entity_names", []), "entity_names")
        instances = _find_new_instances(tables["concepts"], entities, names, graph.concepts, notes)
        entities = entities.append_labels(instances)
    entities = attach_names(entities, tables.get("entity_names"), "entity", notes)
    increment_counter(notes, "entities added", len(entities) - len(graph.entities))
    increment_counter(
        notes, "entities added without triples", len(entities) - len(encoded.entities)
    )
    increment_counter(notes, "relations added", len(relations) - len(graph.relations))

    sets = TripleSets(len(entities), len(relations))
    facts = encoded.facts["triples"]
    splits = _add_triples(graph, facts, sets, notes)
    deleted_label_hashes = graph.deleted_label_hashes
    if len(deleted_label_hashes):
        new_hashes = hash_texts(entities.labels[len(graph.entities) :], "label")
        is_restored = np.isin(deleted_label_hashes, new_hashes)
        increment_counter(notes, "deleted entities added again", is_restored.sum())
        deleted_label_hashes = deleted_label_hashes[~is_restored]
    types = add_types(
        graph.types,
        entities,
        relations,
        splits["train"],
        notes,
        entity_types=tables.get("entity_types"),
        type_parents=tables.get("type_parents"),
        relation_types=tables.get("relation_types"),
        type_names=tables.get("type_names"),
    )
    classes = graph.classes
    if classes is not None:
        shape = len(entities), len(classes.vocabulary)
        classes = replace(classes, members=resize_matrix(classes.members, shape))
    extended_graph = replace(
        graph,
        entities=entities,
        relations=attach_names(relations, tables.get("relation_names"), "relation", notes),
        **splits,
        types=types,
        symmetric_relations=read_symmetric_relations(
            tables.get("symmetric_relations"), relations, graph.symmetric_relations, notes
        ),
        concepts=_merge_concepts(graph.concepts, tables.get("concepts"), entities, notes),
        descriptions=attach_descriptions(
            entities, graph.descriptions, tables.get("descriptions"), notes
        ),
        classes=classes,
        new_entities=np.arange(graph.trained_entity_count, len(entities), dtype=np.int32),
        new_relations=np.arange(graph.trained_relation_count, len(relations), dtype=np.int32),
        deleted_label_hashes=deleted_label_hashes,
        notes=notes,
        columns=describe_tables(tables),
    )
    negatives = sets.exclude_triples(encoded.negatives["triples"], facts)
    reason = "rows marked as false removed, as other rows have them as facts"
    increment_counter(notes, reason, len(encoded.negatives["triples"]) - len(negatives))
    extended_graph = retract_triples(extended_graph, negatives)
    return count_mirrored_triples(count_unseen_triples(extended_graph))


def read_additions(
    graph: Graph,
    path: StrPath,
    *,
    resolve_names: bool = True,
    force: bool = False,
    **reading_options: Any,
) -> Graph:
    """Returns the graph extended by a triples file, or by a directory as for `read_graph`.

    Args:
        graph: The graph to extend.
        path: The additions.
        resolve_names, force: As for `extend_graph`.
        **reading_options: `columns`, `edge_relation`, `quoting`, `encoding` and `header`, as for
            `read_graph`.
    """
    notes: Notes = {}
    tables = open_tables(path, _TABLE_NAMES, ReadOptions(**reading_options), notes, extending=graph)
    if not tables:
        raise InputError(
            f"{path} has nothing to add: no file named train, edges, nodes, "
            f"{', '.join(_TABLE_NAMES)}."
        )
    extended_graph = extend_graph(graph, **tables, resolve_names=resolve_names, force=force)
    return replace(extended_graph, notes=notes | extended_graph.notes)


def _add_triples(graph: Graph, facts: np.ndarray, sets: TripleSets, notes: Notes) -> dict[str, Any]:
    splits = {"train": sets.sort_triples(np.concatenate([graph.train, facts]))}
    added_count = len(splits["train"]) - len(graph.train)
    increment_counter(notes, "triples added to train", added_count)
    increment_counter(notes, "duplicate triples removed", len(facts) - added_count)
    added_triples = sets.exclude_triples(
        facts, np.concatenate([graph.train, graph.retracted_triples])
    )
    splits["new_triples"] = sets.sort_triples(np.concatenate([graph.new_triples, added_triples]))
    is_symmetric = np.isin(facts[:, 1], graph.symmetric_relations)
    true_triples = np.concatenate([facts, facts[is_symmetric, ::-1]])
    splits["retracted_triples"] = sets.exclude_triples(graph.retracted_triples, true_triples)
    for name in "valid", "test", *NEGATIVE_SPLITS:
        previous_triples = getattr(graph, name)
        excluded = true_triples if name in NEGATIVE_SPLITS else facts
        splits[name] = sets.exclude_triples(previous_triples, excluded)
        reason = f"{name} triples removed, as they are now in train"
        increment_counter(notes, reason, len(previous_triples) - len(splits[name]))
    return splits


def _add_typed_entities(entities: Vocabulary, table: Table, types: Vocabulary) -> Vocabulary:
    """Adds the entities of `entity_types`. Any row could be new, so the order is validated."""
    rows = table.read()
    first_count, second_count = (_count_known(types, cells) for cells in rows.columns)
    if first_count > second_count:
        _reject_unnamed_columns(table, "more known types in its first column than in its second")
    return entities.append_labels(rows["entity"])


def _add_described_entities(entities: Vocabulary, table: Table, existing: Vocabulary) -> Vocabulary:
    """Adds the entities of a table of names or descriptions, after validating its order."""
    columns = table.read().columns
    if len(labels := find_described_entities(to_string_array(columns[0]), existing)):
        first_count, second_count = (_count_known(entities, cells) for cells in columns)
        first_spaces, second_spaces = (
            np.sum(np.asarray(pc.count_substring(cells, " "))) for cells in columns
        )
        if second_count > first_count or (not first_count and first_spaces > 2 * second_spaces + 2):
            _reject_unnamed_columns(
                table, "its second column looks more like labels than its first"
            )
    return entities.append_labels(labels)


def _reject_unnamed_columns(table: Table, evidence: str) -> None:
    """Raises `InputError` if only their positions tell what the columns of `table` are."""
    if table.request and table.is_positional:
        raise InputError(
            f"{table.origin} has no header, and {evidence}. If the entities come second, use "
            f"{table.request.format_selection(['2', '1'])}, and otherwise "
            f"{table.request.format_selection(['1', '2'])}."
        )


def _find_new_instances(
    table: Table, entities: Vocabulary, names: Table, existing: Concepts | None, notes: Notes
) -> pa.Array:
    """Returns the instances that match no entity, or none if there are too many."""
    # An instance may also be the name that this addition gives to an entity.
    labels, texts = names.read().columns
    named_entities = Vocabulary(labels, texts).select_ids(
        np.flatnonzero(entities.get_ids(labels) >= 0)
    )
    linkers, new_entities = (Linker(entities), Linker(named_entities)), Vocabulary()
    concepts = existing.vocabulary if existing else Vocabulary()
    for rows in iter_large_batches(table, entities):
        unknown_instances = instances = pc.unique(rows["instance"])
        for linker in linkers:
            unknown_instances = unknown_instances.filter(linker.find_keys(unknown_instances) < 0)
        new_entities = new_entities.append_labels(unknown_instances[: MAX_UNKNOWN_ENTITIES + 1])
        if len(new_entities) > MAX_UNKNOWN_ENTITIES:
            limit = f"{MAX_UNKNOWN_ENTITIES:,}"
            increment_counter(
                notes, f"concept tables that add no entity, having over {limit} unknown ones", 1
            )
            return new_entities.labels[:0]
        first_count = _count_known(concepts, rows["concept"])
        second_count = _count_known(concepts, instances)
        if table.is_positional and second_count > first_count:
            raise create_swapped_columns_error(
                table,
                f"the first has {first_count:,} of the graph's concepts and the second "
                f"{second_count:,}",
            )
    return new_entities.labels


def _merge_concepts(
    existing: Concepts | None, table: Table | None, entities: Vocabulary, notes: Notes
) -> Concepts | None:
    """Joins the concepts. A pair in both keeps the larger count, so adding is idempotent."""
    if existing is None:
        return None if table is None else read_concepts(table, entities, Vocabulary(), notes)
    if table is None:
        shape = len(entities), len(existing.vocabulary)
        return Concepts(existing.vocabulary, resize_matrix(existing.counts, shape))
    added = read_concepts(table, entities, existing.vocabulary, notes)
    counts = resize_matrix(existing.counts, added.counts.shape).maximum(added.counts)
    return Concepts(added.vocabulary, counts)


def _count_known(vocabulary: Vocabulary, labels: pa.Array) -> int:
    return int(np.sum(vocabulary.get_ids(pc.unique(labels)) >= 0))
