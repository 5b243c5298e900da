"""Requests that TensorFlow Serving runs before it takes traffic for a version."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfkg.graph import Graph
from tfkg.prediction.query_tables import PLACEHOLDER


def write_warmup(version_dir: Path, signatures: Mapping[str, Any], graph: Graph) -> None:
    """Writes one request for each signature, as a TFRecord of `PredictionLog`."""
    entity, relation = graph.entities.labels[0].as_py(), graph.relations.labels[0].as_py()
    values = {"relation": relation, "k": 10, "keep_known": False, "typed": True}
    values |= {"candidates": [entity], "candidate_count": 1}
    if len(graph.types):
        values["type"] = graph.types.vocabulary.labels[0].as_py()
    path = version_dir / "assets.extra" / "tf_serving_warmup_requests"
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for name, function in signatures.items():
            specs = tf.nest.flatten(function.structured_input_signature)
            row = {spec.name: values.get(spec.name, entity) for spec in specs}
            if row.keys() & {"candidates", "type"}:
                row["tail"] = PLACEHOLDER
            inputs = {
                spec.name: tf.make_tensor_proto([row[spec.name]], spec.dtype) for spec in specs
            }
            writer.write(_encode_prediction_log(name, inputs))


def _encode_prediction_log(signature: str, inputs: Mapping[str, Any]) -> bytes:
    """Encodes the message directly, because its Python package pins a TensorFlow version."""
    model_spec = _encode_field(1, _encode_field(3, signature.encode()))
    entries = (
        _encode_field(
            2, _encode_field(1, name.encode()) + _encode_field(2, tensor.SerializeToString())
        )
        for name, tensor in inputs.items()
    )
    return _encode_field(6, _encode_field(1, model_spec + b"".join(entries)))  # predict_log.request


def _encode_field(field_number: int, content: bytes) -> bytes:
    """Encodes a length-delimited field whose number is below 16."""
    prefix, length = [field_number << 3 | 2], len(content)
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length]) + content
