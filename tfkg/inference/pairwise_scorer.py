"""A `Scorer` for the models whose score has no block form."""

import tensorflow as tf

from tfkg.graph.slots import TAIL
from tfkg.inference.frozen_model import check_finite_weights
from tfkg.inference.scorer import MAX_CACHED_BIASES, Scorer
from tfkg.inference.top_k import BLOCK_SIZE, SEGMENT_SIZE
from tfkg.layers.algebra import Tensor
from tfkg.models import KnowledgeGraphModel

# A block allocates `[queries, candidates, dim]` tensors.
_BLOCK_SIZE = 512


class PairwiseScorer(Scorer):
    """Evaluates the model's own `score` or `call` on each (query, candidate) pair.

    Args:
        model: Any model. `to_scorer` uses this class where `supports_block_scoring()` is false.
    """

    jit_compile_blocks = True

    def __init__(self, model: KnowledgeGraphModel) -> None:
        # `call` may also build a projection matrix for each pair.
        block_size = SEGMENT_SIZE if model.overrides_call and model.projects else _BLOCK_SIZE
        super().__init__(model.schema.entities, model.schema.relations, block_size=block_size)
        self.model, self.distribute_strategy = model, model.distribute_strategy

    def score_candidates(self, anchors: Tensor, slots: Tensor, candidates: Tensor) -> Tensor:
        model, anchors = self.model, anchors[:, None] + tf.zeros_like(candidates)
        if model.reciprocal and not model.overrides_call:
            return model.score(model.lookup(anchors), slots, model.lookup(candidates))
        is_tail_query, relations = (slots % 2 == TAIL)[:, None], slots // 2
        heads = tf.where(is_tail_query, anchors, candidates)
        tails = tf.where(is_tail_query, candidates, anchors)
        if not model.overrides_call:
            return model.score(model.lookup(heads), 2 * relations + TAIL, model.lookup(tails))
        triples = tf.stack([heads, relations[:, None] + tf.zeros_like(heads), tails], axis=-1)
        return tf.reshape(model(tf.reshape(triples, (-1, 3))), tf.shape(candidates))

    def embed_entities(self, entities: Tensor) -> Tensor:
        return self.model.get_embedding(self.model.lookup(entities))

    def get_entity_features(self, entities: Tensor) -> Tensor:
        return tf.concat(tf.nest.flatten(self.model.lookup(entities)), axis=-1)

    def freeze(
        self, *, block_size: int = BLOCK_SIZE, max_cached: int = MAX_CACHED_BIASES
    ) -> Scorer:
        check_finite_weights(self.model)
        return self
