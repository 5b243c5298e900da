"""Scores all relations for many entity pairs with a model's compiled kernels."""

import math

import keras
import numpy as np
import tensorflow as tf

from tfkg.graph.slots import TAIL
from tfkg.inference.frozen_model import FrozenModel
from tfkg.inference.scorer import RelationPlan
from tfkg.layers.algebra import Tensor
from tfkg.layers.compilation import compile_function
from tfkg.models.base import KnowledgeGraphModel, Representation, invert_slots

MAX_SCORES_PER_TASK = 10_000_000

# The representations of a task's distinct entities, and each pair's index among them.
type _DistinctEntities = tuple[Representation, Tensor]


def plan_model_relation_scoring(
    model: KnowledgeGraphModel | FrozenModel, heads: np.ndarray, tails: np.ndarray
) -> RelationPlan:
    """Implements `Scorer.plan_relation_scoring` for a model that supports block scoring."""
    relation_count, pair_count = len(model.schema.relations), len(heads)
    # Projecting an entity costs more than scoring it, so it is done once for many pairs.
    # Without projections, a few pairs against many relations stay in the cache.
    projects = model.projects_per_relation
    max_task_size = max(1, min(16_384 if projects else 512, MAX_SCORES_PER_TASK // relation_count))
    task_size = math.ceil(pair_count / math.ceil(pair_count / max_task_size))
    relations_per_call = min(relation_count, max(1, 16_384 // task_size) if projects else 128)
    tasks = np.split(np.argsort(heads), range(task_size, pair_count, task_size))
    head_count, tail_count = (
        max(len(np.unique(entities[rows])) for rows in tasks) for entities in (heads, tails)
    )
    lookup = compile_function(model.lookup)

    def gather_projected(entities: _DistinctEntities, slots: Tensor) -> Representation:
        rows, indices = entities
        projected = model.projection(slots)(rows) if projects else rows
        return keras.tree.map_structure(lambda part: tf.gather(part, indices, axis=1), projected)

    @compile_function
    def score_slots(
        slots: Tensor, anchors: _DistinctEntities, answers: _DistinctEntities
    ) -> Tensor:
        anchor_rows = gather_projected(anchors, invert_slots(slots))
        answer_rows = gather_projected(answers, slots)
        if projects:
            return model.comparison.paired(model.move(anchor_rows, slots), answer_rows)
        return tf.transpose(model.score_relations(anchor_rows, slots[None], answer_rows)[0])

    def look_up_distinct(entities: np.ndarray, padded_count: int) -> _DistinctEntities:
        distinct, indices = np.unique(np.resize(entities, task_size), return_inverse=True)
        return lookup(np.resize(distinct, (1, padded_count))), tf.constant(indices, tf.int32)

    def score_task(rows: np.ndarray) -> np.ndarray:
        anchors = look_up_distinct(heads[rows], head_count)
        answers = look_up_distinct(tails[rows], tail_count)
        scores = np.empty((relation_count, len(rows)), np.float32)
        for start in range(0, relation_count, relations_per_call):
            relations = np.arange(start, start + relations_per_call, dtype=np.int32)
            relations = np.minimum(relations, relation_count - 1)
            batch_scores = score_slots(2 * relations + TAIL, anchors, answers)
            scores[relations] = np.asarray(batch_scores)[:, : len(rows)]
        return scores.T

    return RelationPlan(tasks, score_task)
