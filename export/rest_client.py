"""Requests predictions from TensorFlow Serving over REST. Needs only the standard library.

python export/rest_client.py HEAD RELATION [--tail=?] [--k=10] [--candidates A B | --type=TYPE]
    [--server=http://localhost:8501]
"""

import argparse
import json
import sys
import urllib.error
import urllib.parse
import urllib.request
from typing import Any


def predict(
    server: str, signature: str, rows: list[dict[str, Any]], *, model: str = "tfkg"
) -> list[dict[str, Any]]:
    """Sends rows of inputs to any signature, and returns a row of outputs for each."""
    request = urllib.request.Request(
        f"{server.rstrip('/')}/v1/models/{urllib.parse.quote(model, safe='')}:predict",
        json.dumps({"signature_name": signature, "instances": rows}).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)["predictions"]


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
    parser.add_argument("--k", type=int, default=10)
    parser.add_argument("--server", default="http://localhost:8501")
    parser.add_argument("--model", default="tfkg")
    flags = parser.parse_args(arguments)
    if (flags.head == "?") == (flags.tail == "?"):
        parser.error("exactly one of head and --tail must be ?")
    signature, query = build_query(flags)
    try:
        (row,) = predict(flags.server, signature, [query], model=flags.model)
    except urllib.error.HTTPError as error:
        sys.exit(f"The server refused the request: {error.read().decode(errors='replace')}")
    except (OSError, ValueError) as error:
        sys.exit(f"No response from {flags.server}: {error}")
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
        print(json.dumps(prediction, ensure_ascii=False))


if __name__ == "__main__":
    main()
