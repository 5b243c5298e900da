"""An embedding model as a `Scorer`: on its current weights, and frozen for serving."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfkg.graph.slots import TAIL
from tfkg.inference.batching import map_chunks
from tfkg.inference.frozen_model import FrozenModel
from tfkg.inference.relation_plan import plan_model_relation_scoring
from tfkg.inference.scorer import MAX_CACHED_BIASES, RelationPlan, Scorer
from tfkg.inference.tensors import (
    add_leading_axis,
    create_variable,
    gather_rows,
    map_in_batches,
    measure_largest_tensor,
    precompute_table,
)
from tfkg.inference.top_k import BLOCK_SIZE, BlockLayout
from tfkg.layers.algebra import Tensor
from tfkg.layers.compilation import compile_function
from tfkg.layers.score_function import InnerProductForm
from tfkg.models.base import KnowledgeGraphModel, Representation

# Not a power of two, whose strides would collide in the cache.
_TILE_SIZE = 96
_MULTIPART_BLOCK_SIZE = 4096
_MAX_FLOATS_PER_COMPARISON = 2**21
# A table of up to this size is also stored transposed, which Eigen multiplies faster.
_MAX_TRANSPOSED_FLOATS = 2**24


class ModelScorer(Scorer):
    """Scores with the current weights of a model. `to_scorer` creates it.

    Args:
        model: A model whose `supports_block_scoring()` is true.
    """

    jit_compile_queries = jit_compile_blocks = True

    def __init__(self, model: KnowledgeGraphModel | FrozenModel) -> None:
        super().__init__(model.schema.entities, model.schema.relations)
        self.model = model
        self.projection_of_slot = model.projection_of_slot
        self.distribute_strategy = model.distribute_strategy
        # Representations of several parts need several score matrices in the cache at once.
        if len(tf.nest.flatten(model.lookup(np.zeros(1, np.int32)))) > 1:
            self.ranking_block_size = _MULTIPART_BLOCK_SIZE
        # A matrix product tiles its own work. Other kernels need tiles that fit in the cache.
        if getattr(model.comparison, "is_elementwise", False):
            self.ranking_tile_size = _TILE_SIZE

    def score_candidates(self, anchors: Tensor, slots: Tensor, candidates: Tensor) -> Tensor:
        return self._score_chunks(anchors[:, None], slots, candidates)

    def score_relations(self, heads: Tensor, tails: Tensor) -> Tensor:
        anchors, answers = self.model.lookup(heads[None]), self.model.lookup(tails[None])

        def score_batch(relations: Tensor) -> Tensor:
            slots = 2 * relations[None] + TAIL
            return tf.transpose(self.model.score_relations(anchors, slots, answers)[0])

        # Each relation in a batch may build a matrix.
        scores = map_in_batches(score_batch, len(self.relations), self.query_batch_size)
        return tf.reshape(tf.transpose(scores), (-1, len(self.relations)))

    def embed_entities(self, entities: Tensor) -> Tensor:
        return self.model.get_embedding(self.model.lookup(entities))

    def get_entity_features(self, entities: Tensor) -> Tensor:
        return tf.concat(tf.nest.flatten(self.model.lookup(entities)), axis=-1)

    def freeze(
        self, *, block_size: int = BLOCK_SIZE, max_cached: int = MAX_CACHED_BIASES
    ) -> Scorer:
        if isinstance(self.model, FrozenModel):
            return self
        layout = BlockLayout(len(self.entities), block_size)
        model = FrozenModel(self.model, layout)
        form = getattr(model.comparison, "inner_product_form", None)
        projection_count = len(model.slot_of_projection)
        fits_cache = projection_count == 1 or projection_count * len(self.entities) <= max_cached
        if form and self.model.has_linear_projection and (fits_cache or not form.compute_bias):
            return _InnerProductScorer(model, layout, form)
        return _ProjectingScorer(model, layout)

    def encode_queries(self, anchors: Tensor, slots: Tensor) -> Representation:
        chunks = self.model.encode_query(self.model.lookup(anchors[:, None]), slots)
        return tf.nest.map_structure(lambda part: part[:, 0], chunks)

    def load_candidates(self, entities: Tensor, slot: Tensor) -> Representation:
        rows = self.model.projection(slot)(self.model.lookup(tf.reshape(entities, (1, -1))))
        return tf.nest.map_structure(
            lambda part: tf.reshape(part, (*entities.shape, part.shape[-1])), rows
        )

    def score_block(
        self, queries: Representation, candidates: Representation, start: Tensor
    ) -> Tensor:
        return self.model.comparison.block(add_leading_axis(queries), candidates)

    def encode_query_array(self, queries: np.ndarray) -> Representation:
        return map_chunks(self._encode_batch, queries)

    def score_query_array(self, queries: np.ndarray) -> np.ndarray:
        return map_chunks(self._score_batch, queries)

    def plan_relation_scoring(self, heads: np.ndarray, tails: np.ndarray) -> RelationPlan:
        return plan_model_relation_scoring(self.model, heads, tails)

    def _score_chunks(self, anchors: Tensor, slots: Tensor, answers: Tensor) -> Tensor:
        return self.model.score(self.model.lookup(anchors), slots, self.model.lookup(answers))

    @functools.cached_property
    def _encode_batch(self) -> Callable[..., Representation]:
        model = self.model
        return compile_function(
            lambda anchors, slots, answers: model.encode_query(model.lookup(anchors), slots)
        )

    @functools.cached_property
    def _score_batch(self) -> Callable[..., Tensor]:
        return compile_function(self._score_chunks)


class _FrozenScorer(ModelScorer):
    model: FrozenModel

    def __init__(self, model: FrozenModel, layout: BlockLayout) -> None:
        super().__init__(model)
        self.layout = layout

    def embed_block(self, block_index: Tensor) -> Tensor:
        return self.model.get_embedding(self.model.get_block(block_index))


class _ProjectingScorer(_FrozenScorer):
    """Projects each block once for the queries that share a projection."""

    def __init__(self, model: FrozenModel, layout: BlockLayout) -> None:
        super().__init__(model, layout)
        zero = tf.constant([0])
        candidates = model.projection(zero)(add_leading_axis(model.get_block(0)))
        query = add_leading_axis(self.encode_queries(zero, zero))
        two_queries = tf.nest.map_structure(lambda part: tf.tile(part, (1, 2, 1)), query)
        # Without XLA, an elementwise score allocates a `[queries, candidates, dim]` tensor.
        float_count = measure_largest_tensor(model.comparison.block, query, candidates)
        self._comparison_batch_size = None
        if measure_largest_tensor(model.comparison.block, two_queries, candidates) > float_count:
            self._comparison_batch_size = max(1, _MAX_FLOATS_PER_COMPARISON // float_count)

    def _prepare_scan(self, anchors: Tensor, slots: Tensor) -> Callable[[Tensor], Tensor]:
        model, queries = self.model, self.encode_queries(anchors, slots)
        project = model.projection(slots[:1])

        def score_block(block_index: Tensor) -> Tensor:
            candidates = project(add_leading_axis(model.get_block(block_index)))

            def score_batch(indices: Tensor) -> Tensor:
                return model.comparison.block(gather_rows(queries, indices[None]), candidates)[0]

            if self._comparison_batch_size:
                scores = map_in_batches(score_batch, tf.size(slots), self._comparison_batch_size)
            else:
                scores = score_batch(tf.range(tf.size(slots)))
            scores.set_shape((None, self.layout.width))
            return self.layout.mask_padding(scores, block_index)

        return score_block


class _InnerProductScorer(_FrozenScorer):
    """Projects no candidate: `q.Mt = (M'q).t`, and the bias of each `Mt` is precomputed."""

    def __init__(self, model: FrozenModel, layout: BlockLayout, form: InnerProductForm) -> None:
        super().__init__(model, layout)
        self._form, self._transposed_blocks = form, None
        if layout.block_count * np.prod(model.get_block(0).shape) <= _MAX_TRANSPOSED_FLOATS:
            blocks = [tf.transpose(model.get_block(index)) for index in range(layout.block_count)]
            self._transposed_blocks = create_variable(tf.stack(blocks))
        if compute_bias := form.compute_bias:

            def compute_block_biases(index: Tensor) -> Tensor:
                slot = tf.gather(model.slot_of_projection, index // layout.block_count)
                block_index = index % layout.block_count
                rows = model.projection(slot[None])(model.get_block(block_index)[None])[0]
                return layout.mask_padding(compute_bias(rows), block_index)

            row_count = len(model.slot_of_projection) * layout.block_count
            self._biases = precompute_table(compute_block_biases, row_count)

    def _get_scan_groups(self, slots: Tensor) -> None:
        return None

    def _prepare_scan(self, anchors: Tensor, slots: Tensor) -> Callable[[Tensor], Tensor]:
        model, layout, queries = self.model, self.layout, self.encode_queries(anchors, slots)
        adjoint_queries = self._apply_adjoint(self._form.scale * queries, slots)

        def multiply_block(block_index: Tensor) -> Tensor:
            if self._transposed_blocks is None:
                return tf.matmul(adjoint_queries, model.get_block(block_index), transpose_b=True)
            return adjoint_queries @ tf.convert_to_tensor(self._transposed_blocks)[block_index]

        if not self._form.compute_bias:
            return lambda block_index: layout.mask_padding(multiply_block(block_index), block_index)
        query_biases = self._form.compute_bias(queries)[:, None]
        first_rows = tf.constant([0])
        if len(model.slot_of_projection) > 1:
            first_rows = tf.gather(model.projection_of_slot, slots) * layout.block_count
        return lambda block_index: (
            multiply_block(block_index)
            + gather_rows(self._biases, first_rows + block_index)
            + query_biases
        )

    def _convert_to_scores(self, ranking_scores: Tensor) -> Tensor:
        return self._form.to_scores(ranking_scores)

    def _apply_adjoint(self, queries: Tensor, slots: Tensor) -> Tensor:
        queries = queries[:, None]
        # The vector-Jacobian product of a linear map is its adjoint, at any input.
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(queries)
            projected = self.model.projection(slots)(queries)
        return tape.gradient(projected, queries, output_gradients=queries)[:, 0]
