"""A graph's file format: an uncompressed `.npz` of plain arrays, keyed by dataclass field."""

import hashlib
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import Field, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import IO, Any, get_args, get_origin

import numpy as np
import pyarrow as pa
from scipy import sparse

from tfkg.errors import InputError
from tfkg.files import StrPath, check_version, write_atomically
from tfkg.graph.vocabulary import Vocabulary, get_string_buffers

VERSION = 3
# A key of field metadata: the format version that added the field. Such a field is omitted while
# it is empty, so it changes neither the version nor the fingerprint of a graph that lacks it.
MIN_VERSION = "min_version"

type File = StrPath | IO[bytes]


def save_record(record: Any, file: File) -> None:
    """Writes a dataclass, with the lowest format version that has all its non-empty fields."""
    if isinstance(file, str | os.PathLike):
        with write_atomically(Path(file)) as temporary_path, temporary_path.open("wb") as stream:
            save_record(record, stream)
    else:
        version = max(field.metadata.get(MIN_VERSION, 1) for field in _get_stored_fields(record))
        np.savez(file, allow_pickle=False, version=version, **dict(_flatten_value(record, "graph")))


def load_record[Record](record_class: type[Record], file: File) -> Record:
    """Reads what `save_record` wrote for an instance of `record_class`."""
    name = file if isinstance(file, str | os.PathLike) else getattr(file, "name", "The graph file")
    try:
        with ExitStack() as stack:
            if isinstance(file, str | os.PathLike):
                file = stack.enter_context(open(file, "rb"))
            arrays = stack.enter_context(np.lib.npyio.NpzFile(file, allow_pickle=False))
            check_version(Path(str(name)), int(arrays["version"]), VERSION)
            return _restore_value(record_class, "graph", arrays)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{name} does not exist.") from None
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is damaged, or is not a saved graph: {error}") from None


def compute_fingerprint(record: Any) -> str:
    """Returns the SHA-256 of the arrays that `save_record` writes."""
    digest = hashlib.sha256()
    for key, array in _flatten_value(record, "graph"):
        digest.update(f"{key} {array.dtype} {array.shape}".encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()


def _get_stored_fields(record: Any) -> list[Field[Any]]:
    return [
        field
        for field in fields(record)
        if MIN_VERSION not in field.metadata or len(getattr(record, field.name))
    ]


def _flatten_value(value: Any, key: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yields named arrays that depend on the content only, not on its memory layout."""
    if is_dataclass(value):
        for field in _get_stored_fields(value):
            yield from _flatten_value(getattr(value, field.name), f"{key}.{field.name}")
    elif isinstance(value, Vocabulary):
        yield from _flatten_value(value.labels, f"{key}.labels")
        if not value.names.equals(value.labels):
            yield from _flatten_value(value.names, f"{key}.names")
    elif isinstance(value, pa.Array):
        offsets, text = get_string_buffers(value)
        yield f"{key}.offsets", offsets
        yield f"{key}.text", text
    elif sparse.issparse(value):
        value = value.sorted_indices()
        yield f"{key}.shape", np.array(value.shape, np.int64)
        yield f"{key}.indptr", value.indptr.astype(np.int64)
        yield f"{key}.indices", value.indices.astype(np.int32)
        yield f"{key}.data", value.data
    elif isinstance(value, dict):
        yield key, np.frombuffer(json.dumps(value).encode(), np.uint8)
    elif value is not None:
        yield key, np.ascontiguousarray(value)


def _restore_value(value_type: Any, key: str, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(value_type, UnionType):
        is_stored = any(name.startswith(f"{key}.") for name in arrays)
        return _restore_value(get_args(value_type)[0], key, arrays) if is_stored else None
    if value_type is Vocabulary:
        labels = _restore_value(pa.Array, f"{key}.labels", arrays)
        return Vocabulary(labels, _restore_value(pa.Array | None, f"{key}.names", arrays))
    if value_type is pa.Array:
        offsets, text = arrays[f"{key}.offsets"], arrays[f"{key}.text"]
        buffers = pa.py_buffer(offsets), pa.py_buffer(text)
        strings = pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers)
        strings.validate(full=True)
        return strings
    if value_type is sparse.csr_array:
        data, indices, indptr = (arrays[f"{key}.{part}"] for part in ("data", "indices", "indptr"))
        indptr = indptr.astype(sparse.get_index_dtype(maxval=len(data)))
        return sparse.csr_array((data, indices, indptr), shape=arrays[f"{key}.shape"].tolist())
    if get_origin(value_type) is dict:
        return json.loads(arrays[key].tobytes())
    if value_type is np.ndarray:
        return arrays[key]
    return value_type(
        **{
            field.name: _restore_value(field.type, f"{key}.{field.name}", arrays)
            for field in fields(value_type)
            if MIN_VERSION not in field.metadata or f"{key}.{field.name}" in arrays
        }
    )
