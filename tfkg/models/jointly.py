"""Jointly (A-LSTM) (Xu et al. 2017)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from tfkg.graph import Graph
from tfkg.layers.algebra import Tensor
from tfkg.layers.text_encoders import AttentiveLSTMEncoder
from tfkg.models.base import Projection, Representation
from tfkg.models.text import StepView, TextModel


@keras.saving.register_keras_serializable(package="tfkg")
class Jointly(TextModel):
    """TransE between `e = sigmoid(g) * s + (1 - sigmoid(g)) * d(r)`.

    Each entity has a structure vector `s` and a gate vector `g`. `d(r)` is the attention of the
    relation over the LSTM states of its description. Arguments are `TextModel`'s.
    """

    default_description_length = 32

    def __init__(self, graph: Graph, **kwargs: Any) -> None:
        super().__init__(graph, **kwargs)
        self.entity_gates = self.add_weight(
            name="entity_gates", shape=self.entity_vectors.shape, initializer="zeros"
        )

    def build_encoder(self) -> keras.layers.Layer:
        return AttentiveLSTMEncoder(dim=self.dim, seed=self.seed, dtype=self.dtype_policy)

    def lookup(self, entities: Tensor) -> Representation:
        return *self._look_up_structure(entities), self.get_cached_encodings(entities)

    def build_loss_terms(self, entities: Tensor) -> list[tuple[float, Any]]:
        get_encodings = self.encode_step(entities)

        def look_up(ids: Tensor) -> Representation:
            return *self._look_up_structure(ids), get_encodings(ids)

        return [(1.0, StepView(self, look_up, self.projection))]

    def embed_descriptions(self, entities: Tensor, relations: Tensor) -> Tensor:
        vectors = ops.stop_gradient(ops.take(self.relation_vectors, relations, axis=0))
        encodings = super().embed_descriptions(entities, relations)
        return self.encoder.apply_attention(encodings[:, None], vectors)[:, 0]

    def projection(self, slots: Tensor) -> Projection:
        relations = ops.take(self.relation_vectors, slots // 2, axis=0)

        def mix_vectors(rows: Representation) -> Tensor:
            vectors, gates, encodings = rows
            return gates * vectors + (1 - gates) * self.encoder.apply_attention(
                encodings, relations
            )

        return mix_vectors

    @property
    def projection_of_slot(self) -> np.ndarray:
        return np.arange(2 * len(self.schema.relations), dtype=np.int32) // 2

    def get_embedding(self, rows: Representation) -> Tensor:
        return rows[0]

    def _look_up_structure(self, entities: Tensor) -> tuple[Tensor, Tensor]:
        gates = ops.sigmoid(ops.take(self.entity_gates, entities, axis=0))
        return ops.take(self.entity_vectors, entities, axis=0), gates
