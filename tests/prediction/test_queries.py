"""Batches of queries, candidate lists and types, against NumPy."""

import itertools
import json
import logging

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from tfkg.errors import InputError
from tfkg.graph import build_graph
from tfkg.inference.calibration import Calibration
from tfkg.models import DistMult
from tfkg.prediction import Predictor, batches
from tfkg.prediction.formats import FORMATS
from tfkg.prediction.head_search import search_promising_heads
from tfkg.prediction.options import resolve_candidates
from tfkg.prediction.table_files import write_table

DRUGS, DISEASES = [f"drug{i}" for i in range(12)], [f"disease{i}" for i in range(12)]
ENTITIES, RELATIONS = DRUGS + DISEASES, ["resembles", "treats"]
FACTS = [(DRUGS[i], "treats", DISEASES[j]) for i in range(12) for j in (i, i // 2)]
FACTS += [(a, "resembles", b) for a, b in itertools.pairwise(ENTITIES)]
ANTIBIOTICS = DRUGS[:5]
COMMA_NAME = 'Penicillin, "G"'


@pytest.fixture(scope="module")
def predictor(randomize_weights):
    types = ["/drug/antibiotic/old"] * 2 + ["/drug/antibiotic"] * 3 + ["/drug"] * 7
    graph = build_graph(
        train=FACTS,
        entity_types=[*zip(DRUGS, types, strict=True), *((x, "/disease") for x in DISEASES)],
        entity_names={"drug0": COMMA_NAME, "drug1": "Twin", "drug2": "Twin", "disease0": "Flu"},
    )
    calibration = Calibration(1.0, 0.0, {}, "sampled", 2)
    return Predictor(randomize_weights(DistMult(graph, dim=4)), graph, calibration)


@pytest.fixture(scope="module")
def list_expected(predictor, score_all_triples):
    dense_scores, graph = score_all_triples(predictor._model), predictor.graph

    def list_expected(query, candidates=ENTITIES):
        """Returns the (label, score) of each new answer, best first."""
        rows = []
        for answer in RELATIONS if query[1] == "?" else candidates:
            head, relation, tail = triple = tuple(answer if x == "?" else x for x in query)
            if head != tail and triple not in FACTS:
                h, t = graph.entities.get_ids([head, tail])
                rows.append((answer, dense_scores[h, graph.relations.get_ids([relation])[0], t]))
        return sorted(rows, key=lambda row: -row[1])

    return list_expected


def assert_rows(table, expected):
    assert table["label"].to_pylist() == [label for label, _ in expected]
    np.testing.assert_allclose(table["score"], [score for _, score in expected], atol=1e-5)


def test_any_batch_equals_brute_force(predictor, list_expected, monkeypatch):
    monkeypatch.setattr(batches, "_MAX_QUERIES_PER_BLOCK", 5)
    entities, relations = (st.sampled_from([*each, "nobody"]) for each in (ENTITIES, RELATIONS))
    mark = st.just("?")
    rows = st.one_of(
        st.tuples(mark, relations, entities),
        st.tuples(entities, mark, entities),
        st.tuples(entities, relations, mark),
    )

    @settings(derandomize=True, max_examples=15, deadline=None, database=None)
    @given(st.lists(rows, max_size=14), st.integers(1, 30))
    def check_batch(queries, k):
        table = predictor.predict(queries, k=k)
        indices = table["query"].to_numpy()
        assert (np.diff(indices) >= 0).all() and set(indices) <= set(range(len(queries)))
        for index, query in enumerate(queries):
            part = table.filter(indices == index)
            assert all(tuple(row.values())[1:4] == query for row in part.to_pylist())
            if "nobody" in query:
                assert [(x["known"], x["label"], x["score"]) for x in part.to_pylist()] == [
                    (False, None, None)
                ]
            else:
                assert_rows(part, list_expected(query)[:k])
                assert part["rank"].to_pylist() == list(range(1, len(part) + 1))

    check_batch()


def test_a_stream_has_the_same_rows_in_every_format(predictor, tmp_path, monkeypatch):
    # The first block has no explanation and no score.
    queries = [("Twin", "treats", "?"), ("?", "treats", "Flu"), ("drug3", "?", "drug7")]
    frame = pd.DataFrame(queries, columns=["Subject", "Predicate", "Object"])
    expected = predictor.predict(frame[frame.columns[::-1]], k=2, explain=True)
    assert expected["query"].to_pylist() == [0, 1, 1, 2, 2]
    monkeypatch.setattr(batches, "_MAX_QUERIES_PER_BLOCK", 1)
    readers = {
        "parquet": pd.read_parquet,
        "json": pd.read_json,
        "xlsx": pd.read_excel,
        "tsv": lambda path: pd.read_csv(path, sep="\t"),
    }
    for suffix, read_file in readers.items():
        path = tmp_path / f"out.{suffix}"
        write_table(predictor.stream_predictions(queries, k=2, explain=True), path)
        actual = read_file(path)
        assert actual["label"][1:].tolist() == expected["label"].to_pylist()[1:]
        np.testing.assert_allclose(actual["score"], expected["score"].to_numpy(), rtol=1e-6)
    lines = list(FORMATS["table"](predictor.stream_predictions(queries, k=2)))
    assert [line.split()[0] for line in lines if not line.startswith("query")] == list("01122")
    assert json.loads("".join(FORMATS["json"](predictor.stream_predictions([])))) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "drug1\ttreats\t?\n\ndrug2\ttreats\tFlu\n",
            r"line 3: a query must have \? in exactly one",
        ),
        ("?\t?\tFlu\n", "line 1: a query must have"),
        ("drug1\t?\ttreats\n?\tFlu\ttreats\n", "--columns=1,3,2"),
    ],
)
def test_a_malformed_file_is_refused_before_any_output(text, message, predictor, tmp_path):
    (tmp_path / "queries.tsv").write_text(text)
    with pytest.raises(InputError, match=message):
        predictor.stream_predictions(tmp_path / "queries.tsv")


