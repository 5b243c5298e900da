"""The concept embedding of KEC and the topics of SSP."""

from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_expit

from tfkg.graph import build_graph
from tfkg.models import SSP
from tfkg.models.skip_gram import SkipGram
from tfkg.training import Batches, RowAdagrad, SoftmaxLoss
from tfkg.training.batch_layout import get_step, map_arrays
from tfkg.training.concepts import ConceptBatches, impute_from_neighbors
from tfkg.training.topics import JointBatches, count_words, factorize_counts


def get_pairs(batch):
    mask = batch.input_mask[..., :, None] & batch.context_mask[..., None, :]
    columns = np.broadcast_arrays(batch.inputs[..., :, None], batch.contexts[..., None, :])
    return list(zip(*(column[mask] for column in columns), strict=True))


def test_contexts_are_the_most_frequent_entities_of_each_concept():
    counts = {"fruit": {"a": 9, "b": 5, "c": 1}, "red": {"c": 4, "d": 2}, "lonely": {"e": 7}}
    graph = build_graph(
        train=[(x, "r", "f") for x in "abcde"],
        concepts=[(c, e, str(n)) for c, members in counts.items() for e, n in members.items()],
    )
    names = graph.entities.labels.to_pylist() + graph.concepts.vocabulary.labels.to_pylist()
    batches = ConceptBatches(graph, contexts=2)
    actual = Counter(
        (names[i], names[j]) for batch in batches.generate_epoch(0) for i, j in get_pairs(batch)
    )
    inputs = {"a": ["fruit"], "b": ["fruit"], "c": ["fruit", "red"], "d": ["red"]}
    contexts = {"a": "b", "b": "a", "c": "abd", "d": "c"}
    assert actual == Counter((i, j) for e in inputs for i in [e, *inputs[e]] for j in contexts[e])
    assert batches.examples == actual.total()
    assert batches.embedded.tolist() == [True] * 4 + [False] * 2


def test_skip_gram_loss_and_learning(graph, randomize_weights):
    batches, sizes = ConceptBatches(graph), {"entity_count": 80, "concept_count": 5, "dim": 8}
    model = randomize_weights(SkipGram(**sizes))
    batch = get_step(next(batches.generate_epoch(0)), 0)
    logits = model.input_vectors.numpy() @ model.context_vectors.numpy().T
    expected = -sum(
        log_expit(logits[i, j]) + 5 * log_expit(-logits[i, batch.negatives[c]]).mean()
        for c in range(len(batch.negatives))
        for i, j in get_pairs(get_step(batch, c))
    )
    batch = map_arrays(lambda array, _: tf.constant(array), batch)
    assert float(batches.compute_loss(model, batch)) == pytest.approx(expected, rel=1e-4)

    model = SkipGram(**sizes)
    model.compile(optimizer=RowAdagrad(0.1))
    model.fit(batches, epochs=40, verbose=0)
    vectors = model.input_vectors.numpy()[graph.entities.get_ids([f"e{i}" for i in range(76)])]
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=-1) + 9 * np.eye(76)
    np.testing.assert_array_equal(distances.argmin(axis=1) // 16, np.arange(76) // 16)


def test_imputation_uses_the_mean_of_neighbors():
    vectors, known = np.float32([[2], [4], [99], [99], [99]]), np.arange(5) < 2
    triples = np.array([[0, 0, 2], [2, 0, 1], [3, 0, 2]])
    assert impute_from_neighbors(vectors, known, triples).ravel().tolist() == [2, 4, 3, 3, 0]


def test_joint_ssp_adds_every_word_count_once_an_epoch(graph):
    counts = count_words(graph)
    entities, words = factorize_counts(counts, 9, seed=0)
    assert np.abs(entities @ words.T - counts.toarray()).mean() < 0.02
    model = SSP(graph, dim=9, words=counts.shape[1])
    model.compile(loss=SoftmaxLoss())
    model.entity_semantics.assign(entities)
    model.word_topics.assign(words / 2)
    joint, plain = JointBatches(graph, counts=counts, weight=3), Batches(graph)
    batch = map_arrays(lambda array, _: tf.constant(array[0]), next(joint.generate_epoch(0)))
    errors = (counts.toarray() - entities @ words.T / 2)[counts.toarray() > 0]
    added = float(joint.compute_loss(model, batch) - plain.compute_loss(model, batch))
    assert added == pytest.approx(3 * (errors**2).sum(), rel=1e-3)
