"""Encodes the text of entities with a pretrained ONNX model, and caches the vectors on disk."""

import hashlib
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from tfkg.errors import InputError
from tfkg.files import write_atomically
from tfkg.graph import Graph
from tfkg.graph.removal import hash_texts

_FILENAMES = "onnx/model.onnx", "tokenizer.json"
_MAX_TOKEN_COUNT, _MAX_TEXT_LENGTH = 128, 1500
_TEXTS_PER_SHARD, _TEXTS_PER_BATCH = 4096, 32


class SentenceEncoder:
    """A transformer whose token states are averaged and scaled to length 1.

    Args:
        source: A directory, or a repository of the Hugging Face Hub, with `onnx/model.onnx` and
            `tokenizer.json`.

    Attributes:
        source: The argument, with a directory made absolute.
        digest: Identifies the contents of both files.

    Raises:
        InputError: The optional extra is not installed, or `source` has no such model.
    """

    def __init__(self, source: str) -> None:
        try:
            import huggingface_hub
            import onnxruntime
            import tokenizers
        except ImportError:
            raise InputError(
                'rerank_encoder needs the optional extra: pip install ".[sentences]"'
            ) from None
        directory = Path(source).expanduser()

        def find_file(name: str) -> Path:
            if directory.is_dir():
                return directory / name
            # A downloaded revision is kept, because an update needs the model of the training.
            path = huggingface_hub.try_to_load_from_cache(source, name)
            return Path(
                path if isinstance(path, str) else huggingface_hub.hf_hub_download(source, name)
            )

        try:
            model_path, tokenizer_path = paths = list(map(find_file, _FILENAMES))
            tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_path))
            self._session = onnxruntime.InferenceSession(model_path)
        except Exception as error:  # The errors of the three libraries have no other base class.
            raise InputError(
                f"rerank_encoder={source} must be a directory or a Hugging Face repository with "
                f"{' and '.join(_FILENAMES)}: {error}"
            ) from error
        tokenizer.truncation = tokenizers.Truncation(_MAX_TOKEN_COUNT)
        tokenizer.padding = tokenizers.Padding()
        self._tokenizer = tokenizer.compile()
        self.source = str(directory.resolve()) if directory.is_dir() else source
        self.digest = hashlib.sha256(b"".join(map(_hash_file, paths))).hexdigest()[:32]

    def encode_entities(self, graph: Graph, entities: np.ndarray) -> np.ndarray:
        """Returns the vectors of the ids in `entities`: of a name, then its description."""
        texts = graph.entities.names.take(entities)
        if graph.descriptions is not None:
            descriptions = graph.descriptions.take(entities)
            separators = pc.if_else(pc.equal(descriptions, ""), "", ": ").cast(texts.type)
            texts = pc.binary_join_element_wise(texts, descriptions, separators)
        return self.encode_texts(pc.utf8_slice_codeunits(texts, 0, _MAX_TEXT_LENGTH))

    def encode_texts(self, texts: pa.Array) -> np.ndarray:
        """Returns float32 `[len(texts), dim]`. Only the texts that the cache lacks are encoded."""
        keys, first_indices, inverse = np.unique(
            hash_texts(texts, "sentence"), return_index=True, return_inverse=True
        )
        cache_directory = _get_cache_root() / self.digest
        shards = [_read_shard(path, keys) for path in cache_directory.glob("[!.]*.npz")]
        is_cached = np.isin(keys, np.concatenate([keys[:0], *(shard[0] for shard in shards)]))
        missing = np.flatnonzero(~is_cached)
        # Texts of similar length need little padding.
        lengths = np.asarray(pc.utf8_length(texts))[first_indices[missing]]
        missing = missing[np.argsort(lengths, kind="stable")]
        with tqdm(desc="Sentence vectors", total=len(missing), delay=2, disable=None) as progress:
            for start in range(0, len(missing), _TEXTS_PER_SHARD):
                indices = missing[start : start + _TEXTS_PER_SHARD]
                vectors = self._run_model(texts.take(first_indices[indices]).to_pylist(), progress)
                _write_shard(cache_directory, keys[indices], vectors)
                shards.append((keys[indices], vectors))
        shard_keys, vectors = map(
            np.concatenate, zip(*(shard for shard in shards if len(shard[0])), strict=True)
        )
        return vectors[np.unique(shard_keys, return_index=True)[1][inverse]].astype(np.float32)

    def _run_model(self, texts: list[str], progress: tqdm) -> np.ndarray:
        batches = []
        for start in range(0, len(texts), _TEXTS_PER_BATCH):
            encodings = self._tokenizer.encode_batch(texts[start : start + _TEXTS_PER_BATCH])
            inputs = {
                "input_ids": np.array([each.ids for each in encodings], np.int64),
                "attention_mask": np.array([each.attention_mask for each in encodings], np.int64),
                "token_type_ids": np.array([each.type_ids for each in encodings], np.int64),
            }
            feed = {each.name: inputs[each.name] for each in self._session.get_inputs()}
            states = self._session.run(None, feed)[0]
            batches.append(np.einsum("nl,nld->nd", inputs["attention_mask"], states))
            progress.update(len(encodings))
        sums = np.concatenate(batches)
        return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float16)


def _get_cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfkg" / "sentences"


def _hash_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _read_shard(path: Path, requested_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    with np.load(path) as shard:
        is_requested = np.isin(shard["keys"], requested_keys)
        vectors = shard["vectors"][is_requested] if is_requested.any() else np.empty(0)
        return shard["keys"][is_requested], vectors


def _write_shard(cache_directory: Path, keys: np.ndarray, vectors: np.ndarray) -> None:
    # The process id keeps concurrent runs on one graph from sharing a temporary file.
    name = f"{hashlib.sha256(keys).hexdigest()[:16]}-{os.getpid()}.npz"
    with write_atomically(cache_directory / name) as temporary_path:
        np.savez(temporary_path, keys=keys, vectors=vectors)
