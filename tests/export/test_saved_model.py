"""The signatures' contract, and how versions are written."""

import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from scipy.special import expit

from tests.export.conftest import UNUSUAL_LABELS
from tfkg.errors import InputError
from tfkg.export import signatures
from tfkg.export.label_table import LabelTable
from tfkg.export.saved_model import write_saved_model
from tfkg.export.versions import create_version, get_next_version
from tfkg.graph import Vocabulary, build_graph
from tfkg.graph.names import resolve_ids
from tfkg.inference.calibration import Calibration
from tfkg.models import TKRL, TransE, TransR


def load_signatures(path):
    loaded = tf.saved_model.load(str(path))

    def call_signature(signature, **inputs):
        function = loaded.signatures[signature]
        specs = function.structured_input_signature[1]
        outputs = function(**{key: tf.constant(inputs[key], specs[key].dtype) for key in inputs})
        lists = {name: tensor.numpy().tolist() for name, tensor in outputs.items()}
        return json.loads(json.dumps(lists, default=bytes.decode, allow_nan=False))

    call_signature.inputs = {
        name: list(each.structured_input_signature[1]) for name, each in loaded.signatures.items()
    }
    return call_signature


@pytest.fixture(scope="module")
def call_signature(version_dir):
    return load_signatures(version_dir)


def test_score_is_aligned_and_calibrated(call_signature, served_model, small_graph):
    heads, relations, tails = small_graph.known.T
    entity, labels = small_graph.entities.get_labels, small_graph.relations.get_labels(relations)
    actual = call_signature("score", head=entity(heads), relation=labels, tail=entity(tails))
    scores = np.asarray(served_model(small_graph.known))
    np.testing.assert_allclose(actual["score"], scores, rtol=1e-5)
    expected = expit(1.5 * scores + 4 - (np.array(labels) == "r1"))
    np.testing.assert_allclose(actual["probability"], expected, rtol=1e-4)
    assert all(actual["known"])


@pytest.mark.parametrize(
    ("signature", "inputs_by_name", "target"),
    [
        ("predict_tails", {"head": "tab\there", "relation": "r0"}, "tail"),
        ("predict_heads", {"tail": "e4", "relation": "r1"}, "head"),
        ("predict_relations", {"head": "e3", "tail": "e4"}, "relation"),
    ],
)
def test_predictions_are_the_new_facts_best_first(
    signature, inputs_by_name, target, call_signature, small_graph
):
    graph, query = small_graph, {key: [value] for key, value in inputs_by_name.items()}
    vocabulary = graph.relations if target == "relation" else graph.entities
    labels = vocabulary.labels.to_pylist()
    columns = zip((graph.entities, graph.relations, graph.entities), graph.known.T, strict=True)
    known = set(zip(*(each.get_labels(ids) for each, ids in columns), strict=True))
    triples = [
        tuple({target: x, **inputs_by_name}[key] for key in ("head", "relation", "tail"))
        for x in labels
    ]
    new = np.array([each not in known and each[0] != each[2] for each in triples])
    assert not new.all()
    scored = call_signature("score", **query, **{target: labels})
    order = np.argsort(scored["score"])[::-1]

    actual = {
        key: rows[0] for key, rows in call_signature(signature, **query, k=[2**31 - 1]).items()
    }
    count, expected = actual["count"], order[new[order]]
    assert actual["labels"] == vocabulary.get_labels(expected) + [""] * (len(labels) - count)
    assert actual["names"][:count] == vocabulary.get_names(expected)
    for output, single in [("scores", "score"), ("probabilities", "probability")]:
        np.testing.assert_allclose(actual[output][:count], np.take(scored[single], expected), 1e-4)
    assert call_signature(signature, **query, k=[3])["labels"] == [actual["labels"][:3]]

    options = {"keep_known": [True]} | ({} if target == "relation" else {"typed": [False]})
    unfiltered = call_signature(f"{signature}_with_options", **query, k=[99], **options)
    assert unfiltered["labels"] == [vocabulary.get_labels(order)]


def test_options_apply_per_row(call_signature):
    query = {"head": ["e0"] * 3, "relation": ["r0"] * 3, "k": [99] * 3}
    options = {"keep_known": [True, True, False], "typed": [False, True, True]}
    unfiltered, typed, new = call_signature("predict_tails_with_options", **query, **options)[
        "count"
    ]
    assert unfiltered == 70 > typed > new > 0


