"""The Python API and the commands, on a run whose vectors are points on a line."""

import json
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from absl import flags
from absl.testing import flagsaver
from scipy.special import expit
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.projector.projector_plugin import ProjectorPlugin
from werkzeug.test import Client

from tfkg import predict
from tfkg.artifacts.run_directory import RunFolder
from tfkg.errors import InputError
from tfkg.export import __main__ as export
from tfkg.files import write_json
from tfkg.graph import Vocabulary, build_graph
from tfkg.graph.names import resolve_id
from tfkg.inference.calibration import Calibration
from tfkg.models import TransE
from tfkg.prediction import Predictor, formats, missing
from tfkg.prediction.samples import format_samples, sample_predictions, sample_queries

COORDINATES = {"q1": 0.0, "q2": 1.1, "q3": 2.3, "q4": 3.0, "q5": 4.45, "007": 9.0}
NAMES = {"q1": "Amsterdam", "q2": "Paris", "q3": "Paris", "q4": "Zürich", "q5": "q1"}
TRANSLATIONS = {"/line/next": 1.0, "far": 8.0}
CALIBRATION = Calibration(2.0, 1.0, {}, "sampled", 2)


@pytest.fixture(scope="module")
def graph():
    return build_graph(
        train=[("q1", "/line/next", "q2"), ("q3", "far", "007"), ("q4", "far", "q5")],
        test=[("q2", "/line/next", "q3")],
        entity_names=NAMES,
    )


@pytest.fixture(scope="module")
def model(graph):
    model = TransE(graph, dim=2)
    model.entity_vectors.assign([[COORDINATES[x], 1] for x in graph.entities.labels.to_pylist()])
    model.relation_vectors.assign(
        [[TRANSLATIONS[x], 0] for x in graph.relations.labels.to_pylist()]
    )
    return model


@pytest.fixture(scope="module")
def run_dir(graph, model, tmp_path_factory):
    run_directory = RunFolder(tmp_path_factory.mktemp("run"))
    run_directory.write_record({})
    run_directory.save_model(model)
    graph.save(run_directory.graph_path)
    write_json(run_directory.calibration_path, asdict(CALIBRATION))
    return run_directory.path


@pytest.fixture
def run_command(run_dir, capsys):
    def run_command(command=predict, **values):
        flags.FLAGS.mark_as_parsed()
        with flagsaver.flagsaver(run_dir=str(run_dir), **values):
            command.main()
        return capsys.readouterr().out

    return run_command


@pytest.fixture
def rows(run_command):
    return lambda **values: json.loads(run_command(format="json", **values))


def get_labels(rows):
    return [row["label"] for row in rows]


def test_tails_heads_and_relations(rows):
    tails = rows(head="Amsterdam", relation="/line/next", k=99)
    assert get_labels(tails) == ["q3", "q4", "q5", "007"]
    score, probability = pytest.approx(-1.3, rel=1e-5), pytest.approx(expit(-1.6), rel=1e-5)
    assert tails[0] == {"label": "q3", "name": "Paris", "score": score, "probability": probability}
    assert get_labels(rows(relation="/line/next", tail="Zürich", k=2)) == ["q3", "q2"]
    assert get_labels(rows(head="q1", tail="007")) == ["far", "/line/next"]
    assert get_labels(rows(head="q3", tail="007")) == ["/line/next"]


def test_known_facts_can_be_kept_and_are_marked(rows):
    kept = rows(head="q2", relation="/line/next", keep_known=True, k=3)
    assert [(x["label"], x["in_graph"]) for x in kept] == [
        ("q3", True),
        ("q4", False),
        ("q2", False),
    ]
    assert [x["in_graph"] for x in rows(head="q3", tail="007", keep_known=True)] == [True, False]


def test_similar(rows):
    actual = rows(similar="q1", k=99)
    assert get_labels(actual) == ["q2", "q3", "q4", "q5", "007"]
    assert actual[2]["score"] == pytest.approx(10**-0.5)


