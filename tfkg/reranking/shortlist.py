"""Draws each query's shortlist and computes its features, for fitting and for serving alike."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfkg.graph import Graph
from tfkg.inference.explanation import CONTRIBUTION_NAMES
from tfkg.inference.filters import CandidateFilter, KnownTripleFilter
from tfkg.inference.scorer import Scorer, precompute_embedding_norms
from tfkg.inference.tensors import gather_rows
from tfkg.inference.top_k import TopK
from tfkg.layers.algebra import Tensor
from tfkg.reranking.batching import trace_query_function
from tfkg.reranking.evidence import Evidence, to_variables
from tfkg.reranking.features import attributes, counts, embedding, sentences, text
from tfkg.reranking.features import paths as path_features
from tfkg.reranking.paths import Paths, expand_paths
from tfkg.reranking.segments import (
    PADDING_ID,
    find_positions,
    find_true,
    get_row_indices,
    keep_distinct,
)

SHORTLIST_SIZE, FIRST_STAGE_COUNT = 112, 64
_RULE_PROPOSAL_COUNT, _SENTENCE_PROPOSAL_COUNT = 96, 48


class Shortlist(NamedTuple):
    """The candidates of some queries: each one's shortlist, then any that the caller appended.

    Attributes:
        ids: `[query_count, n]`, with `PADDING_ID` in unused positions.
        logits: The first stage's scaled score of each, and -inf for padding.
        floors: `[query_count, 1]`. Outside the shortlist, only a known answer has a higher logit.
        log_normalizers: `[query_count, 1]`, the logsumexp of the shortlist's `logits`.
        features: `[query_count, n, features]` for each feature group.
    """

    ids: Tensor
    logits: Tensor
    floors: Tensor
    log_normalizers: Tensor
    features: dict[str, Tensor]

    def concatenate_features(self) -> Tensor:
        """Returns the network's input, whose first feature is the first stage's."""
        groups = [self.features[name] for name in CONTRIBUTION_NAMES if name in self.features]
        return tf.concat(groups, axis=-1)


class _Sources(NamedTuple):
    """What both the proposals and the features read: paths, each one's rule, and similar text."""

    paths: Paths
    path_rules: Tensor
    by_text: text.TextProposals | None
    by_sentences: sentences.SentenceProposals | None


class Retriever:
    """Finds the first stage's best entities that are not answers in the training split."""

    def __init__(self, first_stage: Scorer, graph: Graph) -> None:
        self.first_stage = first_stage
        self.k = min(FIRST_STAGE_COUNT, len(first_stage.entities))
        self.known_filter = KnownTripleFilter(graph, graph.add_reversed_triples(graph.train))

    def __call__(self, anchors: Tensor, slots: Tensor) -> TopK:
        """Returns `[query_count, k]` scores and ids, with -inf and `PADDING_ID` for padding."""
        candidate_filter = CandidateFilter(self.known_filter, anchors, slots)
        top_k = self.first_stage.find_top_k(anchors, slots, self.k, candidate_filter)
        scores, ids = (tf.ensure_shape(part, (None, self.k)) for part in top_k)
        return TopK(scores, tf.where(tf.math.is_finite(scores), ids, PADDING_ID))


