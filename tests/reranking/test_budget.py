"""The division of a time budget between the embedding and the reranker."""

import pytest

from tfkg.config import Recipe
from tfkg.runs.rerank_budget import choose_rerank_options, get_embedding_budget

RECIPE = Recipe(rerank=True)


def test_a_larger_budget_fits_on_more_queries(company_graph):
    query_counts = [
        choose_rerank_options(company_graph, RECIPE, {}, seconds)["rerank_queries"]
        for seconds in (60, 90, 10_000)
    ]
    assert query_counts[0] < query_counts[1] < query_counts[2] == Recipe.rerank_queries


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, {"rerank": False}),
        ({"rerank": True}, {"rerank_queries": 200}),
        ({"rerank_queries": 5000}, {}),
    ],
)
def test_a_small_budget_drops_a_reranker_unless_it_is_requested(overrides, expected, company_graph):
    assert choose_rerank_options(company_graph, RECIPE, overrides, 10) == expected


def test_the_embedding_keeps_at_least_half_of_the_budget(company_graph, graph):
    assert get_embedding_budget(company_graph, RECIPE, 10) == 5
    assert 900 < get_embedding_budget(company_graph, RECIPE, 1000) < 1000
    assert get_embedding_budget(company_graph, Recipe(), 10) == 10
    assert get_embedding_budget(graph, RECIPE, 10) == 10
