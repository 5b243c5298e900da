"""TKRL's projection by hierarchical types, which composes with any model of vectors."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy import sparse

from tfkg.graph import Graph, Vocabulary
from tfkg.layers import HierarchyEncoder
from tfkg.layers.algebra import Tensor, check_choice
from tfkg.models.base import Projection, Representation
from tfkg.models.vectors import VectorModel


class TypeMatrices(VectorModel):
    """A mixin that projects entities by a `HierarchyEncoder`. List it first among the bases.

    An untyped slot or entity is not projected.

    Args:
        encoder: `"weighted"` (WHE) or `"recursive"` (RHE).
        type_scope: `"relation"` projects by the slot's types (Eq. 4). `"entity"` projects by the
            entity's own types, each weighted by how many entities have it (Eq. 3).
        type_weights: The alphas of Eq. 3, one per type, instead of those counts.
        eta, levels, matrix_scale: As for `HierarchyEncoder`.
        **kwargs: For the model that it is combined with.
    """

    has_linear_projection: Any = True

    def __init__(
        self,
        graph: Graph,
        *,
        encoder: str = "weighted",
        type_scope: str = "relation",
        type_weights: Sequence[float] | None = None,
        eta: float = 0.1,
        levels: int | None = None,
        matrix_scale: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(graph, **kwargs)
        self.type_scope = check_choice("type_scope", type_scope, ("relation", "entity"))
        types, by_slot = graph.types, type_scope == "relation"
        type_sets, self._set_ids = _find_distinct_rows(
            types.of_slots if by_slot else types.of_entities
        )
        self._projects_slots = by_slot and any(type_sets)
        if type_weights is None:
            type_weights = types.of_entities.sum(axis=0)
        self.encoder = HierarchyEncoder(
            dim=self.dim,
            parents=types.parents.tolil().rows,
            type_sets=type_sets,
            mode=encoder,
            eta=eta,
            levels=levels,
            dtype=self.dtype_policy,
            alphas=None if by_slot else type_weights,
            matrix_scale=matrix_scale,
        )

    def build_representation(self, vectors: Tensor, entities: Tensor) -> Representation:
        if self.type_scope == "entity":
            return self.encoder.project_per_entity(vectors, ops.take(self._set_ids, entities))
        return vectors

    def projection(self, slots: Tensor) -> Projection:
        if not self._projects_slots:
            return super().projection(slots)
        return self.encoder.build_projection(ops.take(self._set_ids, slots))

    def get_labeled_tables(self) -> list[tuple[keras.Variable, Vocabulary]]:
        sub_types = self.schema.types.vocabulary.select_ids(
            np.array(self.encoder.sub_types, np.int32)
        )
        return [*super().get_labeled_tables(), (self.encoder.offsets, sub_types)]

    def get_extended_options(self, graph: Graph) -> dict[str, Any]:
        options = super().get_extended_options(graph)
        if (old_weights := options["type_weights"]) is None:
            return options
        # Old types keep their weights, so that old entities keep their projections.
        type_weights = np.maximum(graph.types.of_entities.sum(axis=0), 1)
        type_weights[: len(old_weights)] = np.maximum(old_weights, 1)
        return options | {"type_weights": type_weights}

    @property
    def projection_of_slot(self) -> np.ndarray:
        return self._set_ids if self._projects_slots else super().projection_of_slot

    @property
    def options(self) -> dict[str, Any]:
        return {
            **super().options,
            "encoder": self.encoder.mode,
            "type_scope": self.type_scope,
            "type_weights": self.encoder.get_config()["alphas"],
            "eta": self.encoder.eta,
            "levels": self.encoder.levels,
            "matrix_scale": self.encoder.matrix_scale,
        }


def _find_distinct_rows(matrix: sparse.csr_array) -> tuple[list[tuple[int, ...]], np.ndarray]:
    """Returns the distinct sets of columns in a boolean matrix, and the set of each row."""
    set_ids: dict[tuple[int, ...], int] = {}
    row_set_ids = [set_ids.setdefault(tuple(row), len(set_ids)) for row in matrix.tolil().rows]
    return list(set_ids), np.array(row_set_ids, np.int32)
