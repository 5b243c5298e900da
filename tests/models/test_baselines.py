"""The baselines of the papers' tables, against NumPy transcriptions of their equations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, softmax

from tfkg import models
from tfkg.config import Recipe
from tfkg.errors import InputError
from tfkg.graph import build_graph, extend_graph
from tfkg.layers.l1_ball import UnitL1Ball
from tfkg.training import Batches, MarginLoss, RowAdagrad, RowSGD, SoftmaxLoss
from tfkg.training.batch_layout import get_step
from tfkg.training.description_batches import DescriptionBatches
from tfkg.training.fold_in import fold_in

TEXTS = {
    "a": "The red fox and the red hen jump over red barns, barns, fences, rivers, hills and dogs",
    "b": "A lazy dog",
    "c": "Rivers cross hills, fences cross fields",
    "d": "and the",
}
# The words that remain of each text, in order. The entity "hen" has none, and goes by its name.
WORDS = {
    "a": "red fox red hen jump red barns barns fences rivers hills dogs",
    "b": "lazy dog",
    "c": "rivers cross hills fences cross fields",
    "d": "",
    "hen": "hen",
}
TRIPLES = [("a", "r", "b"), ("b", "s", "c"), ("c", "r", "hen"), ("d", "s", "a")]


@pytest.fixture(scope="module")
def graph():
    return build_graph(train=TRIPLES, descriptions=TEXTS)


@pytest.fixture
def build_model(graph, randomize_weights):
    def build_random_model(model_class, **options):
        model = randomize_weights(model_class(graph, dim=6, **options))
        model.refresh_caches()
        return model

    return build_random_model


def check_scores(model, graph, formula):
    expected = [formula(*triple) for triple in graph.train]
    np.testing.assert_allclose(model(graph.train), expected, rtol=1e-4, atol=1e-5)


def get_word_vectors(model, words):
    table, vocabulary = model.get_labeled_tables()[-1]
    return table.numpy()[vocabulary.get_ids(words)]


def get_words(graph, entity):
    return WORDS[graph.entities.labels[entity].as_py()].split()


def test_se(graph, build_model):
    model = build_model(models.SE, norm="l1", matrix_scale=1)
    e = model.entity_vectors.numpy()
    left, right = (
        np.eye(6) + each.numpy()
        for each in (model.relation_head_offsets, model.relation_tail_offsets)
    )
    check_scores(model, graph, lambda h, r, t: -abs(left[r] @ e[h] - right[r] @ e[t]).sum())


def test_sme_linear(graph, build_model):
    model = build_model(models.SMELinear, matrix_scale=0.5)
    e, v = model.entity_vectors.numpy(), model.relation_vectors.numpy()
    (A, C), (B, D), (b, c) = (
        each.numpy() / 2
        for each in (model.matrices_of_entities, model.matrices_of_relations, model.biases)
    )
    check_scores(
        model, graph, lambda h, r, t: (A @ e[h] + B @ v[r] + b) @ (C @ e[t] + D @ v[r] + c)
    )


def test_sme_bilinear(graph, build_model):
    model = build_model(models.SMEBilinear, matrix_scale=0.5)
    e, v = model.entity_vectors.numpy(), model.relation_vectors.numpy()
    (W, V), (b, c) = model.tensors.numpy() / 2, model.biases.numpy() / 2
    check_scores(model, graph, lambda h, r, t: (W @ v[r] @ e[h] + b) @ (V @ v[r] @ e[t] + c))


def test_lfm(graph, build_model):
    model = build_model(models.LFM, factor_count=7)
    e, alpha = model.entity_vectors.numpy(), model.relation_coefficients.numpy()
    factors = list(
        map(np.outer, model.left_factors.numpy(), model.right_factors.numpy(), strict=True)
    )
    (y, z_prime), (y_prime, z) = model.left_biases.numpy(), model.right_biases.numpy()

    def compute_logit(h, r, t):
        R = np.tensordot(alpha[r], factors, 1)
        return y @ R @ y_prime + e[h] @ R @ z + z_prime @ R @ e[t] + e[h] @ R @ e[t]

    check_scores(model, graph, compute_logit)


def test_the_l1_projection_is_a_soft_threshold():
    rows = np.random.default_rng(0).normal(size=(20, 7)) * np.logspace(-2, 1, 20)[:, None]

    def project_row(row):
        def shrink_row(threshold):
            return np.sign(row) * np.maximum(abs(row) - threshold, 0)

        if abs(row).sum() <= 1:
            return row
        return shrink_row(brentq(lambda threshold: abs(shrink_row(threshold)).sum() - 1, 0, 100))

    actual = UnitL1Ball()(rows.astype(np.float32))
    np.testing.assert_allclose(actual, list(map(project_row, rows)), atol=1e-5)


def encode_with_cnn(model, words):
    if not words:
        return np.zeros(model.dim)
    vectors = np.vstack([get_word_vectors(model, words), np.zeros(model.dim)])
    first, second = (weight.numpy() for weight in model.encoder.weights)
    features = [np.append(vectors[i], vectors[i + 1]) @ first for i in range(len(words))]
    pooled = [np.tanh(np.max(features[i : i + 4], axis=0)) for i in range(0, len(words), 4)]
    return np.tanh(np.mean([vector @ second for vector in pooled], axis=0))


def test_dkrl_alone_and_with_transe(graph, build_model):
    model, transe = (
        build_model(models.DKRL, norm="l1", description_length=10),
        build_model(models.TransE),
    )
    d = [encode_with_cnn(model, get_words(graph, entity)[:10]) for entity in range(5)]
    v, s, w = (x.numpy() for x in (model.relation_vectors, *transe.weights))

    def score_descriptions(h, r, t):
        return -abs(d[h] + v[r] - d[t]).sum()

    check_scores(model, graph, score_descriptions)
    check_scores(
        models.DKRLWithTransE(graph, parts=[transe, model]),
        graph,
        lambda h, r, t: score_descriptions(h, r, t) / 4 - 0.75 * np.linalg.norm(s[h] + w[r] - s[t]),
    )


def test_dkrl_sums_the_best_keywords(graph, build_model):
    model = build_model(models.BagOfWordsDKRL, description_length=2)
    keywords = [["red", "barns"], ["lazy", "dog"], ["cross", "fields"], [], ["hen"]]
    d = [get_word_vectors(model, words).sum(axis=0) for words in keywords]
    v = model.relation_vectors.numpy()
    check_scores(model, graph, lambda h, r, t: -np.linalg.norm(d[h] + v[r] - d[t]))


def test_dkrl_trains_on_four_hinges(graph, build_model):
    model = build_model(models.DKRL, norm="l1")
    model.compile(optimizer=RowSGD(), loss=MarginLoss(margin=2))
    batches = Batches(graph, sampling="bern", negatives=1, relation_negatives=1, filter_known=False)
    batch = get_step(next(batches.generate_epoch(0)), 0)
    s, v = model.entity_vectors.numpy(), model.relation_vectors.numpy()
    d = [encode_with_cnn(model, get_words(graph, entity)) for entity in range(5)]
    expected = 0
    for chunk, index in np.argwhere(batch.mask):
        anchor, answer, slot = (
            batch.anchors[chunk, index],
            batch.answers[chunk, index],
            batch.slots[chunk],
        )
        negative = batch.answer_negatives.triple_ids[chunk, index, 0]
        queries = [(slot, answer), (batch.relation_negatives.chunk_slots[chunk, 0], answer)]
        queries += [(slot, negative)] * int(negative != answer)
        for weight, heads, tails in (1, s, s), (1, d, d), (0.4, s, d), (0.4, d, s):
            energies = []
            for each_slot, target in queries:
                h, t = (anchor, target) if each_slot % 2 else (target, anchor)
                energies.append(abs(heads[h] + v[each_slot // 2] - tails[t]).sum())
            expected += weight * np.maximum(2 + energies[0] - np.array(energies[1:]), 0).sum()
    assert float(batches.compute_loss(model, batch)) == pytest.approx(expected, rel=1e-4)


def test_a_step_encodes_each_distinct_entity_once(build_model, monkeypatch):
    model, encoded_counts = build_model(models.DKRL), []
    encode_words = model.encoder.call

    def count_and_encode(words, is_word):
        encoded_counts.append(int(np.any(is_word, axis=1).sum()))
        return encode_words(words, is_word)

    monkeypatch.setattr(model.encoder, "call", count_and_encode)
    ids = np.array([4, 1, 4, 1], np.int32)
    for weight_and_view in model.build_loss_terms(ids):
        _, encodings = weight_and_view[1].lookup(ids.reshape(2, 2))
        np.testing.assert_allclose(encodings, model.lookup(ids.reshape(2, 2)), atol=1e-6)
    assert encoded_counts == [2]


def run_lstm(layer, vectors):
    kernel, recurrent_kernel, bias = (weight.numpy() for weight in layer.weights)
    state, cell, states = np.zeros(layer.units), 0, []
    for vector in vectors:
        i, f, c, o = np.split(vector @ kernel + state @ recurrent_kernel + bias, 4)
        cell = expit(f) * cell + expit(i) * np.tanh(c)
        state = expit(o) * np.tanh(cell)
        states.append(state)
    return np.array(states)


def test_jointly(graph, build_model):
    model = build_model(models.Jointly, norm="l1")
    encoder, gates = model.encoder, expit(model.entity_gates.numpy())
    s, relations = model.entity_vectors.numpy(), model.relation_vectors.numpy()
    layers = encoder.key_layer, encoder.query_layer, encoder.logit_layer
    W, U, b, v = (weight.numpy() for layer in layers for weight in layer.weights)

    def embed_entity(entity, r):
        x, d = get_word_vectors(model, get_words(graph, entity)), 0
        if len(x):
            z = np.hstack(
                [run_lstm(encoder.forward_lstm, x), run_lstm(encoder.backward_lstm, x[::-1])[::-1]]
            )
            d = softmax(np.tanh(z @ W + relations[r] @ U + b) @ v[:, 0]) @ z
        return gates[entity] * s[entity] + (1 - gates[entity]) * d

    check_scores(
        model,
        graph,
        lambda h, r, t: -abs(embed_entity(h, r) + relations[r] - embed_entity(t, r)).sum(),
    )


def test_dkrl_encodes_a_new_entity_from_its_description(graph, build_model):
    model = build_model(models.DKRL)
    extended_graph = extend_graph(graph, descriptions={"new": "A lazy unseen fox"})
    extended_model = fold_in(model, extended_graph, loss=SoftmaxLoss())
    expected = encode_with_cnn(model, ["lazy", "fox"])
    np.testing.assert_allclose(extended_model.lookup(np.array([5]))[0], expected, atol=1e-5)


def test_a_text_model_refuses_what_it_cannot_train_on(graph):
    with pytest.raises(InputError, match="needs descriptions"):
        models.DKRL(replace(graph, descriptions=None))
    with pytest.raises(InputError, match="stand_ins does not apply"):
        Recipe(model="dkrl_transe", stand_ins=1.0)
    with pytest.raises(InputError, match="even dim"):
        Recipe(model="jointly", dim=5)


@pytest.mark.parametrize("model_class", [models.DKRL, models.Jointly])
def test_regression_moves_encodings_to_the_fixed_structure_vectors(graph, model_class):
    model = model_class(graph, dim=8, initial_scale=0.5)
    entities, vectors = graph.entities.get_ids(["a", "b", "c"]), model.entity_vectors.numpy()
    model.compile(optimizer=RowAdagrad(0.1, epsilon=1e-8), loss=MarginLoss())
    model.fit(DescriptionBatches(graph), epochs=60, verbose=0)
    np.testing.assert_array_equal(model.entity_vectors, vectors)
    encodings = model.embed_descriptions(entities, np.zeros(3, np.int32))
    assert (
        np.square(encodings - vectors[entities]).sum() < 0.05 * np.square(vectors[entities]).sum()
    )
