"""Describes entities by their relations, neighbors and text, at a bounded cost for each."""

from typing import Any

import numpy as np
import pyarrow.compute as pc
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from tfkg.graph import Graph
from tfkg.graph.keys import encode_keys, expand_ranges, hash_keys
from tfkg.prediction.edges import NO_FACT, EdgeIndex

_HASH_BITS = 22
_EDGE_BUDGET, _MAX_NEIGHBOR_LABELS = 48, 16
_MAX_TEXT_LENGTH, _MAX_DEFINITION_LENGTH = 1000, 140


def encode_attributes(
    graph: Graph, index: EdgeIndex, labels: sparse.csr_array, entities: np.ndarray
) -> dict[str, sparse.csr_array]:
    """Returns float32 `[n, 2 ** 22]` matrices of hashed attributes, by the name of each view.

    No attribute of an entity depends on its own row of `labels`.

    Args:
        graph: Gives the names and descriptions.
        index: The graph's edges.
        labels: Boolean `[entity_count, label_count]`, the types or concepts of the neighbors.
        entities: `[n]` ids.
    """

    def build_matrix(rows: np.ndarray, keys: np.ndarray) -> sparse.csr_array:
        cells = rows, hash_keys(keys.astype(np.int64), _HASH_BITS)
        shape = len(entities), 2**_HASH_BITS
        return sparse.csr_array((np.ones(len(rows), np.float32), cells), shape).sign()

    rows, edges = index.sample_edges(entities, np.full(len(entities), NO_FACT), _EDGE_BUDGET)
    slots, neighbors = index.slots[edges], index.answers[edges]
    starts, stops = labels.indptr[neighbors], labels.indptr[neighbors + 1]
    parents, entries = expand_ranges(starts, np.minimum(stops, starts + _MAX_NEIGHBOR_LABELS))
    slot_count, label_ids = 2 * len(graph.relations), labels.indices[entries]
    edge_keys = encode_keys((neighbors, slots), (len(graph.entities), slot_count))
    return {
        "relations": build_matrix(*index.groups[entities].nonzero()),
        "neighbors": build_matrix(np.tile(rows, 2), np.append(edge_keys, -1 - neighbors)),
        "neighbor_labels": build_matrix(
            rows[parents], encode_keys((label_ids, slots[parents]), (labels.shape[1], slot_count))
        ),
        **_encode_text(graph, entities),
    }


def _encode_text(graph: Graph, entities: np.ndarray) -> dict[str, sparse.csr_array]:
    """Returns the words of names and descriptions, and the words and bigrams of their start."""
    texts = graph.entities.get_names(entities)
    if graph.descriptions is not None:
        descriptions = graph.descriptions.take(entities)
        descriptions = pc.utf8_slice_codeunits(descriptions, 0, _MAX_TEXT_LENGTH).to_pylist()
        texts = list(map(" ".join, zip(texts, descriptions, strict=True)))

    def vectorize_texts(length: int, **options: Any) -> sparse.csr_array:
        vectorizer = HashingVectorizer(
            token_pattern=r"[^\W_]+", n_features=2**_HASH_BITS, binary=True, norm=None, **options
        )
        matrix = vectorizer.transform(text[:length] for text in texts)
        return sparse.csr_array(matrix, dtype=np.float32)

    return {
        "text": vectorize_texts(_MAX_TEXT_LENGTH),
        "definition": vectorize_texts(_MAX_DEFINITION_LENGTH, ngram_range=(1, 2), lowercase=False),
    }
