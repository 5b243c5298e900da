"""Subgraphs, such as that of the entities with concepts: KEC's FB15K(filt.) and WN18(filt.)."""

from dataclasses import replace
from typing import Any

import numpy as np

from tfkg.errors import InputError
from tfkg.graph.graph import NEGATIVE_SPLITS, SPLITS, Classes, Concepts, Graph
from tfkg.graph.matrices import count_row_entries
from tfkg.graph.notes import increment_counter
from tfkg.graph.slots import HEAD, TAIL, encode_slot
from tfkg.graph.triples import count_mirrored_triples, count_unseen_triples, renumber_triples
from tfkg.graph.types import Types


def restrict_to_concepts(graph: Graph) -> Graph:
    """Keeps the triples between entities that have concepts, and the labels of those triples."""
    if graph.concepts is None:
        raise InputError("The graph has no concepts to be restricted to.")
    has_concepts = count_row_entries(graph.concepts.counts) > 0
    if not has_concepts[graph.train[:, ::2]].all(axis=1).any():
        raise InputError("No training triple joins two entities that have concepts.")
    kept_triples = graph.triples
    kept_triples = kept_triples[has_concepts[kept_triples[:, ::2]].all(axis=1)]
    entities, relations = np.unique(kept_triples[:, ::2]), np.unique(kept_triples[:, 1])
    notes, reason = dict(graph.notes), "removed for want of concepts"
    increment_counter(notes, f"entities {reason}", len(graph.entities) - len(entities))
    increment_counter(notes, f"relations {reason}", len(graph.relations) - len(relations))
    restricted = select_subgraph(replace(graph, notes=notes), entities, relations, reason=reason)
    counts = graph.concepts.counts[entities]
    used_ids = np.unique(counts.indices)
    concepts = Concepts(
        graph.concepts.vocabulary.select_ids(used_ids), counts[:, used_ids].sorted_indices()
    )
    return count_mirrored_triples(count_unseen_triples(replace(restricted, concepts=concepts)))


def select_subgraph(
    graph: Graph, entities: np.ndarray, relations: np.ndarray, *, reason: str
) -> Graph:
    """Keeps the sorted ids `entities` and `relations`, renumbered from 0, and their triples.

    Args:
        reason: Ends the notes that count the other triples.
    """
    entity_ids = _invert_ids(entities, len(graph.entities))
    relation_ids = _invert_ids(relations, len(graph.relations))
    splits: dict[str, Any] = {
        name: renumber_triples(getattr(graph, name), entity_ids, relation_ids)
        for name in (*SPLITS, *NEGATIVE_SPLITS, "new_triples", "retracted_triples")
    }
    notes, types, concepts = dict(graph.notes), graph.types, graph.concepts
    for name in SPLITS + NEGATIVE_SPLITS:
        removed_count = len(getattr(graph, name)) - len(splits[name])
        increment_counter(notes, f"{name} triples {reason}", removed_count)
    slots = encode_slot(relations[:, None], np.array([HEAD, TAIL])).ravel()
    return replace(
        graph,
        entities=graph.entities.select_ids(entities),
        relations=graph.relations.select_ids(relations),
        **splits,
        symmetric_relations=_remap_ids(graph.symmetric_relations, relation_ids),
        new_entities=_remap_ids(graph.new_entities, entity_ids),
        new_relations=_remap_ids(graph.new_relations, relation_ids),
        types=Types(
            types.vocabulary, types.parents, types.of_entities[entities], types.of_slots[slots]
        ),
        concepts=concepts and Concepts(concepts.vocabulary, concepts.counts[entities]),
        descriptions=None if graph.descriptions is None else graph.descriptions.take(entities),
        classes=graph.classes and _restrict_classes(graph.classes, entities, entity_ids),
        notes=notes,
    )


def _invert_ids(kept_ids: np.ndarray, id_count: int) -> np.ndarray:
    """Returns each old id's index in `kept_ids`, or -1."""
    new_ids = np.full(id_count, -1, np.int32)
    new_ids[kept_ids] = np.arange(len(kept_ids))
    return new_ids


def _remap_ids(old_ids: np.ndarray, new_id_by_old_id: np.ndarray) -> np.ndarray:
    new_ids = new_id_by_old_id[old_ids]
    return new_ids[new_ids >= 0]


def _restrict_classes(classes: Classes, entities: np.ndarray, entity_ids: np.ndarray) -> Classes:
    train, test = _remap_ids(classes.train, entity_ids), _remap_ids(classes.test, entity_ids)
    return Classes(classes.vocabulary, classes.members[entities], train, test)
