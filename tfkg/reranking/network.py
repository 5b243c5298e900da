"""The Keras model that scores a shortlist from its features, and its loss."""

from typing import Any

import keras
from keras import ops

from tfkg.layers.algebra import Tensor

MASKED_LOGIT = -1e9
# A slot has few examples, so its own linear weights learn more slowly than the shared ones.
_SLOT_WEIGHT_SCALE = 0.1
_CONTEXT_TEMPERATURE = 2.0


class RerankingNetwork(keras.Model):
    """An MLP over each candidate's features, conditioned on the slot and on the whole shortlist.

        x = (features - mean) / stddev
        h = silu(W1 x + b1[slot])
        context = the mean of h over the shortlist, weighted towards the first stage's best
        logit = features[0] + w3 . silu(W2 h + W4 context) + (w + w[slot]) . x

    The first feature is the first stage's log probability, so a new network ranks as it does.

    Args:
        feature_count: The features of one candidate.
        slot_count: Twice the number of relations.
        units: The size of the first hidden layer. The second has half as many.
        seed: Seeds the initial weights.

    Call arguments:
        inputs: `[queries, n, feature_count]` features, `[queries]` slots, and a boolean
            `[queries, n]` mask. The result is `[queries, n + 1]` logits, with `MASKED_LOGIT` for
            padding. The last is that of the null candidate: no missing answer is on the shortlist.
        context_size: The number of leading candidates that form the context. All by default.
    """

    def __init__(
        self, *, feature_count: int, slot_count: int, units: int = 64, seed: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(dtype="float32", **kwargs)
        seeds = keras.random.SeedGenerator(seed)

        def add_kernel(name: str, *shape: int) -> keras.Variable:
            initializer = keras.initializers.GlorotUniform(seeds)
            return self.add_weight(name=name, shape=shape, initializer=initializer)

        def add_zeros(name: str, *shape: int, trainable: bool = True) -> keras.Variable:
            return self.add_weight(name=name, shape=shape, initializer="zeros", trainable=trainable)

        self.mean = add_zeros("mean", feature_count, trainable=False)
        self.inverse_stddev = add_zeros("inverse_stddev", feature_count, trainable=False)
        self.input_kernel = add_kernel("input_kernel", feature_count, units)
        self.input_bias = add_zeros("input_bias", units)
        self.hidden_kernel = add_kernel("hidden_kernel", units, units // 2)
        self.context_kernel = add_zeros("context_kernel", units, units // 2)
        self.hidden_bias = add_zeros("hidden_bias", units // 2)
        self.output_kernel = add_zeros("output_kernel", units // 2, 1)
        self.skip_weights = add_zeros("skip_weights", feature_count)
        self.null_kernel, self.null_bias = (
            add_zeros("null_kernel", units, 1),
            add_zeros("null_bias", 1),
        )
        self.slot_biases = add_zeros("slot_biases", slot_count, units)
        self.slot_skip_weights = add_zeros("slot_skip_weights", slot_count, feature_count)
        self.built = True

    def call(
        self, inputs: tuple[Tensor, Tensor, Tensor], context_size: int | None = None
    ) -> Tensor:
        features, slots, mask = inputs
        features = ops.cast(features, "float32")
        x = (features - self.mean) * self.inverse_stddev
        biases = self.input_bias + ops.take(self.slot_biases, slots, axis=0)
        hidden = ops.silu(_multiply_rows(x, self.input_kernel) + biases[:, None])
        prior_logits = ops.where(mask, features[..., 0], MASKED_LOGIT)
        context_weights = ops.softmax(prior_logits[:, :context_size] / _CONTEXT_TEMPERATURE)
        context = (context_weights[:, None] @ hidden[:, :context_size])[:, 0]
        biases = self.hidden_bias + context @ self.context_kernel
        hidden = ops.silu(_multiply_rows(hidden, self.hidden_kernel) + biases[:, None])
        slot_weights = _SLOT_WEIGHT_SCALE * ops.take(self.slot_skip_weights, slots, axis=0)
        corrections = _multiply_rows(hidden, self.output_kernel)
        corrections += x @ (self.skip_weights + slot_weights)[..., None]
        logits = ops.where(mask, prior_logits + corrections[..., 0], MASKED_LOGIT)
        return ops.concatenate([logits, context @ self.null_kernel + self.null_bias], axis=1)


def _multiply_rows(rows: Tensor, kernel: Tensor) -> Tensor:
    """Multiplies `[queries, n, features]` by a kernel in one product, not one for each query."""
    products = ops.reshape(rows, (-1, kernel.shape[0])) @ kernel
    return ops.reshape(products, (-1, ops.shape(rows)[1], kernel.shape[1]))


def compute_list_loss(labels: Tensor, logits: Tensor) -> Tensor:
    """Sums, over a query's answers, the cross-entropy of each among the negative candidates.

    Args:
        labels: `[queries, n]`: 1 for an answer, 0 for a negative, -1 for a candidate to ignore.
    """
    negative = ops.logsumexp(ops.where(labels == 0, logits, MASKED_LOGIT), axis=1, keepdims=True)
    return ops.sum(ops.where(labels == 1, ops.softplus(negative - logits), 0.0), axis=1)