def test_missing_facts_are_the_best_of_all_pairs(rows, monkeypatch):
    monkeypatch.setattr(missing, "_HEAD_BATCH_SIZE", 4)
    monkeypatch.setattr(missing, "_INITIAL_WIDTH", 1)
    monkeypatch.setattr(missing, "_WIDTH_FACTOR", 2)
    pairs = {(a, b) for a in COORDINATES for b in COORDINATES if a != b} - {
        ("q1", "q2"),
        ("q2", "q3"),
    }
    distances = {(a, b): abs(COORDINATES[a] + 1 - COORDINATES[b]) for a, b in pairs}
    for k in (3, 999):
        actual = rows(missing="/line/next", k=k)
        expected = pytest.approx(sorted(distances.values())[:k], abs=1e-4)
        assert [distances[row["head"], row["tail"]] for row in actual] == expected
        assert [-row["score"] for row in actual] == expected
    monkeypatch.setattr(missing, "MAX_PAIRS", 35)
    with pytest.raises(InputError, match="limit is 35 pairs"):
        rows(missing="far")


def test_types_narrow_tails_and_missing_facts():
    graph = build_graph(
        train=[("ann", "lives in", "rome"), ("bob", "knows", "ann"), ("oslo", "near", "rome")],
        entity_types=[("ann", "person"), ("bob", "person"), ("rome", "city"), ("oslo", "city")],
    )
    typed = Predictor(TransE(graph, dim=4), graph)
    assert typed.tails("ann", "lives in", typed=True)["label"].to_pylist() == ["oslo"]
    table = typed.missing("lives in")
    pairs = {(row["head"], row["tail"]) for row in table.to_pylist()}
    assert pairs == {("ann", "oslo"), ("bob", "oslo"), ("bob", "rome")}
    assert "probability" not in table.column_names


def test_a_files_rows_stay_aligned(run_command, rows, tmp_path):
    input_rows = [
        ["q1", "/line/next", "q2"],
        ["nobody", "far", "q2"],
        ["Zürich", "far", "007"],
        ["Paris", "far", "007"],
        ["q1", "/line/next", "q2"],
    ]
    path = tmp_path / "queries.csv"
    path.write_text(
        "Head;Relation;Tail\n" + "".join(";".join(x) + "\n" for x in input_rows), "utf-8"
    )
    actual = rows(triples=str(path))
    assert [[row["head"], row["relation"], row["tail"]] for row in actual] == input_rows
    assert [row["score"] for row in actual] == pytest.approx([-0.1, None, -2, None, -0.1], abs=1e-5)
    assert [row["known"] for row in actual] == [True, False, True, False, True]
    assert [row["in_graph"] for row in actual] == [True, False, False, False, True]
    lines = run_command(triples=str(path), format="tsv").splitlines()
    assert lines[0] == "head\trelation\ttail\tscore\tprobability\tknown\tin_graph"
    assert lines[2] == "nobody\tfar\tq2\t\t\tfalse\tfalse" and len(lines) == 6
    assert rows(head="Zürich", relation="far", tail="007") == actual[2:3]


def test_a_file_of_queries_gives_one_array(rows, tmp_path):
    (tmp_path / "queries.csv").write_text("r;h;t\nfar;?;007\nfar;Paris;?\n?;q1;007\n")
    (tmp_path / "candidates.txt").write_text("Zürich\nq1\nq3\n", "utf-8")
    files = {"queries": "queries.csv", "candidates": "candidates.txt"}
    actual = rows(**{name: str(tmp_path / file) for name, file in files.items()}, columns="2,1,3")
    assert [(row["query"], row["label"], row["score"]) for row in actual] == [
        (0, "q1", pytest.approx(-1)),
        (0, "q4", pytest.approx(-2)),
        (1, None, None),
        (2, "far", pytest.approx(-1)),
        (2, "/line/next", pytest.approx(-8)),
    ]
    assert actual[0]["probability"] == pytest.approx(expit(-1), rel=1e-5)


def test_the_table_is_aligned(run_command):
    assert run_command(head="q1", relation="/line/next", k=2).splitlines() == [
        "label  name      score  probability",
        "q3     Paris   -1.3000       0.1680",
        "q4     Zürich  -2.0000       0.0474",
    ]


