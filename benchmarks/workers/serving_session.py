"""Runs a SavedModel as TensorFlow Serving does: its C++ loader and session, with XLA switched off.

It calls TensorFlow's C API in `libtensorflow_cc`, and never imports the Python package, whose own
loader hides errors that occur in a server. As a script, it answers `[signature, inputs]` pairs:

    python serving_session.py VERSION_DIR [LIBRARY] < requests.json
"""

import ctypes
import importlib.util
import json
import sys
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

_STRING = 7
_DTYPES = {1: np.dtype(np.float32), 3: np.dtype(np.int32), 10: np.dtype(bool)}
_STRING_BYTES = 24  # sizeof(TF_TString)


class _Port(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class _Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))


# Each function's result, then its arguments.
_P = c_void_p
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "NewStatus": (_P,),
    "DeleteStatus": (None, _P),
    "GetCode": (c_int, _P),
    "Message": (c_char_p, _P),
    "NewGraph": (_P,),
    "NewSessionOptions": (_P,),
    "Version": (c_char_p,),
    "LoadSessionFromSavedModel": (_P, _P, _P, c_char_p, _P, c_int, _P, _P, _P),
    "GraphOperationByName": (_P, _P, c_char_p),
    "SessionRun": (None, _P, _P, _P, _P, c_int, _P, _P, c_int, _P, c_int, _P, _P),
    "AllocateTensor": (_P, c_int, _P, c_int, c_size_t),
    "DeleteTensor": (None, _P),
    "TensorData": (_P, _P),
    "TensorType": (c_int, _P),
    "TensorByteSize": (c_size_t, _P),
    "NumDims": (c_int, _P),
    "Dim": (c_int64, _P, c_int),
    "StringInit": (None, _P),
    "StringCopy": (None, _P, c_char_p, c_size_t),
    "StringGetDataPointer": (_P, _P),
    "StringGetSize": (c_size_t, _P),
    "StringDealloc": (None, _P),
}


def find_bundled_library() -> Path:
    """Returns the library in the installed TensorFlow wheel."""
    return Path(importlib.util.find_spec("tensorflow").origin).with_name("libtensorflow_cc.so.2")


