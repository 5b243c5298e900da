"""TransH (Wang et al. 2014)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from tfkg.graph import Graph
from tfkg.layers.algebra import (
    Tensor,
    compute_pairwise_dots,
    compute_squared_distances,
    dot,
    safe_sqrt,
)
from tfkg.models.base import Projection, Representation
from tfkg.models.transe import TransE


@keras.saving.register_keras_serializable(package="tfkg")
class TransH(TransE):
    """TransE on each relation's hyperplane: an entity `e` becomes `e - (w.e) w`, with `|w| = 1`.

    The paper's soft constraint that `r` be orthogonal to `w` is left out. Arguments are `TransE`'s.
    """

    has_linear_projection = True
    formula_methods = (*TransE.formula_methods, "projection")

    def __init__(self, graph: Graph, **kwargs: Any) -> None:
        super().__init__(graph, **kwargs)
        self.relation_normals = self.add_vectors("relation_normals", len(graph.relations))

    def projection(self, slots: Tensor) -> Projection:
        normal = self._compute_unit_normals(slots)[..., None, :]
        return lambda rows: rows - dot(rows, normal)[..., None] * normal

    def score_relations(
        self, anchors: Representation, slots: Tensor, answers: Representation
    ) -> Tensor:
        if self.projects_per_relation:
            return super().score_relations(anchors, slots, answers)
        differences, translations = answers - anchors, self.get_translations(slots)
        normals = self._compute_unit_normals(slots)
        # |r - g + (w.g) w|^2 = |r - g|^2 + (w.g) (2 w.r - w.g), where g = t - h.
        normal_dots = compute_pairwise_dots(differences, normals)
        correction = normal_dots * (2 * dot(normals, translations)[..., None, :] - normal_dots)
        squares = compute_squared_distances(differences, translations) + correction
        return self.comparison.from_squared_distance(squares)

    @property
    def projects_per_relation(self) -> bool:
        return not getattr(self.comparison, "is_euclidean", False)

    @property
    def projection_of_slot(self) -> np.ndarray:
        return np.arange(2 * len(self.schema.relations), dtype=np.int32) // 2

    def _compute_unit_normals(self, slots: Tensor) -> Tensor:
        normals = ops.take(self.relation_normals, slots // 2, axis=0)
        return normals / safe_sqrt(dot(normals, normals))[..., None]
