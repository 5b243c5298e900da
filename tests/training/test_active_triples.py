from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tfkg.models import KEC, TKRL, TransE
from tfkg.training import Batches, MarginLoss, RowAdagrad, RowSGD
from tfkg.training.active_triples import compact_batch
from tfkg.training.batch_layout import map_arrays
from tfkg.training.objective import compute_triple_losses
from tfkg.training.triple_batch import EntityNegatives, TripleBatch, WordCounts


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 6), st.integers(1, 40), st.floats(0, 0.3), st.integers(0, 99))
def test_compaction_keeps_active_triples_or_reports_overflow(chunk_count, size, fraction, seed):
    is_active = np.random.default_rng(seed).random((chunk_count, size)) < fraction
    indices = np.arange(chunk_count * size).reshape(chunk_count, size)
    batch = TripleBatch(
        slots=np.arange(chunk_count),
        anchors=indices,
        answers=indices,
        mask=np.ones_like(is_active),
        noise=np.arange(3),
        answer_negatives=EntityNegatives(triple_ids=indices[..., None] + 1),
        word_counts=WordCounts(indices, indices, indices),
    )
    compacted, is_complete = compact_batch(batch, tf.constant(is_active), 1 / 8)
    compacted = map_arrays(lambda array, _: np.asarray(array), compacted)
    mask, anchors = compacted.mask, compacted.anchors
    required_chunks = np.ceil(is_active.sum(axis=1) / mask.shape[1]).sum()
    assert bool(is_complete) == (required_chunks <= chunk_count)
    np.testing.assert_array_equal(compacted.noise, batch.noise)
    np.testing.assert_array_equal(compacted.word_counts.words, indices)
    if is_complete:
        np.testing.assert_array_equal(anchors[mask], indices[is_active])
        np.testing.assert_array_equal(compacted.answer_negatives.triple_ids[..., 0], anchors + 1)
        assert (anchors // size == compacted.slots[:, None])[mask].all()


@pytest.mark.parametrize(
    ("build_model", "optimizer", "options"),
    [
        (partial(TransE, norm="l1"), partial(RowSGD, 0.005), {"negatives": 1, "own_anchor": True}),
        (partial(TKRL, length_penalty=1), RowAdagrad, {"negatives": 1, "relation_negatives": 1}),
        (KEC, partial(RowSGD, 0.01), {"negatives": 2, "relation_negatives": 2}),
    ],
)
def test_compaction_does_not_change_the_update(graph, build_model, optimizer, options):
    batches = Batches(graph, sampling="bern", batch_size=100, **options)
    model = build_model(graph, dim=16)
    model.compile(optimizer=optimizer(), loss=MarginLoss(margin=0.1))
    model.fit(batches, epochs=150, verbose=0)
    trained_weights = model.get_weights()
    batch = map_arrays(lambda array, _: tf.constant(array[0]), next(batches.generate_epoch(0)))
    assert compact_batch(batch, compute_triple_losses(model, batch, 1.0) > 0, 1 / 8)[1]

    def train_one_epoch():
        model.set_weights(trained_weights)
        model.compile(optimizer=optimizer(), loss=MarginLoss(margin=0.1))
        return model.fit(batches, verbose=0).history["loss"][0], model.get_weights()

    loss, actual_weights = train_one_epoch()
    batches.get_step_wrapper = lambda model: None
    expected_loss, expected_weights = train_one_epoch()
    assert 0 < loss == pytest.approx(expected_loss, rel=1e-4)
    for actual, expected in zip(actual_weights, expected_weights, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
