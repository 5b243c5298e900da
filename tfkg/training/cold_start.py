"""Entities without training triples: their vectors, and a simulation of them to fit on."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from tfkg.config.rerank import RerankConfig
from tfkg.graph import Graph, Vocabulary
from tfkg.graph.slots import count_degrees
from tfkg.models import Concatenation, KnowledgeGraphModel
from tfkg.reranking.fitting import ColdStart
from tfkg.training.stale_rows import StaleRows, build_extended_schema, resize_model

_HIDDEN_FRACTION, _MAX_HIDDEN_COUNT = 0.08, 3000
# With fewer queries or more entities, too few queries have a hidden entity to learn from.
_MIN_QUERY_COUNT, _MAX_ENTITY_COUNT = 10_000, 100_000


def embed_cold_entities(
    model: KnowledgeGraphModel, graph: Graph, *, seed: int = 0
) -> KnowledgeGraphModel:
    """Returns a copy in which the entities without training triples have predicted vectors.

    They are those that `fold_in` gives to new entities. `model` is returned if there are none.
    """
    is_cold = count_degrees(graph.train, len(graph.entities)) == 0
    if not is_cold.any():
        return model
    stale = StaleRows(is_cold, np.zeros(len(graph.relations), bool))
    if isinstance(model, Concatenation):
        parts = [embed_cold_entities(part, graph, seed=seed) for part in model.parts]
        return type(model)(build_extended_schema(model.schema, graph, stale), parts=parts)
    return resize_model(model, graph, stale, np.random.default_rng(seed))


def can_simulate_cold_start(graph: Graph, config: RerankConfig) -> bool:
    """Returns whether the graph has side information, and a size at which a simulation pays."""
    return (
        min(config.rerank_queries, 2 * len(graph.valid)) >= _MIN_QUERY_COUNT
        and len(graph.entities) <= _MAX_ENTITY_COUNT
        and (graph.descriptions is not None or graph.build_feature_matrix().nnz > 0)
    )


def simulate_cold_start(model: KnowledgeGraphModel, graph: Graph, *, seed: int) -> ColdStart:
    """Hides the triples of random entities, and predicts their vectors as if they were new.

    Where the graph has both, a third of them also lose their text, and a third their types and
    concepts.
    """
    random, entity_count = np.random.default_rng(seed), len(graph.entities)
    is_hidden = random.random(entity_count) < min(
        _HIDDEN_FRACTION, _MAX_HIDDEN_COUNT / entity_count
    )
    is_hidden[graph.train[0, 0]] |= not is_hidden.any()
    has_hidden_end = is_hidden[graph.train[:, ::2]].any(axis=1)
    hidden_triples = graph.train[has_hidden_end]
    graph = replace(graph, train=graph.train[~has_hidden_end])
    if graph.descriptions is not None and graph.build_feature_matrix().nnz:
        variants = is_hidden * random.integers(3, size=entity_count)
        graph = _remove_text(_remove_types(graph, variants == 1), variants == 2)
    return ColdStart(embed_cold_entities(model, graph, seed=seed), graph, hidden_triples)


def _remove_text(graph: Graph, mask: np.ndarray) -> Graph:
    labels, names = graph.entities.labels, graph.entities.names
    return replace(
        graph,
        entities=Vocabulary(labels, pc.if_else(mask, labels, names)),
        descriptions=pc.if_else(mask, "", graph.descriptions),
    )


def _remove_types(graph: Graph, mask: np.ndarray) -> Graph:
    types, concepts = graph.types, graph.concepts
    types = replace(types, of_entities=types.of_entities * ~mask[:, None] > 0)
    if concepts is not None:
        concepts = replace(concepts, counts=(concepts.counts * ~mask[:, None]).tocsr())
    return replace(graph, types=types, concepts=concepts)
