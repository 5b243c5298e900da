"""A fitted reranker: accuracy, agreement of its scoring paths, explanations and storage."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tfkg.errors import InputError
from tfkg.evaluation import EntityRanker, evaluate
from tfkg.graph import slot_constraints
from tfkg.graph.slots import TAIL, build_both_queries, build_queries
from tfkg.inference.calibration import Calibration
from tfkg.inference.engine import InferenceEngine
from tfkg.inference.explanation import CONTRIBUTION_NAMES
from tfkg.inference.filters import CandidateFilter, KnownTripleFilter
from tfkg.inference.restriction import Restriction
from tfkg.reranking.reranker import Reranker
from tfkg.reranking.scorer import RerankedScorer


def select_relation(graph, triples, label):
    return triples[triples[:, 1] == graph.relations.get_ids([label])[0]]


def get_answers(triples, anchor, slot):
    queries = build_both_queries(triples)
    return queries[(queries[:, 0] == anchor) & (queries[:, 1] == slot), 2]


def score_all_entities(scorer, queries):
    candidates = np.tile(np.arange(len(scorer.entities), dtype=np.int32), (len(queries), 1))
    return np.asarray(
        scorer.score_candidates(queries[:, 0], queries[:, 1], tf.constant(candidates))
    )


@pytest.mark.parametrize("relation", ["lives_in", "likes"])
def test_paths_and_text_find_what_the_first_stage_cannot(relation, scorer, company_graph):
    triples = select_relation(company_graph, company_graph.test, relation)
    before, after = (
        np.mean(1 / EntityRanker(each, company_graph, tce=False)(triples).filtered[TAIL])
        for each in (scorer.first_stage, scorer)
    )
    assert before < 0.1
    assert after > 0.9


def test_random_test_triples_rank_at_chance(scorer, company_graph):
    entity_count = len(company_graph.entities)
    sizes = entity_count, len(company_graph.relations), entity_count
    triples = np.random.default_rng(0).integers(sizes, size=(400, 3), dtype=np.int32)
    ranks = EntityRanker(scorer, replace(company_graph, test=triples), tce=False)(triples).raw
    # The standard error of the mean of 800 uniform ranks is a hundredth of the entities.
    assert ranks.mean() / entity_count == pytest.approx(0.5, abs=0.04)
    assert np.mean(ranks <= 10) < 0.045


def test_the_documented_fit_is_seeded_and_does_not_read_the_test_split(
    first_stage, company_graph, scorer
):
    page = (Path(__file__).parents[2] / "docs/reranking.md").read_text()
    other_graph = replace(company_graph, test=company_graph.test[::-2, ::-1])
    variables = {"model": first_stage, "graph": other_graph}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], variables)
    queries = build_both_queries(company_graph.test)
    np.testing.assert_allclose(
        variables["scorer"].score_query_array(queries), scorer.score_query_array(queries), atol=1e-5
    )


def test_ranks_lists_and_triple_scores_agree(scorer, company_graph):
    graph, entity_count = company_graph, len(company_graph.entities)
    # Shifted answers are mostly outside the shortlist.
    triples = np.concatenate(
        [graph.test[:12], (graph.test[:12] + np.array([0, 0, 77])) % entity_count]
    ).astype("i4")
    queries = build_both_queries(triples)
    (anchors, slots, answers), scores = queries.T, score_all_entities(scorer, queries)
    is_reranked = ~np.isclose(scores, score_all_entities(scorer.first_stage, queries))
    assert 64 <= is_reranked.sum(axis=1).min() <= is_reranked.sum(axis=1).max() <= 112
    rows = np.arange(len(queries))
    assert 0 < is_reranked[rows, answers].mean() < 1

    np.testing.assert_allclose(scorer.score_query_array(queries), scores[rows, answers], atol=1e-4)
    expected_ranks = 1 + (scores > scores[rows, answers, None]).sum(axis=1)
    np.testing.assert_array_equal(EntityRanker(scorer, graph)(triples).raw.ravel(), expected_ranks)

    is_new = np.ones(scores.shape, bool)
    known = build_both_queries(graph.known)
    for row, query in enumerate(queries):
        is_new[row, known[(known[:, :2] == query[:2]).all(axis=1), 2]] = False
    is_new[rows, anchors] = False
    constraints = slot_constraints(graph)
    is_typed = constraints.members.toarray()[constraints.set_of_slot[slots]]
    engine, enabled = InferenceEngine(scorer, graph, Calibration()), np.ones(len(queries), bool)
    cases = [({}, is_new), ({"keep_known": enabled}, True), ({"typed": enabled}, is_new & is_typed)]
    for options, is_offered in cases:
        expected = -np.sort(-np.where(is_offered, scores, -np.inf))
        for k in (1, 10, 200):
            lists = engine.predict_entities(anchors, slots, k, **options)
            np.testing.assert_allclose(lists.scores, expected[:, :k], atol=1e-4)
            listed = np.take_along_axis(scores, lists.ids.numpy(), axis=1)
            mask = np.isfinite(lists.scores)
            np.testing.assert_allclose(listed[mask], lists.scores[mask], atol=1e-4)


def test_every_member_of_a_candidate_list_is_reranked(scorer, company_graph, monkeypatch):
    graph, entity_count = company_graph, len(company_graph.entities)
    queries = build_queries(np.concatenate([graph.test[:4], graph.train[-2:]]), TAIL)
    anchors, slots, answers = queries.T
    all_entities = np.tile(np.arange(entity_count, dtype=np.int32), (len(queries), 1))
    scores = scorer.score_candidate_lists(anchors, slots, all_entities).numpy()
    unrestricted = score_all_entities(scorer, queries)
    first_scores = score_all_entities(scorer.first_stage, queries)
    for row, (anchor, slot, _) in enumerate(queries):
        is_trained = np.isin(all_entities[0], get_answers(graph.train, anchor, slot))
        np.testing.assert_array_equal(abs(scores[row] - first_scores[row]) < 1e-6, is_trained)
        # The first stage's entries keep their order, and the best entries keep their scores.
        retrieved = np.argsort(np.where(is_trained, np.inf, -first_scores[row]))[:64]
        retrieved = retrieved[np.argsort(-unrestricted[row, retrieved])]
        assert (np.diff(scores[row, retrieved]) < 1e-2).all()
        best = np.argsort(np.where(is_trained, np.inf, -unrestricted[row]))[:10]
        np.testing.assert_allclose(scores[row, best], unrestricted[row, best], atol=1e-4)

    # Neither the other members, repetitions, padding nor a split into parts changes a score.
    monkeypatch.setattr("tfkg.inference.scorer._MAX_LIST_WIDTH", 7)
    lists = np.random.default_rng(0).integers(-1, 40, size=(len(queries), 20), dtype=np.int32)
    lists[:, :2] = answers[:, None]
    expected = np.where(lists >= 0, np.take_along_axis(scores, lists, axis=1), -np.inf)
    actual = scorer.score_candidate_lists(anchors, slots, lists)
    np.testing.assert_allclose(actual, expected, atol=1e-4)

    engine = InferenceEngine(scorer, graph, Calibration())
    members = np.arange(entity_count - 200, entity_count, dtype=np.int32)
    restriction = Restriction.from_members(members, entity_count, len(queries))
    for options in {"restriction": restriction}, {"candidates": all_entities[:, members]}:
        top_k = engine.predict_entities(anchors, slots, 200, **options)
        for row, (anchor, slot, _) in enumerate(queries):
            new = np.setdiff1d(members, [anchor, *get_answers(graph.known, anchor, slot)])
            assert sorted(top_k.ids[row, : len(new)].numpy()) == new.tolist()
            expected = -np.sort(-scores[row, new])
            np.testing.assert_allclose(top_k.scores[row, : len(new)], expected, atol=1e-4)
            assert np.isinf(top_k.scores[row, len(new) :]).all()


def test_a_restriction_applies_before_the_shortlist_is_drawn(scorer, company_graph):
    graph = company_graph
    queries = build_queries(select_relation(graph, graph.test, "lives_in")[:8], TAIL)
    anchors, slots, answers = queries.T
    members = np.setdiff1d(range(len(graph.entities)), answers[4:]).astype(np.int32)
    restriction = Restriction.from_members(members, len(graph.entities), len(queries))
    engine = InferenceEngine(scorer, graph, Calibration(), known=graph.train)
    ids = engine.predict_entities(anchors, slots, 3, restriction=restriction).ids.numpy()
    # The first stage is untrained, so rules proposed these.
    np.testing.assert_array_equal(ids[:, 0] == answers, np.isin(answers, members))
    assert np.isin(ids, members).all()

    lowest = score_all_entities(scorer.first_stage, queries).argmin(axis=1).astype(np.int32)
    assert not all(scorer.explain_answers(anchors, slots, lowest).is_reranked)
    assert all(scorer.explain_answers(anchors, slots, lowest, as_candidates=True).is_reranked)

    # Only the people whose city is held out have a confident path to a new answer.
    known_filter = KnownTripleFilter(graph, graph.train)
    trained = build_queries(select_relation(graph, graph.train, "lives_in")[:8], TAIL)
    both = np.concatenate([queries, trained]).T
    features = scorer.compute_query_features(CandidateFilter(known_filter, both[0], both[1]))
    assert np.min(features[:8, 2]) > np.max(features[8:, 2])


def test_validation_metrics_leave_out_the_fitted_triples(scorer, company_graph):
    metrics = evaluate(scorer, company_graph, split="valid")
    assert metrics["ranked"] == len(scorer.held_out_triples) == pytest.approx(48, abs=2)
    expected = EntityRanker(scorer, company_graph)(scorer.held_out_triples).filtered
    assert metrics["filtered"]["mrr"] == pytest.approx(np.mean(1 / expected))
    assert metrics["embedding"]["filtered"]["mrr"] < 0.1


def test_explanations_name_the_planted_evidence(scorer, company_graph):
    graph = company_graph
    for relation, group in ("likes", "text"), ("lives_in", "paths"):
        queries = build_queries(select_relation(graph, graph.test, relation), TAIL)
        explanation = scorer.explain_answers(*queries.T)
        assert CONTRIBUTION_NAMES[np.mean(explanation.contributions, axis=0).argmax()] == group
    facts = set(map(tuple, graph.train.tolist()))
    for (anchor, _, answer), paths in zip(queries, explanation.triples.numpy(), strict=True):
        assert graph.relations.get_labels(paths[0, :2, 1]) == ["works_for", "based_in"]
        for path in filter(len, (path[path[:, 0] >= 0].tolist() for path in paths)):
            entity = anchor
            for head, relation, tail in path:
                assert (head, relation, tail) in facts
                assert entity in (head, tail)
                entity = head + tail - entity
            assert entity == answer
    assert (np.diff(explanation.confidences) <= 0).all()


def test_removing_the_cited_facts_lowers_the_score_most(
    first_stage, company_graph, reranker, scorer
):
    graph = company_graph
    triples = select_relation(graph, graph.test, "lives_in")
    queries = build_queries(triples[np.unique(triples[:, 2], return_index=True)[1]][:8], TAIL)
    paths = scorer.explain_answers(*queries.T).triples.numpy()
    is_cited = (graph.train[:, None] == paths.reshape(-1, 3)).all(axis=2).any(axis=1)
    is_incident = np.isin(graph.train[:, ::2], queries[:, ::2]).any(axis=1)
    others = np.random.default_rng(0).permutation(np.flatnonzero(is_incident & ~is_cited))
    assert len(others) >= is_cited.sum()

    def compute_drops(removed_rows):
        smaller = replace(graph, train=np.delete(graph.train, removed_rows, axis=0))
        changed = RerankedScorer(first_stage, smaller, reranker.update_graph(smaller))
        return scorer.score_query_array(queries) - changed.score_query_array(queries)

    cited_drops, other_drops = compute_drops(is_cited), compute_drops(others[: is_cited.sum()])
    assert (cited_drops > other_drops).all()
    assert cited_drops.mean() > 3 * abs(other_drops).mean()


def test_a_saved_reranker_loads_whole(reranker, tmp_path):
    path = tmp_path / "reranker.npz"
    without_text = replace(reranker, evidence=reranker.evidence._replace(text=None))
    for original in without_text, reranker:
        original.save(path)
        loaded = Reranker.load(path)
        tf.nest.map_structure(np.testing.assert_array_equal, vars(loaded), vars(original))
    path.write_bytes(path.read_bytes()[:9999])
    with pytest.raises(InputError, match="truncated or damaged"):
        Reranker.load(path)


def test_a_proposal_that_the_network_does_not_lift_stays_below_the_entities_outside(
    first_stage, company_graph, reranker
):
    weights = {name: np.zeros_like(weight) for name, weight in reranker.weights.items()}
    neutral = replace(reranker, weights=weights, logit_scale=2.0)
    scorer = RerankedScorer(first_stage, company_graph, neutral)
    queries = build_both_queries(company_graph.test[:20])
    before, after = (score_all_entities(each, queries) for each in (scorer.first_stage, scorer))
    is_proposal = (after != before) & (before < np.sort(before)[:, [-150]])
    assert is_proposal.sum() > 100
    np.testing.assert_allclose(after[is_proposal], before[is_proposal], atol=0.05)


def test_the_networks_order_holds_where_it_expects_no_answer(first_stage, company_graph, reranker):
    weights = reranker.weights | {"null_bias": reranker.weights["null_bias"] + 30}
    scorer = RerankedScorer(first_stage, company_graph, replace(reranker, weights=weights))
    ranks = EntityRanker(scorer, company_graph, tce=False)(company_graph.test).filtered[TAIL]
    assert np.mean(1 / ranks) > 0.9
