"""The parts of a model server: its C++ loader without XLA, its messages and its configs.

TFKG_OLDER_LIBTENSORFLOW names an older `libtensorflow_cc.so.2` to load the exports with as well.
"""

import http.server
import json
import os
import runpy
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2, prediction_service_pb2_grpc
from tensorflow_serving.config import model_server_config_pb2

from tfkg.export.saved_model import save_engine
from tfkg.inference.calibration import Calibration
from tfkg.inference.engine import InferenceEngine
from tfkg.models import SSP, TKRL, Concatenation, TransH, TransR, TypedKEC

ROOT = Path(__file__).parents[2]
OLDER_LIBRARY = os.environ.get("TFKG_OLDER_LIBTENSORFLOW")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="The loader's name is Linux's.")


def run_in_loader(directory, requests, library=None):
    script = ROOT / "benchmarks" / "workers" / "serving_session.py"
    arguments = [sys.executable, script, directory, *([library] if library else [])]
    # Another build needs the C++ runtime in its own directory.
    environment = os.environ | ({"LD_LIBRARY_PATH": str(Path(library).parent)} if library else {})
    text = json.dumps(requests)
    return subprocess.run(arguments, input=text, env=environment, capture_output=True, text=True)


def read_warmup_requests(directory):
    records = tf.data.TFRecordDataset(
        str(directory / "assets.extra" / "tf_serving_warmup_requests")
    )
    logs = map(prediction_log_pb2.PredictionLog.FromString, records.as_numpy_iterator())
    return [log.predict_log.request for log in logs]


def encode_json(value):
    return json.dumps(value, default=lambda x: x.decode() if isinstance(x, bytes) else x.tolist())


@pytest.fixture(
    scope="module", params=["euclidean", pytest.param("concatenation", marks=pytest.mark.slow)]
)
def export(request, version_dir, small_graph, randomize_weights, tmp_path_factory):
    if request.param == "euclidean":
        return version_dir
    graph, directory = small_graph, tmp_path_factory.mktemp("version")
    parts = [TypedKEC(graph, dim=4, norm="l1", encoder="recursive"), SSP(graph, dim=4)]
    parts += [TransH(graph, dim=4), TransR(graph, dim=4), TKRL(graph, dim=4, type_scope="entity")]
    model = randomize_weights(Concatenation(graph, parts=parts))
    save_engine(InferenceEngine(model, graph, Calibration(), block_size=40), graph, directory)
    return directory


@on_linux
@pytest.mark.parametrize(
    "library",
    [
        pytest.param(None, id="bundled"),
        pytest.param(
            OLDER_LIBRARY,
            id="older",
            marks=pytest.mark.skipif(not OLDER_LIBRARY, reason="No older runtime named."),
        ),
    ],
)
def test_every_signature_runs_in_the_servers_loader(export, library):
    loaded = tf.saved_model.load(str(export))
    extra_rows = {
        "relation": ["r1", "?"],
        "k": [99, 2],
        "keep_known": [True] * 2,
        "typed": [False] * 2,
        "candidates": [["Name of e5"], ["?"]],
        "candidate_count": [1, 1],
        "type": ["/b", "?"],
    }
    requests = []
    for request in read_warmup_requests(export):
        inputs = {name: tf.make_ndarray(tensor).tolist() for name, tensor in request.inputs.items()}
        mixed = {name: inputs[name] + extra_rows.get(name, ["Zürich", "?"]) for name in inputs}
        if inputs.get("tail") == [b"?"]:
            mixed["head"][1] = "?"
        requests += [(request.model_spec.signature_name, each) for each in (inputs, mixed)]
    assert {name for name, _ in requests} == set(loaded.signatures)

    process = run_in_loader(export, json.loads(encode_json(requests)), library)
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert (result["version"] != tf.__version__) == bool(library)
    for (name, inputs), outputs in zip(requests, result["answers"], strict=True):
        expected = loaded.signatures[name](**{key: tf.constant(inputs[key]) for key in inputs})
        assert outputs.keys() == expected.keys() and outputs["known"][0]
        for output, tensor in expected.items():
            if tensor.dtype == tf.float32:
                np.testing.assert_allclose(outputs[output], tensor, rtol=1e-4, atol=1e-5)
            else:
                assert outputs[output] == json.loads(encode_json(tensor.numpy()))


