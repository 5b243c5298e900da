"""The arguments of `compile` and `fit`, and Keras's callbacks, on `Batches`."""

import csv

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import callbacks

from tfkg.errors import InputError
from tfkg.models import TKRL, TransE
from tfkg.models.stand_ins import StandIns
from tfkg.training import Batches, MarginLoss, RowAdagrad, RowSGD, SoftmaxLoss
from tfkg.training.batch_layout import get_step
from tfkg.training.keep_best import DivergedError, KeepBest


@pytest.fixture(scope="module")
def batches(graph):
    batches = Batches(graph, batch_size=80, negatives=2)
    assert (batches.steps_per_epoch, batches.executions_per_epoch) == (4, 1)
    return batches


@pytest.fixture
def build_model(graph):
    def build(optimizer=None, model_class=TransE, **options):
        model = model_class(graph, dim=4)
        # An eager step is cheaper than its compilation.
        options = {"loss": MarginLoss(), "run_eagerly": True} | options
        model.compile(optimizer=optimizer or RowAdagrad(0.1), **options)
        return model

    return build


def train_model(model, batches, **options):
    model.fit(batches, **{"verbose": 0} | options)
    return model.entity_vectors.numpy()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": np.zeros(3)}, "`y`"),
        ({"batch_size": 8}, "Pass it to `Batches`"),
        ({"shuffle": False}, "`shuffle`"),
        ({"class_weight": {0: 1.0}}, "`class_weight`"),
        ({"sample_weight": np.ones(3)}, "`sample_weight`"),
        ({"validation_split": 0.1}, "validation_data=graph.valid"),
        ({"validation_steps": 1}, "`validation_steps`"),
        ({"validation_batch_size": 8}, "`validation_batch_size`"),
        ({"steps_per_epoch": 0}, "must be positive"),
        ({"validation_freq": 0}, "must be positive"),
        ({"validation_data": (np.zeros((2, 3), int), np.zeros(2))}, "without targets"),
        ({"validation_data": [["e0", "wrote", "e2"]]}, "array of ids"),
        ({"validation_data": np.zeros((0, 3), int)}, "n > 0"),
        ({"validation_data": [[0, 0, 0], [0, 5, 1]]}, r"5 relations. Received: \[0, 5, 1\]"),
        ({"validation_data": [[-1, 0, 0]]}, "80 entities"),
    ],
)
def test_an_unsupported_fit_argument_is_refused(build_model, batches, options, message):
    with pytest.raises(InputError, match=message):
        build_model().fit(batches, **options)


class CustomStepTransE(TransE):
    def train_step(self, data):
        return {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "mse"}, "requires a loss of `tfkg.training`"),
        ({"loss": keras.losses.Hinge()}, "requires a loss"),
        ({"loss": None}, "requires a loss"),
        ({"loss": MarginLoss(reduction="mean")}, "`reduction`"),
        ({"metrics": ["mae"]}, "metrics="),
        ({"weighted_metrics": ["mae"]}, "weighted_metrics="),
        ({"loss_weights": [2.0]}, "loss_weights="),
        ({"model_class": CustomStepTransE}, "CustomStepTransE.train_step"),
        ({"model_class": lambda *a, **k: TransE(*a, **k, dtype="mixed_float16")}, "float32"),
    ],
)
def test_an_unsupported_compile_argument_is_refused(build_model, batches, options, message):
    with pytest.raises(InputError, match=message):
        build_model(**options).fit(batches)


def test_add_loss_is_refused(build_model, batches):
    model = build_model()
    model.comparison.add_loss(tf.constant(1.0))
    with pytest.raises(InputError, match="compute_regularization_loss"):
        model.fit(batches, verbose=0)


def test_evaluate_takes_targets_or_names_the_ranking_function(build_model, batches, graph):
    model = build_model(loss="mse")
    for x in (graph.test, graph.test.tolist(), tf.constant(graph.test), graph, batches):
        with pytest.raises(InputError, match=r"tfkg\.evaluation\.evaluate"):
            model.evaluate(x)
    loss = model.evaluate(graph.test, np.zeros(len(graph.test)), verbose=0)
    assert loss == pytest.approx(np.mean(np.square(model(graph.test))), rel=1e-5)


