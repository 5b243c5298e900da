"""Turns names and descriptions into TF-IDF rows."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.preprocessing import normalize

from tfkg.graph import Graph
from tfkg.reranking.idf import IdfEncoder, select_frequent_columns

_MAX_TOKEN_COUNT = 2**15
_MAX_TEXT_LENGTH = 1500
# A word's prefix is a second token, which matches its inflections in most languages.
_PREFIX_LENGTH = 4
# The word at this position has half the weight of the first: a text starts with its definition.
_HALF_WEIGHT_POSITION = 24


def vectorize_text(graph: Graph) -> tuple[sparse.csr_array, sparse.csr_array, IdfEncoder]:
    """Returns float32 `[entities, tokens]` rows of unit length, for names and for descriptions.

    An entity without a name goes by its label. A token of one entity alone is left out. The third
    result is the argument of `encode_text`.
    """
    entity_count = len(graph.entities)
    counts, tokens = _count_tokens(graph, np.arange(entity_count))
    frequencies = (counts[:entity_count] + counts[entity_count:]).count_nonzero(axis=0)
    columns = select_frequent_columns(frequencies, _MAX_TOKEN_COUNT)
    weights = np.log((entity_count + 1) / frequencies[columns])
    encoder = IdfEncoder(_hash_tokens(tokens.take(columns)), weights)
    return *_split_rows(encoder.encode(counts[:, columns], encoder.keys)), encoder


def encode_text(
    encoder: IdfEncoder, graph: Graph, entities: np.ndarray
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """As `vectorize_text`, for the ids in `entities` and the tokens of `encoder`."""
    counts, tokens = _count_tokens(graph, entities)
    return _split_rows(encoder.encode(counts, _hash_tokens(tokens)))


def _count_tokens(graph: Graph, entities: np.ndarray) -> tuple[sparse.csr_array, pa.Array]:
    """Returns `[2 * len(entities), tokens]` counts, names before descriptions, and the tokens."""
    texts = [graph.entities.names, *([] if graph.descriptions is None else [graph.descriptions])]
    texts = [column.take(entities) for column in texts]
    texts = pc.utf8_slice_codeunits(pa.concat_arrays(texts), 0, _MAX_TEXT_LENGTH)
    lists = pc.split_pattern_regex(pc.utf8_lower(texts), r"[^\pL\pN\pM]+")
    rows = pc.list_parent_indices(lists).to_numpy()
    positions = np.arange(len(rows)) - lists.offsets.to_numpy()[rows]
    words = pc.list_flatten(lists).dictionary_encode()
    word_ids, vocabulary = words.indices.to_numpy(), words.dictionary
    prefixes = pc.utf8_slice_codeunits(vocabulary, 0, _PREFIX_LENGTH).dictionary_encode()
    lengths = pc.utf8_length(vocabulary).to_numpy()
    is_word = (lengths > 1)[word_ids]
    has_prefix = (np.asarray(pc.utf8_is_alpha(vocabulary)) & (lengths >= _PREFIX_LENGTH))[word_ids]

    prefix_ids = len(vocabulary) + prefixes.indices.to_numpy()[word_ids[has_prefix]]
    weights = (1 / (1 + positions / _HALF_WEIGHT_POSITION)).astype(np.float32)
    counts = sparse.csr_array(
        (
            np.append(weights[is_word], weights[has_prefix]) ** 3,
            (np.append(rows[is_word], rows[has_prefix]), np.append(word_ids[is_word], prefix_ids)),
        ),
        shape=(2 * len(entities), len(vocabulary) + len(prefixes.dictionary)),
    ).power(1 / 3)  # A repeated word counts for little more than its first occurrence.
    # A leading space tells a prefix from the word with the same letters.
    prefix_tokens = pc.utf8_lpad(prefixes.dictionary, _PREFIX_LENGTH + 1)
    return counts, pa.concat_arrays([vocabulary, prefix_tokens])


def _hash_tokens(tokens: pa.Array) -> np.ndarray:
    digests = (hashlib.blake2b(token.encode(), digest_size=8) for token in tokens.to_pylist())
    return np.frombuffer(b"".join(digest.digest() for digest in digests), "<i8")


def _split_rows(matrix: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Returns the normalized rows of names, and those of descriptions."""
    matrix, entity_count = (
        sparse.csr_array(normalize(matrix), dtype=np.float32),
        matrix.shape[0] // 2,
    )
    return matrix[:entity_count], matrix[entity_count:]