def test_control_characters_in_labels_are_escaped():
    table = pa.table({"label": ["a\tb", "\x1b[2J", "東京"], "score": [1.0, 2.0, 3.0]})
    expected = ["a\\tb     1.0000", "\\x1b[2J  2.0000", "東京     3.0000"]
    assert list(formats.format_table(table))[1:] == expected
    assert json.loads("".join(formats.format_json(table))) == table.to_pylist()
    assert json.loads("".join(formats.format_json(table[:0]))) == []
    with pytest.raises(InputError, match="--format=json"):
        next(formats.format_tsv(table))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"head": "Paris", "relation": "far"}, r"(?s)ambiguous.*'q2'.*'q3'"),
        ({"head": "amstredam", "relation": "far"}, r"mean:\n  'q1' named 'Amsterdam'"),
        ({"head": "q1", "relation": "next"}, r"(?s)No relation.*mean:\n  '/line/next'"),
        ({"head": "q1", "relation": "far", "tail": "Zurich"}, "Zürich"),
        ({"similar": "xxxxxxxx\udcff"}, r"No entity has the label or name 'xxxxxxxx\?'\.$"),
        ({"head": "q1"}, "Give two of"),
        ({"head": "q1", "tail": "q2", "similar": "q1"}, "Give two of"),
        ({"head": "q1", "tail": "q2", "typed": True}, "--typed goes with"),
        ({"triples": "a.tsv", "type": "city"}, "--type goes with .* given with --triples"),
        ({"similar": "q1", "type": "city"}, "has no types"),
        ({"audit": True, "relation": "far", "explain": True, "k": 2}, "too few: 4 facts"),
        ({"audit": True, "head": "q1"}, "Give two of"),
        ({"types_of": "Amsterdam", "k": 2}, "0 with types"),
        ({"triples": "no such file.tsv"}, "does not exist"),
    ],
)
def test_input_errors_name_their_cause(values, message, run_command):
    with pytest.raises(InputError, match=message):
        run_command(**values)


def test_a_close_match_is_found_among_many():
    vocabulary = Vocabulary([f"Berlin {i}" for i in range(20_000)] + ["Barcelona"])
    with pytest.raises(InputError, match="mean:\n  'Barcelona'"):
        resolve_id(vocabulary, "Barcleona", kind="entity")


def test_a_mistyped_name_needs_no_tensorflow(run_dir):
    arguments = [
        "-X",
        "importtime",
        "-m",
        "tfkg.predict",
        f"--run_dir={run_dir}",
        "--similar=Pariss",
    ]
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert process.returncode == 1 and "Did you mean" in process.stderr
    assert "| tensorflow\n" not in process.stderr and "Traceback" not in process.stderr


def test_tensorboards_projector_opens_the_embeddings(run_command, model, tmp_path):
    run_command(embeddings=str(tmp_path))
    apps = ProjectorPlugin(TBContext(logdir=str(tmp_path))).get_plugin_apps()
    tensor, metadata = (
        Client(apps[route]).get("/?run=.&name=entities").data for route in ("/tensor", "/metadata")
    )
    np.testing.assert_array_equal(np.frombuffer(tensor, "f4"), model.entity_vectors.numpy().ravel())
    assert metadata.decode().splitlines()[:3] == ["name\tlabel", "007\t007", "Amsterdam\tq1"]
    with pytest.raises(InputError, match="exists already"):
        run_command(embeddings=str(tmp_path))


def test_the_export_command_serves_the_same_predictions(run_command, rows, run_dir):
    assert run_command(export).strip() == str(run_dir / "export" / "1")
    loaded = tf.saved_model.load(str(run_dir / "export" / "1"))
    query = {"head": ["q1"], "relation": ["far"], "k": [3]}
    served = loaded.signatures["predict_tails"](**{x: tf.constant(query[x]) for x in query})
    expected = rows(head="q1", relation="far", k=3)
    assert [label.decode() for label in served["labels"][0].numpy()] == get_labels(expected)
    np.testing.assert_allclose(
        served["probabilities"][0], [x["probability"] for x in expected], 1e-4
    )


def test_samples_show_the_held_out_answer(model, graph):
    def format_text(graph, calibration):
        return format_samples(
            sample_predictions(model, graph, calibration, sample_queries(graph, 3))
        )

    assert format_text(graph, CALIBRATION).splitlines()[:3] == [
        "Paris, /line/next, ?  (held out: Paris)",
        "  1. Paris  p=0.65  correct",
        "  2. Zürich  p=0.31",
    ]
    unsplit = format_text(replace(graph, test=graph.valid), Calibration())
    assert unsplit.count("?") == 2 and "held out" not in unsplit and "p=" not in unsplit