def test_export_serves_scores_of_a_model_that_was_never_called(graph, tmp_path):
    model = TKRL(graph, dim=4)
    model.export(tmp_path, verbose=False)
    loaded = tf.saved_model.load(tmp_path)
    np.testing.assert_allclose(loaded.serve(graph.test), model(graph.test), rtol=1e-5)


def test_global_mixed_precision_changes_nothing(build_model, batches, graph):
    def train_and_score():
        model = build_model(model_class=TKRL)
        model.fit(batches, steps_per_epoch=1, verbose=0)
        return model(graph.test)

    expected = train_and_score()
    keras.config.set_dtype_policy("mixed_float16")
    try:
        np.testing.assert_array_equal(train_and_score(), expected)
    finally:
        keras.config.set_dtype_policy("float32")


def test_loss_scaling_cancels(build_model, batches):
    expected, *scaled = (
        train_model(build_model(optimizer), batches, steps_per_epoch=1)
        for optimizer in (
            RowSGD(0.01),
            keras.optimizers.SGD(0.01, loss_scale_factor=64),
            keras.optimizers.LossScaleOptimizer(RowSGD(0.01)),
        )
    )
    np.testing.assert_allclose(scaled, [expected, expected], atol=1e-6)


def test_a_weight_regularizer_adds_its_loss_and_gradient(build_model, batches):
    plain, regularized = build_model(RowSGD(0.01)), build_model(RowSGD(0.01), run_eagerly=False)
    initial = plain.entity_vectors.numpy()
    regularized.entity_vectors.regularizer = keras.regularizers.L2(5)
    expected, actual = (train_model(m, batches, steps_per_epoch=1) for m in (plain, regularized))
    np.testing.assert_allclose(actual, expected - 0.01 * 2 * 5 * initial, atol=1e-6)
    difference = regularized.history.history["loss"][0] - plain.history.history["loss"][0]
    assert difference * batches.examples / 4 == pytest.approx(5 * np.sum(initial**2), rel=1e-3)


def test_the_moving_average_becomes_the_final_weights(build_model, batches):
    model, weights = build_model(keras.optimizers.SGD(0.01, use_ema=True, ema_momentum=0.75)), []
    initial = model.entity_vectors.numpy()
    np.testing.assert_array_equal(train_model(model, batches, initial_epoch=1), initial)
    record = callbacks.LambdaCallback(
        on_epoch_end=lambda *_, **__: weights.append(model.entity_vectors.numpy())
    )
    actual = train_model(model, batches, epochs=2, steps_per_epoch=1, callbacks=record)
    np.testing.assert_allclose(actual, 0.75 * weights[0] + 0.25 * weights[1], atol=1e-6)


def test_steps_per_epoch_cuts_the_same_sequence_of_steps(build_model, batches):
    expected, model = train_model(build_model(), batches, epochs=3), build_model()
    model.fit(batches, steps_per_epoch=3, epochs=1, verbose=0)
    actual = train_model(model, batches, steps_per_epoch=3, initial_epoch=1, epochs=4)
    np.testing.assert_array_equal(actual, expected)