@on_linux
def test_the_loader_rejects_xla(tmp_path):
    compiled = tf.function(lambda k: k * k + 1, jit_compile=True)
    spec = tf.TensorSpec([None], tf.int32, "k")
    signature = tf.function(lambda k: {"out": compiled(k)}, input_signature=[spec])
    tf.saved_model.save(tf.Module(), str(tmp_path), signatures={"square": signature})
    process = run_in_loader(tmp_path, [("square", {"k": [3]})])
    assert process.returncode and "XLA compilation disabled" in process.stderr


def test_the_configs_agree():
    config = model_server_config_pb2.ModelServerConfig()
    text_format.Parse((ROOT / "export" / "models.config").read_text(), config)
    (model,) = config.model_config_list.config
    compose = (ROOT / "export" / "compose.yaml").read_text()
    assert model.name == "tfkg" and f":{model.base_path}:ro" in compose
    for name in ("models.config", "batching.config"):
        assert (ROOT / "export" / name).exists()
        assert f"./{name}:/config/{name}" in compose and f"_file=/config/{name}" in compose


@pytest.fixture(scope="module")
def call_signature(version_dir):
    loaded = tf.saved_model.load(str(version_dir))

    def call_signature(signature, inputs):
        tensors = {name: tf.constant(values) for name, values in inputs.items()}
        return {
            name: each.numpy() for name, each in loaded.signatures[signature](**tensors).items()
        }

    return call_signature


@pytest.fixture
def rest_mock(call_signature):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            if self.path != "/v1/models/tfkg:predict":
                return self.send_error(404, "Servable not found")
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            rows = request["instances"]
            outputs = call_signature(
                request["signature_name"], {x: [row[x] for row in rows] for x in rows[0]}
            )
            rows = [{name: outputs[name][i] for name in outputs} for i in range(len(rows))]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(encode_json({"predictions": rows}).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def grpc_mock(call_signature):
    class Service(prediction_service_pb2_grpc.PredictionServiceServicer):
        def Predict(self, request, context):
            if request.model_spec.name != "tfkg":
                context.abort(grpc.StatusCode.NOT_FOUND, "Servable not found")
            inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
            outputs = call_signature(request.model_spec.signature_name, inputs)
            tensors = {name: tf.make_tensor_proto(array) for name, array in outputs.items()}
            return predict_pb2.PredictResponse(outputs=tensors)

    server = grpc.server(ThreadPoolExecutor(1))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Service(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(None)


@pytest.mark.parametrize("protocol", ["rest", "grpc"])
def test_a_client_prints_the_served_predictions(
    protocol, call_signature, request, capsys, monkeypatch
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    main = runpy.run_path(str(ROOT / "export" / f"{protocol}_client.py"))["main"]
    server = f"--server={request.getfixturevalue(f'{protocol}_mock')}"
    main(["Zürich", "r0", "--k=500", server])
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    expected = call_signature("predict_tails", {"head": ["Zürich"], "relation": ["r0"], "k": [500]})
    assert len(printed) == expected["count"][0] < 70
    assert [row["label"].encode() for row in printed] == list(expected["labels"][0, : len(printed)])
    assert printed[0]["probability"] == pytest.approx(expected["probabilities"][0, 0])

    def list_labels(*arguments):
        main([*arguments, server])
        return [json.loads(line)["label"] for line in capsys.readouterr().out.splitlines()]

    labels = [row["label"] for row in printed]
    assert list_labels("Zürich", "r0", "--candidates", *labels[4::-2]) == labels[:5:2]
    heads = list_labels("?", "r0", "--tail=Name of e1", "--k=500")
    typed_heads = list_labels("?", "r0", "--tail=e1", "--type=/b")
    assert len(typed_heads) == 10 and typed_heads == [x for x in heads if x in typed_heads]
    with pytest.raises(SystemExit, match="does not know"):
        main(["nobody", "r0", server])
    with pytest.raises(SystemExit, match="Servable not found"):
        main(["Zürich", "r0", "--model=other", server])
