"""The full and sampled softmax, N3 and feature embeddings, against NumPy."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax

from tfkg.errors import InputError
from tfkg.evaluation import evaluate
from tfkg.graph import build_graph
from tfkg.graph.index import SparseLookup
from tfkg.graph.slots import count_answers, count_degrees
from tfkg.models import KEC, ComplEx, TypedComplEx
from tfkg.models.stand_ins import StandIns
from tfkg.training import Batches, RowAdagrad, SoftmaxLoss
from tfkg.training.batch_layout import get_step, map_arrays


def get_first_step(batches, epoch=0):
    return get_step(next(batches.generate_epoch(epoch)), 0)


def compute_loss(model, batches, step):
    return float(batches.compute_loss(model, map_arrays(lambda array, _: tf.constant(array), step)))


def test_full_softmax_with_relations_and_n3_matches_numpy(
    graph, randomize_weights, score_all_triples
):
    model = randomize_weights(ComplEx(graph, dim=4, n3=0.3))
    model.compile(loss=SoftmaxLoss(scale=1))
    batches = Batches(graph, sampling="all", relation_negatives=99, relation_weight=0.5)
    scores, total = score_all_triples(model), 0.0
    e, w = (np.abs(v[:, :2] + 1j * v[:, 2:]) ** 3 for v in model.get_weights())
    for h, r, t in graph.train:
        total -= log_softmax(scores[h, r])[t] + log_softmax(scores[:, r, t])[h]
        total += 2 * 0.3 * np.sum(e[h] + w[r] + e[t]) - 0.5 * log_softmax(scores[h, :, t])[r]
    assert compute_loss(model, batches, get_first_step(batches)) == pytest.approx(total, rel=1e-4)


def test_sampled_softmax_matches_numpy(graph, randomize_weights, score_all_triples):
    model = randomize_weights(TypedComplEx(graph, dim=4))
    model.compile(loss=SoftmaxLoss(scale=2))
    batches = Batches(graph, sampling="pooled", negatives=9)
    batch, scores, total = get_first_step(batches), score_all_triples(model), 0.0
    for c, i in np.argwhere(batch.mask):
        h, r, t, mask = batch.anchors[c, i], batch.slots[c] // 2, batch.answers[c, i], batch.mask[c]
        for negatives, row, answer, targets in (
            (batch.answer_negatives, scores[h, r], t, batch.answers),
            (batch.anchor_negatives, scores[:, r, t], h, batch.anchors),
        ):
            ids = np.append(batch.step_entities, targets[c, mask])
            in_batch_weights = negatives.in_batch_log_q_correction[c, mask]
            weights = np.append(negatives.log_q_correction[c], in_batch_weights)
            total -= log_softmax([2 * row[answer], *(2 * row[ids] + weights)[ids != answer]])[0]
    assert compute_loss(model, batches, batch) == pytest.approx(total, rel=1e-4)


def test_log_q_correction_is_unbiased(graph):
    batches, weighted_counts, chunk_count = (
        Batches(graph, sampling="pooled", negatives=20),
        np.zeros(80),
        0,
    )
    for epoch in range(400):
        batch = get_first_step(batches, epoch)
        for c in np.flatnonzero(batch.mask.any(axis=1)):
            weights = np.exp(batch.answer_negatives.in_batch_log_q_correction[c]) * batch.mask[c]
            np.add.at(weighted_counts, batch.answers[c], weights)
            np.add.at(
                weighted_counts,
                batch.step_entities,
                np.exp(batch.answer_negatives.log_q_correction[c]),
            )
            chunk_count += 1
    np.testing.assert_allclose(weighted_counts / chunk_count, 1, atol=0.3)
    assert weighted_counts.mean() / chunk_count == pytest.approx(1, abs=0.02)


def test_sparse_lookup_matches_dense_matrix(graph):
    counts = count_answers(graph.train, 5, 80)
    np.testing.assert_array_equal(SparseLookup(counts)(*np.indices(counts.shape)), counts.toarray())


def test_batch_negatives_reject_unsupported_options(graph):
    with pytest.raises(InputError, match="stc"):
        Batches(graph, sampling="pooled", stc=10)


@pytest.mark.parametrize("model_class", [ComplEx, TypedComplEx, KEC])
def test_merged_embeddings_preserve_scores(model_class, graph, randomize_weights):
    wrapper = randomize_weights(StandIns(model_class(graph, dim=4), graph, weight=2))
    expected = wrapper(graph.train)
    assert not np.allclose(wrapper.model(graph.train), expected, atol=0.01)
    np.testing.assert_allclose(wrapper.settle()(graph.train), expected, rtol=1e-4, atol=1e-5)


def test_id_dropout_follows_degree_and_is_rescaled(graph, randomize_weights):
    wrapper, ids = (
        randomize_weights(StandIns(ComplEx(graph, dim=2), graph, weight=3)),
        np.arange(80),
    )
    rows = [wrapper.lookup_in_training(ids, np.float32([u])) for u in np.arange(0.005, 1, 0.01)]
    np.testing.assert_allclose(np.mean(rows, axis=0), wrapper.lookup(ids), atol=0.01)
    degree, id_embeddings = (
        count_degrees(graph.train, 80)[:, None],
        wrapper.model.entity_vectors.numpy(),
    )
    expected = rows[-1] + id_embeddings * degree / (degree + 3)
    np.testing.assert_allclose(wrapper.lookup(ids), expected, atol=1e-5)


@pytest.mark.parametrize("side_table", ["entity_types", "concepts"])
def test_features_predict_for_entities_without_triples(side_table):
    """Each of 200 entities has a tail that its type determines. Only 150 occur in training."""
    triples = [(f"thing{i}", "lives_in", f"home{i % 10}") for i in range(200)]
    pairs = [(f"thing{i}", f"kind{i % 10}") for i in range(200)]
    rows = pairs if side_table == "entity_types" else [pair[::-1] for pair in pairs]
    graph = build_graph(train=triples[:150], test=triples[150:], **{side_table: rows})
    featureless_graph = build_graph(train=triples[:150], test=triples[150:])

    def compute_hits_at_1(graph):
        wrapper = StandIns(ComplEx(graph, dim=16), graph, weight=1)
        wrapper.compile(optimizer=RowAdagrad(0.3, epsilon=1e-6), loss=SoftmaxLoss(scale=1))
        wrapper.fit(Batches(graph, sampling="all", batch_size=50), epochs=40, verbose=0)
        return evaluate(wrapper.settle(), graph)["tail"]["filtered"]["hits@1"]

    assert compute_hits_at_1(featureless_graph) < 0.3 < 0.9 < compute_hits_at_1(graph)