def test_candidates_and_types_restrict_lists(predictor, list_expected, caplog):
    query, candidates = ("?", "treats", "disease1"), DRUGS[1:] + DISEASES[:3]
    with caplog.at_level(logging.INFO, "tfkg"):
        table = predictor.heads("treats", "disease1", candidates=[*candidates, "drug5", "Twin"])
    assert len(table) == 10 and "Skipped 1 of the 16" in caplog.text and "out 3 of" in caplog.text
    assert_rows(table, list_expected(query, candidates))
    assert len(predictor.heads("resembles", "drug0", candidates=ENTITIES)) == 23
    for options, members in [
        ({"entity_type": "/drug/antibiotic"}, ANTIBIOTICS),
        ({"entity_type": "/drug/antibiotic", "candidates": candidates}, ANTIBIOTICS[1:]),
        ({"entity_type": "/disease", "candidates": DRUGS}, []),
    ]:
        assert_rows(predictor.predict([query], **options), list_expected(query, members))
        all_rows = predictor.similar("drug4", k=99).to_pylist()
        expected = [(row["label"], row["score"]) for row in all_rows if row["label"] in members]
        assert_rows(predictor.similar("drug4", **options), expected)
    with pytest.raises(InputError, match=r"(?s)No type .*'/drug/antibiotic'"):
        predictor.tails("drug1", "treats", entity_type="antibiotic")


def test_missing_facts_obey_thresholds_and_restrictions(predictor, list_expected):
    def list_facts(heads, tails, threshold):
        rows = [(h, *row) for h in heads for row in list_expected((h, "treats", "?"), tails)]
        return [(h, t) for h, t, s in sorted(rows, key=lambda x: -x[2]) if expit(s) >= threshold]

    for options, heads, tails in [
        ({}, DRUGS, DISEASES),
        ({"candidates": DISEASES[:4]}, DRUGS, DISEASES[:4]),
        ({"entity_type": "/drug/antibiotic"}, ANTIBIOTICS, DISEASES),
    ]:
        for threshold in (0.01, 0.5):
            table = predictor.missing("treats", min_probability=threshold, **options).to_pydict()
            actual = list(zip(table["head"], table["tail"], strict=True))
            assert actual == list_facts(heads, tails, threshold) and len(actual) > 10
    searched = predictor.missing("treats", k=999, max_heads=3)["head"].unique()
    assert len(searched) == 3
    with pytest.raises(InputError, match=r"above 0 and at most 1\. Received: 50"):
        predictor.missing("treats", min_probability=50)
    with pytest.raises(InputError, match="requires a calibrated model"):
        Predictor(predictor._model, predictor.graph).missing("treats", min_probability=0.5)


def test_the_head_search_learns_where_the_best_heads_are():
    random = np.random.default_rng(0)
    features, searched = random.normal(size=(10_000, 6)).astype(np.float32), []
    values = features[:, 0] - features[:, 1] + random.normal(0, 0.3, len(features))

    def search(heads):
        searched.extend(heads)
        return values[heads]

    search_promising_heads(search, np.arange(len(values)), features, 1000)
    assert len(set(searched)) == len(searched) == 1000
    assert np.isin(np.argsort(-values)[:100], searched).mean() > 0.9


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (f"{COMMA_NAME}\nFlu\ndrug7", "utf-8"),
        (f"\n  {COMMA_NAME} \r\n\r\nFlu\t\r\ndrug7\r\ndrug7\r\n", "utf-8-sig"),
        ('My list,,\n,,\n"Penicillin, ""G""",,\nFlu,,\n"drug7"\n', "utf-16"),
    ],
)
def test_a_candidate_file_is_read_as_people_save_it(text, encoding, predictor, tmp_path):
    entities, path = predictor.graph.entities, tmp_path / "candidates.csv"
    path.write_bytes(text.encode(encoding))
    assert entities.get_labels(resolve_candidates(entities, path)) == ["disease0", "drug0", "drug7"]


def test_candidates_without_an_entity_are_refused(predictor, tmp_path):
    (tmp_path / "empty.txt").write_text("\n")
    for candidates, message in [
        (tmp_path / "empty.txt", "is empty"),
        ("drug1", "drug1 does not exist"),
        (tmp_path / "list.xlsx", "must be a text file"),
        (pa.array(["drug1,drug2"]), "has none. It starts with 'drug1,drug2'"),
    ]:
        with pytest.raises(InputError, match=message):
            predictor.similar("Flu", candidates=candidates)
