"""Paths, rules and their features against plain Python enumeration."""

from collections import Counter, defaultdict

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tfkg.graph import build_graph
from tfkg.graph.slots import build_both_queries
from tfkg.reranking.adjacency import build_adjacency, group_answers
from tfkg.reranking.evidence import to_variables
from tfkg.reranking.features.paths import compute_path_features
from tfkg.reranking.mining import mine_rules
from tfkg.reranking.paths import expand_paths
from tfkg.reranking.rules import RuleCodec, get_max_hop_count
from tfkg.reranking.segments import keep_distinct, select_top

UNLIMITED = (10**6,) * 3


def build_random_graph(seed, entity_count=14, triple_count=45):
    rows = np.random.default_rng(seed).integers(
        [entity_count, 2, entity_count], size=(triple_count, 3)
    )
    return build_graph(train=rows.astype(str).tolist())


def get_answers(graph):
    answers = defaultdict(lambda: defaultdict(set))
    for anchor, slot, answer in build_both_queries(graph.train).tolist():
        answers[anchor][slot].add(answer)
    return answers


def enumerate_paths(answers, entities, body=(), probability=1.0):
    """Yields the entities, slots and walk probability of each simple path of up to three edges."""
    for slot, targets in answers[entities[-1]].items() if len(body) < 3 else ():
        for target in targets - set(entities):
            path = (*entities, target), (*body, slot), probability / len(targets)
            yield path
            yield from enumerate_paths(answers, *path)


def list_paths(graph, anchors, budgets):
    codec = RuleCodec(2 * len(graph.relations), len(budgets))
    adjacency = build_adjacency(group_answers(graph))
    paths = expand_paths(adjacency, tf.constant(anchors, tf.int32), budgets, codec.slot_count)
    columns = paths.queries, paths.entities, codec.decode_bodies(paths.bodies), paths.probabilities
    return [
        (query, tuple(entities[entities >= 0]), tuple(body[body >= 0]), probability)
        for query, entities, body, probability in zip(*map(np.asarray, columns), strict=True)
    ]


def count_rules(graph):
    """Returns the support, confidence and walk confidence of each (slot, body)."""
    answers, hits, totals = get_answers(graph), Counter(), Counter()
    for anchor in list(answers):
        masses = Counter()
        for entities, body, probability in enumerate_paths(answers, (anchor,)):
            masses[body, entities[-1]] += probability
        for (body, endpoint), mass in masses.items():
            for slot, targets in answers[anchor].items():
                totals[slot, body] += np.array([1, mass])
                if endpoint in targets and body != (slot,):
                    hits[slot, body] += np.array([1, mass])
    return {
        rule: (hit[0], *(hit / (totals[rule] + [10, 3])))
        for rule, hit in hits.items()
        if hit[0] > 1
    }


@pytest.fixture(scope="module")
def mined():
    graph = build_random_graph(0)
    groups, codec = group_answers(graph), RuleCodec(4, 3)
    adjacency = to_variables(build_adjacency(groups))
    return (
        graph,
        adjacency,
        codec,
        mine_rules(adjacency, groups, UNLIMITED, codec, anchor_count=99, seed=0),
    )


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 1000))
def test_an_ample_budget_gives_every_simple_path(seed):
    graph = build_random_graph(seed)
    answers, anchors = get_answers(graph), [3, 0, 3]
    expected = {
        (query, entities[1:], body): probability
        for query, anchor in enumerate(anchors)
        for entities, body, probability in enumerate_paths(answers, (anchor,))
    }
    actual = list_paths(graph, anchors, UNLIMITED)
    assert len(actual) == len(expected)
    assert {path[:3]: path[3] for path in actual} == pytest.approx(expected)


def test_a_hub_stays_within_the_budget_and_keeps_its_probable_paths():
    members = [("hub", "member", f"m{index}") for index in range(20_000)]
    graph = build_graph(train=[*members, ("hub", "owner", "a"), ("a", "owner", "b")])
    hub, member, a, b = graph.entities.get_ids(["hub", "m7", "a", "b"])
    paths = list_paths(graph, [hub, member], (50, 50, 50))
    counts = Counter((query, len(entities)) for query, entities, _, _ in paths)
    assert 45 <= counts[0, 1] <= 51
    assert 45 <= counts[1, 2] <= 51
    assert {(0, (a, b)), (1, (hub, a, b))} <= {path[:2] for path in paths}


