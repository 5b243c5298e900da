"""Builds a graph from tables of labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from tfkg.errors import InputError
from tfkg.graph.column_sources import convert_source, unpack_dataset
from tfkg.graph.concepts import link_concepts
from tfkg.graph.graph import SPLITS, Graph
from tfkg.graph.hierarchy import add_types, create_empty_types
from tfkg.graph.holdout import compute_default_holdout_size, hold_out_splits
from tfkg.graph.io.options import ColumnSelection, ReadOptions
from tfkg.graph.io.tables import Source, Table, describe_tables, open_sources
from tfkg.graph.io.triple_tables import encode_triple_tables, look_up_triples
from tfkg.graph.notes import Notes, increment_counter
from tfkg.graph.side_tables import attach_descriptions, attach_names, read_classes
from tfkg.graph.symmetry import read_symmetric_relations
from tfkg.graph.triples import NO_TRIPLES, TripleSets, count_mirrored_triples, count_unseen_triples
from tfkg.graph.vocabulary import Vocabulary


def build_graph(
    triples: Source = None,
    *,
    train: Source = None,
    valid: Source = None,
    test: Source = None,
    valid_negatives: Source = None,
    test_negatives: Source = None,
    entity_types: Source = None,
    type_parents: Source = None,
    relation_types: Source = None,
    concepts: Source = None,
    entity_names: Source = None,
    relation_names: Source = None,
    type_names: Source = None,
    descriptions: Source = None,
    entity_classes: Source = None,
    symmetric_relations: Source = None,
    held_out: int | None = None,
    seed: int = 0,
    columns: ColumnSelection = None,
    edge_relation: str | None = None,
    quoting: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
) -> Graph:
    """Builds a graph from tables.

    A table is a path, DataFrame, Arrow table, array, `tf.data.Dataset`, dict of columns or list of
    rows.

    The entities and relations are those that the triples name. Rows of other tables that name
    anything else are skipped, and counted in the graph's notes.

    Args:
        triples: (head, relation, tail), from which `valid` and `test` are held out unless given.
            Or a whole dataset: a dict of splits, or a result of `tfds.load`, whose side tables are
            read too if it has `with_info=True`. Other arguments replace its tables.
        train: (head, relation, tail), instead of `triples`. Nothing is held out from it.
        valid: (head, relation, tail). Those also in train or test are removed.
        test: (head, relation, tail). Those also in train are removed.
        valid_negatives: False triples, for triple classification.
        test_negatives: False triples, for triple classification.
        entity_types: (entity, type). A path such as `/book/author` carries its own hierarchy.
        type_parents: (type, parent).
        relation_types: (relation, head type, tail type). Inferred from train where absent.
        concepts: (concept, instance[, count]), as for `link_concepts`.
        entity_names: (entity, name).
        relation_names: (relation, name).
        type_names: (type, name).
        descriptions: (entity, text).
        entity_classes: (entity, class[, "train" or "test"]), for entity classification.
        symmetric_relations: The labels of the relations whose reversed facts are also true.
        held_out: The size of each held-out split. By default a tenth of `triples`, at most 10,000.
            Above 200,000 entities the cap falls, to no less than 1,000.
        seed: Seeds the held-out split.
        columns: The columns to read, as for `read_graph`.
        edge_relation: The relation of all triples in a table that has no relation column.
        quoting: "csv" or "none", as for `read_graph`.
        encoding: The encoding of text files.
        header: Whether the first row of a file of triples is a header.

    Raises:
        InputError: A table is malformed, or matches nothing in the graph.

    Example:
        >>> graph = build_graph(train=[("Hamlet", "author", "Shakespeare")])
        >>> graph.entities.get_labels(graph.train[:, 2])
        ['Shakespeare']
    """
    if (triples is None) == (train is None):
        raise InputError("Pass exactly one of `triples`, which is split, and `train`.")
    if held_out is not None and held_out < 0:
        raise InputError(f"`held_out` must be at least 0. Received: held_out={held_out}.")
    notes: Notes = {}
    sources = {
        "train": train,
        "valid": valid,
        "test": test,
        "valid_negatives": valid_negatives,
        "test_negatives": test_negatives,
        "entity_types": entity_types,
        "type_parents": type_parents,
        "relation_types": relation_types,
        "concepts": concepts,
        "entity_names": entity_names,
        "relation_names": relation_names,
        "type_names": type_names,
        "descriptions": descriptions,
        "entity_classes": entity_classes,
        "symmetric_relations": symmetric_relations,
    }
    sources = unpack_dataset(triples) | {name: s for name, s in sources.items() if s is not None}
    sources = {name: convert_source(source, name) for name, source in sources.items()}
    tables = open_sources(sources, ReadOptions(columns, edge_relation, quoting, encoding, header))
    split_tables = {"train": tables["train" if triples is None else "triples"]}
    split_tables |= {name: tables[name] for name in ("valid", "test") if name in tables}
    encoded = encode_triple_tables(split_tables, notes)
    entities, relations = encoded.entities, encoded.relations
    sets = TripleSets(len(entities), len(relations))
    splits = _make_disjoint(encoded.facts, sets, notes)
    encoded.facts.clear()  # Frees the unsorted copies.
    missing_names = [name for name in ("valid", "test") if name not in tables]
    holdout = {}
    if triples is not None and missing_names:
        holdout = {"split_names": missing_names, "size": held_out, "seed": seed}
        if held_out is None:
            held_out = compute_default_holdout_size(len(splits["train"]), len(entities))
        splits |= hold_out_splits(
            splits["train"],
            entities,
            relations,
            split_names=missing_names,
            size=held_out,
            seed=seed,
            notes=notes,
        )
    types = add_types(
        create_empty_types(),
        entities,
        relations,
        splits["train"],
        notes,
        entity_types=tables.get("entity_types"),
        type_parents=tables.get("type_parents"),
        relation_types=tables.get("relation_types"),
        type_names=tables.get("type_names"),
    )
    graph = Graph(
        entities=attach_names(entities, tables.get("entity_names"), "entity", notes),
        relations=attach_names(relations, tables.get("relation_names"), "relation", notes),
        train=splits["train"],
        valid=splits["valid"],
        test=splits["test"],
        valid_negatives=NO_TRIPLES,
        test_negatives=NO_TRIPLES,
        types=types,
        concepts=None,
        descriptions=attach_descriptions(entities, None, tables.get("descriptions"), notes),
        classes=None
        if "entity_classes" not in tables
        else read_classes(tables["entity_classes"], entities, seed, notes),
        symmetric_relations=read_symmetric_relations(
            tables.get("symmetric_relations"), relations, np.empty(0, np.int32), notes
        ),
        notes=notes,
        holdout=holdout,
    )
    negatives: dict[str, Any] = {}
    for split_name in SPLITS:
        name = f"{split_name}_negatives"
        listed = _read_negatives(tables.get(name), name, entities, relations, notes)
        marked = encoded.negatives.get(split_name, NO_TRIPLES)
        negatives[name] = _merge_negatives(listed, marked, name, graph, notes)
    graph = replace(graph, **negatives)
    if "concepts" in tables:
        graph = link_concepts(graph, tables["concepts"])
    graph = replace(graph, columns=describe_tables(tables))
    return count_mirrored_triples(count_unseen_triples(graph))


def _make_disjoint(
    splits: dict[str, np.ndarray], sets: TripleSets, notes: Notes
) -> dict[str, np.ndarray]:
    """Removes duplicates within each split, and held-out triples that an earlier split has."""
    kept: dict[str, np.ndarray] = {}
    for name in "train", "test", "valid":
        rows = splits.get(name, NO_TRIPLES)
        triples = sets.sort_triples(rows) if name == "train" else sets.drop_duplicates(rows)
        increment_counter(notes, "duplicate triples removed", len(rows) - len(triples))
        for earlier_name, earlier_triples in kept.items():
            count, triples = len(triples), sets.exclude_triples(triples, earlier_triples)
            increment_counter(
                notes,
                f"{name} triples removed, as they are also in {earlier_name}",
                count - len(triples),
            )
        kept[name] = triples
    return kept


def _read_negatives(
    table: Table | None, name: str, entities: Vocabulary, relations: Vocabulary, notes: Notes
) -> np.ndarray:
    """Returns the `[n, 3]` ids of the rows whose labels are all in the graph."""
    if table is None:
        return NO_TRIPLES
    rows = table.read()
    triples = look_up_triples(rows, entities, relations)
    if len(rows) and not len(triples):
        first_row = tuple(cells[0].as_py() for cells in rows.columns)
        raise InputError(
            f"{table.format_location(0)}: {first_row} has a label that is not in the graph, as has "
            "every row."
        )
    reason = f"{name} removed, as a label is not in the graph"
    increment_counter(notes, reason, len(rows) - len(triples))
    return triples


def _merge_negatives(
    listed: np.ndarray, marked: np.ndarray, name: str, graph: Graph, notes: Notes
) -> np.ndarray:
    """Returns the distinct `listed` negatives, then the `marked` rows, without true triples."""
    if not len(listed) and not len(marked):
        return NO_TRIPLES
    sets = TripleSets(len(graph.entities), len(graph.relations))
    # A labeled split pairs each fact with a negative, so its duplicates keep the classes balanced.
    candidates = np.concatenate(
        [sets.drop_duplicates(listed), sets.exclude_triples(marked, listed)]
    )
    negatives = sets.exclude_triples(candidates, graph.known)
    duplicate_count = len(listed) + len(marked) - len(candidates)
    increment_counter(notes, f"{name} removed as duplicates", duplicate_count)
    reason = f"{name} removed, as they are true triples"
    increment_counter(notes, reason, len(candidates) - len(negatives))
    return negatives
