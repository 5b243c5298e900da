"""The base class of the scorers that rerank another scorer's results."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfkg.inference.scorer import RelationPlan, Scorer
from tfkg.layers.algebra import Tensor


class SecondStageScorer(Scorer):
    """Takes its embeddings, relation scores, candidates and block layout from `first_stage`.

    A subclass defines `score_candidates`, `encode_queries`, `score_block` and `freeze`. One that
    overrides `score_relations` is ranked by that override.

    Args:
        first_stage: The scorer to rerank.
    """

    first_stage: Scorer

    def __init__(self, first_stage: Scorer) -> None:
        super().__init__(first_stage.entities, first_stage.relations)
        self.first_stage = first_stage
        self.layout = first_stage.layout
        self.jit_compile_blocks = first_stage.jit_compile_blocks
        self.ranking_block_size = first_stage.ranking_block_size
        self.ranking_tile_size = first_stage.ranking_tile_size
        self.projection_of_slot = first_stage.projection_of_slot
        self.distribute_strategy = first_stage.distribute_strategy

    def score_relations(self, heads: Tensor, tails: Tensor) -> Tensor:
        return self.first_stage.score_relations(heads, tails)

    def plan_relation_scoring(self, heads: np.ndarray, tails: np.ndarray) -> RelationPlan:
        if type(self).score_relations is not SecondStageScorer.score_relations:
            return super().plan_relation_scoring(heads, tails)
        return self.first_stage.plan_relation_scoring(heads, tails)

    def embed_entities(self, entities: Tensor) -> Tensor:
        return self.first_stage.embed_entities(entities)

    def get_entity_features(self, entities: Tensor) -> Tensor:
        return self.first_stage.get_entity_features(entities)

    def embed_block(self, block_index: Tensor) -> Tensor:
        return self.first_stage.embed_block(block_index)

    def load_candidates(self, entities: Tensor, slot: Tensor) -> Any:
        return self.first_stage.load_candidates(entities, slot)


def scatter_into_block(block_scores: Tensor, start: Tensor, ids: Tensor, scores: Tensor) -> Tensor:
    """Overwrites the scores of shortlisted entities in a block. It works with and without XLA.

    Args:
        block_scores: The `[tiles, queries, tile]` result of `Scorer.score_block`.
        start: The block's first entity id.
        ids: int32 `[queries, n]`. Ids outside the block, such as -1, are ignored.
        scores: `[queries, n]`, above -inf. An id that is repeated in a row must repeat its score.
    """
    tile_count, _, tile_size = tf.unstack(tf.shape(block_scores))
    columns = ids - start
    is_in_block = (columns >= 0) & (columns < tile_count * tile_size)
    columns = tf.where(is_in_block, columns, 0)
    rows = tf.broadcast_to(tf.range(tf.shape(ids)[0])[:, None], tf.shape(ids))
    cells = tf.stack([columns // tile_size, rows, columns % tile_size], axis=-1)
    # An ignored id addresses column 0, with the identity element of each reduction.
    cleared = tf.tensor_scatter_nd_min(block_scores, cells, tf.where(is_in_block, -np.inf, np.inf))
    return tf.tensor_scatter_nd_max(cleared, cells, tf.where(is_in_block, scores, -np.inf))
