"""Relation lists of a reranked scorer, and the validation that turns their reranking on."""

from dataclasses import replace

import numpy as np
import pytest

from tfkg.graph.slots import TAIL
from tfkg.reranking.reranker import Reranker
from tfkg.runs import reranking


@pytest.mark.parametrize("count", [0, 2])
def test_the_best_relations_get_their_triple_scores(count, scorer, company_graph):
    scorer = scorer.with_reranked_relations(count)
    heads, _, tails = company_graph.test[:20].T
    expected = np.array(scorer.first_stage.score_relations(heads, tails))
    for relations in np.argsort(-expected, axis=1).T[:count]:
        queries = np.stack([heads, 2 * relations + TAIL, tails], axis=1)
        expected[np.arange(len(heads)), relations] = scorer.score_query_array(queries)
    plan = scorer.plan_relation_scoring(heads, tails)
    for rows in plan.tasks:
        np.testing.assert_allclose(plan.score_task(rows), expected[rows], atol=1e-4)


@pytest.mark.parametrize(("min_gain", "is_shipped"), [(0.02, True), (0.5, False)])
def test_relations_are_reranked_only_for_a_gain(
    min_gain, is_shipped, scorer, company_graph, monkeypatch
):
    monkeypatch.setattr(reranking, "_MIN_RELATION_GAIN", min_gain)
    outcome = reranking._compare_relation_ranks(scorer, company_graph, scorer.held_out_triples)
    assert outcome["held_out_mrr"] > outcome["held_out_embedding_mrr"]
    assert outcome["shipped"] == is_shipped


def test_the_relation_count_is_stored(reranker, tmp_path):
    replace(reranker, reranked_relation_count=3).save(tmp_path / "reranker.npz")
    assert Reranker.load(tmp_path / "reranker.npz").reranked_relation_count == 3