def test_the_paths_of_a_query_do_not_depend_on_its_batch():
    graph, budgets = build_random_graph(1, entity_count=40, triple_count=600), (12, 30, 30)
    together = list_paths(graph, range(40), budgets)
    for anchor in (0, 17, 39):
        alone = [path[1:] for path in list_paths(graph, [anchor], budgets)]
        assert alone == [path[1:] for path in together if path[0] == anchor]
        assert 40 < len(alone) < 90


def test_mined_rules_have_the_counted_confidences(mined):
    graph, _, codec, rules = mined
    slots, bodies = codec.decode_keys(rules.keys[:-1])
    actual = {
        (slot, tuple(body[body >= 0])): values
        for slot, body, *values in zip(
            slots, bodies, rules.supports, rules.confidences, rules.walk_confidences, strict=False
        )
    }
    expected = count_rules(graph)
    assert len(expected) > 50
    assert actual.keys() == expected.keys()
    np.testing.assert_allclose([actual[rule] for rule in expected], list(expected.values()), 1e-5)


def test_path_features_pool_the_rules_of_each_candidate(mined):
    graph, adjacency, codec, rules = mined
    anchor, slot, shortlist = 2, 1, [5, -1, 9, 0, 7]
    paths = expand_paths(adjacency, tf.constant([anchor]), UNLIMITED, codec.slot_count)
    path_rules = codec.find_rules(rules, tf.fill(tf.shape(paths.queries), slot), paths.bodies)
    features = np.array(compute_path_features(paths, path_rules, rules, tf.constant([shortlist])))
    counted, enumerated = count_rules(graph), list(enumerate_paths(get_answers(graph), (anchor,)))
    for column, candidate in enumerate(shortlist):
        bodies = [body for entities, body, _ in enumerated if entities[-1] == candidate]
        confidences = [counted[slot, body][1] for body in set(bodies) if (slot, body) in counted]
        best = [*sorted(set(confidences), reverse=True), 0, 0][:2]
        counts = [len(confidences), *(sum(len(body) == n for body in bodies) for n in (1, 2, 3))]
        assert features[:2, 0, column] == pytest.approx(best)
        assert np.expm1(features[-4:, 0, column]) == pytest.approx(counts, rel=1e-5)
    assert np.count_nonzero(features[1]) >= 3


def test_rules_keep_their_meaning_in_a_graph_with_more_relations(mined):
    _, _, codec, rules = mined
    larger = RuleCodec(10, 3)
    keys = larger.convert_rules(rules, codec).keys
    assert (np.diff(keys) > 0).all()
    for actual, expected in zip(
        larger.decode_keys(keys[:-1]), codec.decode_keys(rules.keys[:-1]), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("relation_count", [1, 3103, 3104, 27_553, 27_554, 92_000])
def test_the_longest_rules_have_int64_keys(relation_count):
    base = 2 * relation_count + 1
    hop_count = get_max_hop_count(2 * relation_count)
    assert base ** (hop_count + 1) < 2**63 <= base ** (hop_count + 2)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([0.0, 1e-9, 0.5, 3.0])), max_size=12))
def test_select_top_is_a_stable_sort_within_each_query(elements):
    queries, priorities = np.array(elements, np.float32).reshape(-1, 2).T
    indices, _ = select_top(queries.astype(np.int32), tf.constant(priorities), 3, 2)
    for query, row in enumerate(indices.numpy().tolist()):
        members = np.flatnonzero((queries == query) & (priorities > 0))
        ranked = sorted(members, key=lambda index: -priorities[index])
        assert row == [*ranked, len(elements), len(elements)][:2]


def test_keep_distinct_skips_padding_repeats_and_excluded_ids():
    lists = tf.constant([[4, -1, 4, 7, 2, 9], [7, 7, -1, -1, 7, 0]])
    kept = keep_distinct(lists, tf.constant([[7, -1], [4, 4]]), 3)
    assert kept.numpy().tolist() == [[4, 2, 9], [7, 0, -1]]
