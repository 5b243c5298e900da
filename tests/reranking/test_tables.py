"""The tables of types and text against dense NumPy transcriptions."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import sparse

from tfkg.graph import build_graph
from tfkg.graph.slots import TAIL
from tfkg.reranking.adjacency import group_answers
from tfkg.reranking.features.attributes import build_attribute_tables
from tfkg.reranking.profiles import build_profiles, compute_lifts
from tfkg.reranking.tables import match_rows, pad_rows, to_dense
from tfkg.reranking.tokens import vectorize_text


def test_padded_rows_keep_the_heaviest_entries_and_multiply_as_dense_rows():
    random = np.random.default_rng(0)
    dense = (random.random((20, 9)) * (random.random((20, 9)) < 0.5)).astype(np.float32)
    rows = pad_rows(sparse.csr_array(dense), 3)
    truncated = np.where(dense >= np.sort(dense)[:, -3:-2], dense, 0)
    np.testing.assert_array_equal(rows.to_matrix(9).toarray(), truncated)
    anchors, candidates = np.array([4, 11]), random.integers(20, size=(2, 6))
    sums, maxima = match_rows(
        to_dense(rows.get_rows(anchors), 9), rows.get_rows(tf.constant(candidates))
    )
    terms = truncated[anchors, None] * truncated[candidates]
    np.testing.assert_allclose([sums, maxima], [terms.sum(-1), terms.max(-1)], rtol=1e-5)


def test_profiles_and_lifts_are_smoothed_frequencies(company_graph):
    graph, groups = company_graph, group_answers(company_graph)
    has = np.random.default_rng(0).random((len(graph.entities), 5)) < 0.3
    attributes = sparse.csr_array(has, dtype=np.float32)
    relation = graph.relations.get_ids(["lives_in"])[0]
    heads, _, tails = graph.train[graph.train[:, 1] == relation].T
    city, slot = tails[0], 2 * relation + TAIL ^ 1

    profile = build_profiles(groups, attributes, 5).lookup(
        tf.constant([(int(slot) << 32) + int(city)])
    )
    expected = has[heads[tails == city]].sum(axis=0) / (has[np.unique(heads)].sum(axis=0) + 5)
    np.testing.assert_allclose(to_dense(profile, 5)[0], expected, rtol=1e-5)
    assert expected.any()

    base_rate = (len(set(heads)) + 1) / (len(has) + 1)
    rates = (has[np.unique(heads)].sum(axis=0) + 3 * base_rate) / (has.sum(axis=0) + 3)
    lifts = compute_lifts(groups, attributes, 2 * len(graph.relations))
    np.testing.assert_allclose(lifts[slot], np.log(rates / base_rate), atol=1e-5)


def test_an_entity_with_thousands_of_types_keeps_its_rarest(company_graph):
    has = np.zeros((len(company_graph.entities), 3000), bool)
    has[:40] = True
    has[2:, 1234] = False
    tables = build_attribute_tables(sparse.csr_array(has), group_answers(company_graph), 10)
    assert tables.rows.columns.shape[1] == 16
    assert tables.rows.columns[0, 0] == 2999  # Columns are ordered by frequency.
    assert tables.rows.weights[0, 0] > tables.rows.weights[0, 1]


def test_text_matches_across_case_inflection_and_script():
    texts = {"a": "The RIVERS of Москва", "b": "a river", "c": "москва!", "d": "unrelated", "e": ""}
    graph = build_graph(
        train=[(label, "r", "e") for label in "abcd"], descriptions=list(texts.items())[:4]
    )
    _, descriptions, _ = vectorize_text(graph)
    similarities = (descriptions @ descriptions.T).toarray()
    assert (similarities[0] > 0).tolist() == [True, True, True, False, False]
    assert similarities[0, 0] == pytest.approx(1)
