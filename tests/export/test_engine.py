"""Top-k search by id, against brute force and the evaluator."""

import time
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tfkg.errors import InputError
from tfkg.evaluation import EntityRanker
from tfkg.graph import build_graph, slot_constraints
from tfkg.graph.slots import build_both_queries
from tfkg.inference.calibration import Calibration
from tfkg.inference.engine import InferenceEngine
from tfkg.inference.tensors import precompute_table
from tfkg.models import (
    KEC,
    SSP,
    TKRL,
    Concatenation,
    RotatE,
    TransE,
    TransH,
    TransR,
    TypedComplEx,
    TypedKEC,
)


def build_concatenation(graph, **options):
    return Concatenation(graph, parts=[TypedKEC(graph, **options), TransH(graph, **options)])


# Each way of scanning, over several blocks. The contract test exports every model in one block.
CASES = [
    (TransE, {"norm": "squared_l2"}),
    (TransH, {"norm": "l1"}),
    (TransR, {"norm": "l2"}),
    (TKRL, {"norm": "l1", "encoder": "recursive"}),
    (TKRL, {"type_scope": "entity"}),
    (TKRL, {"norm": "l1", "type_scope": "entity", "encoder": "recursive"}),
    (KEC, {"norm": "l1"}),
    (SSP, {"norm": "squared_l2"}),
    (build_concatenation, {"norm": "l1"}),
    (RotatE, {"norm": "squared_l2"}),
    (TypedComplEx, {}),
]


def build_candidate_mask(graph):
    is_new = np.ones((len(graph.entities), len(graph.relations), len(graph.entities)), bool)
    loop_relations = {relation for head, relation, tail in graph.train if head == tail}
    for relation in set(range(len(graph.relations))) - loop_relations:
        np.fill_diagonal(is_new[:, relation], False)
    is_new[tuple(graph.known.T)] = False
    return is_new