def test_a_row_is_the_same_in_any_batch(call_signature):
    """Servers join and split requests along the first axis of every input and output."""
    columns = {"head": ["e1", "nobody", "e2", ""], "tail": ["e5", "?", "Zürich", ""]}
    columns |= {"entity": columns["head"], "relation": ["r0", "r1", "r2", "r9"], "k": [2, 3, 4, 1]}
    columns |= {"keep_known": [True, False, False, True], "typed": [False, True, True, False]}
    columns |= {"candidates": [["e1", "e2", "e3", "e5", "e8"]] * 4, "candidate_count": [2, 5, 5, 1]}
    columns |= {"type": ["/a", "/b", "/a/x", "/a"]}
    open_ends = {"head": ["?", "nobody", "e2", "?"], "tail": ["e5", "?", "?", "?"]}
    assert len(call_signature.inputs) == 13
    for signature, names in call_signature.inputs.items():
        inputs = columns | (open_ends if {"candidates", "type"} & set(names) else {})
        batch = call_signature(signature, **{name: inputs[name] for name in names})
        assert batch["known"] == [True, False, True, False]
        assert batch.get("count", [2, 0, 4, 0]) == [2, 0, 4, 0]
        for row in range(4):
            single_outputs = call_signature(
                signature, **{name: inputs[name][row : row + 1] for name in names}
            )
            for output, (value,) in single_outputs.items():
                batch_value = batch[output][row]
                batch_value = batch_value[: len(value)] if isinstance(value, list) else batch_value
                is_float = np.asarray(value).dtype == float
                assert batch_value == (pytest.approx(value, rel=1e-4) if is_float else value), (
                    signature
                )
        no_rows = {name: np.array(inputs[name], object)[:0] for name in names}
        assert not any(call_signature(signature, **no_rows).values())


def test_restricted_lists_are_parts_of_the_whole_list(call_signature):
    def get_rows(outputs):
        columns = (outputs[name][0] for name in ("labels", "scores", "probabilities"))
        return [(x, y) for x, *y in zip(*columns, strict=True)][: outputs["count"][0]]

    def select_rows(outputs, members):
        return [(x, pytest.approx(y, 1e-4)) for x, y in get_rows(outputs) if x in members]

    labels = UNUSUAL_LABELS + [f"e{i}" for i in range(64)]
    members_of_a = [label for index, label in enumerate(labels[:60]) if index % 3 < 2]
    for side, query in (
        ("tails", {"head": ["e0"], "relation": ["r0"]}),
        ("heads", {"tail": ["e4"], "relation": ["r1"]}),
    ):
        for keep_known in (False, True):
            query["keep_known"] = [keep_known]
            whole = call_signature(f"predict_{side}_with_options", **query, k=[99], typed=[False])
            triple = {"head": ["?"], "tail": ["?"]} | query
            candidates = ["Name of e9", "e9", "nobody", "", *labels[:40], "e63"]
            ranked = call_signature(
                "rank_candidates", **triple, candidates=[candidates], candidate_count=[44]
            )
            assert get_rows(ranked) == select_rows(whole, labels[:40])
            typed = call_signature("predict_by_type", **triple, type=["/a"], k=[7])
            assert get_rows(typed) == select_rows(whole, members_of_a)[:7]


def test_names_resolve_as_in_the_command():
    vocabulary = Vocabulary(["a", "b", "c", "d", "e", ""], ["Ann", "Twin", "Twin", "a", "e", "Zoë"])
    texts = ["a", "Ann", "Twin", "b", "d", "e", "Zoë", "", "ann", "nobody"]
    ids = LabelTable(vocabulary).get_ids(tf.constant(texts))
    assert ids.numpy().tolist() == [0, 0, -1, 1, 3, 4, 5, 5, -1, -1]
    np.testing.assert_array_equal(ids, resolve_ids(vocabulary, pa.array(texts)))


def test_colliding_hashes_lose_no_label(monkeypatch):
    monkeypatch.setattr("tfkg.export.label_table._BUCKET_COUNT", 12)
    texts = list("abcdefghijklmnopqrstuvwxyz")
    ids = LabelTable(Vocabulary(texts[:8])).get_ids(tf.constant(texts))
    assert ids.numpy().tolist() == [*range(8), *[-1] * 18]


def test_the_default_signature_predicts_tails_by_name(call_signature):
    query = {"relation": ["r0"], "k": [3]}
    by_name = call_signature("serving_default", head=["Name of e1"], **query)
    assert by_name == call_signature("predict_tails", head=["e1"], **query)
    assert by_name["count"] == [3]


def test_queries_times_k_is_limited(call_signature):
    row_count = signatures.MAX_ENTRIES // 70 + 1  # A list has at most 70 entries.
    for signature, inputs in [
        ("predict_tails", {"head": ["e1"] * row_count, "relation": ["r0"], "k": [10**9]}),
        ("similar", {"entity": ["e1"] * row_count, "k": [70]}),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"1048576.*{row_count}.*70"):
            call_signature(signature, **inputs)


