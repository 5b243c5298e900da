"""The audit of facts, against planted errors and against graphs that lack the audited fact."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfkg.errors import InputError
from tfkg.graph import build_graph
from tfkg.prediction.audit import audit_facts
from tfkg.prediction.audit.patterns import Kind, PatternMatcher
from tfkg.prediction.edges import NO_FACT, EdgeIndex

TOWN_COUNT, PERSON_COUNT = 8, 96
# Each error, with its split, and the change that corrects it.
ERRORS = {
    ("p0", "lives_in", "town5"): ("train", "tail", "town0"),
    ("p1", "lives_in", "town6"): ("valid", "tail", "town1"),
    ("firm2", "works_at", "p2"): ("test", "direction", None),
    ("p3", "works_at", "town3"): ("train", None, None),
}


@pytest.fixture(scope="module")
def tables():
    """People live in the town of their firm, and know some of their colleagues."""
    facts = {(f"firm{i}", "based_in", f"town{i}") for i in range(TOWN_COUNT)}
    for i in range(PERSON_COUNT):
        town = i % TOWN_COUNT
        facts |= {(f"p{i}", "lives_in", f"town{town}"), (f"p{i}", "works_at", f"firm{town}")}
        facts |= {(f"p{i}", "knows", f"p{(i + n * TOWN_COUNT) % PERSON_COUNT}") for n in (1, 2)}
    # The error of p1 stands beside the true fact. The others replace it.
    facts -= {("p0", "lives_in", "town0"), ("p2", "works_at", "firm2"), ("p3", "works_at", "firm3")}
    tables = {"train": sorted(facts), "valid": [], "test": []}
    for triple, (split, *_) in ERRORS.items():
        tables[split].append(triple)
    return tables | {
        "valid_negatives": [("p3", "works_at", "firm3")],
        "entity_types": [(f"town{i}", "town") for i in range(TOWN_COUNT)],
        "concepts": [("company", f"firm{i}") for i in range(TOWN_COUNT)],
        "entity_names": [("town0", "First Town")],
        "symmetric_relations": [("knows",)],
    }


@pytest.fixture(scope="module")
def graph(tables):
    return build_graph(**tables)


@pytest.fixture(scope="module")
def table(graph):
    return audit_facts(graph, k=10**30)


def get_triple(row):
    return row["head"], row["relation"], row["tail"]


def get_alternative(row):
    if row["replaces"] == "direction":
        return get_triple(row)[::-1]
    return get_triple(row | {row["replaces"]: row["alternative"]})


def test_planted_errors_of_every_split_come_first_with_their_corrections(graph, table):
    assert len(table) == len(graph.triples)
    assert (np.diff(table["score"]) >= 0).all()
    rows = {get_triple(row): row for row in table.slice(0, len(ERRORS) + 2).to_pylist()}
    for triple, (split, *change) in ERRORS.items():
        assert rows[triple]["split"] == split
        if change[0]:
            assert [rows[triple]["replaces"], rows[triple]["alternative"]] == change
    replaced, added, _, refuted = map(rows.get, ERRORS)
    assert replaced["alternative_name"] == "First Town"
    assert replaced["paths"]
    assert replaced["explanation"][0].startswith("Against: ")
    assert "Likelier: p0 -[lives_in]-> First Town" in replaced["explanation"]
    assert "Likelier: p1 -[lives_in]-> town1, which the graph has too" in added["explanation"]
    assert get_alternative(refuted) != ("p3", "works_at", "firm3")  # A stated negative.


def test_paths_are_other_facts_that_join_a_likelier_alternative(tables, table):
    facts = {*tables["train"], *tables["valid"], *tables["test"]}
    rows = table.to_pylist()
    assert {row["replaces"] is None for row in rows} == {True, False}
    for row in rows:
        if row["replaces"] is None:
            assert (row["alternative_score"], row["paths"]) == (None, [])
            continue
        assert row["alternative_score"] > row["score"]
        alternative = get_alternative(row)
        assert len({str(path["triples"]) for path in row["paths"]}) == len(row["paths"])
        for path in row["paths"]:
            entity = alternative[0]
            for head, relation, tail in path["triples"]:
                assert (head, relation, tail) in facts - {get_triple(row), alternative}
                entity = {head: tail, tail: head}[entity]
            assert entity == alternative[2]


def test_one_relation_repeats_its_rows_of_the_whole_audit(graph, table):
    relation = graph.relations.get_ids(["lives_in"])[0]
    expected = [row for row in table.to_pylist() if row["relation"] == "lives_in"][:5]
    assert audit_facts(graph, k=5, relation=relation).to_pylist() == expected


def describe_triple(graph, triple, is_excluded):
    index = EdgeIndex(graph)
    is_same = index.encode_triples(index.facts) == index.encode_triples(triple[None])
    excluded = np.flatnonzero(is_same) if is_excluded else np.array([NO_FACT])
    counts, matches = PatternMatcher(graph, index).match_triples(triple[None], excluded)
    return counts.tolist(), {kind: sorted(part.keys.tolist()) for kind, part in matches.items()}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**16), entity_count=st.integers(2, 40), count=st.integers(2, 1500))
def test_an_excluded_fact_has_the_patterns_of_a_graph_without_it(graph, seed, entity_count, count):
    random = np.random.default_rng(seed)
    triples = np.unique(random.integers([entity_count, 4, entity_count], size=(count, 3)), axis=0)
    graph = replace(
        graph, train=triples.astype(np.int32), valid=graph.valid[:0], test=graph.test[:0]
    )
    fact = random.choice(graph.train)
    is_same = (triples == fact).all(axis=1)
    if fact[1] in graph.symmetric_relations:
        is_same |= (triples == fact[::-1]).all(axis=1)
    without_fact = replace(graph, train=graph.train[~is_same])
    if len(without_fact.train):
        assert describe_triple(graph, fact, True) == describe_triple(without_fact, fact, False)


def test_links_and_paths_of_a_sparse_graph_match_brute_force(graph):
    index = EdgeIndex(graph)
    facts = index.facts.tolist()
    fact_ids = np.arange(0, len(facts), 7)
    _, matches = PatternMatcher(graph, index).match_triples(index.facts[fact_ids], fact_ids)
    for row, fact_id in enumerate(fact_ids):
        head, _, tail = facts[fact_id]
        ends = {i: {h, t} for i, (h, _, t) in enumerate(facts) if i != fact_id}
        links = [[i] for i, pair in ends.items() if pair == {head, tail}]
        paths = [
            [i, j]
            for i, first in ends.items()
            if head in first and tail not in first
            for j, second in ends.items()
            if second == first - {head} | {tail}
        ]
        for kind, expected in (Kind.LINK, links), (Kind.PATH, paths):
            found = matches[kind]
            assert sorted(found.paths[found.rows[: len(found.paths)] == row].tolist()) == expected


@pytest.mark.parametrize(
    "triples",
    [
        [("a", "r", "b")],
        [("a", "r", "a"), ("b", "r", "b")],
        [(f"e{head}", "r", f"e{tail}") for head in range(8) for tail in range(8)],
    ],
)
def test_a_graph_with_nothing_to_learn_from_is_refused(triples):
    with pytest.raises(InputError, match="too few"):
        audit_facts(build_graph(train=triples))


def test_k_must_be_positive(graph):
    with pytest.raises(InputError, match="`k` must be positive"):
        audit_facts(graph, k=0)
