"""PyKEEN's side of `benchmarks.batches`.

python pykeen_batches.py save DIRECTORY MODEL
python pykeen_batches.py predict_target|predict_in_batches DIRECTORY SECONDS

PyKEEN has no command or function for a file of queries. `predict_target` calls its documented
function for each one. `predict_in_batches` is a faster program, written against the model itself.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from pykeen import predict
from pykeen.models import ComplEx, Model, TransE
from pykeen.triples import TriplesFactory

K = 10

# Each answered query's index, labels and scores.
Answers = Iterator[tuple[int, list[str], list[float]]]


def save_model(directory: Path, model_name: str) -> None:
    """Stores a model and its triples as `PipelineResult.save_to_directory` does."""
    triples = TriplesFactory.from_path(directory / "known.tsv")
    if model_name == "transe":
        model = TransE(
            triples_factory=triples, embedding_dim=100, scoring_fct_norm=2, random_seed=0
        )
    else:
        model = ComplEx(triples_factory=triples, embedding_dim=50, random_seed=0)
    torch.save(model, directory / "trained_model.pkl")
    triples.to_path_binary(directory / "training_triples")


def predict_target(model: Model, triples: TriplesFactory, queries: list[list[str]]) -> Answers:
    for index, query in enumerate(queries):
        head, relation, tail = (None if cell == "?" else cell for cell in query)
        predictions = predict.predict_target(
            model, head=head, relation=relation, tail=tail, triples_factory=triples
        )
        best = predictions.filter_triples(triples).df.head(K)
        yield index, best[f"{predictions.target}_label"].tolist(), best["score"].tolist()


def predict_in_batches(model: Model, triples: TriplesFactory, queries: list[list[str]]) -> Answers:
    # TransE builds a [queries, entities, dim] tensor, so small batches are faster.
    batch_size = 64 if isinstance(model, ComplEx) else 1 if triples.num_entities > 10**5 else 2
    labels, known = triples.entity_id_to_label, triples.mapped_triples.numpy()
    sides = []
    for anchor_column, predict_side in (0, model.predict_t), (2, model.predict_h):
        keys = known[:, anchor_column] * triples.num_relations + known[:, 1]
        order = np.argsort(keys)
        sides.append((anchor_column, predict_side, keys[order], known[order, 2 - anchor_column]))
    for start in range(0, len(queries), 2 * batch_size):
        block = list(enumerate(queries[start : start + 2 * batch_size], start))
        for anchor_column, predict_side, keys, answers in sides:
            rows = [(index, query) for index, query in block if query[anchor_column] != "?"]
            if not rows:
                continue
            pairs = np.array(
                [
                    (triples.entity_to_id[query[anchor_column]], triples.relation_to_id[query[1]])
                    for _, query in rows
                ]
            )
            scores = predict_side(torch.tensor(pairs[:, ::-1].copy() if anchor_column else pairs))
            for row, key in zip(scores, pairs @ [triples.num_relations, 1], strict=True):
                row[answers[slice(*np.searchsorted(keys, [key, key + 1]))]] = -np.inf
            best_scores, ids = (part.tolist() for part in scores.topk(K))
            for (index, _), row_ids, row_scores in zip(rows, ids, best_scores, strict=True):
                yield index, [labels[each] for each in row_ids], row_scores


@torch.inference_mode()
def answer_file(method: str, directory: Path, max_seconds: float) -> None:
    """Prints the number of queries answered within `max_seconds`, and their rate."""
    model = torch.load(directory / "trained_model.pkl", weights_only=False)
    triples = TriplesFactory.from_path_binary(directory / "training_triples")
    lines = (directory / "queries.tsv").read_text("utf-8").splitlines()
    function = {"predict_target": predict_target, "predict_in_batches": predict_in_batches}[method]
    answers, times = function(model, triples, [line.split("\t") for line in lines]), []
    with (directory / f"{method}.tsv").open("w", encoding="utf-8") as file:
        for index, labels, scores in answers:
            file.writelines(f"{index}\t{x}\t{y}\n" for x, y in zip(labels, scores, strict=True))
            times.append(time.perf_counter())
            if times[-1] - times[0] > max_seconds:
                break
    # The rate leaves out the setup before the first answer.
    print(json.dumps({"answered": len(times), "rate": (len(times) - 1) / (times[-1] - times[0])}))


if __name__ == "__main__":
    action, path, argument = sys.argv[1:]
    if action == "save":
        save_model(Path(path), argument)
    else:
        answer_file(action, Path(path), float(argument))
