"""The descriptions of entities as word ids, which a text model stores with its weights."""

import io
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Self

import numpy as np

from tfkg.errors import InputError
from tfkg.graph import Graph, Vocabulary, storage

PADDING_ID = -1
_MAX_VOCABULARY_SIZE = 50_000


@dataclass(frozen=True)
class Descriptions:
    """The lowercase words of each description, without English stop words.

    Attributes:
        words: The vocabulary.
        inverse_frequencies: `[words]`, the IDF of each among the entities that defined `words`.
        word_ids: int32 `[entities, length]`, padded at the end with `PADDING_ID`.
    """

    words: Vocabulary
    inverse_frequencies: np.ndarray
    word_ids: np.ndarray

    @classmethod
    def from_graph(
        cls, graph: Graph, *, length: int, keywords: bool, like: Self | None = None
    ) -> Self:
        """Tokenizes each entity's description or, where it has none, its name.

        Args:
            graph: A graph with descriptions.
            length: The number of words to keep.
            keywords: Whether to keep the distinct words of highest TF-IDF, not the first ones.
            like: Gives the vocabulary. By default it is the graph's most frequent words.
        """
        from sklearn.feature_extraction.text import TfidfVectorizer

        if graph.descriptions is None:
            raise InputError("A text model needs descriptions, and the graph has none.")
        pairs = zip(graph.descriptions.to_pylist(), graph.entities.names.to_pylist(), strict=True)
        texts = [description or name for description, name in pairs]
        vectorizer = TfidfVectorizer(stop_words="english", max_features=_MAX_VOCABULARY_SIZE)
        if like is not None:
            words, inverse_frequencies = like.words, like.inverse_frequencies
        else:
            try:
                words = Vocabulary(vectorizer.fit(texts).get_feature_names_out().tolist())
            except ValueError as error:
                raise InputError("A text model needs descriptions with words in them.") from error
            inverse_frequencies = vectorizer.idf_.astype(np.float32)

        id_of_word = {word: index for index, word in enumerate(words.labels.to_pylist())}
        word_ids = np.full((len(texts), length), PADDING_ID, np.int32)
        for row, tokens in zip(word_ids, map(vectorizer.build_analyzer(), texts), strict=True):
            ids = np.array([id_of_word[token] for token in tokens if token in id_of_word], np.int32)
            if keywords:
                ids, counts = np.unique(ids, return_counts=True)
                ids = ids[np.argsort(-counts * inverse_frequencies[ids], kind="stable")]
            row[: len(ids)] = ids[:length]
        return cls(words, inverse_frequencies, word_ids)

    def serialize(self) -> str:
        """Returns the text that a Keras config holds."""
        buffer = io.BytesIO()
        storage.save_record(self, buffer)
        return b64encode(buffer.getbuffer()).decode()

    @classmethod
    def deserialize(cls, text: str) -> Self:
        """Inverts `serialize`."""
        return storage.load_record(cls, io.BytesIO(b64decode(text)))
