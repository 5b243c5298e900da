"""Every consumer of a `Scorer` gives the scores of its formula, whatever the implementation."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from keras import ops
from scipy import special, stats

from tfkg.errors import InputError
from tfkg.evaluation import (
    EntityRanker,
    classify_entities,
    compare,
    evaluate,
    rank_relations,
    score_triples,
)
from tfkg.evaluation.baseline import FrequencyBaseline
from tfkg.export.calibration import calibrate
from tfkg.export.saved_model import write_saved_model
from tfkg.graph import Vocabulary
from tfkg.graph.slots import build_both_queries
from tfkg.inference.calibration import Calibration
from tfkg.inference.conversion import to_scorer
from tfkg.inference.engine import InferenceEngine
from tfkg.inference.filters import CandidateFilter, KnownTripleFilter, TypeFilter
from tfkg.inference.second_stage import SecondStageScorer, scatter_into_block
from tfkg.layers import ConceptHyperplane, DotScore, TranslationScore
from tfkg.models import KEC, TKRL, ComplEx, Concatenation, DistMult, TransE, TransH, TransR
from tfkg.prediction import Predictor


class ScoreOverride(TransE):
    def score(self, anchors, slots, answers):
        return super().score(anchors, slots, answers) + 3 * answers[..., 0]


class CallOverride(TransR):
    def call(self, triples):
        return ops.sin(ops.cast(triples[..., 0], "float32")) - super().call(triples)


class MoveOverride(ComplEx):
    def move(self, anchors, slots):
        return -super().move(anchors, slots)


class AsymmetricMove(TransH):
    def move(self, anchors, slots):
        return super().move(2 * anchors, slots)


class ProductOverride(DistMult):
    def multiply_elements(self, left, right):
        return left * right * right


class NonlinearProjection(DistMult):
    def projection(self, slots):
        return lambda rows: ops.tanh(rows + 0.1 * ops.cast(slots, "float32")[..., None, None])


class ScaledProjection(TransH):
    def projection(self, slots):
        project = super().projection(slots)
        return lambda rows: project(rows) * ops.cast(1 + slots % 2, "float32")[..., None, None]


def negate_layer(layer_class):
    class NegatedLayer(layer_class):
        def paired(self, queries, candidates):
            return -super().paired(queries, candidates)

    return NegatedLayer()


class InvertedDistance(TranslationScore):
    def from_squared_distance(self, squares):
        return squares


def swap_comparison(model, comparison):
    model.comparison = comparison
    return model


OVERRIDES = {
    "score": lambda graph: ScoreOverride(graph, dim=4),
    "call": lambda graph: CallOverride(graph, dim=4),
    "move": lambda graph: MoveOverride(graph, dim=4),
    "asymmetric move": lambda graph: AsymmetricMove(graph, dim=4),
    "product": lambda graph: ProductOverride(graph, dim=4),
    "nonlinear projection": lambda graph: NonlinearProjection(graph, dim=4),
    "projection by side": lambda graph: ScaledProjection(graph, dim=4),
    "paired dot": lambda graph: swap_comparison(DistMult(graph, dim=4), negate_layer(DotScore)),
    "paired distance": lambda graph: swap_comparison(
        TransH(graph, dim=4), negate_layer(TranslationScore)
    ),
    "paired hyperplane": lambda graph: swap_comparison(
        KEC(graph, dim=4), negate_layer(ConceptHyperplane)
    ),
    "distance to score": lambda graph: swap_comparison(TransE(graph, dim=4), InvertedDistance()),
    "swapped comparison": lambda graph: swap_comparison(TransE(graph, dim=4), DotScore()),
    "part": lambda graph: Concatenation(
        graph, parts=[ScoreOverride(graph, dim=4), DistMult(graph, dim=4)]
    ),
}


def select_query_scores(scores, anchors, slots):
    """Returns `[queries, entities]` from `[heads, relations, tails]` scores."""
    relations = slots // 2
    return np.where(slots[:, None] % 2, scores[anchors, relations], scores[:, relations, anchors].T)


def compute_expected_ranks(scores, answers):
    return stats.rankdata(-scores, axis=1)[np.arange(len(scores)), answers]


def assert_consumers_agree(model, graph, entity_scores, relation_scores, triples):
    """`entity_scores` has a row for each head query of `triples`, then for each tail query."""
    anchors, slots, answers = build_both_queries(triples).T
    heads, relations, tails = triples.T
    np.testing.assert_array_equal(
        EntityRanker(model, graph, block_size=40)(triples).raw.ravel(),
        compute_expected_ranks(entity_scores, answers),
    )
    np.testing.assert_array_equal(
        rank_relations(model, graph, triples).raw,
        compute_expected_ranks(relation_scores, relations),
    )
    engine, tolerance = InferenceEngine(model, graph, Calibration()), {"rtol": 1e-3, "atol": 1e-4}
    expected = entity_scores[np.arange(len(answers)), answers][len(triples) :]
    np.testing.assert_allclose(score_triples(model, triples), expected, **tolerance)
    np.testing.assert_allclose(engine.score_triples(heads, relations, tails), expected, **tolerance)
    keep_known = np.ones(len(slots), bool)
    entity_lists = engine.predict_entities(anchors, slots, 5, keep_known=keep_known)
    relation_lists = engine.predict_relations(heads, tails, 5, keep_known=keep_known[: len(heads)])
    for lists, scores in (entity_lists, entity_scores), (relation_lists, relation_scores):
        np.testing.assert_allclose(lists.scores, -np.sort(-scores)[:, :5], **tolerance)
        listed_scores = np.take_along_axis(scores, lists.ids.numpy(), axis=1)
        np.testing.assert_allclose(lists.scores, listed_scores, **tolerance)


@pytest.mark.parametrize("name", OVERRIDES)
def test_an_override_reaches_every_consumer(
    name, small_graph, randomize_weights, score_all_triples
):
    model, triples = randomize_weights(OVERRIDES[name](small_graph)), small_graph.test[:3]
    scores = score_all_triples(model)
    entity_scores = select_query_scores(scores, *build_both_queries(triples).T[:2])
    relation_scores = scores[triples[:, 0], :, triples[:, 2]]
    assert_consumers_agree(model, small_graph, entity_scores, relation_scores, triples)


def test_a_concatenation_sums_the_overrides_of_its_parts(small_graph, randomize_weights):
    for part_class in (ScoreOverride, CallOverride):
        parts = [part_class(small_graph, dim=4), DistMult(small_graph, dim=4)]
        model = randomize_weights(Concatenation(small_graph, parts=parts))
        expected = sum(part(small_graph.test) for part in parts)
        np.testing.assert_allclose(model(small_graph.test), expected, atol=1e-5)


def test_the_baseline_is_a_scorer(small_graph):
    graph, triples = small_graph, small_graph.test
    head_counts, tail_counts = np.zeros((2, len(graph.entities), len(graph.relations)))
    np.add.at(head_counts, (graph.train[:, 0], graph.train[:, 1]), 1)
    np.add.at(tail_counts, (graph.train[:, 2], graph.train[:, 1]), 1)
    scores = np.log1p(head_counts)[:, :, None] + np.log1p(tail_counts).T
    entity_scores = select_query_scores(scores, *build_both_queries(triples).T[:2])
    relation_scores = np.tile(head_counts.sum(axis=0), (len(triples), 1))
    baseline = FrequencyBaseline(graph)
    assert_consumers_agree(baseline, graph, entity_scores, relation_scores, triples)
    # Without TCE the ranks are counted. Reversed triples are mostly unknown.
    triples = np.concatenate([triples, triples[:, ::-1]])
    counted, scanned = (EntityRanker(baseline, graph, tce=tce)(triples) for tce in (False, True))
    np.testing.assert_array_equal(counted[:2], scanned[:2])


class ReversingScorer(SecondStageScorer):
    """Reverses the order of the first stage's top 5, and halves all other scores."""

    query_batch_size = 16

    def __init__(self, first_stage):
        super().__init__(first_stage.freeze(block_size=40))

    def encode_queries(self, anchors, slots):
        shortlist = self.first_stage.find_top_k(anchors, slots, 5, None)
        # XLA cannot compile string ops.
        offset = tf.strings.to_number(tf.as_string(0 * anchors + 50))[:, None]
        queries = self.first_stage.encode_queries(anchors, slots)
        return queries, shortlist.ids, offset - shortlist.scores

    def score_block(self, queries, candidates, start):
        scores = self.first_stage.score_block(queries[0], candidates, start) / 2
        return scatter_into_block(scores, start, *queries[1:])

    def score_candidates(self, anchors, slots, candidates):
        _, ids, scores = self.encode_queries(anchors, slots)
        matches = tf.where(candidates[..., None] == ids[:, None], scores[:, None], -np.inf)
        first_scores = self.first_stage.score_candidates(anchors, slots, candidates)
        return tf.maximum(tf.reduce_max(matches, axis=2), first_scores / 2)


