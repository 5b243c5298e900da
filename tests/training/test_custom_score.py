"""A model that overrides `score` is trained on the scores that `model(triples)` returns."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax

from tfkg.models import KEC, TransE
from tfkg.models.stand_ins import StandIns
from tfkg.training import Batches, RowAdagrad, SoftmaxLoss
from tfkg.training.batch_layout import get_step, map_arrays


class BiasedTransE(TransE):
    """Adds a term for the tail only, so that a head query gives a different score."""

    def __init__(self, graph, **kwargs):
        super().__init__(graph, **kwargs)
        self.bias = self.add_weight(name="bias", shape=(self.dim,), initializer="zeros")

    def score(self, anchors, slots, answers):
        return super().score(anchors, slots, answers) + tf.reduce_sum(answers * self.bias, -1)


class NegatedKEC(KEC):
    def score(self, anchors, slots, answers):
        return -super().score(anchors, slots, answers)


def get_entity_logits(batch, negatives, chunk, index, scores, sources, targets):
    """Returns the logits of one query's unmasked negatives, given its `[entities]` scores."""
    corrections = 0
    if batch.step_entities is not None:
        ids = np.append(batch.step_entities, targets[chunk, batch.mask[chunk]])
        in_batch = negatives.in_batch_log_q_correction[chunk, batch.mask[chunk]]
        corrections = np.append(negatives.log_q_correction[chunk], in_batch)
    elif negatives.chunk_ids is not None:
        ids = negatives.chunk_ids[chunk]
    else:
        ids = negatives.triple_ids[chunk, index]
    logits = (scores[ids] + corrections)[ids != targets[chunk, index]]
    return np.append(logits, scores[sources[chunk, index]])


@pytest.mark.parametrize(
    ("model_class", "sampling"),
    [*((BiasedTransE, name) for name in ("shared", "pooled", "bern")), (NegatedKEC, "pooled")],
)
def test_loss_matches_the_scores_of_the_model(
    graph, randomize_weights, score_all_triples, model_class, sampling
):
    model = randomize_weights(model_class(graph, dim=4))
    model.compile(loss=SoftmaxLoss(scale=1))
    options = {"negatives": 3, "relation_negatives": 2, "own_anchor": True, "filter_known": False}
    batches = Batches(graph, sampling=sampling, **options)
    batch, scores, expected = (
        get_step(next(batches.generate_epoch(0)), 0),
        score_all_triples(model),
        0.0,
    )
    for chunk, index in np.argwhere(batch.mask):
        relation, is_tail_query = divmod(batch.slots[chunk], 2)
        anchor, answer = batch.anchors[chunk, index], batch.answers[chunk, index]
        oriented = scores if is_tail_query else scores.T
        chunk_slots, step_slots, _ = batch.relation_negatives
        relations = (step_slots if chunk_slots is None else chunk_slots[chunk]) // 2
        groups = [oriented[anchor, relations[relations != relation], answer]]
        for negatives, *query in (
            (batch.answer_negatives, oriented[anchor, relation], batch.anchors, batch.answers),
            (batch.anchor_negatives, oriented[:, relation, answer], batch.answers, batch.anchors),
        ):
            if negatives is not None:
                groups.append(get_entity_logits(batch, negatives, chunk, index, *query))
        positive = oriented[anchor, relation, answer]
        expected -= sum(log_softmax([positive, *logits])[0] for logits in groups)
    actual = batches.compute_loss(model, map_arrays(lambda array, _: tf.constant(array), batch))
    assert float(actual) == pytest.approx(expected, rel=1e-4)


def test_feature_embeddings_train_and_score_with_the_override(graph):
    wrapper = StandIns(BiasedTransE(graph, dim=4), graph, weight=1)
    wrapper.compile(optimizer=RowAdagrad(0.3), loss=SoftmaxLoss(scale=1))
    wrapper.fit(Batches(graph, negatives=4), epochs=3, verbose=0)
    # Only the overridden score depends on the bias.
    assert np.abs(wrapper.model.bias.numpy()).max() > 0.1
    expected = wrapper(graph.train)
    np.testing.assert_allclose(wrapper.settle()(graph.train), expected, atol=1e-5)
