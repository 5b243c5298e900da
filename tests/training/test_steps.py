"""Losses, optimizers and whole steps against NumPy."""

from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_expit, log_softmax, softmax

from tfkg.errors import InputError
from tfkg.graph import build_graph
from tfkg.layers import UnitBall
from tfkg.models import TKRL, TransE
from tfkg.training import Batches, MarginLoss, RowAdagrad, RowSGD, SelfAdversarialLoss, SoftmaxLoss
from tfkg.training.batch_layout import get_step, map_arrays
from tfkg.training.keep_best import DivergedError, KeepBest
from tfkg.training.losses import MASKED_SCORE


def compute_adversarial_loss(p, n):
    return -log_expit(3 + 2 * p) - softmax(n) @ log_expit(-3 - 2 * n)


@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        (MarginLoss(margin=0.5), lambda p, n: np.maximum(0.5 - p + n, 0).sum()),
        (SoftmaxLoss(scale=2), lambda p, n: -log_softmax(2 * np.append(p, n))[0]),
        (SelfAdversarialLoss(margin=3, scale=2, temperature=0.5), compute_adversarial_loss),
    ],
)
def test_losses_match_their_formulas(loss, formula):
    positive, negatives = np.float32([[-1.0]]), np.float32([[-0.5, -1.2, -4.0, MASKED_SCORE]])
    loss = keras.losses.deserialize(keras.losses.serialize(loss))
    assert float(loss(positive, negatives)) == pytest.approx(formula(-1.0, negatives[0, :3]), 1e-5)


@pytest.mark.parametrize("rows", [6, 500], ids=["small table", "large table"])
@pytest.mark.parametrize("optimizer_class", [RowSGD, RowAdagrad, partial(RowAdagrad, memory=0.5)])
def test_repeated_rows_are_summed_first(optimizer_class, rows):
    rng = np.random.default_rng(0)
    expected = rng.normal(0, 0.1, (rows, 3))
    optimizer = optimizer_class(0.9)
    table = keras.layers.Layer().add_weight(shape=(rows, 3), constraint=UnitBall())
    table.assign(expected)
    optimizer.build([table])
    totals = np.zeros(rows)
    for ids in ([1, 4, 1, 1], [4, 0, 0, 5], [1, 2, 2, 3]):
        values = rng.normal(size=(4, 3)).astype("float32")
        optimizer.update_rows(
            [tf.IndexedSlices(tf.constant(values), tf.constant(ids))], [table], 0.9
        )
        step = np.zeros((rows, 3))
        np.add.at(step, ids, values)
        totals[np.unique(ids)] *= getattr(optimizer, "memory", 1)
        totals += (step**2).mean(axis=1)
        expected -= 0.9 * (
            step if optimizer_class is RowSGD else step / np.sqrt(totals + 1e-3)[:, None]
        )
        expected /= np.maximum(np.linalg.norm(expected, axis=1, keepdims=True), 1)
    np.testing.assert_allclose(table.numpy(), expected, atol=1e-5)


