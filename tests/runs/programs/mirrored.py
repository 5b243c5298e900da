"""Checks that three replicas stay identical, and train and rank as one device does.

The arguments are a graph directory, and the indices of the cases to run.
"""

import sys

import keras
import numpy as np
import tensorflow as tf

from tfkg.evaluation import evaluate
from tfkg.graph import read_graph
from tfkg.models import SSP, TKRL, ComplEx, TransH, TransR, TypedKEC
from tfkg.models.skip_gram import SkipGram
from tfkg.models.stand_ins import StandIns
from tfkg.training import Batches, MarginLoss, RowAdagrad, RowSGD, SoftmaxLoss
from tfkg.training.concepts import ConceptBatches
from tfkg.training.strategies import make_strategy
from tfkg.training.topics import JointBatches, count_words

mirrored_strategy = make_strategy(3)
graph = read_graph(sys.argv[1])
counts = count_words(graph)
shared_batches = Batches(graph, batch_size=70, chunk_size=16, negatives=4)
bern_batches = Batches(
    graph, batch_size=7, chunk_size=4, negatives=1, sampling="bern", relation_negatives=1
)
assert shared_batches.chunks_per_step % 3, "The chunks should not divide evenly."
CASES = [
    (
        lambda: TypedKEC(graph, dim=4, encoder="recursive", levels=2),
        shared_batches,
        RowAdagrad,
        SoftmaxLoss,
    ),
    (
        lambda: TKRL(graph, dim=4, type_scope="entity", levels=1),
        shared_batches,
        RowAdagrad,
        SoftmaxLoss,
    ),
    (lambda: TransH(graph, dim=4, unit_ball=True), bern_batches, RowAdagrad, MarginLoss),
    (lambda: TransR(graph, dim=4), shared_batches, keras.optimizers.Adagrad, SoftmaxLoss),
    (
        lambda: StandIns(ComplEx(graph, dim=4, n3=0.01), graph, weight=3),
        Batches(graph, sampling="pooled", batch_size=70, negatives=9, relation_negatives=3),
        RowAdagrad,
        SoftmaxLoss,
    ),
    (
        lambda: SSP(graph, dim=4, words=counts.shape[1]),
        JointBatches(graph, counts=counts, weight=1, negatives=4),
        RowSGD,
        MarginLoss,
    ),
    (
        lambda: SkipGram(entity_count=80, concept_count=5, dim=4),
        ConceptBatches(graph),
        RowAdagrad,
        MarginLoss,
    ),
]


def train_model(strategy, build_model, batches, optimizer, loss):
    with strategy.scope():
        model, rng = build_model(), np.random.default_rng(0)
        model.set_weights([rng.uniform(0, 0.4, weight.shape) for weight in model.weights])
        if isinstance(model, TransR):
            model.relation_vectors.regularizer = keras.regularizers.L2(1.0)
        model.compile(optimizer=optimizer(0.01), loss=loss())
    initial_weights = model.get_weights()[0]
    validation_data = graph.valid if isinstance(model, TransR) else None
    model.fit(batches, epochs=2, validation_data=validation_data, verbose=0)
    assert np.abs(model.get_weights()[0] - initial_weights).max() > 1e-3
    return model


for case in (CASES[int(index)] for index in sys.argv[2:]):
    single_device_model, replicated_model = (
        train_model(strategy, *case)
        for strategy in (tf.distribute.get_strategy(), mirrored_strategy)
    )
    for single, mirrored in zip(single_device_model.weights, replicated_model.weights, strict=True):
        first, *others = mirrored_strategy.experimental_local_results(mirrored.value)
        np.testing.assert_array_equal(others, [first, first])
        np.testing.assert_allclose(first, single, atol=2e-5)
    if case is CASES[0]:
        single_device_model.set_weights(replicated_model.get_weights())
        assert evaluate(replicated_model, graph) == evaluate(single_device_model, graph)
    if case is CASES[3]:
        for name in ("loss", "val_loss"):
            np.testing.assert_allclose(
                replicated_model.history.history[name],
                single_device_model.history.history[name],
                rtol=1e-4,
            )
    if case is CASES[2]:
        one_replica_model = train_model(tf.distribute.MirroredStrategy(["CPU:0"]), *case)
        np.testing.assert_allclose(
            one_replica_model.entity_vectors, single_device_model.entity_vectors, atol=2e-5
        )
    print(type(single_device_model).__name__)
