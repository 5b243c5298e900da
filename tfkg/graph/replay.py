"""Replays the updates of one graph on another, matching by label."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from tfkg.graph.extension import extend_graph
from tfkg.graph.graph import Graph
from tfkg.graph.io.writing import build_side_tables, build_triple_table
from tfkg.graph.notes import increment_counter
from tfkg.graph.removal import delete_entities, hash_texts, retract_triples
from tfkg.graph.triples import TripleSets, translate_triples
from tfkg.graph.vocabulary import Vocabulary


def inherit_exclusions(graph: Graph, source: Graph) -> Graph:
    """Returns `graph` without the entities deleted from `source`, and with its negatives.

    A negative that `graph` has as a fact stays a fact.
    """
    if len(hashes := source.deleted_label_hashes):
        is_deleted = np.isin(hash_texts(graph.entities.labels, "label"), hashes)
        graph = delete_entities(graph, np.flatnonzero(is_deleted))
        graph = replace(graph, deleted_label_hashes=np.union1d(graph.deleted_label_hashes, hashes))
    sets = TripleSets(len(graph.entities), len(graph.relations))
    negatives = translate_triples(source.negatives, source, graph)
    return retract_triples(
        graph, sets.exclude_triples(negatives, np.concatenate([graph.known, graph.negatives]))
    )


def replay_updates(graph: Graph, *, base: Graph, updated: Graph) -> Graph:
    """Returns `graph` with the rows that `updated` has and `base` lacks, and its retractions."""
    sets = TripleSets(len(updated.entities), len(updated.relations))
    added_triples, retracted_triples = (
        sets.exclude_triples(
            getattr(updated, name), translate_triples(getattr(base, name), base, updated)
        )
        for name in ("train", "train_negatives")
    )
    # An entity that was deleted and added again has lost its facts without a retraction.
    lost_triples = sets.exclude_triples(
        translate_triples(base.triples, base, updated), updated.known
    )
    retracted_triples = np.concatenate([retracted_triples, lost_triples])
    tables, base_tables = build_side_tables(updated), build_side_tables(base)
    for name in tables.keys() & base_tables.keys():
        tables[name] = tables[name].join(
            base_tables[name], tables[name].column_names, join_type="left anti", use_threads=False
        )
    # A row with no type adds an entity, which may have no other row.
    new_labels = updated.entities.labels.filter(base.entities.get_ids(updated.entities.labels) < 0)
    untyped = pa.table(
        {"entity": new_labels, "type": pa.repeat(pa.scalar("", new_labels.type), len(new_labels))}
    )
    tables["entity_types"] = pa.concat_tables([tables["entity_types"], untyped])
    tables["triples"] = build_triple_table(updated, added_triples)

    # The other tables create no label, so they keep only the rows about a label that will exist.
    entities, relations, types = (
        each.labels for each in (graph.entities, graph.relations, graph.types.vocabulary)
    )
    known_labels = {
        "entity": [entities, tables["entity_types"]["entity"], *tables["triples"].columns[::2]],
        "relation": [relations, tables["triples"]["relation"]],
        "type": [types, tables["entity_types"]["type"], *tables["type_parents"].columns],
    }
    for name in tables.keys() - {"triples", "entity_types", "type_parents"}:
        key = "instance" if name == "concepts" else tables[name].column_names[0]
        vocabulary = Vocabulary().append_labels(
            *known_labels["entity" if name == "concepts" else key]
        )
        tables[name] = tables[name].filter(vocabulary.get_ids(tables[name][key]) >= 0)

    filled_tables = {name: table for name, table in tables.items() if len(table)}
    extended = extend_graph(graph, **filled_tables, resolve_names=False, force=True)
    extended = retract_triples(extended, translate_triples(retracted_triples, updated, extended))
    notes = dict(graph.notes)
    changes = {
        "entities added": len(extended.entities) - len(graph.entities),
        "triples added": len(extended.new_triples) - len(graph.new_triples),
        "facts retracted": len(extended.retracted_triples) - len(graph.retracted_triples),
    }
    for change, count in changes.items():
        increment_counter(notes, f"{change} by the updates of the warm start's run", count)
    return replace(extended, notes=notes, columns=graph.columns)
