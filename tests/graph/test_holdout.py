"""Held-out splits: no leaks, stable membership, and sparse graphs."""

import hashlib
import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfkg.errors import InputError
from tfkg.graph import build_graph
from tfkg.graph.holdout import compute_default_holdout_size
from tfkg.graph.mirrors import find_mirror_pairs, find_mirrored_triples

RING = [(f"n{i}", f"r{j}", f"n{(i + j) % 30}") for i in range(30) for j in (1, 2, 3)]
id_triples = st.tuples(st.integers(0, 6), st.integers(0, 3), st.integers(0, 6))


def get_splits(graph):
    def decode_triples(ids):
        entity, relation = graph.entities.get_labels, graph.relations.get_labels
        return set(zip(entity(ids[:, 0]), relation(ids[:, 1]), entity(ids[:, 2]), strict=True))

    return [decode_triples(ids) for ids in (graph.train, graph.valid, graph.test)]


def sample_pairs(count, entity_count=300, seed=0):
    pairs = list(itertools.combinations(range(entity_count), 2))
    indices = np.random.default_rng(seed).choice(len(pairs), count, replace=False)
    return [(f"e{pairs[index][0]}", f"e{pairs[index][1]}") for index in indices]


def list_mirror_pairs(triples, reference):
    """Applies the definition of a mirror to every two triples."""
    sizes = Counter(relation for _, relation, _ in reference)

    def is_inverse(first, second):
        count = sum(r == first and h != t and (t, second, h) in reference for h, r, t in reference)
        return count > 0 and count >= min(sizes[first], sizes[second]) / 4

    return {
        (a, b)
        for a, b in itertools.permutations(triples, 2)
        if a[0] == b[2] != a[2] == b[0] and (a[1] == b[1] or is_inverse(a[1], b[1]))
    }


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(id_triples, min_size=1, max_size=60, unique=True), st.integers(1, 60))
def test_mirrors_match_their_definition(rows, train_count):
    ids = np.array(rows, np.int32)
    found = [(rows[a], rows[b]) for a, b in zip(*find_mirror_pairs(ids), strict=True)]
    assert sorted(found + [pair[::-1] for pair in found]) == sorted(list_mirror_pairs(rows, rows))

    train, test = rows[:train_count], rows[train_count:]
    expected = {a for a, b in list_mirror_pairs(rows, train) if b in train}
    is_mirrored = find_mirrored_triples(ids[train_count:], ids[:train_count])
    assert is_mirrored.tolist() == [triple in expected for triple in test]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(id_triples, max_size=60), st.integers(0, 99), st.integers(1, 60))
def test_split_is_a_partition_that_keeps_labels_in_train_and_mirrors_together(ids, seed, size):
    rows = {(f"e{head}", f"p{relation}", f"e{tail}") for head, relation, tail in ids} | set(RING)
    graph = build_graph(triples=list(rows), seed=seed, held_out=size)
    train, valid, test = splits = get_splits(graph)
    assert train | valid | test == rows
    assert len(graph.train) + len(graph.valid) + len(graph.test) == len(rows)
    assert set(graph.train[:, ::2].ravel()) == set(range(len(graph.entities)))
    assert set(graph.train[:, 1]) == set(range(len(graph.relations)))
    for a, b in list_mirror_pairs(rows - set(RING), rows):
        assert any(a in split and b in split for split in splits)
    reason = f"too sparse to hold out {2 * size} triples; could hold out"
    if size <= 20:
        assert (len(valid), len(test), reason in graph.notes) == (size, size, False)
    elif reason in graph.notes:
        assert graph.notes[reason] == len(valid) + len(test)