def select_query_rows(dense_scores, anchors, slots):
    return np.where(
        slots[:, None] % 2,
        dense_scores[anchors, slots // 2],
        dense_scores[:, slots // 2, anchors].T,
    )


def assert_top_k(top_k, scores, is_candidate):
    """Asserts that `top_k` has the best candidates in order, with distinct ids."""
    scores, (actual, ids) = np.where(is_candidate, scores, -np.inf), map(np.asarray, top_k[:2])
    assert_close = partial(np.testing.assert_allclose, rtol=2e-4, atol=2e-4)
    assert_close(actual, -np.sort(-scores)[:, : ids.shape[1]])
    for row, mask in enumerate(np.isfinite(actual)):
        assert_close(actual[row, mask], scores[row, ids[row, mask]])
        assert len(set(ids[row, mask])) == mask.sum()


@pytest.mark.parametrize(("build", "options"), CASES)
def test_lists_equal_brute_force(build, options, small_graph, randomize_weights, score_all_triples):
    model = randomize_weights(build(small_graph, dim=6, **options))
    engine = InferenceEngine(model, small_graph, Calibration(), block_size=40)
    dense_scores, is_new = score_all_triples(model), build_candidate_mask(small_graph)
    anchors, slots, _ = build_both_queries(small_graph.test).T
    top_k = engine.predict_entities(anchors, slots, 45)
    assert_top_k(
        top_k,
        select_query_rows(dense_scores, anchors, slots),
        select_query_rows(is_new, anchors, slots),
    )
    heads, relations, tails = small_graph.test.T
    assert_top_k(
        engine.predict_relations(heads, tails, 6),
        dense_scores[heads, :, tails],
        is_new[heads, :, tails],
    )
    scores = engine.score_triples(heads, relations, tails)
    np.testing.assert_allclose(scores, dense_scores[heads, relations, tails], rtol=2e-4, atol=2e-4)
    vectors = np.asarray(model.get_embedding(model.lookup(np.arange(70, dtype=np.int32))))
    np.testing.assert_allclose(engine.scorer.embed_entities(heads), vectors[heads], atol=1e-5)
    unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert_top_k(
        engine.find_similar(heads, 70),
        unit_vectors[heads] @ unit_vectors.T,
        ~np.eye(70, dtype=bool)[heads],
    )


@pytest.mark.parametrize(
    ("block_size", "max_cached"), [(7, 0), (33, 10**6), (999, 0), (999, 10**6)]
)
def test_any_batch_with_any_options(
    block_size, max_cached, served_model, small_graph, score_all_triples, monkeypatch
):
    # As for a large table. The other tests multiply by the transposed copy.
    monkeypatch.setattr("tfkg.inference.model_scorer._MAX_TRANSPOSED_FLOATS", 0)
    engine = InferenceEngine(
        served_model, small_graph, Calibration(), block_size=block_size, max_cached=max_cached
    )
    engine.build_tables()
    dtypes = [tf.int32, tf.int32, tf.bool, tf.bool]
    search = tf.function(
        lambda a, s, keep_known, typed, k: engine.predict_entities(
            a, s, k, keep_known=keep_known, typed=typed
        ),
        input_signature=[*(tf.TensorSpec([None], d) for d in dtypes), tf.TensorSpec([], tf.int32)],
        autograph=False,
    )
    dense_scores, is_new, constraints = (
        score_all_triples(served_model),
        build_candidate_mask(small_graph),
        slot_constraints(small_graph),
    )
    is_member = constraints.members.toarray()[constraints.set_of_slot]
    assert 0 < is_member.mean() < 1

    @settings(derandomize=True, max_examples=20, deadline=None, database=None)
    @given(st.integers(0, 200), st.integers(1, 70), st.integers(1, 12), st.integers(0, 99))
    def check_batch(size, k, slot_count, seed):
        random = np.random.default_rng(seed)
        anchors, slots = (random.integers(n, size=size, dtype=np.int32) for n in (70, slot_count))
        keep_known, typed = random.random((2, size)) < 0.5
        is_candidate = (select_query_rows(is_new, anchors, slots) | keep_known[:, None]) & (
            is_member[slots] | ~typed[:, None]
        )
        assert_top_k(
            search(anchors, slots, keep_known, typed, k),
            select_query_rows(dense_scores, anchors, slots),
            is_candidate,
        )

    check_batch()


def test_list_positions_are_the_evaluators_ranks(served_model, small_graph):
    ranks = EntityRanker(served_model, small_graph)(small_graph.test)
    anchors, slots, answers = build_both_queries(small_graph.test).T
    engine, all_true = (
        InferenceEngine(served_model, small_graph, Calibration()),
        np.ones(len(slots), bool),
    )
    raw = engine.predict_entities(anchors, slots, 70, keep_known=all_true)
    np.testing.assert_array_equal(1 + np.argmax(raw.ids == answers[:, None], 1), ranks.raw.ravel())
    typed = engine.predict_entities(anchors, slots, 70, keep_known=all_true, typed=all_true)
    rows, positions = np.nonzero((typed.ids == answers[:, None]) & np.isfinite(typed.scores))
    assert len(rows) > 40
    np.testing.assert_array_equal(1 + positions, ranks.raw_tce.ravel()[rows])


@pytest.mark.parametrize("block_size", [40, 999])
def test_ties_are_ordered_by_id_for_every_k(block_size, small_graph):
    model = TransE(small_graph, dim=2, norm="squared_l2")
    model.entity_vectors.assign(np.random.default_rng(0).integers(2, size=(70, 2)))
    model.relation_vectors.assign(np.zeros((6, 2)))
    engine = InferenceEngine(model, small_graph, Calibration(), block_size=block_size)
    vectors = model.entity_vectors.numpy()
    expected = np.argsort(((vectors[5] - vectors) ** 2).sum(1), kind="stable")
    for k in (1, 2, 3, 20, 41, 70):
        top_k = engine.predict_entities(tf.constant([5]), tf.constant([1]), k, keep_known=[True])
        np.testing.assert_array_equal(top_k.ids[0], expected[:k])


def test_precomputing_a_table_takes_linear_time():
    start = time.process_time()
    table = precompute_table(lambda index: tf.fill([32_768], tf.cast(index, tf.float32)), 1000)
    # Copying the table for each row would move 130 GB.
    assert time.process_time() - start < 10
    np.testing.assert_array_equal(tf.convert_to_tensor(table)[:, -1], np.arange(1000))


def test_a_diverged_model_is_refused(small_graph):
    model = TransE(small_graph, dim=2)
    model.relation_vectors.assign(np.full((6, 2), np.nan))
    with pytest.raises(InputError, match="not finite"):
        InferenceEngine(model, small_graph, Calibration())


def test_another_graphs_model_is_refused(small_graph):
    with pytest.raises(InputError, match="other entities"):
        InferenceEngine(TransE(build_graph(train=[("a", "r", "b")])), small_graph, Calibration())
