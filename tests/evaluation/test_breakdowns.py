"""The baseline, the breakdowns and the comparison, against brute force."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from tfkg.evaluation import EntityRanker, compare, compute_rank_metrics, evaluate, rank_relations
from tfkg.evaluation.baseline import FrequencyBaseline
from tfkg.graph import build_graph
from tfkg.models import TKRL, ComplEx


@pytest.fixture(scope="module")
def model(graph, randomize_weights):
    return randomize_weights(TKRL(graph, dim=4))


def compute_expected_rank(scores, answer, excluded):
    candidates = [i for i in range(len(scores)) if i == answer or i not in excluded]
    return stats.rankdata([-scores[i] for i in candidates])[candidates.index(answer)]


@pytest.mark.parametrize("seed", range(3))
def test_the_baseline_ranks_by_counts(seed):
    rows = np.random.default_rng(seed).integers([12, 4, 7], size=(150, 3)).astype(str).tolist()
    graph = build_graph(triples=rows, held_out=20)
    known, baseline = graph.known.tolist(), FrequencyBaseline(graph)
    entities = np.stack(EntityRanker(baseline, graph)(graph.test)[:2])
    relations = np.stack(rank_relations(baseline, graph, graph.test))
    for i, triple in enumerate(graph.test.tolist()):
        for column, actual in ((0, entities[:, 0]), (2, entities[:, 1]), (1, relations)):
            seen = graph.train if column == 1 else graph.train[graph.train[:, 1] == triple[1]]
            size = len(graph.relations if column == 1 else graph.entities)
            counts, rest = np.bincount(seen[:, column], minlength=size), {0, 1, 2} - {column}
            known_answers = {row[column] for row in known if all(row[c] == triple[c] for c in rest)}
            assert list(actual[:, i]) == [
                compute_expected_rank(counts, triple[column], excluded)
                for excluded in ((), known_answers)
            ]


def test_breakdowns_partition_the_ranks(model, graph):
    metrics, ranks = evaluate(model, graph), EntityRanker(model, graph)(graph.test).filtered
    breakdowns, relations = metrics["breakdowns"], graph.test[:, 1]
    labels = np.array(graph.relations.get_labels(relations))
    assert {k: row["triples"] for k, row in breakdowns["relation"].items()} == Counter(labels)
    assert breakdowns["relation"]["wrote"]["filtered"] == compute_rank_metrics(
        ranks[:, labels == "wrote"]
    )

    chain = labels == "beside"
    assert set(breakdowns["category"]) == {"1-1", "N-N"}
    assert breakdowns["category"]["1-1"]["head"] == compute_rank_metrics(ranks[0, chain])
    relation_ranks = rank_relations(model, graph, graph.test).filtered
    assert breakdowns["category"]["N-N"]["relation"] == compute_rank_metrics(relation_ranks[~chain])

    rare = np.bincount(graph.train[:, 1])[relations] <= 100
    assert breakdowns["frequency"]["<=100"]["filtered"] == compute_rank_metrics(ranks[:, rare])
    assert breakdowns["frequency"]["all"]["filtered"] == pytest.approx(metrics["filtered"])

    assert metrics["worst_misses"][0]["rank"] == ranks.max()


def test_categories_name_heads_first_and_degrees_are_the_answers(randomize_weights):
    train = [("hub", "has", f"leaf{i}") for i in range(5)]
    graph = build_graph(train=train, test=[("hub", "has", "unseen")])
    metrics = evaluate(randomize_weights(TKRL(graph, dim=2)), graph)
    assert list(metrics["breakdowns"]["category"]) == ["1-N"]
    by_degree = {name: row["filtered"] for name, row in metrics["breakdowns"]["degree"].items()}
    assert by_degree == {"0": metrics["tail"]["filtered"], "4-9": metrics["head"]["filtered"]}
    assert "triple_classification" not in metrics


def find_expected_negatives(scores, graph):
    false_scores = scores.copy()
    false_scores[tuple(graph.known.T)] = -np.inf
    h, r, t = graph.test.T
    margins = np.stack([false_scores[:, r, t].T, false_scores[h, r]]) - scores[h, r, t][:, None]
    return np.where((margins > 0).any(-1), np.where(margins > 0, margins, np.inf).argmin(-1), -1)


@pytest.mark.parametrize("block_size", [None, 24])
def test_hard_negatives_score_least_above_the_answer(model, graph, score_all_triples, block_size):
    actual = EntityRanker(model, graph, block_size=block_size).find_hard_negatives(graph.test)
    np.testing.assert_array_equal(actual, find_expected_negatives(score_all_triples(model), graph))


def test_a_comparison_matches_a_paired_t_test(
    model, graph, randomize_weights, score_all_triples, monkeypatch
):
    monkeypatch.setattr("tfkg.evaluation.comparison._GOOD_RANK", 20)
    monkeypatch.setattr("tfkg.evaluation.comparison._POOR_RANKS", (40,))
    other = randomize_weights(ComplEx(graph, dim=4))
    result = compare(model, other, graph)
    model_ranks, other_ranks = (
        EntityRanker(each, graph)(graph.test).filtered for each in (model, other)
    )
    paired = stats.ttest_rel((1 / model_ranks).mean(axis=0), (1 / other_ranks).mean(axis=0))
    assert result["interval"] == pytest.approx(paired.confidence_interval())
    assert result["mrr_difference"] == pytest.approx(
        np.mean(1 / model_ranks) - np.mean(1 / other_ranks)
    )
    assert result["model"]["rescued"] == {"40": np.sum((model_ranks <= 20) & (other_ranks >= 40))}
    assert result["other"]["rescued"] == {"40": np.sum((other_ranks <= 20) & (model_ranks >= 40))}

    (heads, tails), scores = (
        find_expected_negatives(score_all_triples(other), graph),
        score_all_triples(model),
    )
    h, r, t = graph.test.T
    is_correct = scores[h, r, t] > np.stack([scores[heads, r, t], scores[h, r, tails]])
    hard = result["model"]["hard_negatives"]
    assert hard["put_right"] == pytest.approx(is_correct[np.stack([heads, tails]) >= 0].mean())
    assert sum(hard["shares"][10:]) == pytest.approx(hard["put_right"])
    assert compare(model, model, graph)["model"]["hard_negatives"]["put_right"] == 0


def test_mirrored_test_triples_are_reported(randomize_weights):
    train = [("a", "r", "b"), ("c", "r", "d")]
    graph = build_graph(train=train, test=[("b", "r", "a"), ("a", "r", "d")])
    model = randomize_weights(ComplEx(graph, dim=4))
    unmirrored = graph.test[graph.test[:, 0] == graph.entities.get_ids(["a"])[0]]
    expected = compute_rank_metrics(EntityRanker(model, graph)(unmirrored).filtered)
    assert evaluate(model, graph)["mirrored"] == {"fraction": 0.5, "filtered_without": expected}
