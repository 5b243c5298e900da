"""The rows that a fold-in trains, and their initial values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tfkg.graph import Graph
from tfkg.graph.changes import compute_changes, match_labels, select_incident_triples
from tfkg.graph.matrices import resize_matrix
from tfkg.graph.slots import count_degrees
from tfkg.models import KnowledgeGraphModel
from tfkg.models.transfer import transfer_weights
from tfkg.training.concepts import impute_from_neighbors
from tfkg.training.side_information import find_similar_entities


class StaleRows(NamedTuple):
    """Boolean masks of the entities and relations whose rows are learned from scratch."""

    entities: np.ndarray
    relations: np.ndarray

    def get_mask(self, weight_name: str) -> np.ndarray | None:
        """Returns the mask of a weight's rows, or None if they are not entities or relations."""
        if weight_name.startswith("entity_"):
            return self.entities
        return self.relations if weight_name.startswith("relation_") else None

    def match_triples(
        self, heads: np.ndarray, relations: np.ndarray, tails: np.ndarray
    ) -> np.ndarray:
        """Returns whether each triple has a stale row. The arguments broadcast."""
        return self.entities[heads] | self.relations[relations] | self.entities[tails]


def find_stale_rows(schema: Graph, graph: Graph, previous_graph: Graph | None) -> StaleRows:
    """Selects the rows that `schema` lacks, and the folded-in ones whose facts have changed."""
    entities = np.zeros(len(graph.entities), bool)
    relations = np.zeros(len(graph.relations), bool)
    if previous_graph is not None and (len(graph.new_entities) or len(graph.new_relations)):
        changes = compute_changes(previous_graph, graph)
        triples = np.concatenate([changes.added_triples, changes.removed_triples])
        changed_entities = np.union1d(triples[:, ::2], changes.redescribed_entities)
        entities[np.intersect1d(changed_entities, graph.new_entities)] = True
        relations[np.intersect1d(triples[:, 1], graph.new_relations)] = True
    is_missing = np.ones(len(graph.entities) + 1, bool)
    is_missing[match_labels(schema.entities, graph.entities)] = False
    relations[len(schema.relations) :] = True
    return StaleRows(entities | is_missing[:-1], relations)


def resize_model(
    model: KnowledgeGraphModel, graph: Graph, stale: StaleRows, rng: np.random.Generator
) -> KnowledgeGraphModel:
    """Returns a model of the same class on `graph`, with initial values in the stale rows.

    A stale entity starts at the mean of the entities that share its types and concepts, or else of
    its neighbors. Without triples, it starts near the entities with the most similar side
    information. All other weights are those of `model`.
    """
    schema = build_extended_schema(model.schema, graph, stale)
    extended_model = type(model)(schema, **model.get_extended_options(graph))
    source_rows = _find_source_rows(model.schema, graph)
    is_inner_product = getattr(model.comparison, "is_inner_product", False)
    has_triples = count_degrees(graph.train, len(graph.entities)) > 0
    similar = find_similar_entities(
        graph, np.flatnonzero(stale.entities & ~has_triples), ~stale.entities & has_triples
    )
    table_names = [each.name for each in model.weights if stale.get_mask(each.name) is not None]
    for old, new in zip(model.weights, extended_model.weights, strict=True):
        if new.name.startswith("entity_"):
            vectors = old.numpy().take(source_rows, axis=0)
            _initialize_entities(vectors, stale.entities, graph)
            if len(similar.entities):
                if new is not extended_model.entity_vectors:
                    vectors[similar.entities] = similar.weights @ vectors
                elif is_inner_product:
                    vectors[similar.entities] = similar.predict_for_inner_product(vectors)
                else:
                    vectors[similar.entities] = similar.predict_for_distance(vectors, rng)
            new.assign(vectors)
        elif new.name.startswith("relation_"):
            values, kept = new.numpy(), np.flatnonzero(~stale.relations)
            values[kept] = old.numpy()[kept]
            new.assign(values)
        elif new.shape == old.shape:  # This covers the weights whose rows have no labels.
            new.assign(old)
    transfer_weights(model, extended_model, skip=table_names)
    return extended_model


def build_extended_schema(schema: Graph, graph: Graph, stale: StaleRows) -> Graph:
    """Returns `graph` with the types of `schema` wherever new ones would change a kept score."""
    type_count, kept_entities = len(graph.types), np.flatnonzero(~stale.entities)
    source_rows = _find_source_rows(schema, graph)[kept_entities]
    kept_rows = {
        "parents": (np.arange(len(schema.types)),) * 2,
        "of_slots": (np.flatnonzero(np.repeat(~stale.relations, 2)),) * 2,
        "of_entities": (kept_entities, source_rows),
    }
    matrices = {}
    for name, (rows, old_rows) in kept_rows.items():
        old, new = getattr(schema.types, name), getattr(graph.types, name)
        indices = old.shape[0] + np.arange(new.shape[0])
        indices[rows] = old_rows
        old = resize_matrix(old, (old.shape[0], type_count))
        matrices[name] = sparse.vstack([old, new], format="csr")[indices]
    return replace(graph, types=replace(graph.types, **matrices))


def _find_source_rows(schema: Graph, graph: Graph) -> np.ndarray:
    """Returns the id in `schema` of each entity of `graph`, or 0 where it has none."""
    rows = np.zeros(len(graph.entities) + 1, np.int32)
    rows[match_labels(schema.entities, graph.entities)] = np.arange(len(schema.entities))
    return rows[:-1]


def _initialize_entities(vectors: np.ndarray, is_stale: np.ndarray, graph: Graph) -> None:
    """Overwrites each stale row of `vectors` with a mean of other rows."""
    ids = np.flatnonzero(is_stale)
    features = graph.build_feature_matrix().astype(np.float32)
    features = features[:, np.unique(features[ids].indices)]
    members = features.multiply(~is_stale[:, None]).T.tocsr()
    sizes = members.sum(axis=1)
    averaging = members.multiply(1 / np.maximum(sizes, 1)[:, None]).tocsr()
    means = averaging @ vectors
    # Features are weighted by inverse frequency, since a rare one is more informative.
    weights = features[ids].multiply((sizes > 0) / np.maximum(sizes, 1)).tocsr()
    totals = weights.sum(axis=1)
    weights = weights.multiply(1 / np.maximum(totals, 1e-30)[:, None]).tocsr()
    vectors[ids] = weights @ means

    is_known = ~is_stale
    is_known[ids] = totals > 0
    triples = select_incident_triples(graph.train, np.flatnonzero(~is_known))
    nearby, triples[:, ::2] = np.unique(triples[:, ::2], return_inverse=True)
    vectors[nearby] = impute_from_neighbors(vectors[nearby], is_known[nearby], triples)