class ShortlistBuilder:
    """Joins the candidates of the first stage, of rules and of text, and describes them.

    A query's shortlist depends on the training split and on that query alone.

    Args:
        retriever: Has a frozen first stage.
        evidence: As NumPy arrays.
        feature_groups: Those of `tfkg.config.rerank.RERANK_FEATURES` to use.
        logit_scale: Multiplies the first stage's scores, so that they are logits of a softmax.
    """

    def __init__(
        self,
        retriever: Retriever,
        evidence: Evidence,
        feature_groups: Collection[str],
        logit_scale: float,
    ) -> None:
        self.evidence = to_variables(evidence)
        self._retriever, self._feature_groups = retriever, feature_groups
        self._logit_scale = logit_scale
        self._embedding_norms = precompute_embedding_norms(retriever.first_stage)
        self.retrieved_count = retriever.k
        self.width = retriever.k + SHORTLIST_SIZE - FIRST_STAGE_COUNT
        if evidence.sentences is not None:
            self.width += _SENTENCE_PROPOSAL_COUNT
        self._traced_search = trace_query_function(self._search_graph)
        self.expand_paths = trace_query_function(self._expand_paths)
        specs = [tf.TensorSpec(shape, tf.int32) for shape in ([None], [None], [None, None])]
        self._traced_build = tf.function(
            lambda *ids: self._build_shortlists(*ids), input_signature=specs, autograph=False
        )

    def __call__(self, anchors: Tensor, slots: Tensor, appended: Tensor | None = None) -> Shortlist:
        """Returns the shortlists of `[query_count]` ids. All callers share one trace.

        TensorFlow takes seconds to instantiate it again inside each function that calls it, so code
        that runs once calls it eagerly.

        Args:
            appended: Padded `[query_count, n]` ids to describe too, after the first `width`
                columns. They do not affect the shortlist, and a known answer becomes padding.
                Only the first occurrence of an id in a row has valid features.
        """
        if appended is None:
            appended = tf.zeros((tf.size(anchors), 0), tf.int32)
        return self._traced_build(anchors, slots, appended)

    def get_output_specs(self) -> Shortlist:
        """Returns a `tf.TensorSpec` for each tensor of a call's result."""
        outputs = self._traced_build.get_concrete_function().structured_outputs
        return tf.nest.map_structure(lambda part: tf.TensorSpec(part.shape, part.dtype), outputs)

    def draw_candidates(self, candidate_filter: CandidateFilter, k: Tensor) -> Tensor:
        """Returns padded ids that pass a filter: the first stage's best `k`, and all proposals."""
        anchors, slots = candidate_filter.anchors, candidate_filter.slots

        def is_excluded(queries: Tensor, ids: Tensor) -> Tensor:
            return ~candidate_filter.select_queries(queries).is_candidate(ids[:, None])[:, 0]

        first_stage = self._retriever.first_stage
        top_k = first_stage.find_top_k(
            anchors, slots, tf.maximum(k, self._retriever.k), candidate_filter
        )
        sources = self._traced_search(anchors, slots)
        proposals = self._propose_candidates(anchors, sources, is_excluded)
        ids = tf.where(tf.math.is_finite(top_k.scores), top_k.ids, PADDING_ID)
        return tf.concat([ids, *proposals], axis=1)

    def _search_graph(self, anchors: Tensor, slots: Tensor) -> _Sources:
        evidence, by_text, by_sentences = self.evidence, None, None
        if evidence.text is not None:
            by_text = text.propose_by_text(evidence.text, evidence.adjacency, anchors, slots)
        if evidence.sentences is not None:
            by_sentences = sentences.propose_by_sentences(
                evidence.sentences, evidence.adjacency, anchors, slots
            )
        paths, path_rules = self.expand_paths(anchors, slots)
        return _Sources(paths, path_rules, by_text, by_sentences)

    def _propose_candidates(
        self, anchors: Tensor, sources: _Sources, is_excluded: Callable[[Tensor, Tensor], Tensor]
    ) -> list[Tensor]:
        """Returns the padded ids that rules, the anchor and text propose, each best first.

        Args:
            is_excluded: Tells which (query index, entity) pairs of two vectors are left out.
        """
        paths, path_rules, by_text, by_sentences = sources
        rules, proposals = self.evidence.rules, []
        if "paths" in self._feature_groups:
            proposals.append(
                path_features.propose_by_rules(
                    paths, path_rules, rules, is_excluded, tf.size(anchors), _RULE_PROPOSAL_COUNT
                )
            )
        # The anchor is always a candidate, because many models score it high.
        unfiltered = [anchors[:, None]]
        if by_text is not None:
            unfiltered += [by_text.neighbors, by_text.answers]
        if by_sentences is not None:
            unfiltered += [by_sentences.by_head, by_sentences.by_anchor.answers]
        ids = tf.concat(unfiltered, axis=1)
        mask = is_excluded(get_row_indices(ids), tf.reshape(tf.maximum(ids, 0), [-1]))
        ids = tf.where(tf.reshape(mask, (-1, ids.shape[1])), PADDING_ID, ids)
        return proposals + tf.split(ids, [part.shape[1] for part in unfiltered], 1)

    def _build_shortlists(self, anchors: Tensor, slots: Tensor, appended: Tensor) -> Shortlist:
        evidence, first_stage = self.evidence, self._retriever.first_stage
        is_known = self._retriever.known_filter.is_known
        paths, path_rules, by_text, by_sentences = sources = self._traced_search(anchors, slots)
        proposals = self._propose_candidates(
            anchors,
            sources,
            lambda queries, ids: is_known(
                tf.gather(anchors, queries), tf.gather(slots, queries), ids
            ),
        )
        top_k = self._retriever(anchors, slots)
        is_answer = is_known(anchors[:, None], slots[:, None], tf.maximum(appended, 0))
        others = _merge_proposals(top_k.ids, proposals, self.width - self._retriever.k)
        others = tf.concat([others, tf.where(is_answer, PADDING_ID, appended)], axis=1)
        other_scores = first_stage.score_candidates(anchors, slots, tf.maximum(others, 0))
        ids = tf.concat([top_k.ids, others], axis=1)
        scores = tf.concat([top_k.scores, tf.reshape(other_scores, tf.shape(others))], axis=1)
        logits = tf.where(ids == PADDING_ID, -np.inf, self._logit_scale * scores)
        floors = tf.reduce_min(tf.where(top_k.ids == PADDING_ID, np.inf, top_k.scores), 1, True)
        log_normalizers = _replace_infinite(tf.reduce_logsumexp(logits[:, : self.width], 1, True))

        candidates = tf.maximum(ids, 0)
        queries = anchors, slots, candidates
        answers = evidence.adjacency.get_answers(anchors, slots, embedding.KNOWN_ANSWER_COUNT)
        features = {"embedding": embedding.compute_score_features(logits, log_normalizers)}
        features["embedding"] += embedding.compute_similarity_features(
            first_stage, self._embedding_norms, anchors, answers, candidates
        )
        if "paths" in self._feature_groups:
            features["paths"] = path_features.compute_path_features(
                paths, path_rules, evidence.rules, ids
            )
        if "counts" in self._feature_groups:
            features["counts"] = counts.compute_count_features(
                evidence.adjacency, evidence.slot_statistics, *queries
            )
        if evidence.relations is not None:
            features["counts"] += attributes.compute_attribute_features(
                evidence.relations, *queries
            )
        if evidence.types is not None:
            features["types"] = attributes.compute_attribute_features(evidence.types, *queries)
        if evidence.text is not None:
            features["text"] = text.compute_text_features(evidence.text, by_text, *queries)
        if evidence.sentences is not None:
            features["text"] = features.get("text", []) + sentences.compute_sentence_features(
                evidence.sentences, by_sentences, evidence.adjacency, *queries
            )
        return Shortlist(
            ids,
            logits,
            _replace_infinite(self._logit_scale * floors),
            log_normalizers,
            {name: _stack_features(group, ids) for name, group in features.items()},
        )

    def _expand_paths(self, anchors: Tensor, slots: Tensor) -> tuple[Paths, Tensor]:
        """Returns the paths that the features read, and the index of each one's rule."""
        evidence, codec = self.evidence, self.evidence.codec
        paths = expand_paths(evidence.adjacency, anchors, evidence.budgets, codec.slot_count)
        if "paths" not in self._feature_groups:
            paths = Paths(*(part[:0] for part in paths))
        elif "direct_links" not in self._feature_groups:
            paths = gather_rows(paths, find_true(paths.lengths > 1))
        return paths, codec.find_rules(
            evidence.rules, tf.gather(slots, paths.queries), paths.bodies
        )


