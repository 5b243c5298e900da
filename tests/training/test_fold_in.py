from dataclasses import replace

import numpy as np
import pytest

from tfkg.evaluation import EntityRanker
from tfkg.graph import build_graph, extend_graph
from tfkg.graph.changes import remap_entities
from tfkg.models import TKRL, DistMult, TransE
from tfkg.runs import Recipe
from tfkg.runs.growth import fold_in_entities
from tfkg.training import Batches, RowAdagrad, SelfAdversarialLoss
from tfkg.training import fold_in as fold_in_module
from tfkg.training.fold_in import fold_in
from tfkg.training.stale_rows import StaleRows


@pytest.fixture(scope="module")
def model(graph):
    model = TransE(graph, dim=32)
    model.compile(optimizer=RowAdagrad(), loss=SelfAdversarialLoss())
    model.fit(Batches(graph, batch_size=50, chunk_size=8), epochs=40, verbose=0)
    return model


def test_new_entity_is_initialized_near_entities_with_its_concept(model, graph):
    extended_graph = extend_graph(graph, concepts=[("town 2", "newcomer", "1")])
    vectors = fold_in(model, extended_graph, loss=SelfAdversarialLoss()).entity_vectors.numpy()
    np.testing.assert_array_equal(vectors[:80], model.entity_vectors)
    towns = vectors[graph.entities.get_ids([f"e{i}" for i in range(80)])].reshape(5, 16, -1)
    assert np.linalg.norm(towns.mean(axis=1) - vectors[80], axis=1).argmin() == 2


def test_entities_without_triples_are_told_apart_by_their_text():
    topics = ["heart"] * 3 + ["lung"] * 3
    graph = build_graph(
        train=[(f"drug{index}", "treats", "patient") for index in range(6)],
        descriptions=[(f"drug{i}", f"For the {topic}.") for i, topic in enumerate(topics)],
    )
    model = DistMult(graph, dim=2)
    model.entity_vectors.assign([[1, 0]] * 3 + [[0, 1]] * 3 + [[0, 0]])
    extended_graph = extend_graph(
        graph,
        entity_types=[(label, "drug") for label in "abc"],
        descriptions=[("a", "Heart pills."), ("b", "Clears lungs.")],
    )
    vectors = fold_in(model, extended_graph, loss=SelfAdversarialLoss()).entity_vectors.numpy()
    center = np.mean(model.entity_vectors.numpy(), axis=0) * 7 / 10
    np.testing.assert_allclose(vectors[7:9], center + 1.2 * (np.eye(2) - center), atol=1e-6)
    assert not vectors[9].any()


def test_an_inner_product_model_shortens_vectors_fitted_to_old_entities(graph):
    model = DistMult(graph, dim=4)
    extended_graph = extend_graph(graph, triples=[("e0", "wrote", "new")])
    options = {"loss": SelfAdversarialLoss(), "negatives": 2, "learning_rate": 0.0}
    vectors = fold_in(model, extended_graph, **options).entity_vectors.numpy()
    np.testing.assert_array_equal(vectors[:80], model.entity_vectors)
    np.testing.assert_allclose(vectors[80], 0.9 * vectors[graph.entities.get_ids(["e0"])[0]], 1e-6)


def test_new_entities_do_not_outrank_old_answers(model, graph):
    """Each new book has one author. Without negatives, it would converge to that author's query."""
    books = [(f"e{i}", "wrote", f"book {i}.{copy}") for i in range(0, 76, 4) for copy in range(2)]
    extended_graph = extend_graph(graph, triples=books)
    extended_model = fold_in(model, extended_graph, loss=SelfAdversarialLoss())
    before = EntityRanker(model, graph)(graph.train).filtered
    after = EntityRanker(extended_model, extended_graph)(graph.train).filtered
    assert np.mean(1 / after) > 0.995 * np.mean(1 / before)


def test_new_entities_learn_from_the_recipes_relation_loss(model, graph):
    extended_graph = extend_graph(graph, triples=[(f"e{i}", "wrote", "new") for i in (0, 20, 40)])
    new = extended_graph.train[extended_graph.train[:, 2] == 80]
    recipes = (Recipe(model="transe", relation_negatives=k, relation_weight=3) for k in (0, 1))
    without_relation_loss, with_relation_loss = (
        np.mean(fold_in_entities(model, extended_graph, recipe)(new)) for recipe in recipes
    )
    assert with_relation_loss > without_relation_loss