@pytest.mark.slow
def test_a_second_stage_needs_no_xla_for_queries(
    served_model, small_graph, score_all_triples, tmp_path
):
    graph, scorer = small_graph, ReversingScorer(to_scorer(served_model))
    scores, triples = score_all_triples(served_model), small_graph.test
    first_scores = select_query_scores(scores, *build_both_queries(triples).T[:2])
    is_shortlisted = stats.rankdata(-first_scores, axis=1) <= 5
    entity_scores = np.where(is_shortlisted, 50 - first_scores, first_scores / 2)
    relation_scores = scores[triples[:, 0], :, triples[:, 2]]
    assert_consumers_agree(scorer, graph, entity_scores, relation_scores, triples)

    metrics = evaluate(scorer, graph)
    first_ranks = compute_expected_ranks(first_scores, build_both_queries(triples)[:, 2])
    assert metrics["embedding"]["raw"]["mr"] == pytest.approx(first_ranks.mean())
    assert metrics["embedding"]["filtered"] != metrics["filtered"]

    path = write_saved_model(scorer, graph, tmp_path, calibration=calibrate(scorer, graph))
    loaded = tf.saved_model.load(str(path))
    query = {"head": ["e1"], "relation": ["r0"], "k": [8]}
    served = loaded.signatures["predict_tails"](**{key: tf.constant(query[key]) for key in query})
    expected = Predictor(scorer, graph).tails("e1", "r0", k=8)
    np.testing.assert_allclose(served["scores"][0], expected["score"], rtol=1e-5)
    assert expected["score"][0].as_py() > 50


