"""Feature embeddings with ID dropout, which improve the vectors of rare entities."""

from typing import Any

import numpy as np
from keras import ops
from scipy import sparse

from tfkg.graph import Graph
from tfkg.graph.slots import count_degrees
from tfkg.layers.algebra import Tensor
from tfkg.models.base import KnowledgeGraphModel, Projection, Representation
from tfkg.models.vectors import UniformRows, VectorModel

_MAX_FEATURES = 8
# A feature embedding is shared by many entities, so it should change them more slowly.
_FEATURE_SCALE = 0.3
_MERGE_BATCH_SIZE = 32_768


class StandIns(KnowledgeGraphModel):
    """Trains a model with feature embeddings and ID dropout.

    An entity's vector is its ID embedding plus the embeddings of its side features: its types,
    their ancestors, its concepts, and one feature that all entities share. An ID embedding quickly
    memorizes a rare entity's triples, which would leave no gradient for the features. Each step
    therefore drops it with probability `weight / (weight + degree)`. At inference it is scaled by
    the keep probability.

    Call `fit` on this wrapper instead of `model`, then call `settle`.

    Args:
        model: The wrapped model, whose weights are trained too.
        graph: Provides the features, and the degrees in its training split.
        weight: The prior weight of an entity's features, as a number of triples.
    """

    def __init__(self, model: VectorModel, graph: Graph, *, weight: float, **kwargs: Any) -> None:
        super().__init__(graph, **kwargs)
        if not weight > 0:
            raise ValueError(f"`weight` must be positive. Received: {weight}")
        self.model, self.comparison, self.reciprocal = model, model.comparison, model.reciprocal
        self._degrees = count_degrees(graph.train, len(graph.entities))
        feature_ids, feature_weights = _select_rarest_features(graph)
        # As arrays, these would be copied into every compiled function as constants.
        self.keep_probabilities = self.compute_keep_probabilities(weight)
        self._feature_ids, self._feature_weights = (
            ops.unstack(feature_ids.T),
            ops.unstack(feature_weights.T),
        )
        self.feature_embeddings = self.add_weight(
            name="feature_embeddings",
            shape=(feature_ids.max() + 1, model.dim),
            initializer=UniformRows(model.initial_scale, seed=[model.seed]),
        )

    def compute_keep_probabilities(self, weight: float) -> Tensor:
        """Returns the `[entities]` probabilities of keeping an ID embedding, under `weight`."""
        return ops.convert_to_tensor(self._degrees / (self._degrees + weight), "float32")

    def lookup(self, entities: Tensor) -> Representation:
        vectors = self._compute_embeddings(entities, ops.take(self.keep_probabilities, entities))
        return self.model.build_representation(vectors, entities)

    def lookup_in_training(self, entities: Tensor, noise: Tensor) -> Representation:
        is_kept = ops.take(noise, entities % noise.shape[0]) < ops.take(
            self.keep_probabilities, entities
        )
        return self.model.build_representation(
            self._compute_embeddings(entities, ops.cast(is_kept, "float32")), entities
        )

    def settle(self) -> VectorModel:
        """Merges the feature embeddings into the wrapped model's entity table, and returns it."""
        table = self.model.entity_vectors.numpy()
        for start in range(0, len(table), _MERGE_BATCH_SIZE):
            ids = np.arange(start, min(start + _MERGE_BATCH_SIZE, len(table)), dtype=np.int32)
            table[ids] = self._compute_embeddings(ids, ops.take(self.keep_probabilities, ids))
        self.model.entity_vectors.assign(table)
        return self.model

    def _compute_embeddings(self, entities: Tensor, id_weights: Tensor) -> Tensor:
        vectors = ops.take(self.model.entity_vectors, entities, axis=0) * id_weights[..., None]
        # Adding one feature at a time compiles to one pass, and a sum along an axis to several.
        for feature_ids, feature_weights in zip(
            self._feature_ids, self._feature_weights, strict=True
        ):
            rows = ops.take(self.feature_embeddings, ops.take(feature_ids, entities), axis=0)
            vectors += rows * ops.take(feature_weights, entities)[..., None]
        return vectors

    def projection(self, slots: Tensor) -> Projection:
        return self.model.projection(slots)

    def move(self, anchors: Representation, slots: Tensor) -> Representation:
        return self.model.move(anchors, slots)

    def encode_query(self, anchors: Representation, slots: Tensor) -> Representation:
        return self.model.encode_query(anchors, slots)

    def score(self, anchors: Representation, slots: Tensor, answers: Representation) -> Tensor:
        return self.model.score(anchors, slots, answers)

    def score_relations(
        self, anchors: Representation, slots: Tensor, answers: Representation
    ) -> Tensor:
        return self.model.score_relations(anchors, slots, answers)

    def compute_entity_penalty(self, projected: Representation) -> Tensor | float:
        return self.model.compute_entity_penalty(projected)

    def compute_regularization_loss(
        self, anchors: Representation, slots: Tensor, answers: Representation
    ) -> Tensor | float:
        return self.model.compute_regularization_loss(anchors, slots, answers)

    def get_base_model(self) -> VectorModel:
        return self.model

    @property
    def overrides_score(self) -> bool:
        return self.model.overrides_score

    @property
    def has_linear_projection(self) -> bool:
        return self.model.has_linear_projection

    @property
    def projects_per_relation(self) -> bool:
        return self.model.projects_per_relation

    @property
    def projection_of_slot(self) -> np.ndarray:
        return self.model.projection_of_slot


def _select_rarest_features(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """Returns `[entities, width]` feature ids and their weights. Padding has weight 0."""
    features = graph.build_feature_matrix()
    sizes = features.sum(axis=0)
    # A feature of a single entity would be a second ID embedding, without dropout.
    features = features[:, np.flatnonzero((sizes > 1) & (sizes < features.shape[0]))]
    features = sparse.hstack([features, np.ones((features.shape[0], 1), bool)], format="csr")
    rows, feature_ids = features.nonzero()
    ranks = np.where(feature_ids == features.shape[1] - 1, 0, features.sum(axis=0)[feature_ids])
    feature_ids = feature_ids[np.lexsort((ranks, rows))]
    positions = np.arange(len(rows)) - features.indptr[rows]
    is_kept = positions < _MAX_FEATURES
    ids, feature_weights = (
        np.zeros((features.shape[0], positions[is_kept].max() + 1), t) for t in ("i4", "f4")
    )
    ids[rows[is_kept], positions[is_kept]], feature_weights[rows[is_kept], positions[is_kept]] = (
        feature_ids[is_kept],
        1,
    )
    return ids, _FEATURE_SCALE * feature_weights / np.sqrt(
        feature_weights.sum(axis=1, keepdims=True)
    )
