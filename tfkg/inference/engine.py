"""Answers queries by id. The SavedModel traces this, and `tfkg.prediction` calls it directly."""

import functools
import gc
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfkg.graph import Graph
from tfkg.graph.slots import TAIL, count_degrees
from tfkg.inference.calibration import Calibration
from tfkg.inference.conversion import ScorerLike, to_scorer
from tfkg.inference.explanation import EXPLANATION_SHAPES, Explanation
from tfkg.inference.filters import (
    CandidateFilter,
    KnownTripleFilter,
    TypeFilter,
    get_self_indices,
    mask_cells,
)
from tfkg.inference.list_probabilities import (
    REFERENCE_SIZE,
    ListEntries,
    compute_list_probabilities,
    encode_groups,
)
from tfkg.inference.restriction import Restriction
from tfkg.inference.scorer import MAX_CACHED_BIASES, precompute_embedding_norms
from tfkg.inference.tensors import create_variable, gather_rows, map_in_batches
from tfkg.inference.top_k import (
    BLOCK_SIZE,
    BlockFunction,
    TopK,
    remove_duplicates,
    scan_blocks,
    select_best,
)
from tfkg.layers.algebra import Tensor, dot, safe_sqrt

# A garbage collection takes up to a second, and frees little on a smaller graph.
_MAX_TRIPLES_WITHOUT_COLLECTION = 100_000


class Predictions(NamedTuple):
    """`[queries, k]` lists, best first, lower id first in a tie. Padding scores -inf."""

    scores: Tensor
    ids: Tensor
    probabilities: Tensor


