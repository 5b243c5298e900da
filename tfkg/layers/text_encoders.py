"""The description encoders of DKRL and Jointly."""

from typing import Any

import keras
from keras import ops

from tfkg.layers.algebra import Tensor

_POOL_SIZE = 4


@keras.saving.register_keras_serializable(package="tfkg")
class BagOfWordsEncoder(keras.layers.Layer):
    """DKRL's CBOW: the sum of a text's word vectors.

    Call arguments:
        words: `[n, length, dim]` word vectors.
        is_word: `[n, length]`, False for the padding at the end. The result is `[n, dim]`.
    """

    def call(self, words: Tensor, is_word: Tensor) -> Tensor:
        return ops.sum(_zero_padding(words, is_word), axis=1)


@keras.saving.register_keras_serializable(package="tfkg")
class ConvolutionalEncoder(keras.layers.Layer):
    """DKRL's CNN: a convolution of window 2, max-pooling by 4, tanh, a dense layer, the mean, tanh.

    It has no biases, and a text is padded with zeros on the right.

    Args:
        dim: The number of filters of both layers.
        seed: Seeds the initial weights.

    Call arguments:
        words, is_word: As for `BagOfWordsEncoder`. The result is `[n, dim]`.
    """

    def __init__(self, *, dim: int, seed: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dim, self.seed = dim, seed
        self.window_layer, self.output_layer = (
            _create_dense_layer(self, dim, seed + index) for index in range(2)
        )

    def build(self, words_shape: tuple[int, ...]) -> None:
        self.window_layer.build((None, 2 * words_shape[-1]))
        self.output_layer.build((None, self.dim))

    def call(self, words: Tensor, is_word: Tensor) -> Tensor:
        padding = -words.shape[1] % _POOL_SIZE
        pool_count = (words.shape[1] + padding) // _POOL_SIZE
        words = ops.pad(_zero_padding(words, is_word), [(0, 0), (0, padding + 1), (0, 0)])
        is_word = ops.pad(is_word, [(0, 0), (0, padding)])
        features = self.window_layer(ops.concatenate([words[:, :-1], words[:, 1:]], axis=-1))
        features = ops.where(is_word[..., None], features, -1e9)
        pooled = ops.max(ops.reshape(features, (-1, pool_count, _POOL_SIZE, self.dim)), axis=2)
        has_word = is_word[:, ::_POOL_SIZE]
        counts = ops.maximum(ops.sum(ops.cast(has_word, pooled.dtype), axis=1, keepdims=True), 1)
        # The dense layer is linear, so it is applied after the mean.
        mean = ops.sum(_zero_padding(ops.tanh(pooled), has_word), axis=1) / counts
        return ops.tanh(self.output_layer(mean))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "dim": self.dim, "seed": self.seed}


@keras.saving.register_keras_serializable(package="tfkg")
class AttentiveLSTMEncoder(keras.layers.Layer):
    """Jointly's A-LSTM: `sum_i a_i z_i`, with `a = softmax_i(v . tanh(W z_i + U r + b))`.

    The states `z_i` join both directions of an LSTM. Calling the layer does the work that is
    independent of the relation `r`, and `apply_attention` does the rest.

    Args:
        dim: The size of a state, which must be even. The attention has a quarter as many units.
        seed: Seeds the initial weights.

    Call arguments:
        words, is_word: As for `BagOfWordsEncoder`. The result is `[n, length * word_width]`: for
            each word, `z_i`, `W z_i`, and 1 unless it is padding.
    """

    def __init__(self, *, dim: int, seed: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if dim % 2:
            raise ValueError(f"`dim` must be even. Received: {dim}")
        self.dim, self.seed = dim, seed
        attention_dim = -(-dim // 4)
        self.word_width = dim + attention_dim + 1
        self.forward_lstm, self.backward_lstm = (
            keras.layers.LSTM(
                dim // 2,
                kernel_initializer=keras.initializers.GlorotUniform(seed + index),
                recurrent_initializer=keras.initializers.Orthogonal(seed=seed + index),
                return_sequences=True,
                use_cudnn=False,
                dtype=self.dtype_policy,
            )
            for index in range(2)
        )
        self.key_layer = _create_dense_layer(self, attention_dim, seed + 2)
        self.query_layer = _create_dense_layer(self, attention_dim, seed + 3, use_bias=True)
        self.logit_layer = _create_dense_layer(self, 1, seed + 4)

    def build(self, words_shape: tuple[int, ...]) -> None:
        for lstm in self.forward_lstm, self.backward_lstm:
            lstm.build(words_shape)
        for layer in self.key_layer, self.query_layer:
            layer.build((None, self.dim))
        self.logit_layer.build((None, self.key_layer.units))

    def call(self, words: Tensor, is_word: Tensor) -> Tensor:
        # Each text is reversed up to its padding, so neither LSTM needs a mask.
        positions, lengths = ops.arange(words.shape[1]), ops.sum(ops.cast(is_word, "int32"), axis=1)
        order = ops.where(is_word, lengths[:, None] - 1 - positions, positions)[..., None]
        backward = self.backward_lstm(ops.take_along_axis(words, order, axis=1))
        backward = ops.take_along_axis(backward, order, axis=1)
        states = ops.concatenate([self.forward_lstm(words), backward], axis=-1)
        parts = [states, self.key_layer(states), ops.ones_like(states[..., :1])]
        encodings = _zero_padding(ops.concatenate(parts, axis=-1), is_word)
        return ops.reshape(encodings, (-1, words.shape[1] * self.word_width))

    def apply_attention(self, encodings: Tensor, relations: Tensor) -> Tensor:
        """Returns `[..., n, dim]` for `[..., n, width]` encodings and `[..., dim]` relations."""
        length = encodings.shape[-1] // self.word_width
        words = ops.reshape(encodings, (*ops.shape(encodings)[:-1], length, self.word_width))
        states, keys, is_word = (
            words[..., : self.dim],
            words[..., self.dim : -1],
            words[..., -1] > 0,
        )
        queries = ops.einsum("...d,da->...a", relations, self.query_layer.kernel)
        hidden = ops.tanh(keys + (queries + self.query_layer.bias)[..., None, None, :])
        logits = ops.tensordot(hidden, self.logit_layer.kernel[:, 0], 1)
        weights = ops.softmax(ops.where(is_word, logits, -1e9), axis=-1)
        # XLA fuses this sum into one pass, and would copy the states for a batched product.
        terms = zip(ops.unstack(weights, axis=-1), ops.unstack(states, axis=-2), strict=True)
        return sum(weight[..., None] * state for weight, state in terms)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "dim": self.dim, "seed": self.seed}


def _create_dense_layer(
    parent: keras.layers.Layer, units: int, seed: int, *, use_bias: bool = False
) -> keras.layers.Dense:
    initializer = keras.initializers.GlorotUniform(seed)
    return keras.layers.Dense(
        units, use_bias=use_bias, kernel_initializer=initializer, dtype=parent.dtype_policy
    )


def _zero_padding(vectors: Tensor, is_word: Tensor) -> Tensor:
    return ops.where(is_word[..., None], vectors, 0.0)
