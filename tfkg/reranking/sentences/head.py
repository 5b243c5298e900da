"""A relation-conditioned head, which maps an anchor's sentence vector towards its answers'."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfkg.graph import Graph
from tfkg.graph.slots import build_both_queries
from tfkg.inference.tensors import gather_rows
from tfkg.layers.algebra import Tensor
from tfkg.layers.compilation import compile_function

# Turns a cosine into a logit.
COSINE_SCALE = 20.0
_UNITS, _BATCH_SIZE, _NEGATIVE_COUNT = 512, 512, 1024
_EPOCHS, _MIN_STEPS, _MAX_STEPS, _LEARNING_RATE = 5, 50, 2000, 0.003


class QueryHead(NamedTuple):
    """The weights of a residual MLP over an anchor's sentence vector `v`.

    hidden = silu(W1 v + biases[slot]) * (1 + gates[slot])
    query = normalize(v * (1 + gains[slot]) + offsets[slot] + W2 hidden)
    """

    input_kernel: Tensor
    output_kernel: Tensor
    slot_gains: Tensor
    slot_offsets: Tensor
    slot_biases: Tensor
    slot_gates: Tensor

    def encode_queries(self, anchor_vectors: Tensor, slots: Tensor) -> Tensor:
        """Returns `[n, dim]` unit vectors, whose cosine with an entity's vector scores it."""
        gains, offsets, biases, gates = gather_rows(self[2:], slots)
        hidden = tf.nn.silu(tf.matmul(anchor_vectors, self.input_kernel) + biases) * (1 + gates)
        queries = anchor_vectors * (1 + gains) + offsets + tf.matmul(hidden, self.output_kernel)
        return tf.math.l2_normalize(queries, axis=1)

    def add_slots(self, slot_count: int) -> QueryHead:
        """Returns NumPy weights with zero rows up to `slot_count`."""
        tables = (np.pad(table, [(0, slot_count - len(table)), (0, 0)]) for table in self[2:])
        return QueryHead(*self[:2], *tables)


def train_head(vectors: np.ndarray, graph: Graph, *, seed: int) -> QueryHead:
    """Returns NumPy weights, fitted on `graph.train` by a sampled softmax over frozen `vectors`."""
    random, queries = np.random.default_rng(seed), build_both_queries(graph.train)
    dim, slot_count = vectors.shape[1], 2 * len(graph.relations)
    shapes = (_UNITS, dim), *[(slot_count, dim)] * 2, *[(slot_count, _UNITS)] * 2
    values = random.normal(size=(dim, _UNITS)), *map(np.zeros, shapes)
    head = QueryHead(*(tf.Variable(value, dtype=tf.float32) for value in values))
    step_count = int(np.clip(_EPOCHS * len(queries) // _BATCH_SIZE, _MIN_STEPS, _MAX_STEPS))
    optimizer = keras.optimizers.Adam(
        keras.optimizers.schedules.PolynomialDecay(_LEARNING_RATE, step_count, 0.0)
    )
    optimizer.build(head)

    def run_step(batch: Tensor, ids: Tensor, anchors: Tensor, candidates: Tensor) -> None:
        answers = batch[:, 2:]
        is_accidental_hit = (ids == answers) | (ids == batch[:, :1])
        labels = tf.range(_BATCH_SIZE)
        is_accidental_hit &= tf.range(tf.size(ids)) != labels[:, None]
        with tf.GradientTape() as tape:
            encoded = COSINE_SCALE * head.encode_queries(anchors, batch[:, 1])
            logits = tf.where(is_accidental_hit, -1e9, tf.matmul(encoded, candidates, False, True))
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        optimizer.apply(list(map(tf.convert_to_tensor, tape.gradient(loss, list(head)))))

    compiled_step = compile_function(run_step)
    for _ in range(step_count):
        batch = random.choice(queries, _BATCH_SIZE)
        ids = np.append(batch[:, 2], random.integers(len(vectors), size=_NEGATIVE_COUNT))
        compiled_step(batch, ids.astype(batch.dtype), vectors[batch[:, 0]], vectors[ids])
    return QueryHead(*(weight.numpy() for weight in head))