class InferenceEngine:
    """A frozen scorer with its graph's filters. Methods take int32 vectors of valid ids.

    Args:
        model: A model or a `Scorer`.
        graph: Gives the known triples and the type constraints.
        calibration: Maps scores to probabilities.
        known: The `[n, 3]` triples that lists exclude. All splits of `graph` by default.
        block_size, max_cached: As for `Scorer.freeze`.
    """

    def __init__(
        self,
        model: ScorerLike,
        graph: Graph,
        calibration: Calibration,
        *,
        known: np.ndarray | None = None,
        block_size: int = BLOCK_SIZE,
        max_cached: int = MAX_CACHED_BIASES,
    ) -> None:
        scorer = to_scorer(model, graph)
        if len(graph.train) > _MAX_TRIPLES_WITHOUT_COLLECTION:
            gc.collect()  # Traced functions keep an earlier engine's tables in reference cycles.
        self._graph, self._calibration = graph, calibration
        if calibration.entity_lists is not None:
            self._entity_offsets = calibration.entity_lists.get_offsets(graph.relations)
        if calibration.relation_lists is not None:
            self._relation_offsets = calibration.relation_lists.get_offsets(graph.relations)
        if calibration.cold_lists is not None:
            self._cold_offsets = calibration.cold_lists.get_offsets(graph.relations)
            degrees = count_degrees(graph.triples if known is None else known, len(graph.entities))
            self._is_cold = create_variable(degrees == 0)
        self._intercepts = calibration.get_intercepts(graph.relations)
        self._reference_size = min(REFERENCE_SIZE, len(graph.entities))
        self.known_filter = KnownTripleFilter(graph, known)
        self.scorer = scorer.freeze(block_size=block_size, max_cached=max_cached)

    @functools.cached_property
    def type_filter(self) -> TypeFilter:
        return TypeFilter(self._graph)

    @functools.cached_property
    def _embedding_norms(self) -> tf.Variable:
        return precompute_embedding_norms(self.scorer)

    @functools.cached_property
    def _traced_search(self) -> Callable[[Tensor, Tensor, Tensor], TopK]:
        """The search without options, which several signatures share."""

        def find_top_k(anchors: Tensor, slots: Tensor, k: Tensor) -> TopK:
            candidate_filter = CandidateFilter(self.known_filter, anchors, slots)
            return self.scorer.find_top_k(anchors, slots, k, candidate_filter)

        signature = [tf.TensorSpec(shape, tf.int32) for shape in ([None], [None], [])]
        return tf.function(find_top_k, input_signature=signature, autograph=False)

    def build_tables(self) -> None:
        """Creates the lazily built variables, which must exist before methods are traced."""
        _ = self.type_filter, self._embedding_norms

    def compute_triple_probabilities(self, scores: Tensor, relations: Tensor) -> Tensor:
        """Applies Platt scaling. `scores` and `relations` broadcast."""
        return tf.sigmoid(self._calibration.slope * scores + tf.gather(self._intercepts, relations))

    def score_triples(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        """Returns the `[n]` scores of `[n]` heads, relations and tails."""

        def score_batch(indices: Tensor) -> Tensor:
            slots = 2 * tf.gather(relations, indices) + TAIL
            candidates = tf.gather(tails, indices)[:, None]
            return self.scorer.score_candidates(tf.gather(heads, indices), slots, candidates)

        scores = map_in_batches(score_batch, tf.size(heads), self.scorer.query_batch_size)
        return tf.reshape(scores, [-1])

    def explain_answers(
        self, anchors: Tensor, slots: Tensor, answers: Tensor, *, as_candidates: bool = False
    ) -> Explanation:
        """Applies `Scorer.explain_answers` to any number of `[n]` ids."""

        def explain_batch(indices: Tensor) -> Explanation:
            queries = gather_rows((anchors, slots, answers), indices)
            return self.scorer.explain_answers(*queries, as_candidates=as_candidates)

        dtypes = Explanation(tf.int32, tf.float32, tf.int32, tf.float32, tf.bool)
        parts = map_in_batches(explain_batch, tf.size(slots), self.scorer.query_batch_size, dtypes)
        return Explanation(*map(tf.ensure_shape, parts, EXPLANATION_SHAPES, strict=True))

    def predict_entities(
        self,
        anchors: Tensor,
        slots: Tensor,
        k: Tensor,
        *,
        keep_known: Tensor | None = None,
        typed: Tensor | None = None,
        restriction: Restriction | None = None,
        candidates: Tensor | None = None,
        logit_offset: Tensor | float = 0.0,
    ) -> Predictions:
        """Returns the best entities of each query.

        `restriction` and `candidates` select entries without raising their probabilities, which
        stay relative to the query's best candidates among all entities.

        Args:
            anchors, slots: `[queries]` ids.
            k: A scalar, at most the number of entities, or of columns in `candidates`.
            keep_known: Boolean `[queries]`: whether to list known triples and self-loops too.
            typed: Boolean `[queries]`: whether to list only entities of the slot's types.
            restriction: Lists only the members of each query's set.
            candidates: Instead of `restriction`, `[queries, n]` ids with -1 for padding, all of
                which a reranker rescores.
            logit_offset: A prior correction of the calibrated list probabilities.
        """
        queries = self._create_filter(anchors, slots, keep_known, typed)
        if candidates is not None:
            ids, entries = self._describe_selection(
                queries, self._rank_candidates(queries, candidates, k)
            )
        elif restriction is not None:
            restricted = replace(queries, restrictions=(*queries.restrictions, restriction))
            top_k = self.scorer.find_restricted_top_k(queries.anchors, queries.slots, k, restricted)
            ids, entries = self._describe_selection(queries, top_k)
        else:
            ids, entries = self.list_entities(anchors, slots, k, keep_known=keep_known, typed=typed)
        if (calibration := self._calibration.entity_lists) is None:
            relations = queries.slots[:, None] // 2
            probabilities = self.compute_triple_probabilities(entries.scores, relations)
        else:
            offsets = tf.add(self._entity_offsets, logit_offset)
            probabilities = compute_list_probabilities(entries, calibration, offsets)
        if (calibration := self._calibration.cold_lists) is not None:
            offsets = tf.add(self._cold_offsets, logit_offset)
            probabilities = tf.where(
                gather_rows(self._is_cold, queries.anchors)[:, None],
                compute_list_probabilities(entries, calibration, offsets),
                probabilities,
            )
        return Predictions(entries.scores, ids, probabilities)

    def predict_relations(
        self, heads: Tensor, tails: Tensor, k: Tensor, *, keep_known: Tensor | None = None
    ) -> Predictions:
        """As `predict_entities`, for the relations from each of `[pairs]` heads to its tail."""
        ids, entries = self.list_relations(heads, tails, k, keep_known=keep_known)
        if (calibration := self._calibration.relation_lists) is None:
            probabilities = self.compute_triple_probabilities(entries.scores, ids)
        else:
            probabilities = compute_list_probabilities(entries, calibration, self._relation_offsets)
        return Predictions(entries.scores, ids, probabilities)

    def list_entities(
        self,
        anchors: Tensor,
        slots: Tensor,
        k: Tensor,
        *,
        keep_known: Tensor | None = None,
        typed: Tensor | None = None,
    ) -> tuple[Tensor, ListEntries]:
        """Returns the `[queries, k]` ids of `predict_entities`, and their uncalibrated entries."""
        queries = searched = self._create_filter(anchors, slots, keep_known, typed)
        query_count = tf.size(slots)
        if keep_known is not None:
            # The reference list has new candidates only, so such a query is appended once more.
            repeated = tf.cast(tf.where(keep_known), tf.int32)
            searched = queries.select_queries(tf.concat([tf.range(query_count), repeated[:, 0]], 0))
            searched = replace(searched, keep_known=tf.pad(keep_known, [[0, tf.size(repeated)]]))
        top_k = self._find_top_k(searched, tf.maximum(k, self._reference_size))
        reference_scores, is_new = top_k.scores[:, : self._reference_size], True
        top_k = TopK(top_k.scores[:query_count, :k], top_k.ids[:query_count, :k])
        if keep_known is not None:
            reference_scores = tf.tensor_scatter_nd_update(
                reference_scores[:query_count], repeated, reference_scores[query_count:]
            )
            triples = queries.anchors[:, None], queries.slots[:, None], top_k.ids
            is_new = self.known_filter.is_candidate(*triples)
        return top_k.ids, self._build_entries(queries, top_k, reference_scores, is_new)

    def list_relations(
        self, heads: Tensor, tails: Tensor, k: Tensor, *, keep_known: Tensor | None = None
    ) -> tuple[Tensor, ListEntries]:
        """As `list_entities`, for `predict_relations`."""

        def score_batch(indices: Tensor) -> Tensor:
            return self.scorer.score_relations(tf.gather(heads, indices), tf.gather(tails, indices))

        scores = map_in_batches(score_batch, tf.size(heads), self.scorer.pair_batch_size)
        return self.select_relations(scores, heads, tails, k, keep_known=keep_known)

    def select_relations(
        self,
        scores: Tensor,
        heads: Tensor,
        tails: Tensor,
        k: Tensor,
        *,
        keep_known: Tensor | None = None,
    ) -> tuple[Tensor, ListEntries]:
        """As `list_relations`, given the `[pairs, relations]` scores."""
        relation_count = len(self.scorer.relations)
        scores = tf.reshape(scores, (-1, relation_count))
        triples = heads[:, None], 2 * tf.range(relation_count)[None] + TAIL, tails[:, None]
        scores = tf.where(self.known_filter.is_negative(*triples), -np.inf, scores)
        is_known = self.known_filter.is_known(*triples)
        is_new = ~(is_known | self.known_filter.is_excluded_self_loop(*triples))
        new_scores = tf.where(is_new, scores, -np.inf)
        reference_scores = tf.math.top_k(new_scores, min(REFERENCE_SIZE, relation_count)).values
        is_known = tf.cast(is_known, tf.int32)
        if keep_known is not None:
            new_scores = tf.where(keep_known[:, None], scores, new_scores)
        scores, ids = tf.math.top_k(new_scores, k)
        is_entry_known, slots = tf.gather(is_known, ids, batch_dims=1), 2 * ids + TAIL
        known_counts = tf.reduce_sum(is_known, axis=1, keepdims=True) - is_entry_known
        tail_counts = self.known_filter.count_answers(heads[:, None], slots) - is_entry_known
        is_new, groups = tf.gather(is_new, ids, batch_dims=1), encode_groups(slots, tail_counts)
        return ids, ListEntries(scores, reference_scores, is_new, known_counts, groups)

    def find_similar(
        self, entities: Tensor, k: Tensor, restriction: Restriction | None = None
    ) -> TopK:
        """Returns the `k` other entities whose embeddings have the largest cosine with each."""
        scorer, norms = self.scorer, self._embedding_norms

        def prepare_batch(indices: Tensor) -> BlockFunction:
            anchors = tf.gather(entities, indices)
            vectors = scorer.embed_entities(anchors)
            vectors /= safe_sqrt(dot(vectors, vectors))[:, None]

            def score_block(block_index: Tensor, start: Tensor, stop: Tensor) -> Tensor:
                products = tf.matmul(vectors, scorer.embed_block(block_index), transpose_b=True)
                cosines = products / gather_rows(norms, block_index)
                cosines = scorer.layout.mask_padding(cosines, block_index)
                if restriction is not None:
                    cosines = restriction.select_queries(indices).mask_block(cosines, start, stop)
                return mask_cells(cosines, get_self_indices(anchors, start, stop))

            return score_block

        return scan_blocks(scorer.layout, prepare_batch, query_count=tf.size(entities), k=k)[0]

    def _create_filter(
        self, anchors: Tensor, slots: Tensor, keep_known: Tensor | None, typed: Tensor | None
    ) -> CandidateFilter:
        anchors, slots = tf.convert_to_tensor(anchors), tf.convert_to_tensor(slots)
        restrictions = () if typed is None else (self.type_filter.create_restriction(slots, typed),)
        return CandidateFilter(self.known_filter, anchors, slots, keep_known, restrictions)

    def _find_top_k(self, queries: CandidateFilter, k: Tensor) -> TopK:
        if queries.keep_known is None and not queries.restrictions and not tf.executing_eagerly():
            return self._traced_search(queries.anchors, queries.slots, k)
        return self.scorer.find_top_k(queries.anchors, queries.slots, k, queries)

    def _rank_candidates(self, queries: CandidateFilter, candidates: Tensor, k: Tensor) -> TopK:
        ids = remove_duplicates(candidates)
        ids = tf.where(queries.is_candidate(tf.maximum(ids, 0)), ids, -1)
        scores = self.scorer.score_candidate_lists(queries.anchors, queries.slots, ids)
        return select_best(scores, ids, k)

    def _describe_selection(
        self, queries: CandidateFilter, top_k: TopK
    ) -> tuple[Tensor, ListEntries]:
        """As `list_entities`, for a `top_k` that was drawn from a subset of the entities."""
        reference = self._find_top_k(replace(queries, keep_known=None), self._reference_size)
        reference_ids = tf.where(reference.scores > -np.inf, reference.ids, -1)
        is_new = tf.reduce_any(top_k.ids[..., None] == reference_ids[:, None], axis=-1)
        return top_k.ids, self._build_entries(queries, top_k, reference.scores, is_new)

    def _build_entries(
        self, queries: CandidateFilter, top_k: TopK, reference_scores: Tensor, is_new: Tensor
    ) -> ListEntries:
        anchors, slots = queries.anchors[:, None], queries.slots[:, None]
        known_counts = self.known_filter.count_answers(anchors, slots)
        if queries.keep_known is not None:
            known_counts -= tf.cast(self.known_filter.is_known(anchors, slots, top_k.ids), tf.int32)
        groups = encode_groups(slots, known_counts)
        return ListEntries(top_k.scores, reference_scores, is_new, known_counts, groups)