@pytest.mark.parametrize(
    ("model_class", "block_size"), [(TKRL, 40), (ComplEx, 999), (KEC, 40), (ScoreOverride, 40)]
)
def test_a_scan_normalizes_over_the_filtered_entities(
    model_class, block_size, small_graph, randomize_weights, score_all_triples
):
    graph, model = small_graph, randomize_weights(model_class(small_graph, dim=4))
    anchors, slots, _ = map(tf.constant, build_both_queries(graph.test[:4]).T)
    keep_known, typed = tf.constant([True, False] * 4), tf.constant([True] * 4 + [False] * 4)
    restriction = TypeFilter(graph).create_restriction(slots, typed)
    candidate_filter = CandidateFilter(
        KnownTripleFilter(graph), anchors, slots, keep_known, (restriction,)
    )
    scorer = to_scorer(model).freeze(block_size=block_size)
    top_k, normalizers = scorer.scan_entities(anchors, slots, 3, candidate_filter, logit_scale=2.0)
    all_entities = tf.tile(tf.range(70)[None], (8, 1))
    scores = select_query_scores(score_all_triples(model), anchors.numpy(), slots.numpy())
    actual_scores = scorer.score_candidates(anchors, slots, all_entities)
    np.testing.assert_allclose(actual_scores, scores, rtol=1e-3, atol=1e-4)
    scores = np.where(candidate_filter.is_candidate(all_entities), scores, -np.inf)
    np.testing.assert_allclose(normalizers, special.logsumexp(2 * scores, axis=1), atol=1e-3)
    np.testing.assert_array_equal(top_k.ids, np.argsort(-scores)[:, :3])


@pytest.mark.parametrize("name", ["entities", "relations"])
def test_every_entry_point_refuses_another_vocabulary(name, served_model, small_graph, tmp_path):
    labels = getattr(small_graph, name).labels.to_pylist()
    graph, model = replace(small_graph, **{name: Vocabulary([*labels[:-1], "new"])}), served_model
    for call in (
        lambda: evaluate(model, graph),
        lambda: EntityRanker(model, graph),
        lambda: rank_relations(model, graph, graph.test),
        lambda: compare(FrequencyBaseline(graph), model, graph),
        lambda: classify_entities(model, graph),
        lambda: calibrate(model, graph),
        lambda: Predictor(model, graph).similar("e1"),
        lambda: write_saved_model(model, graph, tmp_path, calibration=Calibration()),
    ):
        with pytest.raises(InputError, match=f"other {name}.*'new' in the graph"):
            call()
