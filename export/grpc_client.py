"""Requests predictions from TensorFlow Serving over gRPC. Needs `tensorflow-serving-api`.

python export/grpc_client.py HEAD RELATION [--tail=?] [--k=10] [--candidates A B | --type=TYPE]
    [--server=localhost:8500]
"""

import argparse
import json
import sys
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc


def predict(
    channel: grpc.Channel, signature: str, inputs: dict[str, list[Any]], *, model: str = "tfkg"
) -> dict[str, np.ndarray]:
    """Sends columns of inputs to any signature, and returns its outputs. Strings come as bytes."""
    request = predict_pb2.PredictRequest(
        model_spec={"name": model, "signature_name": signature},
        inputs={name: tf.make_tensor_proto(values) for name, values in inputs.items()},
    )
    response = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, 30)
    return {name: tf.make_ndarray(tensor) for name, tensor in response.outputs.items()}


def build_query(flags: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    """Returns the signature that answers the command line, and its row of inputs."""
    triple = {"head": flags.head, "relation": flags.relation, "tail": flags.tail}
    if flags.candidates:
        lists = {"candidates": flags.candidates, "candidate_count": len(flags.candidates)}
        return "rank_candidates", triple | lists | {"keep_known": False}
    if flags.type:
        return "predict_by_type", triple | {"type": flags.type, "k": flags.k, "keep_known": False}
    side = "head" if flags.head == "?" else "tail"
    del triple[side]
    return f"predict_{side}s", triple | {"k": flags.k}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Prints the best answers, as JSON lines.")
    parser.add_argument("head", help="A label or a name, or ? to predict the heads of --tail.")
    parser.add_argument("relation")
    parser.add_argument("--tail", default="?")
    restrictions = parser.add_mutually_exclusive_group()
    restrictions.add_argument("--candidates", nargs="+", help="Ranks all of these entities.")
    restrictions.add_argument("--type", help="Lists only entities of this type.")
    parser.add_argument("--k", type=np.int32, default=np.int32(10))
    parser.add_argument("--server", default="localhost:8500")
    parser.add_argument("--model", default="tfkg")
    flags = parser.parse_args(arguments)
    if (flags.head == "?") == (flags.tail == "?"):
        parser.error("exactly one of head and --tail must be ?")
    signature, query = build_query(flags)
    inputs = {name: [value] for name, value in query.items()}
    # A batch of long lists exceeds gRPC's default limit of 4 MB.
    options = [("grpc.max_receive_message_length", -1)]
    try:
        with grpc.insecure_channel(flags.server, options) as channel:
            outputs = predict(channel, signature, inputs, model=flags.model)
    except grpc.RpcError as error:
        sys.exit(f"No response from {flags.server}: {error.details()}")
    row = {name: column.tolist()[0] for name, column in outputs.items()}
    if not row["known"]:
        sys.exit("The model does not know a label or name of the query, or it is ambiguous.")
    columns = {
        "label": "labels",
        "name": "names",
        "score": "scores",
        "probability": "probabilities",
    }
    for index in range(row["count"]):
        prediction = {key: row[output][index] for key, output in columns.items()}
        print(json.dumps(prediction, ensure_ascii=False, default=bytes.decode))


if __name__ == "__main__":
    main()
