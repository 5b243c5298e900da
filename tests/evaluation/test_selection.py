"""Given triples, relations and candidate sets, against brute force on a table of scores."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy import stats

from tfkg.errors import InputError
from tfkg.evaluation import compute_rank_metrics, evaluate, evaluate_candidate_sets
from tfkg.evaluation.selection import select_triples
from tfkg.graph import build_graph
from tfkg.graph.candidate_sets import read_candidate_sets
from tfkg.graph.slots import HEAD, TAIL
from tfkg.inference.scorer import Scorer


class TableScorer(Scorer):
    """Has six distinct scores, so ties are common, and NaN for one triple in twenty."""

    def __init__(self, graph):
        super().__init__(graph.entities, graph.relations)
        random = np.random.default_rng(0)
        shape = len(graph.entities), len(graph.relations), len(graph.entities)
        self.scores = np.where(random.random(shape) < 0.05, np.nan, random.integers(6, size=shape))
        by_slot = np.stack([self.scores.transpose(2, 1, 0), self.scores], axis=2)
        self._table = tf.constant(by_slot.reshape(shape[0], -1, shape[0]), tf.float32)

    def score_candidates(self, anchors, slots, candidates):
        rows = tf.gather_nd(self._table, tf.stack([anchors, slots], axis=1))
        return tf.gather(rows, candidates, batch_dims=1)


@pytest.fixture(scope="module")
def scorer(graph):
    return TableScorer(graph)


def rank_answer(scorer, triple, column, negatives):
    triples = np.tile(triple, (len(negatives) + 1, 1))
    triples[1:, column] = negatives
    scores = scorer.scores[*triples.T]
    if np.isnan(scores[0]):
        return len(scores)
    return stats.rankdata(-np.nan_to_num(scores, nan=-1))[0]


def test_given_triples_are_ranked_only_if_they_are_held_out(graph, scorer):
    # The new facts share their queries, so each filters the others.
    new_triples = np.array([[0, 1, 5], [0, 1, 6], [0, 1, 7]])
    ranked = np.concatenate([graph.test[:4], new_triples, graph.valid[:2]])
    given = np.concatenate([ranked, graph.train[:3], [[-1, 0, 0]], graph.test[:2]])
    metrics = evaluate(scorer, graph, triples=given, negatives=np.array([[1, 1, 1]]))
    assert (metrics["ranked"], metrics["skipped"], metrics["in_validation"]) == (9, 7, 2)
    assert metrics["skipped_by_reason"] == {
        "marked as false": 1,
        "with an unknown or ambiguous label": 1,
        "that the model was trained on": 3,
        "that repeat an earlier row": 2,
    }
    known = set(map(tuple, np.concatenate([graph.known, new_triples]).tolist()))
    ranks = [
        rank_answer(scorer, [h, r, t], 2, [e for e in range(80) if (h, r, e) not in known])
        for h, r, t in ranked.tolist()
    ]
    assert metrics["tail"]["filtered"] == pytest.approx(compute_rank_metrics(np.array(ranks)))
    assert metrics["tie_rule"] == "mean of the best and the worst rank"
    classification = metrics["triple_classification"]
    assert (classification["examples"], classification["negatives"]) == (8, "verified")


def test_implied_retracted_and_fitted_triples_are_not_held_out(graph):
    graph = replace(
        graph, symmetric_relations=graph.train[:1, 1], retracted_triples=np.array([[3, 2, 3]])
    )
    scorer = TableScorer(graph)
    scorer.held_out_triples = graph.valid[:5]
    given = np.concatenate([graph.train[:1, ::-1], graph.retracted_triples, graph.valid])
    selection = select_triples(graph, [scorer], triples=given)
    np.testing.assert_array_equal(selection.triples, graph.valid[:5])
    assert selection.counts["skipped_by_reason"] == {
        "that the model was trained on": 2,
        "that the reranker was fitted on": len(graph.valid) - 5,
    }
    with pytest.raises(InputError, match="evaluate_run"):
        select_triples(graph, [scorer], triples=[("e0", "wrote", "e2")])


@pytest.mark.parametrize("split", ["valid", "test"])
def test_one_relation_has_its_row_of_the_breakdown(graph, scorer, split):
    expected = evaluate(scorer, graph, split=split)["breakdowns"]["relation"]["wrote"]
    metrics = evaluate(scorer, graph, split=split, relations=graph.relations.get_ids(["wrote"]))
    assert (metrics["relations"], metrics["ranked"]) == (["wrote"], expected["triples"])
    assert metrics["filtered"] == pytest.approx(expected["filtered"])
    assert metrics["triple_classification"]["examples"] == 2 * expected["triples"]


def test_candidate_sets_are_ranked_as_given(graph, scorer, monkeypatch):
    monkeypatch.setattr("tfkg.evaluation.candidate_ranking._MAX_CANDIDATES_PER_BATCH", 200)
    random, get_labels = np.random.default_rng(0), graph.entities.get_labels
    triples = np.concatenate([graph.test, graph.test[:2], graph.train[:1]])
    lists = [[random.integers(80, size=random.integers(40)) for _ in triples] for _ in "ht"]
    table = pd.DataFrame(
        {
            "head": get_labels(triples[:, 0]),
            "relation": graph.relations.get_labels(triples[:, 1]),
            "tail": get_labels(triples[:, 2]),
            "head_neg": [get_labels(ids) for ids in lists[0]],
            "tail_neg": [["unknown", *get_labels(ids)] for ids in lists[1]],
        }
    )
    metrics = evaluate_candidate_sets(scorer, graph, read_candidate_sets(table, graph))
    known, known_count, all_ranks = graph.known.tolist(), 0, []
    for side, column, side_lists in ("head", 0, lists[0]), ("tail", 2, lists[1]):
        rows = list(zip(triples[:-1].tolist(), side_lists[:-1], strict=True))
        ranks = [rank_answer(scorer, triple, column, ids) for triple, ids in rows]
        assert metrics[side]["raw"] == pytest.approx(compute_rank_metrics(np.array(ranks)))
        all_ranks += ranks
        for triple, ids in rows:
            known_count += sum([*triple[:column], e, *triple[column + 1 :]] in known for e in ids)
    assert metrics["raw"] == pytest.approx(compute_rank_metrics(np.array(all_ranks)))
    assert metrics["skipped_by_reason"] == {"that the model was trained on": 1}
    assert metrics["unknown_negatives"] == metrics["ranked"] == len(triples) - 1
    assert metrics["known_triple_negatives"] == known_count > 0


@pytest.mark.parametrize("suffix", [".npz", ".parquet", None])
def test_ogb_splits_with_ids_per_type_are_read(tmp_path, suffix):
    def build_split(heads, tails):
        types = {"head_type": ["drug", "gene"], "tail_type": ["gene", "drug"]}
        return {"head": np.array(heads), "relation": np.arange(2), "tail": np.array(tails), **types}

    test = build_split([0, 1], [1, 1]) | {"tail_neg": np.array([[0, 9], [0, 1]])}
    graph = build_graph({"train": build_split([0, 1], [0, 0]), "valid": test, "test": test})
    assert graph.entities.labels.to_pylist() == ["drug:0", "drug:1", "gene:0", "gene:1"]
    source = tmp_path / f"test{suffix}" if suffix else test
    if suffix == ".npz":
        np.savez(source, **test)
    elif suffix:
        pd.DataFrame({name.upper(): list(cells) for name, cells in test.items()}).to_parquet(source)
    candidate_sets = read_candidate_sets(source, graph)
    np.testing.assert_array_equal(candidate_sets.triples, graph.test)
    assert candidate_sets.negatives[TAIL].to_pylist() == [[2, -1], [0, 1]]
    assert HEAD not in candidate_sets.negatives


@pytest.mark.parametrize(
    ("negatives", "message"),
    [
        ({}, "must have the columns"),
        ({"tail_neg": ["e1"]}, "must be a list of labels"),
        ({"tail_neg": [None]}, "must be a list of labels"),
        ({"tail_neg": [["e1"], ["e2"]]}, "do not form a table"),
    ],
)
def test_malformed_candidate_sets_are_refused(graph, negatives, message):
    with pytest.raises(InputError, match=message):
        read_candidate_sets(
            {"head": ["e0"], "relation": ["wrote"], "tail": ["e2"]} | negatives, graph
        )


def test_a_mapping_holds_columns_only_if_its_keys_are_column_names():
    triples = {"head": ["a"], "relation": ["r"], "tail": ["b"]}
    by_column = {"entity": ["a", "a", "b", "b"], "type": ["s", "t", "t", "u"]}
    by_label = {"a": ["s", "t"], "b": ["t", "u"]}
    first, second = (build_graph(train=triples, entity_types=t) for t in (by_column, by_label))
    assert first.types.vocabulary.labels.to_pylist() == ["s", "t", "u"]
    assert first.fingerprint() == second.fingerprint()
