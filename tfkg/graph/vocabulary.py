"""The mapping between labels and ids."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# A vocabulary this many times larger than a query is scanned, which is faster than indexing it.
_MIN_SCAN_RATIO = 10


class Vocabulary:
    """Distinct opaque labels, numbered from 0, each with a display name.

    Args:
        labels: The labels, in the order of their ids.
        names: One name per label. The labels themselves by default.
    """

    def __init__(self, labels: Iterable[str] = (), names: Iterable[str] | None = None) -> None:
        self.labels = to_string_array(labels)
        self.names = self.labels if names is None else to_string_array(names)

    def __len__(self) -> int:
        return len(self.labels)

    def get_ids(self, labels: Iterable[str]) -> np.ndarray:
        """Returns the int32 id of each label, or -1 where it is unknown."""
        cells = _to_chunked_array(labels)
        if _MIN_SCAN_RATIO * len(cells) > len(self):
            return pc.index_in(cells, self.labels).fill_null(-1).to_numpy()
        ids = np.flatnonzero(pc.is_in(self.labels, cells.combine_chunks()))
        indices = pc.index_in(cells, self.labels.take(ids)).fill_null(-1).to_numpy()
        return np.append(ids, -1).astype(np.int32)[indices]

    def append_labels(self, *columns: Iterable[str]) -> Vocabulary:
        """Returns this vocabulary followed by the labels that it lacks, sorted."""
        return self.encode(*columns)[0]

    def encode(self, *columns: Iterable[str]) -> tuple[Vocabulary, list[np.ndarray]]:
        """Returns the extended vocabulary and each column's int32 ids, hashing each cell once.

        New labels are sorted, so that ids do not depend on the order of rows.
        """
        parts = [_to_chunked_array(column) for column in columns]
        if not sum(map(len, parts)):
            return self, [np.empty(0, np.int32) for _ in parts]
        chunks = [chunk for part in parts for chunk in part.chunks]
        encoded = pa.chunked_array(chunks).dictionary_encode().chunks
        distinct = encoded[-1].dictionary
        ids = self.get_ids(distinct).copy() if len(self) else np.full(len(distinct), -1, np.int32)
        new_indices = np.flatnonzero(ids < 0)
        new_indices = new_indices[pc.sort_indices(distinct.take(new_indices)).to_numpy()]
        ids[new_indices] = np.arange(len(self), len(self) + len(new_indices))
        new_labels = distinct.take(new_indices)
        extended = Vocabulary(pa.concat_arrays([self.labels, new_labels]))
        if self.names is not self.labels:
            extended.names = pa.concat_arrays([self.names, new_labels])
        cell_ids = np.concatenate([ids[chunk.indices.to_numpy()] for chunk in encoded])
        return extended, np.split(cell_ids, np.cumsum([len(part) for part in parts])[:-1])

    def select_ids(self, ids: np.ndarray) -> Vocabulary:
        """Returns the labels at `ids` with their names, renumbered from 0."""
        return Vocabulary(self.labels.take(ids), self.names.take(ids))

    def get_labels(self, ids: np.ndarray) -> list[str]:
        """Returns the labels of a vector of ids."""
        return self.labels.take(ids).to_pylist()

    def get_names(self, ids: np.ndarray) -> list[str]:
        """Returns the names of a vector of ids."""
        return self.names.take(ids).to_pylist()


def to_string_array(values: Iterable[str]) -> pa.Array:
    """Returns an Arrow string array, which holds millions of labels in a few buffers."""
    if isinstance(values, pa.ChunkedArray):
        return values.cast(pa.large_string()).combine_chunks()
    if isinstance(values, pa.Array):
        return values.cast(pa.large_string())
    array = pa.array(values, pa.large_string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def get_string_buffers(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Returns int64 `[n + 1]` offsets that start at 0, and the UTF-8 bytes that they index."""
    strings = to_string_array(strings)
    _, offset_buffer, data_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[strings.offset :][: len(strings) + 1]
    data = np.frombuffer(data_buffer or b"", np.uint8)
    return offsets - offsets[0], data[offsets[0] : offsets[-1]]


def _to_chunked_array(values: Iterable[str]) -> pa.ChunkedArray:
    if isinstance(values, pa.ChunkedArray):
        return values.cast(pa.large_string())
    return pa.chunked_array([to_string_array(values)])
