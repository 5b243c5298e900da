"""Predicts the vectors of entities without triples from their types, concepts and text."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from tfkg.graph import Graph
from tfkg.reranking.tables import pad_rows
from tfkg.reranking.tokens import vectorize_text

_NEIGHBOR_COUNT, _SIMILARITY_POWER = 24, 4
# The weight of types and concepts against text, and of a name against a description.
_TYPE_WEIGHT, _NAME_WEIGHT = 0.5, 0.5
# A mean of vectors is shorter than they are, so under an inner product it would rarely rank high.
# Tuned on validation: above this factor, it displaces correct answers to other entities' queries.
_EXPANSION = 1.2
_MAX_SEARCHED_COUNT, _SEARCH_BATCH_SIZE = 20_000, 256


class NeighborWeights(NamedTuple):
    """The nearest neighbors of some entities, by the cosine of their TF-IDF vectors.

    Attributes:
        entities: The ids that share a type, a concept or a token with a reference entity.
        weights: `[len(entities), entity_count]`, whose rows sum to 1.
    """

    entities: np.ndarray
    weights: sparse.csr_array

    def predict_for_inner_product(self, vectors: np.ndarray) -> np.ndarray:
        """Returns the neighbors' means, moved away from the mean of all `vectors`."""
        center = vectors.mean(axis=0)
        return center + _EXPANSION * (self.weights @ vectors - center)

    def predict_for_distance(self, vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Returns the neighbors' means, plus noise with their standard deviation.

        A mean is nearer to most queries than any neighbor is, and would rank first.
        """
        means = self.weights @ vectors
        variances = self.weights @ np.einsum("ij,ij->i", vectors, vectors) - (means**2).sum(axis=1)
        scales = np.sqrt(np.abs(variances) / vectors.shape[1])
        return means + rng.normal(size=means.shape) * scales[:, None]


def find_similar_entities(
    graph: Graph, entities: np.ndarray, is_reference: np.ndarray
) -> NeighborWeights:
    """Finds neighbors for the ids in `entities` among those where `is_reference` is True."""
    entity_count = len(graph.entities)
    if not len(entities):
        return NeighborWeights(entities, sparse.csr_array((0, entity_count), dtype=np.float32))
    features = _vectorize_entities(graph)
    queries = features[entities]
    # The search is exact within the entities that have the highest bound on their similarity.
    bounds = is_reference * (features @ queries.max(axis=0).toarray())
    searched = np.argsort(-bounds, kind="stable")[:_MAX_SEARCHED_COUNT]
    postings = features[searched].multiply(is_reference[searched, None]).T.tocsr()
    blocks = []
    for start in range(0, len(entities), _SEARCH_BATCH_SIZE):
        nearest = pad_rows(queries[start : start + _SEARCH_BATCH_SIZE] @ postings, _NEIGHBOR_COUNT)
        blocks.append(nearest._replace(columns=searched[nearest.columns]).to_matrix(entity_count))
    weights = normalize(sparse.vstack(blocks, format="csr").power(_SIMILARITY_POWER), norm="l1")
    found = np.flatnonzero(weights.sum(axis=1))
    return NeighborWeights(entities[found], sparse.csr_array(weights[found]))


def _vectorize_entities(graph: Graph) -> sparse.csr_array:
    names, descriptions, _ = vectorize_text(graph)
    parts = [normalize(_NAME_WEIGHT * names + descriptions)]
    if (types := graph.build_feature_matrix()).nnz:
        weighted = types.multiply(np.log1p(len(graph.entities) / (1 + types.sum(axis=0))))
        parts.append(_TYPE_WEIGHT * normalize(weighted))
    return sparse.csr_array(sparse.hstack(parts), dtype=np.float32)