def test_k_may_be_non_positive_or_broadcast(call_signature):
    query = {"head": ["e1", "e2"], "relation": ["r0", "r1"]}
    assert call_signature("predict_tails", **query, k=[0, -5])["count"] == [0, 0]
    for shared in (3, [3]):
        assert call_signature("predict_tails", **query, k=shared) == call_signature(
            "predict_tails", **query, k=[3, 3]
        )


def test_one_relation_broadcasts_but_other_lengths_are_refused(call_signature):
    shared = call_signature("predict_tails", head=["e1", "e2"], relation=["r0"], k=[3])
    assert shared == call_signature(
        "predict_tails", head=["e1", "e2"], relation=["r0", "r0"], k=[3]
    )
    with pytest.raises(tf.errors.InvalidArgumentError):
        call_signature("predict_tails", head=["e1", "e2", "e3"], relation=["r0", "r0"], k=[3])


def test_every_label_finds_its_own_vector(call_signature, served_model, small_graph):
    actual = call_signature("embed", entity=[*small_graph.entities.labels.to_pylist(), "padded"])
    np.testing.assert_array_equal(
        actual["embedding"], [*served_model.entity_vectors.numpy(), [0] * 8]
    )


@pytest.mark.parametrize("model_class", [TransR, TKRL])
def test_large_tables_are_stored_once_and_labels_stay_out_of_the_graph(
    model_class, tmp_path, monkeypatch
):
    monkeypatch.setattr(signatures, "MAX_K", 50)
    monkeypatch.setattr("tfkg.inference.model_scorer._MAX_TRANSPOSED_FLOATS", 0)
    graph = build_graph(train=[(f"entity {i}", "r", f"entity {i + 1}") for i in range(3000)])
    model = model_class(graph, dim=128)
    path = write_saved_model(model, graph, tmp_path, calibration=Calibration())
    weights = sum(weight.numpy().nbytes for weight in model.weights)
    assert sum(file.stat().st_size for file in (path / "variables").iterdir()) < 1.15 * weights
    graph_bytes = (path / "saved_model.pb").read_bytes()
    assert b"entity 1234" not in graph_bytes and len(graph_bytes) < weights / 2
    assert load_signatures(path)("similar", entity=["entity 7"], k=[10**9])["count"] == [50]


def test_the_smallest_graph_gives_an_empty_list(call_signature, tmp_path):
    graph = build_graph(train=[("e1", "r0", "e2")])
    call_tiny_model = load_signatures(
        write_saved_model(TransE(graph, dim=1), graph, tmp_path, calibration=Calibration())
    )
    query = {"head": ["e1"], "relation": ["r0"], "k": [5]}
    assert call_tiny_model("predict_tails", **query)["labels"] == [["", ""]]
    assert call_tiny_model("predict_tails_with_options", **query, keep_known=[True], typed=[True])[
        "count"
    ] == [2]
    # Two loaded models keep their own vocabularies.
    assert [
        each("embed", entity=["e3"])["known"] for each in (call_signature, call_tiny_model)
    ] == [[True], [False]]


def test_versions_increase_and_appear_atomically(tmp_path):
    assert get_next_version(tmp_path / "absent") == 1
    for name in ["2", "010", "notes", "²", ".partial/left by a killed export"]:
        (tmp_path / name).mkdir(parents=True)
    with create_version(tmp_path) as (temporary_dir, version_path):
        assert not list(temporary_dir.iterdir()) and not version_path.exists()
        (temporary_dir / "file").write_text("content")
    assert (tmp_path / "11" / "file").read_text() == "content"
    with pytest.raises(InputError, match="never overwritten"), create_version(tmp_path, 11):
        pass


def test_concurrent_writers_get_distinct_versions(tmp_path):
    def write_version(number):
        with create_version(tmp_path) as (temporary_dir, version_path):
            (temporary_dir / "writer").write_text(str(number))
        return version_path

    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(write_version, range(4)))
    assert [(path / "writer").read_text() for path in paths] == list("0123")


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        tf.errors.ResourceExhaustedError(None, None, f"x.tempstate; {os.strerror(errno.ENOSPC)}"),
    ],
)
def test_a_full_disk_leaves_no_version(error, served_model, small_graph, tmp_path, monkeypatch):
    def raise_disk_full(engine, graph, output_directory):
        (output_directory / "half").write_text("written")
        raise error

    monkeypatch.setattr("tfkg.export.saved_model.save_engine", raise_disk_full)
    with pytest.raises(InputError, match="disk is full"):
        write_saved_model(served_model, small_graph, tmp_path, calibration=Calibration())
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]