@pytest.mark.parametrize("sampling", ["pooled", "all"])
def test_batch_negatives_weight_new_entities_as_in_retraining(graph, sampling, monkeypatch):
    monkeypatch.setattr(fold_in_module, "_MIN_OLD_TRIPLES", 19)
    extended_graph = extend_graph(graph, triples=[("e0", "wrote", "new")])
    is_new, options = extended_graph.train[:, 2] == 80, {"sampling": sampling, "negatives": 40}
    stale = StaleRows(np.arange(81) == 80, np.zeros(len(graph.relations), bool))
    batches = fold_in_module._build_batches(
        extended_graph, is_new, stale, 1, np.random.default_rng(0), options
    )
    counts, epochs = np.zeros(81), 200
    for epoch in range(epochs):
        (batch,) = batches.generate_epoch(epoch)
        # No head is new, so the new entity is never an in-batch head negative.
        np.add.at(
            counts, batch.step_entities[0], np.exp(batch.anchor_negatives.log_q_correction[0, 0])
        )
    assert counts[80] / epochs == pytest.approx(len(extended_graph.train) / 20, rel=0.2)
    assert counts[:80].max() / epochs < 1.5


class ScaledTransE(TransE):
    def __init__(self, graph, **kwargs):
        super().__init__(graph, **kwargs)
        self.gain = self.add_weight(name="gain", shape=(), initializer="ones")

    def move(self, anchors, slots):
        return anchors + self.gain * (super().move(anchors, slots) - anchors)


def test_weights_without_labels_are_kept(graph):
    model = ScaledTransE(graph, dim=4)
    model.gain.assign(3.0)
    extended_graph = extend_graph(graph, triples=[("e0", "wrote", "new")])
    extended_model = fold_in(model, extended_graph, loss=SelfAdversarialLoss(), negatives=2)
    np.testing.assert_allclose(extended_model(graph.train), model(graph.train), rtol=1e-6)


def test_folded_in_rows_learn_new_facts_and_unlearn_retracted_ones(model, graph):
    def update_model(model, previous_graph, graph):
        return fold_in(model, graph, previous_graph=previous_graph, loss=SelfAdversarialLoss())

    typed = extend_graph(graph, entity_types=[("new", "/art/book"), ("other", "/art/book")])
    facts = [("e0", "wrote", "new"), ("e4", "cites", "new"), ("e1", "wrote", "e2")]
    linked = extend_graph(typed, triples=facts)
    first = update_model(model, graph, typed)
    second = update_model(first, typed, linked)
    fact = np.array([[*linked.entities.get_ids(["e0"]), *linked.relations.get_ids(["wrote"]), 80]])
    assert second(fact)[0] > first(fact)[0] + 0.1
    is_moved = np.any(second.entity_vectors.numpy() != first.entity_vectors.numpy(), axis=1)
    assert np.flatnonzero(is_moved).tolist() == [80]
    np.testing.assert_array_equal(second.relation_vectors[:-1], model.relation_vectors)

    retracted = replace(linked, train=typed.train)
    third = update_model(second, linked, retracted)
    np.testing.assert_allclose(third.entity_vectors[:81], first.entity_vectors[:81], atol=0.05)
    assert np.abs(third.relation_vectors[-1] - second.relation_vectors[-1]).max() > 0.01


def test_a_fact_between_trained_entities_leaves_the_model_alone(model, graph):
    extended_graph = extend_graph(graph, triples=[("e1", "wrote", "e2")])
    assert fold_in_entities(model, extended_graph, Recipe(model="transe"), graph) is model


def test_rows_follow_their_labels_through_a_deletion(graph):
    model = TKRL(graph, dim=4, type_scope="entity")
    kept = np.delete(np.arange(80), 7)
    train = remap_entities(graph.train, np.insert(np.arange(79), 7, -1))
    smaller_graph = replace(
        graph.build_schema(),
        entities=graph.entities.select_ids(kept),
        train=train[(train >= 0).all(axis=1)],
        types=replace(graph.types, of_entities=graph.types.of_entities[kept]),
    )
    smaller_model = fold_in(model, smaller_graph, previous_graph=graph, loss=SelfAdversarialLoss())
    assert smaller_model.schema.entities.labels == smaller_graph.entities.labels
    expected = model(remap_entities(smaller_graph.train, kept))
    np.testing.assert_allclose(smaller_model(smaller_graph.train), expected, rtol=1e-5)
