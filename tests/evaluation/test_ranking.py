"""Ranks against a brute-force oracle, on scores full of ties and NaNs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfkg.evaluation import EntityRanker, compute_rank_metrics, evaluate, rank_relations
from tfkg.graph import build_graph, slot_constraints
from tfkg.graph.index import AnswerIndex
from tfkg.graph.slots import HEAD, TAIL
from tfkg.models import KEC, TKRL, RotatE, TransE


def compute_expected_rank(scores, answer, excluded=(), preferred=None):
    """The mean of the answer's first and last position in the sorted list."""

    def get_sort_key(i):
        is_nan = np.isnan(scores[i])
        last = is_nan and i == answer
        return preferred is not None and not preferred[i], is_nan, last, 0 if is_nan else -scores[i]

    order = sorted(get_sort_key(i) for i in range(len(scores)) if i == answer or i not in excluded)
    return np.mean([index + 1 for index, each in enumerate(order) if each == get_sort_key(answer)])


def check_against_oracle(model, graph, triples, scores, **options):
    known, constraints = set(map(tuple, graph.known)), slot_constraints(graph)
    members = constraints.members.toarray()
    ranks = EntityRanker(model, graph, **options)(triples)
    relations = rank_relations(model, graph, triples)
    for i, (h, r, t) in enumerate(triples):
        heads = scores[:, r, t], h, {a for a, b, c in known if (b, c) == (r, t)}
        tails = scores[h, r], t, {c for a, b, c in known if (a, b) == (h, r)}
        for side, (row, answer, known_answers) in ((HEAD, heads), (TAIL, tails)):
            typed = members[constraints.set_of_slot[2 * r + side]]
            expected = [
                compute_expected_rank(row, answer, excluded, p)
                for p in (None, typed)
                for excluded in ((), known_answers)
            ]
            assert [each[side, i] for each in ranks] == expected
        known_answers = {b for a, b, c in known if (a, c) == (h, t)}
        assert [each[i] for each in relations] == [
            compute_expected_rank(scores[h, :, t], r, excluded) for excluded in ((), known_answers)
        ]


@pytest.mark.parametrize(("model_class", "block_size"), [(TransE, 16384), (TransE, 24), (TKRL, 32)])
@pytest.mark.parametrize("with_nan", [False, True])
def test_ties_nans_types_and_blocks(graph, score_all_triples, model_class, block_size, with_nan):
    model = model_class(graph, dim=2, norm="l1" if with_nan else "l2")
    random = np.random.default_rng(0)
    entities = random.integers(-2, 3, model.entity_vectors.shape).astype("float32")
    entities[::9] = np.nan if with_nan else 0
    model.entity_vectors.assign(entities)
    model.relation_vectors.assign(random.integers(-1, 2, model.relation_vectors.shape))
    # Random triples are mostly unknown, and their answers mostly outside the slot's type.
    random_triples = random.integers([80, 5, 80], size=(150, 3), dtype=np.int32)
    triples = np.concatenate([graph.test, random_triples])
    check_against_oracle(model, graph, triples, score_all_triples(model), block_size=block_size)


def test_equal_rows_tie_exactly_across_blocks(graph, randomize_weights):
    model = randomize_weights(TKRL(graph, dim=50))
    model.entity_vectors.assign(np.tile(model.entity_vectors.numpy()[0], (80, 1)))
    assert (EntityRanker(model, graph, block_size=24)(graph.test).raw == 40.5).all()


def test_metrics_count_every_triple_on_an_untyped_graph():
    graph = build_graph(train=[("a", "r", "b")], test=[("a", "r", "unseen"), ("b", "r", "a")])
    model = TransE(graph, dim=1)
    model.entity_vectors.assign([[0.0], [1.0], [3.0]])
    model.relation_vectors.assign([[1.25]])
    metrics = evaluate(model, graph)
    assert (metrics["ranked"], metrics["skipped"]) == (2, 0)
    assert (metrics["tail"]["raw"]["mr"], metrics["tail"]["filtered"]["mr"]) == (3, 2.5)
    assert "tce" not in metrics
    assert evaluate(model, graph, split="valid") == {"ranked": 0, "skipped": 0}


def test_rank_metrics_of_a_worked_example():
    expected = {"mr": 13 / 6, "mrr": 23 / 36, "hits@1": 1 / 3, "hits@3": 2 / 3, "hits@10": 1}
    assert compute_rank_metrics(np.array([1, 1.5, 4])) == pytest.approx(expected)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2), st.integers(0, 5)), max_size=40))
def test_the_index_is_a_set(rows):
    index = AnswerIndex(np.array(rows, np.int32).reshape(-1, 3), (4, 3, 6))
    actual = index.contains(*np.indices((4, 3, 6)))
    assert set(map(tuple, np.argwhere(actual))) == set(rows)
    queries = np.argwhere(np.ones((4, 3)))
    query_indices, answers = index.find_answers(*queries.T, 2, 5)
    listed = [(*queries[i], answer + 2) for i, answer in zip(query_indices, answers, strict=True)]
    assert listed == sorted({row for row in rows if 2 <= row[2] < 5})


@pytest.mark.parametrize("model_class", [TransE, KEC, RotatE])
def test_tiled_l1_kernels_rank_as_the_paired_form_and_tie_exactly(model_class, randomize_weights):
    rows = np.random.default_rng(0).integers([700, 2, 700], size=(2500, 3)).astype(str)
    graph = build_graph(triples=rows.tolist(), held_out=100)
    model = randomize_weights(model_class(graph, dim=10, norm="l1"))
    for table in model.weights:
        if table.name.startswith("entity_"):
            table.assign(table.numpy()[np.arange(table.shape[0]) % 50])
    all_tails = np.repeat(graph.test[:, None], len(graph.entities), axis=1)
    all_tails[..., 2] = np.arange(len(graph.entities)) % 50
    scores = np.asarray(model(all_tails[:, :50]))[:, all_tails[0, :, 2]]
    expected = [
        compute_expected_rank(row, tail) for row, tail in zip(scores, graph.test[:, 2], strict=True)
    ]
    assert list(EntityRanker(model, graph)(graph.test).raw[TAIL]) == expected
