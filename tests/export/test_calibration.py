import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit

from tfkg.errors import InputError
from tfkg.evaluation import evaluate_list_probabilities
from tfkg.evaluation.corruptions import corrupt_triples
from tfkg.evaluation.list_reliability import compute_reliability
from tfkg.export.calibration import calibrate
from tfkg.export.logistic_regression import fit_logistic_regression
from tfkg.export.saved_model import write_saved_model
from tfkg.files import read_json, write_json
from tfkg.graph import build_graph
from tfkg.inference.calibration import Calibration, read_calibration, write_calibration
from tfkg.inference.engine import InferenceEngine
from tfkg.inference.restriction import Restriction
from tfkg.inference.scorer import Scorer
from tfkg.models import TransE
from tfkg.prediction import Predictor


def test_platt_scaling_recovers_the_generating_distribution(
    served_model, small_graph, score_all_triples
):
    scores = score_all_triples(served_model)
    triples = np.argwhere(np.isfinite(scores)).astype(np.int32)
    probabilities = expit(2.5 * scores + 6 + np.linspace(-1, 1, 6)[:, None]).ravel()
    is_true = np.random.default_rng(0).random(len(triples)) < probabilities
    graph = replace(small_graph, valid=triples[is_true], valid_negatives=triples[~is_true])
    calibration = calibrate(served_model, graph)
    assert (calibration.negatives, calibration.examples) == ("verified", len(triples))
    fitted = expit(
        calibration.slope * scores + calibration.get_intercepts(graph.relations)[:, None]
    ).ravel()
    assert np.abs(fitted - probabilities).max() < 0.04


def test_calibration_never_reads_the_test_split(served_model, small_graph):
    calibration = calibrate(served_model, small_graph)
    assert calibration.negatives == "sampled" and calibration.slope >= 0
    assert (
        calibrate(served_model, replace(small_graph, test=None, test_negatives=None)) == calibration
    )
    assert calibrate(served_model, small_graph, seed=1) != calibration


def test_an_empty_validation_split_gives_no_calibration(served_model, small_graph):
    calibration = calibrate(served_model, replace(small_graph, valid=small_graph.valid[:0]))
    assert (calibration.negatives, calibration.examples, calibration.slope) == ("none", 0, 0)


def test_a_complete_graph_has_no_negatives():
    rows = [(head, "r", tail) for head in "ab" for tail in "ab"]
    graph = build_graph(train=rows[:3], valid=rows[3:])
    assert calibrate(TransE(graph, dim=2), graph) == Calibration()


@pytest.mark.parametrize("seed", range(3))
def test_negatives_follow_sochers_protocol(seed, small_graph):
    positives, negatives = corrupt_triples(
        small_graph, small_graph.valid, known=small_graph.known, seed=seed
    )
    np.testing.assert_array_equal(positives, small_graph.valid)
    known, train = set(map(tuple, small_graph.known)), small_graph.train
    sides = set()
    for positive, negative in zip(positives, negatives, strict=True):
        (side,) = np.flatnonzero(positive != negative)
        assert tuple(negative) not in known
        assert negative[side] in train[train[:, 1] == positive[1], side]
        sides.add(side)
    assert sides == {0, 2}


class TableScorer(Scorer):
    def __init__(self, graph, scores):
        super().__init__(graph.entities, graph.relations)
        self.query_batch_size = 4096
        # Indexed by slot, anchor and candidate.
        by_side = np.stack([scores.transpose(1, 2, 0), scores.transpose(1, 0, 2)], axis=1)
        self.scores = tf.Variable(by_side.reshape(-1, *by_side.shape[2:]), dtype=tf.float32)

    def score_candidates(self, anchors, slots, candidates):
        rows = tf.gather_nd(self.scores, tf.stack([slots, anchors], axis=1))
        return tf.gather(rows, candidates, batch_dims=1)


@pytest.fixture(scope="module")
def capitals():
    """Each country has one capital and two other cities, which score almost as high."""
    random, country_count = np.random.default_rng(0), 200
    capital_rows = [(f"country{i}", "has_capital", f"city{i}a") for i in range(country_count)]
    city_rows = [
        (f"city{i}{suffix}", "in_country", f"country{i}")
        for i in range(country_count)
        for suffix in "abc"
    ]
    rows = random.permutation(capital_rows + city_rows).tolist()
    graph = build_graph(train=rows[240:], valid=rows[:120], test=rows[120:240])
    scores = random.normal(size=(len(graph.entities), 2, len(graph.entities))).astype("float32")
    has_capital, in_country = graph.relations.get_ids(["has_capital", "in_country"])
    cities, _, countries = graph.known[graph.known[:, 1] == in_country].T
    scores[countries, has_capital, cities] = random.normal(7, 0.5, len(cities))
    scores[*graph.known.T] = random.normal(9, 0.5, len(graph.known))
    scorer = TableScorer(graph, scores)
    return scorer, graph, calibrate(scorer, graph)


