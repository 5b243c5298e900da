"""The interface through which evaluation, calibration, prediction and serving get scores."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfkg.graph import Vocabulary
from tfkg.graph.slots import TAIL
from tfkg.inference.batching import map_rows, select_rows
from tfkg.inference.explanation import (
    CONTRIBUTION_NAMES,
    MAX_PATH_COUNT,
    MAX_PATH_LENGTH,
    Explanation,
    RuleTable,
)
from tfkg.inference.filters import CandidateFilter
from tfkg.inference.tensors import map_in_batches, precompute_table
from tfkg.inference.top_k import (
    BLOCK_SIZE,
    SCAN_BATCH_SIZE,
    BlockFunction,
    BlockLayout,
    TopK,
    scan_blocks,
)
from tfkg.layers.algebra import Tensor, dot, safe_sqrt
from tfkg.layers.compilation import compile_function

MAX_CACHED_BIASES = 2**25
# A longer candidate list is scored in parts.
_MAX_LIST_WIDTH = 2048
_MAX_CANDIDATES_PER_CALL = 2**14


class RelationPlan(NamedTuple):
    """How to score all relations for many entity pairs.

    Attributes:
        tasks: A partition of the pairs' indices.
        score_task: Maps one of `tasks` to a `[len(task), relations]` array. It is thread-safe.
    """

    tasks: list[np.ndarray]
    score_task: Callable[[np.ndarray], np.ndarray]


class Scorer:
    """Scores triples by id. A higher score is better.

    A query is an anchor entity and a slot, `2 * relation + side`, and a triple's score is that of
    its tail query. Only `score_candidates` is abstract. Every other method has a default that
    derives from it, and may be overridden by a faster form.

    Methods take int32 tensors of valid ids, and can be traced with an unknown batch size. Those
    documented with arrays take and return NumPy arrays of any length.

    Args:
        entities, relations: The vocabularies that the ids refer to.
        block_size: The most candidates in a block.

    Attributes:
        layout: The blocks that top-k search scans.
        first_stage: The scorer whose results this one reranks, or None.
        held_out_triples: If the scorer was fitted on validation triples, the `[n, 3]` others.
        jit_compile_queries: Whether XLA can compile `encode_queries`, `score_candidates` and
            `score_relations`.
        jit_compile_blocks: Whether XLA can compile `load_candidates` and `score_block`.
        query_batch_size: The most queries in a call of `encode_queries` or `score_candidates`.
        pair_batch_size: The most entity pairs in a call of `score_relations`.
        ranking_block_size: The most candidates in a block during evaluation.
        ranking_tile_size: The tile width that `score_block` prefers, or None for one tile.
        projection_of_slot: int32 `[2 * relations]`. Slots with equal values share the result of
            `load_candidates`.
        distribute_strategy: The strategy among whose replicas evaluation is distributed.
    """

    first_stage: Scorer | None = None
    held_out_triples: np.ndarray | None = None
    jit_compile_queries = False
    jit_compile_blocks = False
    query_batch_size = 256
    pair_batch_size = 32
    ranking_tile_size: int | None = None

    def __init__(
        self, entities: Vocabulary, relations: Vocabulary, *, block_size: int = BLOCK_SIZE
    ) -> None:
        self.entities, self.relations = entities, relations
        self.layout = BlockLayout(len(entities), block_size)
        self.ranking_block_size = block_size
        self.projection_of_slot = np.zeros(2 * len(relations), np.int32)
        self.distribute_strategy = tf.distribute.get_strategy()

    def score_candidates(self, anchors: Tensor, slots: Tensor, candidates: Tensor) -> Tensor:
        """Returns the `[queries, n]` scores of `[queries, n]` candidates for `[queries]` ids."""
        raise NotImplementedError

    def score_relations(self, heads: Tensor, tails: Tensor) -> Tensor:
        """Returns the `[pairs, relations]` scores of `[pairs]` heads and tails."""
        relation_count = len(self.relations)

        def score_batch(indices: Tensor) -> Tensor:
            pairs, slots = indices // relation_count, 2 * (indices % relation_count) + TAIL
            candidates = tf.gather(tails, pairs)[:, None]
            return self.score_candidates(tf.gather(heads, pairs), slots, candidates)

        scores = map_in_batches(score_batch, tf.size(heads) * relation_count, self.query_batch_size)
        return tf.reshape(scores, (-1, relation_count))

    def embed_entities(self, entities: Tensor) -> Tensor:
        """Returns the `[n, dim]` embeddings of `[n]` entities. The default is one zero each."""
        return tf.zeros((tf.size(entities), 1))

    def get_entity_features(self, entities: Tensor) -> Tensor:
        """Returns `[n, features]`: the embeddings, with any other per-entity vectors appended."""
        return self.embed_entities(entities)

    def embed_block(self, block_index: Tensor) -> Tensor:
        """Returns the `[width, dim]` embeddings of one block of `layout`."""
        return self.embed_entities(self.layout.get_ids(block_index))

    def explain_answers(
        self, anchors: Tensor, slots: Tensor, answers: Tensor, *, as_candidates: bool = False
    ) -> Explanation:
        """Returns the evidence for the scores of `[queries]` answers. The default has none.

        Args:
            as_candidates: Whether to explain the scores of `score_candidate_lists`.
        """
        count = tf.size(answers)
        return Explanation(
            triples=tf.fill((count, MAX_PATH_COUNT, MAX_PATH_LENGTH, 3), -1),
            confidences=tf.zeros((count, MAX_PATH_COUNT)),
            supports=tf.zeros((count, MAX_PATH_COUNT), tf.int32),
            contributions=tf.zeros((count, len(CONTRIBUTION_NAMES))),
            is_reranked=tf.zeros([count], tf.bool),
        )

    def compute_query_features(self, queries: CandidateFilter) -> Tensor:
        """Returns cheap `[queries, features]` predictors of a good answer. The default has none."""
        return tf.zeros((tf.size(queries.anchors), 0))

    def get_best_rules(self, count: int) -> RuleTable | None:
        """Returns up to `count` rules for each relation, or None if the scorer uses no rules."""
        return None

    def freeze(
        self, *, block_size: int = BLOCK_SIZE, max_cached: int = MAX_CACHED_BIASES
    ) -> Scorer:
        """Returns an equivalent scorer for serving without XLA, which may precompute tables.

        Args:
            block_size: The most candidates in a precomputed block.
            max_cached: The most (projection, entity) biases to precompute.

        Raises:
            InputError: The weights are not finite.
        """
        return self

    # Candidate lists.

    def score_candidate_lists(self, anchors: Tensor, slots: Tensor, candidates: Tensor) -> Tensor:
        """Scores a given list for each query, of any size and under a memory bound.

        A reranker rescores every member, and not only those on the query's own shortlist. A score
        does not depend on the other members.

        Args:
            anchors, slots: `[queries]` ids.
            candidates: `[queries, n]` ids, with -1 for padding. An id may be repeated.

        Returns:
            `[queries, n]` scores, with -inf for padding.
        """
        query_count, length = tf.unstack(tf.shape(candidates))
        part_count = tf.maximum(1, -(-length // _MAX_LIST_WIDTH))
        width = tf.maximum(1, -(-length // part_count))
        padding = [[0, 0], [0, part_count * width - length]]
        parts = tf.reshape(tf.pad(candidates, padding, constant_values=-1), (-1, width))

        def score_batch(indices: Tensor) -> Tensor:
            rows, lists = indices // part_count, tf.gather(parts, indices)
            return self._score_list_batch(tf.gather(anchors, rows), tf.gather(slots, rows), lists)

        max_candidates = min(_MAX_CANDIDATES_PER_CALL, SCAN_BATCH_SIZE * self.layout.width)
        batch_size = tf.clip_by_value(max_candidates // width, 1, self.query_batch_size)
        scores = map_in_batches(score_batch, query_count * part_count, batch_size)
        scores = tf.reshape(scores, (query_count, part_count * width))[:, :length]
        return tf.where(candidates >= 0, scores, -np.inf)

    def find_restricted_top_k(
        self, anchors: Tensor, slots: Tensor, k: Tensor, candidate_filter: CandidateFilter
    ) -> TopK:
        """As `find_top_k`, with the scores of `score_candidate_lists`.

        A reranker applies `candidate_filter` before it draws the candidates to rescore.
        """
        return self.find_top_k(anchors, slots, k, candidate_filter)

    def _score_list_batch(self, anchors: Tensor, slots: Tensor, candidates: Tensor) -> Tensor:
        """Implements `score_candidate_lists` for one batch. Padding may get any score."""
        return self.score_candidates(anchors, slots, tf.maximum(candidates, 0))

    # Scoring in blocks.

    def encode_queries(self, anchors: Tensor, slots: Tensor) -> Any:
        """Returns a nest of `[queries, ...]` tensors with all the per-query work of a block."""
        return anchors, slots

    def load_candidates(self, entities: Tensor, slot: Tensor) -> Any:
        """Returns the per-candidate work for `[tiles, tile]` consecutive ids and a `[1]` slot."""
        return entities

    def score_block(self, queries: Any, candidates: Any, start: Tensor) -> Tensor:
        """Scores every query against every candidate of a block.

        Args:
            queries: Rows of the result of `encode_queries`, whose slots share a projection.
            candidates: The result of `load_candidates`.
            start: The block's first entity id, a scalar.

        Returns:
            Scores of shape `[tiles, queries, tile]`. Cell `[i, :, j]` belongs to the entity
            `start + i * tile + j`, and is ignored if there is no such entity.
        """
        anchors, slots = queries
        tile_count, tile_size = candidates.shape
        entities = tf.tile(tf.reshape(candidates, (1, -1)), (tf.size(anchors), 1))
        scores = self.score_candidates(anchors, slots, entities)
        return tf.transpose(tf.reshape(scores, (-1, tile_count, tile_size)), (1, 0, 2))

    # Top-k search.

    def find_top_k(
        self, anchors: Tensor, slots: Tensor, k: Tensor, candidate_filter: CandidateFilter | None
    ) -> TopK:
        """Returns the best `k` entities that pass the filter, for any number of queries.

        Args:
            anchors, slots: `[queries]` ids, of any mix of relations.
            k: A scalar, at most the number of entities.
            candidate_filter: The exclusions of these queries, or None.
        """
        return self.scan_entities(anchors, slots, k, candidate_filter)[0]

    def scan_entities(
        self,
        anchors: Tensor,
        slots: Tensor,
        k: Tensor,
        candidate_filter: CandidateFilter | None = None,
        *,
        logit_scale: Tensor | float | None = None,
    ) -> tuple[TopK, Tensor | None]:
        """Scores all entities block by block. The arguments are those of `find_top_k`.

        Returns:
            The top k, and the `[queries]` logsumexp of `logit_scale * score` over the entities
            that pass the filter. The latter is None without a positive `logit_scale`.
        """

        def prepare_batch(indices: Tensor) -> BlockFunction:
            score_block = self._prepare_scan(tf.gather(anchors, indices), tf.gather(slots, indices))
            if candidate_filter is None:
                return lambda block_index, start, stop: score_block(block_index)
            mask_block = candidate_filter.select_queries(indices).mask_block
            return lambda block_index, start, stop: mask_block(
                score_block(block_index), start, stop
            )

        def to_logits(ranking_scores: Tensor) -> Tensor:
            return logit_scale * self._convert_to_scores(ranking_scores)

        top_k, log_normalizers = scan_blocks(
            self.layout,
            prepare_batch,
            query_count=tf.size(slots),
            k=k,
            groups=self._get_scan_groups(slots),
            restrictions=candidate_filter.restrictions if candidate_filter else (),
            to_logits=None if logit_scale is None else to_logits,
        )
        return TopK(self._convert_to_scores(top_k.scores), top_k.ids), log_normalizers

    def _get_scan_groups(self, slots: Tensor) -> Tensor | None:
        """Returns ids that are equal for queries that may share a batch, or None if all may."""
        return tf.gather(self.projection_of_slot, slots) if self.projection_of_slot.any() else None

    def _prepare_scan(self, anchors: Tensor, slots: Tensor) -> Callable[[Tensor], Tensor]:
        """Returns a function from a block's index to `[queries, width]` ranking scores."""
        layout, queries = self.layout, self.encode_queries(anchors, slots)

        def score_block(block_index: Tensor) -> Tensor:
            candidates = self.load_candidates(layout.get_ids(block_index)[None], slots[:1])
            scores = self.score_block(queries, candidates, block_index * layout.width)[0]
            return layout.mask_padding(scores, block_index)

        return score_block

    def _convert_to_scores(self, ranking_scores: Tensor) -> Tensor:
        """Maps ranking scores to scores, by a non-decreasing elementwise function."""
        return ranking_scores

    # Bulk scoring for evaluation.

    def encode_query_array(self, queries: np.ndarray) -> Any:
        """Applies `encode_queries` to a non-empty `[n, 3]` array of anchor, slot and answer."""
        distinct, inverse = np.unique(queries[:, :2], axis=0, return_inverse=True)
        encoded = map_rows(self._encode_batch, *distinct.T, batch_size=self.query_batch_size)
        return select_rows(encoded, inverse)

    def score_query_array(self, queries: np.ndarray) -> np.ndarray:
        """Returns the `[n]` scores of a non-empty `[n, 3]` array of anchor, slot and answer."""
        columns = queries[:, 0], queries[:, 1], queries[:, 2:]
        return map_rows(self._score_batch, *columns, batch_size=self.query_batch_size)[:, 0]

    def plan_relation_scoring(self, heads: np.ndarray, tails: np.ndarray) -> RelationPlan:
        """Returns a plan that applies `score_relations` to non-empty `[n]` arrays."""
        size = self.pair_batch_size
        score_pairs = self._trace_method(self.score_relations, 1, 1)
        tasks = np.split(np.arange(len(heads)), range(size, len(heads), size))
        return RelationPlan(tasks, lambda rows: np.asarray(score_pairs(heads[rows], tails[rows])))

    def count_outranking_entities(
        self, queries: np.ndarray, known: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Counts the other entities that score above each answer, and those that tie with it.

        Args:
            queries: An `[n, 3]` array of anchor, slot and answer.
            known: The `[m, 3]` triples that filtered counts exclude.

        Returns:
            Two `[2, n]` arrays, each raw and then filtered. None, the default, where there is no
            faster way than to score every entity.
        """
        return None

    @functools.cached_property
    def _encode_batch(self) -> Callable[..., Any]:
        return self._trace_method(self.encode_queries, 1, 1)

    @functools.cached_property
    def _score_batch(self) -> Callable[..., Tensor]:
        return self._trace_method(self.score_candidates, 1, 1, 2)

    def _trace_method(self, method: Callable[..., Any], *ranks: int) -> Callable[..., Any]:
        """Compiles `method` for each shape, or without XLA traces it once for all batch sizes."""
        if self.jit_compile_queries:
            return compile_function(method)
        specs = [tf.TensorSpec([None, 1][:rank], tf.int32) for rank in ranks]
        function = tf.function(method, autograph=False).get_concrete_function(*specs)
        return lambda *arrays: function(*(tf.constant(array, tf.int32) for array in arrays))


def precompute_embedding_norms(scorer: Scorer) -> tf.Variable:
    """Returns the `[blocks, width]` norms of the embeddings, in the blocks of `scorer.layout`."""

    def compute_block_norms(block_index: Tensor) -> Tensor:
        vectors = scorer.embed_block(block_index)
        return safe_sqrt(dot(vectors, vectors))

    return precompute_table(compute_block_norms, scorer.layout.block_count)
