"""The base of the translation models that encode descriptions."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from tfkg.errors import InputError
from tfkg.graph import Graph, Vocabulary
from tfkg.layers.algebra import Tensor
from tfkg.layers.compilation import compile_function
from tfkg.models.base import KnowledgeGraphModel, Projection, Representation
from tfkg.models.descriptions import PADDING_ID, Descriptions
from tfkg.models.transe import TransE

_WORDS_PER_BATCH = 2**17

type Lookup = Callable[[Tensor], Representation]


class TextModel(TransE):
    """A TransE with word vectors, an `encoder` of descriptions, and a cache of its results.

    A training step runs the encoder, and everything else reads the cache. `fit` on `Batches`
    refreshes it. After assigning weights in another way, call `refresh_caches`.

    Args:
        graph: A graph with descriptions, unless `descriptions` is given.
        description_length: The number of words to keep of each description.
        descriptions: The result of `Descriptions.serialize`, as `options` has it.
        **kwargs: As for `TransE`.
    """

    encodes_per_step = True
    default_description_length: ClassVar[int]
    uses_keywords: ClassVar[bool] = False

    def __init__(
        self,
        graph: Graph,
        *,
        description_length: int | None = None,
        descriptions: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(graph, **kwargs)
        if descriptions is None:
            length = description_length or self.default_description_length
            self._descriptions = Descriptions.from_graph(
                graph, length=length, keywords=self.uses_keywords
            )
        else:
            self._descriptions = Descriptions.deserialize(descriptions)
        self._word_ids = ops.convert_to_tensor(self._descriptions.word_ids)
        self.word_vectors = self.add_vectors("word_vectors", len(self._descriptions.words))
        self.encoder = self.build_encoder()
        self.text_encodings = self.add_weight(
            name="text_encodings",
            shape=(len(graph.entities), self._encode_entities(np.zeros(1, np.int32)).shape[1]),
            initializer="zeros",
            trainable=False,
        )
        if descriptions is None:
            self.refresh_caches()

    def build_encoder(self) -> keras.layers.Layer:
        """Returns a layer of `tfkg.layers.text_encoders`."""
        raise NotImplementedError

    def get_cached_encodings(self, entities: Tensor) -> Tensor:
        """Returns the `[..., width]` encodings of `[...]` entity ids."""
        return ops.take(self.text_encodings, entities, axis=0)

    def embed_descriptions(self, entities: Tensor, relations: Tensor) -> Tensor:
        """Runs the encoder, and returns `[n, dim]` vectors of `[n]` entities and relations."""
        return self._encode_entities(entities)

    def encode_step(self, entities: Tensor) -> Lookup:
        """Encodes each distinct one of `[n]` entity ids once, and returns their lookup."""
        entity_count = len(self.schema.entities)
        if entity_count <= entities.shape[0]:
            encodings = self._encode_entities(ops.arange(entity_count))
            return lambda ids: ops.take(encodings, ids, axis=0)
        # XLA needs a static shape, so a repeated id becomes `entity_count`, which has no words.
        entities = ops.sort(entities)
        is_first = ops.not_equal(entities, ops.pad(entities[:-1], [(1, 0)], constant_values=-1))
        distinct = ops.sort(ops.where(is_first, entities, entity_count))
        encodings = self._encode_entities(distinct)

        def look_up(ids: Tensor) -> Tensor:
            rows = ops.searchsorted(distinct, ops.reshape(ids, (-1,)))
            return ops.take(encodings, ops.reshape(rows, ids.shape), axis=0)

        return look_up

    def refresh_caches(self) -> None:
        entity_count, length = self._descriptions.word_ids.shape
        batches = np.array_split(
            np.arange(entity_count, dtype=np.int32), -(-entity_count * length // _WORDS_PER_BATCH)
        )
        self.text_encodings.assign(ops.concatenate(list(map(self._encode_batch, batches))))

    def build_representation(self, vectors: Tensor, entities: Tensor) -> Representation:
        raise InputError("A text model does not take feature embeddings (`stand_ins`).")

    def get_labeled_tables(self) -> list[tuple[keras.Variable, Vocabulary]]:
        return [*super().get_labeled_tables(), (self.word_vectors, self._descriptions.words)]

    @property
    def options(self) -> dict[str, Any]:
        return {**super().options, "descriptions": self._descriptions.serialize()}

    def get_extended_options(self, graph: Graph) -> dict[str, Any]:
        descriptions = Descriptions.from_graph(
            graph,
            length=self._descriptions.word_ids.shape[1],
            keywords=self.uses_keywords,
            like=self._descriptions,
        )
        return {**super().options, "descriptions": descriptions.serialize()}

    @functools.cached_property
    def _encode_batch(self) -> Lookup:
        return compile_function(self._encode_entities, jit=False)

    def _encode_entities(self, entities: Tensor) -> Tensor:
        last_id = len(self.schema.entities) - 1
        word_ids = ops.take(self._word_ids, ops.minimum(entities, last_id), axis=0)
        is_word = ops.not_equal(word_ids, PADDING_ID) & ops.less_equal(entities, last_id)[:, None]
        words = ops.take(self.word_vectors, ops.maximum(word_ids, 0), axis=0)
        return self.encoder(words, is_word)


class StepView:
    """A model as one term of a step's loss sees it: with another lookup, and another projection."""

    encode_query: Any = KnowledgeGraphModel.encode_query
    score: Any = KnowledgeGraphModel.score
    score_relations: Any = KnowledgeGraphModel.score_relations

    def __init__(
        self, model: TextModel, lookup: Lookup, projection: Callable[[Tensor], Projection]
    ) -> None:
        self._model, self.lookup, self.projection = model, lookup, projection

    def lookup_in_training(self, entities: Tensor, noise: Tensor) -> Representation:
        return self.lookup(entities)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)
