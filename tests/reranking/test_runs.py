"""Reranked runs: the pipeline, the commands and the SavedModel."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tfkg.config import Recipe
from tfkg.errors import InputError
from tfkg.files import read_json
from tfkg.prediction import Predictor
from tfkg.prediction.formats import FORMATS
from tfkg.runs import RunFolder, choose_recipe, evaluate_run, grow, reranking, train

OPTIONS = {"dim": 8, "epochs": 2, "refit": True}


class Interruption(Exception):
    pass


@pytest.fixture(scope="module")
def run(company_graph, tmp_path_factory):
    """A refitted run that was interrupted once, after its reranker had been stored."""
    run = RunFolder(tmp_path_factory.mktemp("reranked"))

    def interrupt(*arguments, **options):
        raise Interruption

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interruption):
        patch.setattr("tfkg.runs.execution.compute_metrics", interrupt)
        train(company_graph, OPTIONS, run.path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reranking, "fit_reranker", interrupt)
        train(company_graph, OPTIONS, run.path)
    return run


@pytest.fixture(scope="module")
def predictor(run):
    return Predictor.from_run(run.path)


def test_reranking_is_on_where_the_model_is_absent(company_graph):
    assert choose_recipe(company_graph).rerank
    assert choose_recipe(company_graph, model="tkrl", rerank=True).rerank
    assert not choose_recipe(company_graph, rerank=False).rerank
    assert not choose_recipe(company_graph, model="complex").rerank
    assert not Recipe().rerank
    with pytest.raises(InputError, match="rerank_features requires --rerank"):
        Recipe(rerank_features="paths")
    with pytest.raises(InputError, match="rerank_features must list some of paths"):
        Recipe(rerank=True, rerank_features="path")


def test_metrics_describe_both_stages_and_can_be_measured_again(run):
    metrics = read_json(run.metrics_path)
    assert metrics["test"]["tail"]["filtered"]["mrr"] > 0.9
    assert metrics["test"]["embedding"]["filtered"]["mrr"] < 0.2
    assert metrics["train_seconds"] == pytest.approx(
        metrics["rerank"]["seconds"] + sum(stage["seconds"] for stage in metrics["stages"].values())
    )
    assert "-[works_for]-> company" in metrics["samples"]
    assert "X -[works_for]-&gt; A -[based_in]-&gt; Y" in run.report_path.read_text()
    assert evaluate_run(run.path)["test"]["filtered"] == pytest.approx(metrics["test"]["filtered"])


def test_a_refit_reads_held_out_facts_as_evidence(predictor, company_tables):
    person, _, city = next(triple for triple in company_tables["test"] if triple[1] == "lives_in")
    company = next(t for h, r, t in company_tables["train"] if (h, r) == (person, "works_for"))
    row = predictor.score([(person, "works_for", company)], explain=True).to_pylist()[0]
    expected = [[person, "lives_in", city], [company, "based_in", city]]
    assert expected in [path["triples"] for path in row["paths"]]


def test_the_saved_model_answers_and_explains_as_the_predictor_without_xla(run, predictor):
    program = """
import json, sys
from benchmarks.workers.serving_session import ServingSession
session = ServingSession(sys.argv[1])
queries = dict(head=["person0", "nobody"], relation=["lives_in"] * 2)
lists = session.build_runner("predict_tails")(**queries, k=[3, 3])
queries["tail"] = [lists["labels"][0, 0].decode()] * 2
outputs = dict(lists)
for name in ("score", "explain"):
    outputs |= session.build_runner(name)(**queries)
    assert not len(session.build_runner(name)(head=[], relation=[], tail=[])["known"])
