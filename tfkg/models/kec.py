"""KEC (Guan et al. 2018), alone and with TKRL's type matrices."""

from typing import Any

import keras
import numpy as np
from keras import ops

from tfkg.graph import Graph
from tfkg.layers import ConceptHyperplane
from tfkg.layers.algebra import Tensor
from tfkg.models.base import Projection, Representation
from tfkg.models.tkrl import TKRL
from tfkg.models.transe import TransE


@keras.saving.register_keras_serializable(package="tfkg")
class KEC(TransE):
    """TransE scored on the concept hyperplane of the two entities (Eq. 5, 6).

    Assign `entity_semantics`, `[entities, dim]`, before training: see `tfkg.training.concepts`.

    Args:
        balance: Lambda of Eq. 6.
        train_semantics: Whether the concept vectors are trainable. The paper freezes them.
        **kwargs: As for `TransE`.
    """

    composition = "difference"
    semantics_constraint: keras.constraints.Constraint | None = None

    def __init__(
        self, graph: Graph, *, balance: float = 0.3, train_semantics: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(graph, **kwargs)
        self.train_semantics = train_semantics
        self.entity_semantics = self.add_weight(
            name="entity_semantics",
            shape=(len(graph.entities), self.dim),
            initializer="zeros",
            trainable=train_semantics,
            constraint=self.semantics_constraint,
        )
        self.comparison = ConceptHyperplane(
            balance=balance, norm=self.norm, composition=self.composition
        )

    def build_representation(self, vectors: Tensor, entities: Tensor) -> Representation:
        semantics = ops.take(self.entity_semantics, entities, axis=0)
        return super().build_representation(vectors, entities), semantics

    def projection(self, slots: Tensor) -> Projection:
        project = super().projection(slots)
        return lambda rows: (project(rows[0]), rows[1])

    def move(self, anchors: Representation, slots: Tensor) -> Representation:
        return super().move(anchors[0], slots), anchors[1]

    def score_relations(
        self, anchors: Representation, slots: Tensor, answers: Representation
    ) -> Tensor:
        if self.projects or not getattr(self.comparison, "is_euclidean_hyperplane", False):
            return super().score_relations(anchors, slots, answers)
        # The entity pair determines the hyperplane, so a relation adds nothing to its normal.
        normals = self.comparison.compute_normal(anchors[1], answers[1])
        translations = self.get_translations(slots)
        return self.comparison.block(
            (answers[0] - anchors[0], normals), (translations, ops.zeros_like(translations))
        )

    @property
    def projection_of_slot(self) -> np.ndarray:
        return super().projection_of_slot

    @property
    def has_linear_projection(self) -> bool:
        return super().has_linear_projection

    def get_embedding(self, rows: Representation) -> Tensor:
        return rows[0]

    def compute_entity_penalty(self, projected: Representation) -> Tensor | float:
        return super().compute_entity_penalty(projected[0])

    @property
    def options(self) -> dict[str, Any]:
        return {
            **super().options,
            "balance": self.comparison.balance,
            "train_semantics": self.train_semantics,
        }


@keras.saving.register_keras_serializable(package="tfkg")
class TypedKEC(KEC, TKRL):
    """TKRL's projected residual, scored on KEC's hyperplane. It takes the arguments of both."""