def find_on_shortlist(shortlists: Tensor, ids: Tensor) -> Tensor:
    """Returns the `find_positions` of `[query_count, n]` ids, in their shape."""
    positions = find_positions(shortlists, get_row_indices(ids), tf.reshape(ids, [-1]))
    return tf.reshape(positions, tf.shape(ids))


def _merge_proposals(first_stage_ids: Tensor, proposals: list[Tensor], width: int) -> Tensor:
    """Takes `width` ids that `first_stage_ids` lacks from the proposals in turn."""
    progress = np.concatenate([np.arange(ids.shape[1]) / ids.shape[1] for ids in proposals])
    merged = tf.gather(tf.concat(proposals, 1), np.argsort(progress, kind="stable"), axis=1)
    padding = [[0, 0], [0, max(0, width - len(progress))]]
    return keep_distinct(
        tf.pad(merged, padding, constant_values=PADDING_ID), first_stage_ids, width
    )


def _replace_infinite(values: Tensor) -> Tensor:
    """Gives 0 to a query whose every entity is a known answer."""
    return tf.where(tf.math.is_finite(values), values, 0.0)


def _stack_features(features: list[Tensor], ids: Tensor) -> Tensor:
    stacked = tf.stack([tf.broadcast_to(feature, tf.shape(ids)) for feature in features])
    return tf.ensure_shape(tf.transpose(stacked, (1, 2, 0)), (*ids.shape, len(features)))
