"""Converts a graph back into the tables of `build_graph`, and writes them as a directory."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfkg.files import StrPath, check_absent, write_atomically
from tfkg.graph.graph import Graph
from tfkg.graph.matrices import count_row_entries
from tfkg.graph.slots import HEAD, decode_slot
from tfkg.graph.vocabulary import Vocabulary, to_string_array


def write_graph(graph: Graph, output_directory: StrPath) -> None:
    """Writes a new directory for `read_graph`, as Parquet files, which keep any label exact."""
    from pyarrow import parquet

    output_directory = Path(output_directory).expanduser()
    check_absent(output_directory)
    tables = build_side_tables(graph)
    for name in "train", "valid", "test", "valid_negatives", "test_negatives":
        tables[name] = build_triple_table(graph, getattr(graph, name))
    if len(graph.train_negatives):
        train = build_triple_table(graph, np.concatenate([graph.train, graph.train_negatives]))
        is_negated = np.arange(len(train)) >= len(graph.train)
        tables["train"] = train.append_column("negated", pa.array(is_negated))
    if classes := graph.classes:
        entities, class_ids = classes.members.nonzero()
        tables["entity_classes"] = pa.table(
            {
                "entity": graph.entities.labels.take(entities),
                "class": classes.vocabulary.labels.take(class_ids),
                "split": np.where(np.isin(entities, classes.test), "test", "train"),
            }
        )
    with write_atomically(output_directory) as temporary_directory:
        temporary_directory.mkdir()
        for name, table in tables.items():
            if len(table):
                parquet.write_table(table, temporary_directory / f"{name}.parquet")


def build_triple_table(graph: Graph, triples: np.ndarray) -> pa.Table:
    """Returns the labels of `[n, 3]` ids, as the columns head, relation and tail."""
    vocabularies = graph.entities, graph.relations, graph.entities
    columns = [each.labels.take(ids) for each, ids in zip(vocabularies, triples.T, strict=True)]
    return pa.table(columns, names=["head", "relation", "tail"])


def build_side_tables(graph: Graph) -> dict[str, pa.Table]:
    """Returns the tables of `extend_graph` other than triples. Some may be empty or absent."""
    entity_labels, types = graph.entities.labels, graph.types
    type_labels = pa.concat_arrays([types.vocabulary.labels, to_string_array([""])])
    blank_id = len(types)
    typed_entities, entity_types = types.of_entities.nonzero()
    # Listing the roots too declares every type, so that none is read as a list of types.
    roots = np.flatnonzero(count_row_entries(types.parents) == 0)
    children, parents = types.parents.nonzero()
    slots, slot_types = types.of_slots.nonzero()
    relations, sides = decode_slot(slots)
    columns = {
        "entity_types": {
            "entity": entity_labels.take(typed_entities),
            "type": type_labels.take(entity_types),
        },
        "type_parents": {
            "type": type_labels.take(np.concatenate([children, roots])),
            "parent": type_labels.take(np.concatenate([parents, np.full_like(roots, blank_id)])),
        },
        "relation_types": {
            "relation": graph.relations.labels.take(relations),
            "head_type": type_labels.take(np.where(sides == HEAD, slot_types, blank_id)),
            "tail_type": type_labels.take(np.where(sides == HEAD, blank_id, slot_types)),
        },
        "symmetric_relations": {"relation": graph.relations.labels.take(graph.symmetric_relations)},
    }
    if graph.concepts:
        counts = graph.concepts.counts.tocoo()
        columns["concepts"] = {
            "concept": graph.concepts.vocabulary.labels.take(counts.col),
            "instance": entity_labels.take(counts.row),
            "count": counts.data,
        }
    tables = {name: pa.table(table_columns) for name, table_columns in columns.items()}
    vocabularies: dict[str, Vocabulary] = {
        "entity": graph.entities,
        "relation": graph.relations,
        "type": types.vocabulary,
    }
    for kind, vocabulary in vocabularies.items():
        names = pa.table({kind: vocabulary.labels, "name": vocabulary.names})
        tables[f"{kind}_names"] = names.filter(pc.not_equal(vocabulary.names, vocabulary.labels))
    if graph.descriptions is not None:
        descriptions = pa.table({"entity": entity_labels, "description": graph.descriptions})
        tables["descriptions"] = descriptions.filter(pc.not_equal(graph.descriptions, ""))
    return tables
