"""Fits a reranker on validation queries, which the first stage has not memorized."""

import functools
import gc
import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import keras
import numpy as np
from scipy import optimize

from tfkg.config.rerank import RERANK_FEATURES, RerankConfig
from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.graph.keys import encode_keys
from tfkg.inference.conversion import ScorerLike, to_scorer
from tfkg.models import KnowledgeGraphModel
from tfkg.reranking.batching import map_queries, trace_query_function
from tfkg.reranking.evidence import Evidence, build_evidence, rebuild_evidence
from tfkg.reranking.examples import Examples, Labeler, build_examples, sample_queries
from tfkg.reranking.features.sentences import SentenceTables
from tfkg.reranking.network import RerankingNetwork, compute_list_loss
from tfkg.reranking.reranker import Reranker
from tfkg.reranking.scorer import RerankedScorer
from tfkg.reranking.sentences.encoder import SentenceEncoder
from tfkg.reranking.sentences.head import train_head
from tfkg.reranking.shortlist import Retriever, ShortlistBuilder

logger = logging.getLogger(__name__)

_HELD_OUT_FRACTION, _MAX_HELD_OUT_TRIPLES = 0.2, 2000
# A simulated cold start adds this many queries for each other one.
_COLD_QUERY_RATIO = 0.2
# The bounds are on the log of the scale of standardized scores.
_SCALE_QUERY_COUNT, _LOG_SCALE_BOUNDS = 512, (-2.0, 6.0)
_BATCH_SIZE, _EPOCHS, _MIN_STEPS, _MAX_STEPS = 64, 6, 160, 1200
_LEARNING_RATE, _WEIGHT_DECAY, _WARMUP_FRACTION = 0.01, 0.1, 0.1
_STATISTICS_QUERY_COUNT, _MIN_STDDEV = 1000, 0.01


class ColdStart(NamedTuple):
    """A first stage and its graph, in which some entities have lost their training triples.

    Attributes:
        hidden_triples: `[n, 3]`, the triples that `graph.train` has lost.
    """

    model: KnowledgeGraphModel
    graph: Graph
    hidden_triples: np.ndarray


def fit_reranker(
    model: ScorerLike,
    graph: Graph,
    *,
    feature_groups: Collection[str] = RERANK_FEATURES,
    max_queries: int = RerankConfig.rerank_queries,
    encoder: SentenceEncoder | None = None,
    simulate: Callable[[], ColdStart] | None = None,
    seed: int = 0,
) -> tuple[Reranker, RerankedScorer]:
    """Mines rules on the training split, and fits the network on most of the validation split.

    Args:
        model: The first stage, trained on `graph.train` alone.
        graph: The graph. Its test split is not read.
        feature_groups: The groups to use besides the embedding's.
        max_queries: The most queries to fit on. Fewer than the default also mine fewer rules.
        encoder: Adds the features and proposals of pretrained sentence vectors.
        simulate: Returns a cold start, which teaches the network about entities without triples.
        seed: Seeds the held-out part, the sampled anchors and queries, and the network.

    Returns:
        The reranker to store, and a scorer of `model` with it.
    """
    random, no_triples = np.random.default_rng(seed), graph.train[:0]
    graph = replace(graph, test=no_triples, test_negatives=no_triples)
    held_out_triples, fitted_triples = _split_validation(graph, random)
    if not len(fitted_triples):
        raise InputError("A reranker is fitted on validation triples, and the graph has too few.")
    effort = min(1, max_queries / RerankConfig.rerank_queries)
    evidence = build_evidence(graph, feature_groups, effort=effort, seed=seed)
    if encoder is not None:
        vectors = encoder.encode_entities(graph, np.arange(len(graph.entities)))
        sentences = SentenceTables(vectors, train_head(vectors, graph, seed=seed))
        evidence = evidence._replace(sentences=sentences)
    answered_queries, null_queries = sample_queries(graph, fitted_triples, max_queries, random)
    queries = random.permutation(np.concatenate([answered_queries, null_queries]))
    logger.info(
        f"Mined {len(evidence.rules.keys) - 1:,} rules. "
        f"Fitting the reranker on {len(queries):,} queries."
    )
    labeler = Labeler(graph, fitted_triples, graph.valid)
    retriever = Retriever(to_scorer(model, graph).freeze(), graph)
    scale_queries = answered_queries[:_SCALE_QUERY_COUNT]
    scores, ids = map_queries(trace_query_function(retriever), scale_queries)
    logit_scale = _fit_logit_scale(scores, labeler(scale_queries, ids))
    create_builder = functools.partial(
        ShortlistBuilder, feature_groups=feature_groups, logit_scale=logit_scale
    )
    parts = []
    if simulate is not None:
        count = int(_COLD_QUERY_RATIO * len(queries))
        parts.append(
            _build_cold_examples(
                simulate(), create_builder, evidence, fitted_triples, count, random
            )
        )
        gc.collect()  # Its traced functions are in reference cycles, and hold its tables.
    builder = create_builder(retriever, evidence)
    parts.insert(0, build_examples(builder, queries, labeler))
    examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
    del parts
    network = _train_network(examples, 2 * len(graph.relations), seed)
    weights = {weight.name: weight.numpy() for weight in network.weights}
    reranker = Reranker(evidence, weights, tuple(feature_groups), logit_scale, held_out_triples)
    if encoder is not None:
        reranker = replace(reranker, encoder_source=encoder.source, encoder_digest=encoder.digest)
    return reranker, RerankedScorer(retriever.first_stage, graph, reranker, builder)


