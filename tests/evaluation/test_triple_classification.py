from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfkg.evaluation.corruptions import build_labeled_examples
from tfkg.evaluation.triple_classification import TripleClassification, fit_thresholds
from tfkg.graph import build_graph

examples = st.lists(st.tuples(st.integers(-3, 3), st.booleans(), st.integers(0, 2)), min_size=1)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(examples)
def test_thresholds_are_as_accurate_as_any_other(rows):
    scores, is_true, relations = map(np.array, zip(*rows, strict=True))
    thresholds = fit_thresholds(scores.astype(float), is_true, relations, 4)

    def count_correct(members, threshold):
        return np.sum((scores[members] > threshold) == is_true[members])

    all_thresholds = np.arange(-3.5, 4)
    assert count_correct(..., thresholds[3]) == max(
        count_correct(..., threshold) for threshold in all_thresholds
    )
    for relation in range(3):
        members = relations == relation
        if len(set(is_true[members])) == 2:
            assert count_correct(members, thresholds[relation]) == max(
                count_correct(members, c) for c in all_thresholds
            )
        else:
            assert thresholds[relation] == thresholds[3]


def test_verified_negatives_a_threshold_per_relation_and_a_fallback():
    scores = {
        "valid": {"a high b": 9, "a low b": 3},
        "valid_negatives": {"b high a": 7, "b low a": 1},
        "test": {"a high c": 8.5, "a low c": 2.5, "a other c": 10, "b other c": np.nan},
        "test_negatives": {"c high a": 7.5, "c low a": 2.5, "c other a": 0},
    }
    tables = {split: [text.split() for text in rows] for split, rows in scores.items()}
    graph = build_graph(train=[("c", name, "b") for name in ("high", "low", "other")], **tables)
    by_text = {text: score for rows in scores.values() for text, score in rows.items()}

    def score(triples):
        vocabularies = graph.entities, graph.relations, graph.entities
        columns = (each.get_labels(ids) for each, ids in zip(vocabularies, triples.T, strict=True))
        return np.array([by_text[" ".join(row)] for row in zip(*columns, strict=True)])

    expected = {"accuracy": pytest.approx(5 / 7), "examples": 7, "negatives": "verified"}
    assert TripleClassification(graph)(score) == expected


def test_sampled_negatives_are_seeded_and_false_and_valid_never_reads_test(graph):
    triples, is_true, source = build_labeled_examples(graph, "test")
    assert (source, is_true.mean()) == ("sampled", 0.5)
    assert not set(map(tuple, triples[~is_true])) & set(map(tuple, graph.known))
    np.testing.assert_array_equal(triples, build_labeled_examples(graph, "test").triples)
    assert not np.array_equal(triples, build_labeled_examples(graph, "test", seed=1).triples)
    without_test = build_labeled_examples(replace(graph, test=graph.test[:0]), "valid")
    np.testing.assert_array_equal(
        without_test.triples, build_labeled_examples(graph, "valid").triples
    )


def test_valid_is_not_classified_with_its_own_thresholds(graph):
    classify = TripleClassification(graph, split="valid")
    noise = np.random.default_rng(0)
    accuracies = [classify(lambda rows: noise.random(len(rows)))["accuracy"] for _ in range(50)]
    assert np.mean(accuracies) == pytest.approx(0.5, abs=0.04)
