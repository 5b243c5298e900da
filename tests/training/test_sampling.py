from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import tree

from tfkg.config.sampling import SAMPLING_METHODS
from tfkg.graph import build_graph, slot_constraints
from tfkg.models import TKRL
from tfkg.training import Batches, MarginLoss, RowSGD
from tfkg.training.batches import SAMPLERS
from tfkg.training.corruption import (
    EntitySampler,
    HardRelationSampler,
    compute_head_probabilities,
    sample_other_slots,
)


def decode_triples(anchors, slots, answers, mask):
    """Converts queries and their answers to (head, relation, tail) tuples."""
    anchors, slots, answers, mask = np.broadcast_arrays(anchors, slots, answers, mask)
    heads, tails = np.where(slots % 2, [anchors, answers], [answers, anchors])
    return list(zip(heads[mask], slots[mask] // 2, tails[mask], strict=True))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.integers(1, 500), st.integers(1, 70), st.sampled_from(["shared", "pooled", "unif", "bern"])
)
def test_an_epoch_holds_each_triple_once(graph, batch_size, chunk_size, sampling):
    batches = Batches(
        graph, batch_size=batch_size, chunk_size=chunk_size, sampling=sampling, negatives=1
    )
    executions = list(batches.generate_epoch(3))
    triples = [
        triple
        for batch in executions
        for triple in decode_triples(
            batch.anchors, batch.slots[..., None], batch.answers, batch.mask
        )
    ]
    assert Counter(triples) == Counter(map(tuple, graph.train))
    assert len({batch.anchors.shape for batch in executions}) == 1


@pytest.mark.parametrize("sampling", ["unif", "bern", "shared"])
def test_known_triples_are_never_negatives(graph, sampling):
    options = {"filter_known": True} if sampling == "shared" else {}
    batches = Batches(
        graph, sampling=sampling, negatives=9, relation_negatives=4, stc=50, **options
    )
    (batch,) = batches.generate_epoch(0)
    anchors, answers, mask = (
        array[..., None] for array in (batch.anchors, batch.answers, batch.mask)
    )
    negatives = batch.answer_negatives
    ids = negatives.chunk_ids[:, :, None] if sampling == "shared" else negatives.triple_ids
    entities = decode_triples(
        anchors, batch.slots[..., None, None], ids, batch.answer_negatives.mask & mask
    )
    negative_slots = batch.relation_negatives.chunk_slots[:, :, None]
    relations = decode_triples(
        anchors, negative_slots, answers, batch.relation_negatives.mask & mask
    )
    assert not set(map(tuple, graph.train)) & {*entities, *relations}
    assert len(entities) > (0.7 if sampling == "shared" else 0.99) * 9 * len(graph.train)
    assert len(relations) > 0.9 * 4 * len(graph.train)


def test_stc_follows_equation_10(graph):
    slot, k = 2 * graph.relations.get_ids(["wrote"])[0], 10
    constraints = slot_constraints(graph)
    is_member = constraints.members.toarray()[constraints.set_of_slot[slot]]
    ids = EntitySampler(graph, stc=k).sample_entities(
        np.random.default_rng(0), np.full(200_000, slot)
    )
    frequencies = np.bincount(ids) / len(ids)
    expected = (1 + k * is_member) / (len(is_member) + k * is_member.sum())
    np.testing.assert_allclose(frequencies, expected, atol=0.002)


def test_bern_corrupts_the_side_with_one_entity():
    graph = build_graph(
        train=[("hub", "has", f"leaf{i}") for i in range(999)] + [("x", "has", "y")]
    )
    assert compute_head_probabilities(graph)[0] == pytest.approx(500 / 501)
    for sampling, expected_fraction in (("bern", 1.0), ("unif", 0.5)):
        (batch,) = Batches(graph, sampling=sampling).generate_epoch(0)
        heads = (batch.mask & (batch.slots[..., None] % 2 == 0)).sum()
        assert heads / 1000 == pytest.approx(expected_fraction, abs=0.05)


def test_samples_depend_on_seed_epoch_and_train_alone(graph):
    def serialize_epoch(graph, seed, epoch):
        (execution,) = Batches(graph, stc=5, sampling="bern", seed=seed).generate_epoch(epoch)
        return b"".join(array.tobytes() for array in tree.flatten(execution) if array is not None)

    train_only_graph = replace(graph, valid=graph.valid[:0], test=graph.test[:0])
    assert serialize_epoch(graph, 1, 2) == serialize_epoch(train_only_graph, 1, 2)
    assert (
        len(
            {
                serialize_epoch(graph, 1, 2),
                serialize_epoch(graph, 2, 2),
                serialize_epoch(graph, 1, 3),
            }
        )
        == 3
    )


def test_training_ends_where_no_negative_exists():
    graph = build_graph(train=[(h, r, t) for h in "ab" for r in "rs" for t in "ab"])
    model = TKRL(graph, dim=4)
    model.compile(optimizer=RowSGD(0.1), loss=MarginLoss())
    batches = Batches(graph, sampling="unif", negatives=1, relation_negatives=1, stc=10)
    assert model.fit(batches, epochs=2, verbose=0).history["loss"] == [0, 0]


@pytest.mark.parametrize("sampling", ["shared", "bern"])
def test_hard_relations_occur_with_an_entity_and_form_no_known_triple(graph, sampling):
    options = {"relation_negatives": 50, "fitting_relations": 1, "chunk_size": 1}
    (batch,) = Batches(graph, sampling=sampling, **options).generate_epoch(0)
    anchors, answers, mask = (
        array[..., None] for array in (batch.anchors, batch.answers, batch.mask)
    )
    negative_slots, known = (
        batch.relation_negatives.chunk_slots[:, :, None],
        set(map(tuple, graph.train)),
    )
    assert not known & set(
        decode_triples(anchors, negative_slots, answers, batch.relation_negatives.mask & mask)
    )

    def is_hard(head, relation, tail):
        heads, _, tails = graph.train[graph.train[:, 1] == relation].T
        return head in heads or tail in tails

    def compute_hard_fraction(slots):
        return np.mean(
            [is_hard(*triple) for triple in decode_triples(anchors, slots, answers, mask)]
        )

    hard_slots = HardRelationSampler(graph).sample_slots(np.random.default_rng(0), batch, 5)[
        :, :, None
    ]
    uniform = sample_other_slots(np.random.default_rng(0), batch.slots, 50, len(graph.relations))
    assert compute_hard_fraction(hard_slots) == 1
    assert compute_hard_fraction(negative_slots) > compute_hard_fraction(uniform[:, :, None]) + 0.1


def test_every_configurable_sampling_method_has_a_sampler():
    assert SAMPLERS.keys() == SAMPLING_METHODS.keys()
    for name, method in SAMPLING_METHODS.items():
        assert SAMPLERS[name].corrupts_both_sides == (method.scope != "triple")
