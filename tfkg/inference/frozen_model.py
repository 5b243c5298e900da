"""A trained model with its request-independent tensors precomputed."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfkg.errors import InputError
from tfkg.inference.tensors import gather_rows, measure_largest_tensor, precompute_table
from tfkg.inference.top_k import BlockLayout
from tfkg.layers.algebra import Tensor
from tfkg.models.base import KnowledgeGraphModel, Projection, Representation

_MAX_MATRIX_FLOATS = 2**26


class FrozenModel:
    """Computes a model's scores from a table of its representations, stored in blocks.

    The table replaces the weights behind `lookup`. Where a linear projection costs more to build
    than to read, as TKRL's does, a table of matrices replaces the weights behind it too.

    Args:
        model: A model whose `supports_block_scoring()` is true.
        layout: The blocks of the table.

    Attributes:
        projection_of_slot: The model's projection ids, renumbered from 0 without gaps.
        slot_of_projection: One slot for each of those ids.
    """

    encode_query: Any = KnowledgeGraphModel.encode_query
    score: Any = KnowledgeGraphModel.score
    score_relations: Any = KnowledgeGraphModel.score_relations

    def __init__(self, model: KnowledgeGraphModel, layout: BlockLayout) -> None:
        check_finite_weights(model)
        self.schema, self.distribute_strategy = model.schema, model.distribute_strategy
        self.move, self.comparison = model.move, model.comparison
        self.get_embedding = model.get_embedding
        self.projects_per_relation = model.projects_per_relation
        if not model.projects_per_relation:
            self.score_relations = model.score_relations
        _, first_slots, projection_ids = np.unique(
            model.projection_of_slot, return_index=True, return_inverse=True
        )
        self.slot_of_projection = first_slots.astype(np.int32)
        self.projection_of_slot = projection_ids.astype(np.int32)
        self._table = precompute_table(
            lambda block_index: model.lookup(layout.get_ids(block_index)), layout.block_count
        )
        self._build_projection = model.projection
        self._matrices = self._precompute_matrices() if model.has_linear_projection else None

    def get_block(self, block_index: Tensor) -> Representation:
        """Returns the `[width, dim]` representations of a block, without copying them."""
        return tf.nest.map_structure(
            lambda part: tf.convert_to_tensor(part)[block_index], self._table
        )

    def lookup(self, entities: Tensor) -> Representation:
        rows = tf.nest.map_structure(
            lambda part: tf.reshape(part, (-1, part.shape[-1])), self._table
        )
        return gather_rows(rows, entities)

    def projection(self, slots: Tensor) -> Projection:
        if self._matrices is None:
            return self._build_projection(slots)
        matrices = gather_rows(self._matrices, tf.gather(self.projection_of_slot, slots))

        def project(rows: Representation) -> Representation:
            projected = [
                tf.matmul(part, matrices[index]) if index in matrices else part
                for index, part in enumerate(tf.nest.flatten(rows))
            ]
            return tf.nest.pack_sequence_as(rows, projected)

        return project

    def _precompute_matrices(self) -> dict[int, tf.Variable] | None:
        """Returns `[projections, dim, dim]` for each projected part of a representation."""

        def compute_matrices(projection_id: Tensor) -> dict[int, Tensor]:
            basis = tf.nest.map_structure(lambda part: tf.eye(part.shape[-1])[None], self._table)
            slot = tf.gather(self.slot_of_projection, projection_id)
            images = self._build_projection(slot[None])(basis)
            parts = enumerate(zip(tf.nest.flatten(basis), tf.nest.flatten(images), strict=True))
            return {index: image[0] for index, (part, image) in parts if image is not part}

        projection_count = len(self.slot_of_projection)
        matrix_size = max(part.shape[-1] for part in tf.nest.flatten(self._table)) ** 2
        if projection_count * matrix_size > _MAX_MATRIX_FLOATS:
            return None
        if measure_largest_tensor(compute_matrices, tf.constant(0)) <= matrix_size:
            return None
        return precompute_table(compute_matrices, projection_count)


def check_finite_weights(model: KnowledgeGraphModel) -> None:
    """Raises `InputError` if a weight of `model` is NaN or infinite."""
    if not all(np.isfinite(tf.reduce_sum(weight)) for weight in model.weights):
        raise InputError(
            "The model's weights are not finite: its training diverged. "
            "Train again with a lower `learning_rate`."
        )