def test_backup_and_restore_resumes_at_its_epoch(build_model, batches, tmp_path):
    def interrupt(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    options = {"epochs": 3, "steps_per_epoch": 1}
    with pytest.raises(KeyboardInterrupt):
        interruption = callbacks.LambdaCallback(on_epoch_begin=interrupt)
        backup = callbacks.BackupAndRestore(str(tmp_path))
        train_model(build_model(), batches, callbacks=[backup, interruption], **options)
    model, best = build_model(), KeepBest()
    backup = callbacks.BackupAndRestore(str(tmp_path))
    actual = train_model(model, batches, callbacks=[best, backup], **options)
    assert model.history.epoch == [2]
    np.testing.assert_array_equal(actual, train_model(build_model(), batches, **options))
    assert model.fit(batches, steps_per_epoch=1, verbose=0).epoch == [0]


def test_validation_matches_brute_force_and_drives_callbacks(
    graph, batches, score_all_triples, tmp_path, capsys
):
    model = StandIns(TransE(graph, dim=4), graph, weight=5)
    model.compile(optimizer=RowAdagrad(0.1), loss=MarginLoss())
    best, steps = KeepBest(keep_last=True), []
    history = model.fit(
        batches,
        None,
        None,
        9,
        shuffle=True,
        validation_data=graph.test,
        validation_freq=[1, 2],
        callbacks=[
            best,
            callbacks.EarlyStopping(min_delta=100),
            callbacks.ReduceLROnPlateau(min_delta=100, patience=0, factor=0.5),
            callbacks.ModelCheckpoint(
                tmp_path / "{epoch}.weights.h5", save_weights_only=True, save_freq=8
            ),
            callbacks.CSVLogger(tmp_path / "log.csv"),
            callbacks.TensorBoard(tmp_path / "logs", histogram_freq=1, update_freq=1),
            callbacks.TerminateOnNaN(),
            callbacks.ProgbarLogger(),
            callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: steps.append(step)),
        ],
    ).history
    assert steps == [3, 3]
    assert float(model.optimizer.learning_rate) == pytest.approx(0.05)
    assert [path.name for path in tmp_path.glob("*.h5")] == ["2.weights.h5"]
    assert list(tmp_path.glob("logs/validation/events*"))
    rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert float(rows[1]["val_mrr"]) == history["val_mrr"][1] == best.standing.mrr
    stdout, stderr = capsys.readouterr()
    assert "Epoch 2/9" in stdout and "val_mrr" in stdout and "triples/s" not in stderr

    scores, ranks = score_all_triples(model), []
    filtered_scores = scores.copy()
    filtered_scores[tuple(graph.known.T)] = -np.inf
    for h, r, t in graph.test:
        for candidates in filtered_scores[h, r], filtered_scores[:, r, t]:
            ranks.append(1 + np.sum(candidates > scores[h, r, t]))
    assert history["val_mrr"][1] == pytest.approx(np.mean(1 / np.array(ranks)))

    test_batches = Batches(graph, triples=graph.test, batch_size=80, negatives=2)
    batch, total = get_step(next(test_batches.generate_epoch(0)), 0), 0.0
    for c, i in np.argwhere(batch.mask):
        h, r, t = batch.anchors[c, i], batch.slots[c] // 2, batch.answers[c, i]
        negatives = [scores[h, r, n] for n in batch.answer_negatives.chunk_ids[c] if n != t]
        negatives += [scores[n, r, t] for n in batch.anchor_negatives.chunk_ids[c] if n != h]
        total += np.maximum(1 - scores[h, r, t] + np.array(negatives), 0).sum()
    assert history["val_loss"][1] == pytest.approx(total / len(graph.test), rel=1e-4)


def test_verbose_2_prints_one_line_per_epoch(build_model, batches, capsys):
    build_model().fit(batches, steps_per_epoch=1, verbose=2)
    stdout, stderr = capsys.readouterr()
    assert (stdout.count("\n"), stdout.count("loss: "), stderr) == (1, 1, "")


@pytest.mark.parametrize(("factors", "kept_epoch"), [([1, 1e6, 1], 1), ([1e12, 1], 0)])
def test_a_finite_but_exploded_loss_is_divergence(build_model, batches, factors, kept_epoch):
    model, weights = build_model(RowSGD(0.0), loss=SoftmaxLoss()), []

    def scale_weights(epoch, logs):
        weights.append(model.entity_vectors.numpy())
        model.entity_vectors.assign(factors[epoch] * weights[-1])

    all_callbacks = [KeepBest(), callbacks.LambdaCallback(on_epoch_begin=scale_weights)]
    with pytest.raises(DivergedError, match=rf"epoch {kept_epoch + 1}: the loss \(\d"):
        train_model(model, batches, epochs=2, steps_per_epoch=1, callbacks=all_callbacks)
    np.testing.assert_array_equal(model.entity_vectors, weights[kept_epoch])