class ServingSession:
    """A loaded version. `signatures` gives the (tensor, dtype) of each one's inputs and outputs."""

    def __init__(self, version_dir: str | Path, library: str | Path | None = None) -> None:
        path = str(library or find_bundled_library())
        # Only a run is long enough to be worth releasing the GIL.
        self._tf, gil_releasing_library = ctypes.PyDLL(path), ctypes.CDLL(path)
        self._tf.TF_SessionRun = gil_releasing_library.TF_SessionRun
        for name, (result, *arguments) in _FUNCTIONS.items():
            function = getattr(self._tf, f"TF_{name}")
            function.restype, function.argtypes = result, arguments
        tf = self._tf
        tf._ZN10tensorflow21DisableXlaCompilationEv()
        self.version = tf.TF_Version().decode()
        self._graph, status, meta_graph = tf.TF_NewGraph(), tf.TF_NewStatus(), _Buffer()
        source = bytes(Path(version_dir)), (c_char_p * 1)(b"serve"), 1
        self._session = tf.TF_LoadSessionFromSavedModel(
            tf.TF_NewSessionOptions(), None, *source, self._graph, ctypes.byref(meta_graph), status
        )
        self._check_status(status)
        self.signatures = _parse_signatures(ctypes.string_at(meta_graph.data, meta_graph.length))

    def build_runner(
        self, signature: str, outputs: Sequence[str] | None = None
    ) -> Callable[..., dict[str, np.ndarray]]:
        """Returns a function from input lists, by name, to output arrays. Strings come as bytes."""
        tf, (feeds, fetches) = self._tf, self.signatures[signature]
        names = list(outputs or fetches)
        feed_ports = self._get_ports([tensor for tensor, _ in feeds.values()])
        fetch_ports = self._get_ports([fetches[name][0] for name in names])
        feed_array, fetch_array = c_void_p * len(feeds), c_void_p * len(names)

        def run(**inputs: Sequence[Any]) -> dict[str, np.ndarray]:
            input_tensors = feed_array(
                *(self._create_tensor(inputs[name], feed[1]) for name, feed in feeds.items())
            )
            output_tensors, status = fetch_array(), tf.TF_NewStatus()
            ports = (
                feed_ports,
                input_tensors,
                len(input_tensors),
                fetch_ports,
                output_tensors,
                len(output_tensors),
            )
            tf.TF_SessionRun(self._session, None, *ports, None, 0, None, status)
            for tensor, (_, dtype) in zip(input_tensors, feeds.values(), strict=True):
                count = tf.TF_TensorByteSize(tensor) // _STRING_BYTES if dtype == _STRING else 0
                for address in self._get_string_addresses(tensor, count):
                    tf.TF_StringDealloc(address)
                tf.TF_DeleteTensor(tensor)
            self._check_status(status)
            return dict(zip(names, map(self._read_tensor, output_tensors), strict=True))

        return run

    def _get_ports(self, tensors: list[str]) -> ctypes.Array:
        parts = (tensor.encode().split(b":") for tensor in tensors)
        ports = [(self._tf.TF_GraphOperationByName(self._graph, op), int(i)) for op, i in parts]
        return (_Port * len(ports))(*ports)

    def _create_tensor(self, values: Sequence[Any], dtype: int) -> int:
        """Takes a list, or a list of equally long lists."""
        shape = [len(values)]
        if len(values) and isinstance(values[0], list):
            shape, values = [*shape, len(values[0])], [value for row in values for value in row]
        tf, count = self._tf, len(values)
        size = count * (_STRING_BYTES if dtype == _STRING else _DTYPES[dtype].itemsize)
        tensor = tf.TF_AllocateTensor(dtype, (c_int64 * len(shape))(*shape), len(shape), size)
        if dtype != _STRING:
            ctypes.memmove(
                tf.TF_TensorData(tensor), np.array(values, _DTYPES[dtype]).tobytes(), size
            )
            return tensor
        for address, text in zip(
            self._get_string_addresses(tensor, count), map(str.encode, values), strict=True
        ):
            tf.TF_StringInit(address)
            tf.TF_StringCopy(address, text, len(text))
        return tensor

    def _read_tensor(self, tensor: int) -> np.ndarray:
        tf = self._tf
        shape = [tf.TF_Dim(tensor, axis) for axis in range(tf.TF_NumDims(tensor))]
        size, dtype = tf.TF_TensorByteSize(tensor), tf.TF_TensorType(tensor)
        if dtype == _STRING:
            data, length, read = tf.TF_StringGetDataPointer, tf.TF_StringGetSize, ctypes.string_at
            addresses = self._get_string_addresses(tensor, size // _STRING_BYTES)
            values = np.array([read(data(each), length(each)) for each in addresses], object)
        else:
            values = np.frombuffer(ctypes.string_at(tf.TF_TensorData(tensor), size), _DTYPES[dtype])
        tf.TF_DeleteTensor(tensor)
        return values.reshape(shape)

    def _get_string_addresses(self, tensor: int, count: int) -> range:
        start = self._tf.TF_TensorData(tensor) if count else 0
        return range(start, start + count * _STRING_BYTES, _STRING_BYTES)

    def _check_status(self, status: int) -> None:
        message = self._tf.TF_Message(status) if self._tf.TF_GetCode(status) else None
        self._tf.TF_DeleteStatus(status)
        if message is not None:
            raise RuntimeError(message.decode())


def _parse_signatures(meta_graph: bytes) -> dict[str, list[dict[str, tuple[str, int]]]]:
    # TensorBoard has the same messages, and imports no TensorFlow for them.
    from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef

    return {
        name: [
            {key: (tensor.name, tensor.dtype) for key, tensor in tensors.items()}
            for tensors in (signature.inputs, signature.outputs)
        ]
        for name, signature in MetaGraphDef.FromString(meta_graph).signature_def.items()
    }


if __name__ == "__main__":
    session = ServingSession(*sys.argv[1:])
    answers = [session.build_runner(name)(**inputs) for name, inputs in json.load(sys.stdin)]
    assert "tensorflow" not in sys.modules
    json_answers = [{name: array.tolist() for name, array in each.items()} for each in answers]
    json.dump(
        {"version": session.version, "answers": json_answers}, sys.stdout, default=bytes.decode
    )
