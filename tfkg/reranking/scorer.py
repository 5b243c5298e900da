"""The first stage and the reranker as one `Scorer`."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from tfkg.graph import Graph
from tfkg.graph.keys import decode_keys, encode_keys
from tfkg.graph.slots import TAIL
from tfkg.inference.batching import QUERY_BATCH_SIZE
from tfkg.inference.conversion import ScorerLike, to_scorer
from tfkg.inference.explanation import Explanation, RuleTable
from tfkg.inference.filters import CandidateFilter
from tfkg.inference.scorer import RelationPlan
from tfkg.inference.second_stage import SecondStageScorer, scatter_into_block
from tfkg.inference.tensors import map_in_batches
from tfkg.inference.top_k import TopK, remove_duplicates, select_best
from tfkg.layers.algebra import Tensor
from tfkg.reranking.batching import map_queries
from tfkg.reranking.explanations import explain_candidates, list_best_rules
from tfkg.reranking.query_features import compute_query_features
from tfkg.reranking.reranker import Reranker
from tfkg.reranking.segments import PADDING_ID
from tfkg.reranking.shortlist import Retriever, Shortlist, ShortlistBuilder, find_on_shortlist

_KNEE_RANK = 16
# The value of squareplus at 0.
_SMOOTHING = 0.1


class _RerankedLists(NamedTuple):
    """`[query_count, n]` tensors in the order of `Shortlist.ids`. `logits` have no floor."""

    scores: Tensor
    ids: Tensor
    logits: Tensor


class RerankedScorer(SecondStageScorer):
    """Gives the entities on a query's shortlist new scores. All others keep the first stage's.

    With first-stage logits `z`, and the network's probabilities `p` over the shortlist and the
    null candidate, an entity on the shortlist gets the logit

        floor + squareplus(log p + logsumexp(z) - floor)

    So the network redistributes the first stage's probability mass, on the first stage's scale.
    The floor is the lowest `z` that the first stage retrieved, so the network's best `_KNEE_RANK`
    lead in its order. For any other entity it is its own `z`, if that is lower: a weak proposal of
    rules or text does not pass the entities outside the shortlist.

    The members of a candidate list are scored in the context of the query's own shortlist, so they
    do not compete with each other. No first-stage score has to stay below theirs, so beyond the
    shortlist's best `_KNEE_RANK` squareplus continues as a line, and probabilities keep falling.

    Args:
        model: The first stage. Later changes to its weights have no effect.
        graph: The graph whose training split `reranker` holds the tables of.
        reranker: From `fit_reranker`.
        builder: One that was made from the same three arguments, whose trace is then reused.
    """

    query_batch_size = QUERY_BATCH_SIZE

    def __init__(
        self,
        model: ScorerLike,
        graph: Graph,
        reranker: Reranker,
        builder: ShortlistBuilder | None = None,
    ) -> None:
        super().__init__(to_scorer(model, graph).freeze())
        self.held_out_triples = reranker.held_out_triples
        self.reranked_relation_count = reranker.reranked_relation_count
        self._logit_scale, self._network = reranker.logit_scale, reranker.build_network()
        self._builder = builder or ShortlistBuilder(
            Retriever(self.first_stage, graph),
            reranker.evidence,
            reranker.feature_groups,
            reranker.logit_scale,
        )
        self._cache: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def with_reranked_relations(self, count: int) -> Self:
        """Returns a copy in which a pair's `count` best relations get their triple's new score."""
        scorer = copy.copy(self)
        scorer.reranked_relation_count = count
        return scorer

    def score_candidates(self, anchors: Tensor, slots: Tensor, candidates: Tensor) -> Tensor:
        scores = self.first_stage.score_candidates(anchors, slots, candidates)
        shortlist = self._rerank_shortlists(anchors, slots)
        positions = find_on_shortlist(shortlist.ids, candidates)
        reranked = tf.gather(tf.reshape(shortlist.scores, [-1]), tf.maximum(positions, 0))
        return tf.where(positions >= 0, reranked, scores)

    def score_relations(self, heads: Tensor, tails: Tensor) -> Tensor:
        scores = self.first_stage.score_relations(heads, tails)
        if not (count := min(self.reranked_relation_count, len(self.relations))):
            return scores
        pairs = tf.repeat(tf.range(tf.size(heads)), count)
        relations = tf.reshape(tf.math.top_k(scores, count).indices, [-1])
        reranked = self.score_candidates(
            tf.gather(heads, pairs), 2 * relations + TAIL, tf.gather(tails, pairs)[:, None]
        )
        return tf.tensor_scatter_nd_update(scores, tf.stack([pairs, relations], 1), reranked[:, 0])

    def plan_relation_scoring(self, heads: np.ndarray, tails: np.ndarray) -> RelationPlan:
        if not self.reranked_relation_count:
            return self.first_stage.plan_relation_scoring(heads, tails)
        size = self.pair_batch_size
        return RelationPlan(
            np.split(np.arange(len(heads)), range(size, len(heads), size)),
            lambda rows: np.asarray(self.score_relations(heads[rows], tails[rows])),
        )

    def encode_queries(self, anchors: Tensor, slots: Tensor) -> Any:
        return self.first_stage.encode_queries(anchors, slots), self._rerank_shortlists(
            anchors, slots
        )

    def score_block(self, queries: Any, candidates: Any, start: Tensor) -> Tensor:
        first_stage_queries, shortlist = queries
        scores = self.first_stage.score_block(first_stage_queries, candidates, start)
        return scatter_into_block(scores, start, shortlist.ids, shortlist.scores)

    def find_top_k(
        self, anchors: Tensor, slots: Tensor, k: Tensor, candidate_filter: CandidateFilter | None
    ) -> TopK:
        return _search_in_batches(self._find_top_k_of_batch, anchors, slots, k, candidate_filter)

    def find_restricted_top_k(
        self, anchors: Tensor, slots: Tensor, k: Tensor, candidate_filter: CandidateFilter
    ) -> TopK:
        def find_batch(
            anchors: Tensor, slots: Tensor, k: Tensor, batch_filter: CandidateFilter
        ) -> TopK:
            ids = remove_duplicates(self._builder.draw_candidates(batch_filter, k))
            return select_best(self.score_candidate_lists(anchors, slots, ids), ids, k)

        return _search_in_batches(find_batch, anchors, slots, k, candidate_filter)

    def explain_answers(
        self, anchors: Tensor, slots: Tensor, answers: Tensor, *, as_candidates: bool = False
    ) -> Explanation:
        return explain_candidates(
            self._builder, self._network, anchors, slots, answers, as_candidates=as_candidates
        )

    def compute_query_features(self, queries: CandidateFilter) -> Tensor:
        return compute_query_features(self._builder.evidence, queries)

    def get_best_rules(self, count: int) -> RuleTable:
        return list_best_rules(self._builder.evidence, count)

    def encode_query_array(self, queries: np.ndarray) -> Any:
        return self.first_stage.encode_query_array(queries), self._get_shortlists(queries)

    def score_query_array(self, queries: np.ndarray) -> np.ndarray:
        scores, shortlist = (
            self.first_stage.score_query_array(queries),
            self._get_shortlists(queries),
        )
        rows, columns = np.nonzero(shortlist.ids == queries[:, 2:])
        scores[rows] = shortlist.scores[rows, columns]
        return scores

    def _rerank_shortlists(self, anchors: Tensor, slots: Tensor) -> TopK:
        """Returns the shortlists with their new scores, in no order."""
        reranked = self._rerank_lists(anchors, slots, tf.zeros((tf.size(anchors), 0), tf.int32))
        shape = None, self._builder.width
        return TopK(*(tf.ensure_shape(part, shape) for part in (reranked.scores, reranked.ids)))

    def _rerank_lists(self, anchors: Tensor, slots: Tensor, appended: Tensor) -> _RerankedLists:
        return self._traced_rescore(self._builder(anchors, slots, appended), slots)

    @functools.cached_property
    def _traced_rescore(self) -> Callable[[Shortlist, Tensor], _RerankedLists]:
        signature = self._builder.get_output_specs(), tf.TensorSpec([None], tf.int32)
        return tf.function(self._rescore_lists, input_signature=signature, autograph=False)

    def _rescore_lists(self, shortlist: Shortlist, slots: Tensor) -> _RerankedLists:
        mask, width = shortlist.ids != PADDING_ID, self._builder.width
        logits = self._network((shortlist.concatenate_features(), slots, mask), context_size=width)
        competing = tf.concat([logits[:, :width], logits[:, -1:]], axis=1)
        logits = logits[:, :-1] - tf.reduce_logsumexp(competing, axis=1, keepdims=True)
        logits += shortlist.log_normalizers
        is_best = logits >= tf.math.top_k(logits[:, :width], _KNEE_RANK).values[:, -1:]
        floors = tf.where(
            is_best | ~mask, shortlist.floors, tf.minimum(shortlist.floors, shortlist.logits)
        )
        gaps = logits - floors
        # Unlike softplus, squareplus decays slowly enough to keep low logits distinct in float32.
        half_sums = (tf.abs(gaps) + tf.sqrt(gaps * gaps + 4 * _SMOOTHING**2)) / 2
        excess = tf.where(gaps > 0, half_sums, _SMOOTHING**2 / half_sums)
        scores = tf.where(mask, (floors + excess) / self._logit_scale, -np.inf)
        return _RerankedLists(scores, shortlist.ids, logits)

    def _score_list_batch(self, anchors: Tensor, slots: Tensor, candidates: Tensor) -> Tensor:
        scores, ids, logits = self._rerank_lists(anchors, slots, candidates)
        # The knee is a query's `_KNEE_RANK`-th best entry, or its last.
        best_scores, columns = tf.math.top_k(scores[:, : self._builder.width], _KNEE_RANK)
        is_padding = best_scores == -np.inf
        knee_scores, knee_logits = (
            tf.reduce_min(tf.where(is_padding, np.inf, best), axis=1, keepdims=True)
            for best in (best_scores, tf.gather(logits, columns, batch_dims=1))
        )
        scores = tf.where(
            logits < knee_logits, knee_scores + (logits - knee_logits) / self._logit_scale, scores
        )
        positions = find_on_shortlist(ids, candidates)
        return tf.where(
            positions >= 0,
            tf.gather(tf.reshape(scores, [-1]), tf.maximum(positions, 0)),
            self.first_stage.score_candidates(anchors, slots, tf.maximum(candidates, 0)),
        )

    def _find_top_k_of_batch(
        self, anchors: Tensor, slots: Tensor, k: Tensor, candidate_filter: CandidateFilter | None
    ) -> TopK:
        scores, ids = self._rerank_shortlists(anchors, slots)
        needs_scan: Tensor = True
        if candidate_filter is not None:
            scores = tf.where(candidate_filter.is_candidate(tf.maximum(ids, 0)), scores, -np.inf)
            # Only the first stage's entries are certain to be above every other entity.
            is_listed = tf.math.is_finite(scores[:, : self._builder.retrieved_count])
            counts = tf.reduce_sum(tf.cast(is_listed, tf.int32), axis=1)
            needs_scan = tf.reduce_any(counts < k) | (k > self._builder.retrieved_count)
            if candidate_filter.keep_known is not None:
                needs_scan |= tf.reduce_any(candidate_filter.keep_known)

        def merge_with_scan() -> TopK:
            count = tf.minimum(k + ids.shape[1], len(self.entities))
            rest = self.first_stage.find_top_k(anchors, slots, count, candidate_filter)
            rest_scores = tf.where(find_on_shortlist(ids, rest.ids) >= 0, -np.inf, rest.scores)
            return select_best(
                tf.concat([scores, rest_scores], 1), tf.concat([ids, rest.ids], 1), k
            )

        return tf.cond(
            tf.convert_to_tensor(needs_scan), merge_with_scan, lambda: select_best(scores, ids, k)
        )

    def _get_shortlists(self, queries: np.ndarray) -> TopK:
        """Reranks `[n, 3]` queries, each once: ranking and classification ask the same ones."""
        sizes = 2 * len(self.relations), len(self.entities)
        keys = encode_keys([queries[:, 1], queries[:, 0]], sizes).tolist()
        if new_keys := sorted(set(keys) - self._cache.keys()):
            new_queries = decode_keys(np.array(new_keys), sizes)[:, ::-1]
            results = map_queries(self._rerank_shortlists, new_queries, progress="Reranking")
            self._cache.update(zip(new_keys, zip(*results, strict=True), strict=True))
        return TopK(*map(np.stack, zip(*map(self._cache.get, keys), strict=True)))


def _search_in_batches(
    find_batch: Callable[..., TopK],
    anchors: Tensor,
    slots: Tensor,
    k: Tensor,
    candidate_filter: CandidateFilter | None,
) -> TopK:
    """Applies a function with the arguments of `find_top_k` to batches of the queries."""

    def find_rows(indices: Tensor) -> TopK:
        batch_filter = candidate_filter and candidate_filter.select_queries(indices)
        return find_batch(tf.gather(anchors, indices), tf.gather(slots, indices), k, batch_filter)

    top_k = map_in_batches(
        find_rows, tf.size(anchors), QUERY_BATCH_SIZE, TopK(tf.float32, tf.int32)
    )
    return TopK(*(tf.reshape(part, (-1, k)) for part in top_k))
