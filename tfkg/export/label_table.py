"""A vocabulary inside the SavedModel."""

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfkg.graph import Vocabulary
from tfkg.graph.names import resolve_ids
from tfkg.inference.tensors import create_variable, gather_rows
from tfkg.layers.algebra import Tensor

_STRING_BATCH_SIZE = 2**20
_BUCKET_COUNT = 2**63 - 1


class LabelTable:
    """Maps labels and unique names to ids as `resolve_ids` does, and ids to labels and names.

    Everything is in variables, which have no size limit and store any string exactly. A search
    among sorted hashes replaces a lookup table, which would store each string again and take
    longer to save and to load.

    Attributes:
        labels, names: `[size + 1]` strings. The last is empty, for padding.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.size = len(vocabulary)
        labels = _convert_strings(vocabulary.labels)
        self.labels = self.names = create_variable(labels)
        texts, ids = labels[:-1], np.arange(self.size, dtype=np.int32)
        if len(named_ids := np.flatnonzero(pc.not_equal(vocabulary.names, vocabulary.labels))):
            self.names = create_variable(_convert_strings(vocabulary.names))
            is_unique = resolve_ids(vocabulary, vocabulary.names.take(named_ids)) == named_ids
            texts = tf.concat([texts, gather_rows(self.names, named_ids[is_unique])], 0)
            ids = np.append(ids, named_ids[is_unique])
        # The texts are distinct, so some key gives them distinct hashes.
        for hash_key in itertools.count():
            self._hash_key = hash_key
            hashes, order = np.unique(self._hash_strings(texts), return_index=True)
            if len(hashes) == len(ids):
                break
        self._hashes = create_variable(np.append(hashes, _BUCKET_COUNT))
        self._ids = create_variable(np.append(ids[order], self.size).astype(np.int32))

    def get_ids(self, texts: Tensor) -> Tensor:
        """Returns the id of each label or unique name, and -1 for any other text."""
        hashes = self._hash_strings(texts)
        indices = tf.searchsorted(self._hashes, tf.reshape(hashes, [-1]))
        found_hashes, ids = gather_rows(
            (self._hashes, self._ids), tf.reshape(indices, tf.shape(texts))
        )
        is_equal = gather_rows(self.labels, ids) == texts
        if self.names is not self.labels:
            is_equal |= gather_rows(self.names, ids) == texts
        return tf.where(is_equal & (found_hashes == hashes), ids, -1)

    def _hash_strings(self, texts: Tensor) -> Tensor:
        return tf.strings.to_hash_bucket_strong(texts, _BUCKET_COUNT, [self._hash_key, 0])


def _convert_strings(strings: pa.Array) -> Tensor:
    """Returns the strings followed by an empty one."""
    starts = range(0, len(strings), _STRING_BATCH_SIZE)
    parts = (np.asarray(strings.slice(start, _STRING_BATCH_SIZE)) for start in starts)
    return tf.concat([*map(tf.constant, parts), [""]], 0)