outputs["ranked_scores"] = session.build_runner("rank_candidates")(
    head=["person0"], relation=["lives_in"], tail=["?"], keep_known=[False],
    candidates=[["company3", queries["tail"][0]]], candidate_count=[2],
)["scores"]
print(json.dumps({name: value.tolist() for name, value in outputs.items()}, default=bytes.decode))
"""
    command = [sys.executable, "-c", program, run.export_dir / "1"]
    served = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    table = predictor.tails("person0", "lives_in", k=3, explain=True).to_pydict()
    assert served["labels"][0] == table["label"]
    np.testing.assert_allclose(served["scores"][0], table["score"], atol=1e-4)
    np.testing.assert_allclose(served["probabilities"][0], table["probability"], atol=1e-4)
    assert served["score"][0] == pytest.approx(table["score"][0], abs=1e-4)
    assert served["ranked_scores"][0][0] == pytest.approx(table["score"][0], abs=1e-4)
    paths = zip(served["path_labels"][0], served["path_lengths"][0], strict=True)
    assert table["paths"][0]
    assert [triples[:length] for triples, length in paths if length] == [
        path["triples"] for path in table["paths"][0]
    ]
    expected = list(table["contributions"][0].values())
    np.testing.assert_allclose(served["contributions"][0], expected, atol=1e-3)
    assert (served["reranked"], served["path_lengths"][1]) == ([True, False], [0, 0, 0])


def test_every_format_holds_an_explanation(predictor, company_tables):
    person, _, city = next(triple for triple in company_tables["train"] if triple[1] == "lives_in")
    table = predictor.score([(person, "lives_in", city), ("nobody", "likes", city)], explain=True)
    first, second = json.loads("".join(FORMATS["json"](table)))
    assert first["paths"][0].keys() == {"triples", "confidence", "support"}
    assert second["paths"] is second["explanation"] is None
    route = f"{person} -[works_for]-> company"
    assert list(FORMATS["table"](table))[2].startswith(f"    {route}")
    assert list(FORMATS["tsv"](table))[1].split("\t")[-1].startswith(route)
    heads = predictor.heads("lives_in", city, k=1, keep_known=True, explain=True).to_pylist()
    assert any(line.startswith(f"{city} <-[based_in]- company") for line in heads[0]["explanation"])


def test_a_new_fact_changes_predictions_at_once(run, company_tables, tmp_path):
    path = shutil.copytree(run.path, tmp_path / "run")
    grow(path, triples=[("Ada", "works_for", "company5"), ("Ada", "admires", "person1")])
    city = next(tail for head, _, tail in company_tables["train"] if head == "company5")
    best = Predictor.from_run(path).tails("Ada", "lives_in", k=1, explain=True).to_pylist()[0]
    assert best["label"] == city
    assert best["paths"][0]["triples"][0] == ["Ada", "works_for", "company5"]


@pytest.mark.slow
def test_too_few_validation_triples_ship_the_embedding_alone(graph, tmp_path):
    messages = []
    metrics = train(graph, {"dim": 8, "epochs": 1}, tmp_path, say=messages.append)
    assert "embedding" not in metrics["test"]
    assert "needs 200 validation triples, and the graph has 30" in "".join(messages)
    row = Predictor.from_run(tmp_path).tails("e0", "wrote", k=1, explain=True).to_pylist()[0]
    assert (row["paths"], row["explanation"][0]) == ([], "No path supports it.")


def test_a_reranker_without_gain_is_not_shipped(
    first_stage, company_graph, reranker, scorer, tmp_path, monkeypatch
):
    monkeypatch.setattr(reranking, "fit_reranker", lambda *arguments, **options: (reranker, scorer))
    monkeypatch.setattr(
        reranking, "ValidationMrr", lambda scorer, *_: lambda: 0.4 if scorer.first_stage else 0.5
    )
    run, record = RunFolder(tmp_path), {}
    assert (
        reranking.run_rerank_stage(run, record, first_stage, company_graph, Recipe(rerank=True))
        is first_stage
    )
    assert (
        "shipped alone: the reranker changes the MRR from 0.500 to 0.400"
        in record["rerank"]["summary"]
    )
    assert not run.get_reranker_path().exists()