def test_margin_sgd_step_matches_numpy(graph):
    """One step of TransE in L1 with Eq. 8 and 9, looping over the triples."""
    model = TransE(graph, dim=5, norm="l1", unit_ball=True, initial_scale=0.95)
    tables = [
        table.numpy().astype(float) for table in (model.entity_vectors, model.relation_vectors)
    ]
    (e, r), (de, dr) = tables, [np.zeros_like(table) for table in tables]
    batches = Batches(graph, sampling="bern", negatives=1, relation_negatives=1)
    batch = get_step(next(batches.generate_epoch(0)), 0)

    def compute_residual(anchor, slot, answer):
        return e[anchor] + (1 if slot % 2 else -1) * r[slot // 2] - e[answer]

    total = 0.0
    for c, i in np.argwhere(batch.mask):
        positive = anchor, slot, answer = batch.anchors[c, i], batch.slots[c], batch.answers[c, i]
        for is_unmasked, negative in (
            (
                batch.answer_negatives.mask[c, i, 0],
                (anchor, slot, batch.answer_negatives.triple_ids[c, i, 0]),
            ),
            (
                batch.relation_negatives.mask[c, i, 0],
                (anchor, batch.relation_negatives.chunk_slots[c, 0], answer),
            ),
        ):
            hinge = (
                1
                + np.abs(compute_residual(*positive)).sum()
                - np.abs(compute_residual(*negative)).sum()
            )
            if is_unmasked and hinge > 0:
                total += hinge
                for sign, (a, triple_slot, b) in ((1, positive), (-1, negative)):
                    gradient = sign * np.sign(compute_residual(a, triple_slot, b))
                    de[a] += gradient
                    de[b] -= gradient
                    dr[triple_slot // 2] += gradient * (1 if triple_slot % 2 else -1)

    model.compile(optimizer=RowSGD(0.01), loss=MarginLoss())
    loss = model.fit(batches, verbose=0).history["loss"][0]
    assert loss == pytest.approx(total / len(graph.train), rel=1e-5)
    for table, stepped in zip(model.weights, (e - 0.01 * de, r - 0.01 * dr), strict=True):
        clipped = stepped / np.maximum(np.linalg.norm(stepped, axis=1, keepdims=True), 1)
        np.testing.assert_allclose(table.numpy(), clipped, atol=1e-5)


def test_shared_negative_loss_matches_numpy(graph, randomize_weights, score_all_triples):
    model, batches = (
        randomize_weights(TKRL(graph, dim=4)),
        Batches(graph, negatives=7, own_anchor=True),
    )
    model.compile(loss=SoftmaxLoss(scale=1))
    batch = get_step(next(batches.generate_epoch(0)), 0)
    scores, total = score_all_triples(model), 0.0
    for c, i in np.argwhere(batch.mask):
        h, r, t = batch.anchors[c, i], batch.slots[c] // 2, batch.answers[c, i]
        tails = [t, h, *(n for n in batch.answer_negatives.chunk_ids[c] if n != t)]
        heads = [h, t, *(n for n in batch.anchor_negatives.chunk_ids[c] if n != h)]
        total -= log_softmax(scores[h, r, tails])[0] + log_softmax(scores[heads, r, t])[0]
    batch = map_arrays(lambda array, _: tf.constant(array), batch)
    assert float(batches.compute_loss(model, batch)) == pytest.approx(total, rel=1e-4)


def train_model(graph, optimizer, *callbacks, epochs=3, model_class=TransE, **options):
    model = model_class(graph, dim=4, **options)
    model.compile(optimizer=optimizer, loss=SoftmaxLoss())
    model.fit(Batches(graph, batch_size=100), epochs=epochs, callbacks=callbacks, verbose=0)
    return model


def test_keras_optimizer_gives_the_same_weights(graph):
    row_model, keras_model = (
        train_model(graph, optimizer_class(0.001), model_class=TKRL, unit_ball=True)
        for optimizer_class in (RowSGD, keras.optimizers.SGD)
    )
    for actual, expected in zip(row_model.get_weights(), keras_model.get_weights(), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_reloaded_compiled_model_continues_training_identically(graph, tmp_path):
    model = train_model(
        graph, RowAdagrad(keras.optimizers.schedules.CosineDecay(0.1, 40)), model_class=TKRL
    )
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for each in (model, loaded):
        each.fit(Batches(graph, batch_size=100), initial_epoch=3, epochs=4, verbose=0)
    np.testing.assert_array_equal(loaded.entity_vectors, model.entity_vectors)


def test_builtin_fit_accepts_targets_and_a_row_optimizer(graph):
    model = TransE(graph, dim=4)
    model.compile(optimizer=RowAdagrad(0.1), loss="mse")
    losses = model.fit(graph.train, -np.ones(len(graph.train)), epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    with pytest.raises(InputError, match="Batches"):
        model.fit(graph.train)


def test_five_triples_with_a_batch_of_4800():
    graph = build_graph(train=[(a, "next", b) for a, b in zip("abcde", "bcdef", strict=True)])
    model = TKRL(graph, dim=8)
    model.compile(optimizer=RowAdagrad(0.1), loss=SoftmaxLoss())
    losses = model.fit(Batches(graph, batch_size=4800), epochs=50, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize(("keep_last", "epoch_count", "kept_epoch"), [(False, 4, 2), (True, 6, 6)])
def test_early_stopping_keeps_the_best_weights(graph, keep_last, epoch_count, kept_epoch):
    mrrs, epoch_weights = iter([0.1, 0.3, 0.2, 0.25, 0.9, 0.1]), []
    record = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_, **__: epoch_weights.append(best.model.get_weights())
    )
    best = KeepBest(lambda: next(mrrs), patience=2, keep_last=keep_last)
    model = train_model(graph, RowAdagrad(), record, best, epochs=6)
    assert (len(epoch_weights), best.standing.epoch) == (epoch_count, kept_epoch)
    np.testing.assert_array_equal(model.get_weights()[0], epoch_weights[kept_epoch - 1][0])
    assert not np.array_equal(epoch_weights[1][0], epoch_weights[3][0])


def test_nan_stops_training_and_restores_finite_weights(graph):
    best, reference_model = KeepBest(), train_model(graph, RowSGD(0.001), epochs=2)
    divergent_schedule = keras.callbacks.LearningRateScheduler(
        lambda epoch: 0.001 if epoch < 2 else 1e38
    )
    with pytest.raises(DivergedError, match="in epoch 3"):
        train_model(graph, RowSGD(0.001), divergent_schedule, best, epochs=9)
    np.testing.assert_array_equal(best.model.entity_vectors, reference_model.entity_vectors)


def test_an_error_does_not_share_the_progress_bars_line(graph, capsys):
    model = TransE(graph, dim=4)
    model.compile(optimizer=RowSGD(1e38), loss=SoftmaxLoss())
    with pytest.raises(DivergedError) as _traceback_reference:
        model.fit(Batches(graph, batch_size=100), epochs=3, callbacks=[KeepBest()])
    stderr = capsys.readouterr().err
    assert "triples/s" in stderr
    assert stderr.endswith("\n")