def _split_validation(graph: Graph, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns the held-out and the fitted triples. Those of one entity pair stay together."""
    ends = np.sort(graph.valid[:, ::2], axis=1)
    pairs, indices = np.unique(
        encode_keys([*ends.T], [len(graph.entities)] * 2), return_inverse=True
    )
    fraction = min(_HELD_OUT_FRACTION, _MAX_HELD_OUT_TRIPLES / max(len(graph.valid), 1))
    is_held_out = random.permutation(len(pairs))[indices] < fraction * len(pairs)
    return graph.valid[is_held_out], graph.valid[~is_held_out]


def _build_cold_examples(
    cold_start: ColdStart,
    create_builder: Callable[[Retriever, Evidence], ShortlistBuilder],
    evidence: Evidence,
    fitted_triples: np.ndarray,
    query_count: int,
    random: np.random.Generator,
) -> Examples:
    """Returns examples in which entities without triples are anchors, answers and negatives.

    Hidden triples are ignored. As answers, they would lift new entities in every other list.
    """
    model, graph, hidden_triples = cold_start
    queries = np.concatenate(sample_queries(graph, fitted_triples, query_count, random))
    labeler = Labeler(graph, fitted_triples, np.concatenate([graph.valid, hidden_triples]))
    evidence = rebuild_evidence(evidence, graph)._replace(sentences=evidence.sentences)
    builder = create_builder(Retriever(to_scorer(model, graph).freeze(), graph), evidence)
    return build_examples(builder, queries, labeler)


def _fit_logit_scale(scores: np.ndarray, labels: np.ndarray) -> float:
    """Returns the factor under which a softmax of the scores gives the answers most likelihood."""
    is_finite = np.isfinite(scores)
    stddev = float(scores[is_finite].std()) if is_finite.any() else 0.0
    scores = np.where(is_finite, scores, 0) / (stddev or 1)

    def compute_loss(log_scale: float) -> float:
        return float(np.sum(compute_list_loss(labels, np.float32(np.exp(log_scale)) * scores)))

    result = optimize.minimize_scalar(
        compute_loss, bounds=_LOG_SCALE_BOUNDS, options={"xatol": 0.02}
    )
    return float(np.exp(result.x)) / (stddev or 1)


def _train_network(examples: Examples, slot_count: int, seed: int) -> RerankingNetwork:
    features, query_count = examples.features, len(examples.slots)
    network = RerankingNetwork(feature_count=features.shape[-1], slot_count=slot_count, seed=seed)
    sample = features[:_STATISTICS_QUERY_COUNT][examples.mask[:_STATISTICS_QUERY_COUNT]]
    network.mean.assign(sample.mean(axis=0, dtype=float))
    network.inverse_stddev.assign(1 / (sample.std(axis=0, dtype=float) + _MIN_STDDEV))

    step_count = int(np.clip(_EPOCHS * query_count // _BATCH_SIZE, _MIN_STEPS, _MAX_STEPS))
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0,
        decay_steps=(1 - _WARMUP_FRACTION) * step_count,
        warmup_target=_LEARNING_RATE,
        warmup_steps=_WARMUP_FRACTION * step_count,
    )
    network.compile(
        optimizer=keras.optimizers.AdamW(schedule, weight_decay=_WEIGHT_DECAY),
        loss=compute_list_loss,
        jit_compile=True,
    )
    random, epoch_count = np.random.default_rng(seed), -(-step_count * _BATCH_SIZE // query_count)
    order = np.concatenate([random.permutation(query_count) for _ in range(epoch_count)])
    for rows in order[: step_count * _BATCH_SIZE].reshape(step_count, _BATCH_SIZE):
        *inputs, labels = (part[rows] for part in examples)
        network.train_on_batch(tuple(inputs), labels)
    return network
