"""The score layers against NumPy transcriptions of the papers' equations."""

import doctest

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tfkg import layers
from tfkg.layers import ConceptHyperplane, ModulusScore, TranslationScore, UnitBall

NORMS = ["l1", "l2", "squared_l2"]
quick_settings = settings(max_examples=15, deadline=None, derandomize=True)
shapes = st.tuples(st.integers(1, 3), st.integers(1, 4), st.integers(1, 5), st.integers(2, 9))


def sample_vectors(seed, *shapes):
    random = np.random.default_rng(seed)
    return [random.normal(size=shape).astype("float32") for shape in shapes]


def compute_energy(residual, norm, normal=None, balance=0.0):
    compute_norm = (lambda v: np.abs(v).sum(-1)) if norm == "l1" else (lambda v: (v**2).sum(-1))
    total = compute_norm(residual)
    if normal is not None:
        unit = normal / np.linalg.norm(normal, axis=-1, keepdims=True)
        total -= balance * compute_norm(residual - (unit * residual).sum(-1, keepdims=True) * unit)
    return np.sqrt(total) if norm == "l2" else total


@pytest.mark.parametrize("norm", NORMS)
@quick_settings
@given(shapes, st.integers(0, 99), st.booleans())
def test_translation_in_both_forms(norm, shape, seed, shared):
    chunks, m, n, dim = shape
    h, r, t = sample_vectors(
        seed, (chunks, m, dim), (chunks, 1, dim), (1 if shared else chunks, n, dim)
    )
    expected = -compute_energy((h + r)[:, :, None] - t[:, None], norm)
    layer = TranslationScore(norm=norm)
    np.testing.assert_allclose(layer.block(h + r, t), expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(layer(h[:, :, None], r[:, None], t[:, None]), expected, rtol=1e-4)


def test_large_l1_blocks_are_unrolled_to_the_same_scores():
    q, a, t, b = sample_vectors(0, *[(1, 64, 10)] * 2, *[(1, 1024, 10)] * 2)
    q[0, 1, 3] = t[0, 2, 9] = np.nan
    residual, normal = q[:, :, None] - t[:, None], a[:, :, None] - b[:, None]
    cases = [
        (TranslationScore(norm="l1"), q, t, compute_energy(residual, "l1")),
        (ConceptHyperplane(norm="l1"), (q, a), (t, b), compute_energy(residual, "l1", normal, 0.3)),
        (ModulusScore(), q, t, np.abs(residual[..., :5] + 1j * residual[..., 5:]).sum(-1)),
    ]
    for layer, queries, candidates, expected in cases:
        actual = tf.function(layer.block, jit_compile=True, autograph=False)(queries, candidates)
        np.testing.assert_allclose(actual, -expected, rtol=1e-3)


@pytest.mark.parametrize("composition", ["difference", "sum"])
@pytest.mark.parametrize("norm", NORMS)
@quick_settings
@given(shapes, st.integers(0, 99), st.sampled_from([0.0, 0.3, 0.9]))
def test_hyperplane_in_both_forms(norm, composition, shape, seed, balance):
    chunks, m, n, dim = shape
    q, a, t, b = sample_vectors(seed, *[(chunks, m, dim + 2)] * 2, *[(1, n, dim + 2)] * 2)
    normal = a[:, :, None] + (-1 if composition == "difference" else 1) * b[:, None]
    expected = -compute_energy(q[:, :, None] - t[:, None], norm, normal, balance)
    layer = ConceptHyperplane(balance=balance, norm=norm, composition=composition)
    np.testing.assert_allclose(layer.block((q, a), (t, b)), expected, rtol=1e-3, atol=1e-4)
    paired = layer(q[:, :, None], 0 * q[:, :, None], t[:, None], a[:, :, None], b[:, None])
    np.testing.assert_allclose(paired, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("gap", [0.0, 1e-7, 1e-4])
@pytest.mark.parametrize("length", [0.0, 1.0, 100.0])
def test_a_vanishing_normal_counts_as_zero(norm, gap, length):
    q, t, a, noise = (tf.constant(v) for v in sample_vectors(0, *[(1, 1, 16)] * 4))
    a = a * length
    b = a + gap * length * noise
    layer = ConceptHyperplane(balance=0.4, norm=norm)
    residual_energy = compute_energy((q - t).numpy(), norm).item()
    expected = -residual_energy * (0.6**0.5 if norm == "l2" else 0.6)
    for form in (layer.paired, layer.block):
        with tf.GradientTape() as tape:
            tape.watch([q, t, a, b])
            score = form((q, a), (t, b))
        assert score.numpy().item() == pytest.approx(expected, rel=1e-4)
        assert all(np.isfinite(g).all() for g in tape.gradient(score, [q, t, a, b]))


def test_coinciding_vectors_have_finite_gradients():
    q = tf.constant(sample_vectors(0, (1, 5, 32))[0])
    for form in (TranslationScore().paired, TranslationScore().block):
        with tf.GradientTape() as tape:
            tape.watch(q)
            scores = form(q, q)
        assert np.max(scores) == pytest.approx(0, abs=0.01)
        assert np.isfinite(tape.gradient(scores, q)).all()


def test_unit_ball_leaves_short_rows_exact():
    rows = np.float32([[0.3, 0.1], [3, 4]])
    clipped = np.asarray(UnitBall()(rows))
    assert (clipped[0] == rows[0]).all()
    np.testing.assert_allclose(clipped[1], [0.6, 0.8], rtol=1e-6)


def test_layers_train_and_reload_in_a_users_own_model(tmp_path):
    ids, sets = keras.Input((3,), dtype="int32"), keras.Input((), dtype="int32")
    rows = keras.layers.Embedding(9, 4)(ids)
    projected = layers.HierarchyEncoder(dim=4, parents=[[], [0]], type_sets=[[1], []])(rows, sets)
    h, r, t = (projected[:, i] for i in range(3))
    score = TranslationScore(norm="l1")(h, r, t) + ConceptHyperplane()(
        h, r, t, rows[:, 0], rows[:, 2]
    )
    model = keras.Model([ids, sets], score)
    inputs = [np.arange(9).reshape(3, 3), np.array([0, 1, 0])]
    model.compile(optimizer=keras.optimizers.Adam(0.05), loss="mse")
    losses = model.fit(inputs, -np.ones(3), epochs=10, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    model.save(tmp_path / "own.keras")
    np.testing.assert_array_equal(
        keras.saving.load_model(tmp_path / "own.keras")(inputs), model(inputs)
    )


@pytest.mark.parametrize(
    "module",
    ["dot_score", "modulus_score", "translation_score", "concept_hyperplane", "hierarchy_encoder"],
)
def test_docstring_examples(module):
    result = doctest.testmod(getattr(layers, module), extraglobs={"np": np})
    assert result.attempted
    assert not result.failed


def test_errors_name_the_argument_and_the_value():
    with pytest.raises(ValueError, match=r"`norm` must be one of .* 'l3'"):
        TranslationScore(norm="l3")
    with pytest.raises(ValueError, match=r"`balance`.*1\.5"):
        ConceptHyperplane(balance=1.5)