def get_second_capital_queries(graph):
    relation = graph.relations.get_ids(["has_capital"])[0]
    countries = graph.known[graph.known[:, 1] == relation, 0]
    return countries, np.full_like(countries, 2 * relation + 1)


def test_second_capitals_are_improbable_in_lists(capitals):
    scorer, graph, calibration = capitals
    countries, slots = get_second_capital_queries(graph)
    engine = InferenceEngine(scorer, graph, calibration)
    lists = engine.predict_entities(countries, slots, 1)
    assert np.mean(engine.compute_triple_probabilities(lists.scores[:, 0], slots // 2)) > 0.5
    assert np.mean(lists.probabilities) < 0.1
    relation_lists = engine.predict_relations(countries, lists.ids[:, 0], 1)
    np.testing.assert_array_equal(relation_lists.ids[:, 0], slots // 2)
    assert np.mean(relation_lists.probabilities) < 0.2


def test_a_restriction_does_not_raise_probabilities(capitals):
    scorer, graph, calibration = capitals
    engine = InferenceEngine(scorer, graph, calibration)
    countries, slots = (ids[:20] for ids in get_second_capital_queries(graph))
    entity_count = len(graph.entities)
    whole = engine.predict_entities(countries, slots, entity_count)
    members = np.arange(0, entity_count, 9, dtype=np.int32)
    is_member = np.isin(whole.ids, members) & np.isfinite(whole.scores)
    expected = [row[mask][:5] for row, mask in zip(whole.probabilities, is_member, strict=True)]
    for options in (
        {"candidates": np.tile(members, (20, 1))},
        {"restriction": Restriction.from_members(members, entity_count, 20)},
    ):
        actual = engine.predict_entities(countries, slots, 5, **options).probabilities
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-8)


def test_confident_entries_are_test_facts(capitals):
    metrics = evaluate_list_probabilities(*capitals)
    (row,) = (row for row in metrics["precision_by_threshold"] if row["threshold"] == 0.8)
    assert row["entries"] > 100 and row["precision"] > 0.9
    assert metrics["expected_calibration_error"] < 0.02


def test_list_probabilities_are_monotone_and_independent_of_k(capitals):
    scorer, graph, calibration = capitals
    engine = InferenceEngine(scorer, graph, calibration)
    heads, relations, tails = graph.valid[:20].T
    keep_known = np.arange(20) % 2 == 0
    for predict, ids, sizes in (
        (engine.predict_entities, (heads, 2 * relations + 1), (1, 3, 12, 800)),
        (engine.predict_relations, (heads, tails), (1, 2)),
    ):
        longest = predict(*ids, sizes[-1], keep_known=keep_known).probabilities.numpy()
        assert (np.diff(longest) <= 0).all() and 0 <= longest.min() < longest.max() <= 1
        assert longest[keep_known, 0].mean() > 0.6 > 0.2 > longest[~keep_known, 0].mean()
        for k in sizes:
            actual = predict(*ids, k).probabilities.numpy()
            np.testing.assert_allclose(actual[~keep_known], longest[~keep_known, :k], rtol=1e-4)


def test_the_saved_model_serves_the_predictors_probabilities(served_model, small_graph, tmp_path):
    calibration = calibrate(served_model, small_graph)
    write_calibration(tmp_path / "calibration.json", calibration)
    assert read_calibration(tmp_path / "calibration.json") == calibration
    path = write_saved_model(served_model, small_graph, tmp_path, calibration=calibration)
    loaded = tf.saved_model.load(str(path))
    predictor = Predictor(served_model, small_graph, calibration)
    for keep_known in (False, True):
        inputs = {"head": ["e0", "?"], "k": [99, 1], "keep_known": [keep_known, True]}
        for name, method, second, extra_inputs in (
            ("tails", predictor.tails, "r0", {"relation": ["r0"] * 2, "typed": [False] * 2}),
            ("relations", predictor.relations, "e1", {"tail": ["e1"] * 2}),
        ):
            tensors = {key: tf.constant(value) for key, value in (inputs | extra_inputs).items()}
            served = loaded.signatures[f"predict_{name}_with_options"](**tensors)["probabilities"]
            expected = method("e0", second, k=99, keep_known=keep_known)["probability"].to_numpy()
            padded = np.pad(expected, (0, served.shape[1] - len(expected)))
            np.testing.assert_allclose(served, [padded, 0 * padded], rtol=1e-3)


def test_missing_facts_are_sorted_by_probability(capitals):
    scorer, graph, calibration = capitals
    predictor = Predictor(scorer, replace(graph, test=graph.test[:0]), calibration)
    test_triples = graph.test[graph.test[:, 1] == graph.relations.get_ids(["has_capital"])[0]]
    rows = predictor.missing("has_capital", k=len(test_triples) + 50)
    assert (np.diff(rows["probability"]) <= 0).all()
    expected = set(zip(*map(graph.entities.get_labels, test_triples.T[::2]), strict=True))
    assert {(row["head"], row["tail"]) for row in rows[:10].to_pylist()} <= expected


def test_validation_triples_that_a_scorer_was_fitted_on_are_ignored(capitals):
    scorer, graph, _ = capitals
    subset, rest = graph.valid[::2], graph.valid[1::2]
    scores = scorer.scores.numpy()[1::2].transpose(1, 0, 2).copy()

    def calibrate_on_subset():
        fitted_scorer = TableScorer(graph, scores)
        fitted_scorer.held_out_triples = subset
        return calibrate(fitted_scorer, graph)

    expected = calibrate_on_subset()
    assert expected.examples == 2 * len(subset)
    scores[*rest.T] += 50
    assert calibrate_on_subset() == expected


def test_a_part_of_validation_calibrates_queries_with_many_missing_answers():
    random = np.random.default_rng(0)
    rows = [(f"e{head}", "r", f"e{tail}") for head, tail in np.argwhere(np.eye(100) == 0)]
    rows = random.permutation(rows).tolist()
    graph = build_graph(train=rows[:1000], valid=rows[1000:2500], test=rows[2500:4000])
    scorer = TableScorer(graph, random.normal(size=(100, 1, 100)).astype("float32"))
    scorer.held_out_triples = graph.valid[:500]
    metrics = evaluate_list_probabilities(scorer, graph, calibrate(scorer, graph))
    (row,) = (row for row in metrics["reliability"] if row["entries"] > metrics["entries"] / 2)
    # The scores are random, so the test triples are a fifth of any list: 1,500 of 7,400 pairs.
    assert (row["probability"], row["precision"]) == pytest.approx((0.2, 0.2), abs=0.04)


def test_unlabeled_facts_are_discounted():
    random = np.random.default_rng(0)
    features, ratios = random.normal(size=(20_000, 1)), random.integers(2, size=20_000)
    is_fact = random.random(20_000) < expit(3 * features[:, 0] - 1 + np.log1p(ratios))
    is_labeled = is_fact & (random.random(20_000) < 1 / (1 + ratios))
    fit = fit_logistic_regression(
        features, 0 * ratios, is_labeled, group_count=1, monotone_count=1, unlabeled_ratios=ratios
    )
    assert (fit.weights[0], fit.intercept + fit.offsets[0]) == pytest.approx((3, -1), abs=0.15)


def test_reliability_of_a_worked_example():
    metrics = compute_reliability(np.array([0.05, 0.85, 0.81, 1.0]), np.array([0, 1, 0, 1], bool))
    assert metrics["expected_calibration_error"] == pytest.approx((0.05 + 0.66) / 4)
    assert metrics["reliability"][1] == pytest.approx(
        {"entries": 2, "probability": 0.83, "precision": 0.5}
    )
    precisions = [row["precision"] for row in metrics["precision_by_threshold"]]
    assert precisions == pytest.approx([0.5, *[2 / 3] * 8, 1])


def test_the_documented_upgrade_adds_list_probabilities(tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    shutil.copytree(root / "tests/runs/stored/version_1", tmp_path / "runs/quickstart")
    monkeypatch.chdir(tmp_path)
    assert Predictor.from_run("runs/quickstart").calibration.entity_lists is None
    page = (root / "docs/serving.md").read_text()
    exec(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)[-1], {})
    assert Predictor.from_run("runs/quickstart").calibration.entity_lists.queries > 0


def test_format_versions(tmp_path):
    stored_path = Path(__file__).parents[1] / "runs/stored/version_1/calibration.json"
    fields = read_json(stored_path)
    assert read_calibration(stored_path) == Calibration(**fields, entity_lists=None)
    write_json(tmp_path / "calibration.json", {"version": 4, "new_key": 1})
    with pytest.raises(InputError, match="format version 4"):
        read_calibration(tmp_path / "calibration.json")