@pytest.mark.parametrize(
    ("relations", "reversed_fraction"),
    [(("knows", "knows"), 1), (("knows", "knows"), 0.1), (("parent", "child"), 0.6)],
)
def test_no_held_out_pair_is_reversed_in_another_split(relations, reversed_fraction):
    pairs = sample_pairs(2000)
    rows = [(a, relations[0], b) for a, b in pairs]
    rows += [(b, relations[1], a) for a, b in pairs[: int(reversed_fraction * len(pairs))]]
    splits = get_splits(build_graph(triples=rows))
    assert [len(split) for split in splits[1:]] == [len(rows) // 10] * 2
    for first, second in itertools.permutations(splits, 2):
        assert not {(h, t) for h, _, t in first} & {(t, h) for h, _, t in second}


def test_unrelated_relations_between_the_same_entities_are_split_independently():
    pairs = sample_pairs(2000)
    rows = [(a, "cites", b) for a, b in pairs[:1100]] + [(b, "employs", a) for a, b in pairs[900:]]
    train, _, test = get_splits(build_graph(triples=rows))
    assert {(h, t) for h, _, t in train} & {(t, h) for h, _, t in test}


def test_mirrored_pairs_round_an_odd_size_down_but_not_to_zero():
    rows = [(a, "knows", b) for pair in sample_pairs(2000) for a, b in (pair, pair[::-1])]
    for size, expected_size in (31, 30), (1, 2):
        graph = build_graph(triples=rows, held_out=size)
        assert (len(graph.valid), len(graph.test), graph.notes) == (*[expected_size] * 2, {})


def test_membership_survives_edits_to_other_rows():
    rows = [(a, f"r{index % 5}", b) for index, (a, b) in enumerate(sample_pairs(6000))]
    train, valid, test = get_splits(build_graph(triples=rows[:5000]))
    for edited_rows, min_overlap in [
        (rows[1:5000], 498),
        ([*rows[:5000], ("a new first label", "a new relation", "e1")], 499),
        (rows, 470),
    ]:
        _, new_valid, new_test = get_splits(build_graph(triples=edited_rows))
        assert min(len(valid & new_valid), len(test & new_test)) >= min_overlap
        assert len(train & (new_valid | new_test)) <= 2 * (500 - min_overlap)
        assert not valid & new_test


def test_split_depends_on_the_seed_and_not_on_row_order():
    fingerprint = build_graph(triples=RING, seed=1).fingerprint()
    assert build_graph(triples=RING[::-1] + RING[:3], seed=1).fingerprint() == fingerprint
    assert build_graph(triples=RING, seed=2).fingerprint() != fingerprint


def test_split_matches_a_scalar_implementation_of_the_hash():
    """Pins the hash, since changing it would redraw every user's split."""

    def mix_bits(value):
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
        return value ^ value >> 31

    def hash_label(label, salt):
        data = label.encode()
        value = mix_bits(len(data) ^ int.from_bytes(hashlib.sha256(salt).digest()[:8]))
        for start in range(0, len(data), 8):
            value = mix_bits(value ^ int.from_bytes(data[start : start + 8], "little"))
        return value

    def compute_priority(triple):
        total = sum(hash_label(label, b"entity 7") for label in triple[::2])
        return mix_bits((total + hash_label(triple[1], b"relation 7")) % 2**64)

    labels = [f"{'é' * (index % 11)}{index}" for index in range(40)]
    rows = [(a, "relation", b) for a, b in itertools.combinations(labels, 2)]
    _, valid, test = get_splits(build_graph(triples=rows, seed=7, held_out=50))
    rows.sort(key=compute_priority)
    assert (test, valid) == (set(rows[:50]), set(rows[-50:]))


@pytest.mark.parametrize("seed", range(12))
def test_sparse_graph_holds_out_as_many_triples_as_possible(seed):
    removable = {("left3", "r", "right4"), ("left4", "r", "right5")}
    rows = [*((f"left{i}", "r", f"right{i}") for i in range(25)), *removable]
    _, valid, test = get_splits(build_graph(triples=rows, seed=seed))
    assert (valid | test, len(test)) == (removable, 1)

    chain = [(f"n{i}", "next", f"n{i + 1}") for i in range(41)]
    train, _, _ = get_splits(build_graph(triples=chain, seed=seed, held_out=30))
    assert train == set(chain[::2])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sets(st.tuples(st.integers(0, 15), st.integers(0, 15)), max_size=30), st.integers(0, 9))
def test_sparse_graph_leaves_no_removable_triple_in_train(pairs, seed):
    rows = [(f"left{a}", "r", f"right{b}") for a, b in pairs | {(0, 0), (0, 1), (1, 0), (1, 1)}]
    train, valid, test = get_splits(build_graph(triples=rows, seed=seed, held_out=100))
    degrees = Counter(label for triple in train for label in triple)
    assert all(min(degrees[label] for label in triple) == 1 for triple in train)
    assert len(test) - len(valid) in (0, 1)


def test_graph_without_a_removable_triple_is_refused():
    with pytest.raises(InputError, match="too sparse to split: none of its 20"):
        build_graph(triples=[("hub", "has", f"leaf{i}") for i in range(20)])


def test_only_missing_splits_are_held_out():
    graph = build_graph(triples=RING[5:], test=RING[:5], held_out=7)
    assert get_splits(graph)[2] == set(RING[:5])
    assert (len(graph.train), len(graph.valid)) == (78, 7)


def test_default_size_is_capped_for_large_graphs():
    sizes = [(5_000, 100), (10**6, 10**4), (10**7, 10**6), (10**8, 10**7)]
    assert [compute_default_holdout_size(*size) for size in sizes] == [500, 10_000, 2_000, 1_000]
