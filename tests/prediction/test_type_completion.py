"""Type completion, on graphs whose hidden types are known."""

from dataclasses import replace

import numpy as np
import pytest

from tfkg.errors import InputError
from tfkg.graph import build_graph
from tfkg.graph.matrices import build_boolean_matrix
from tfkg.prediction.edges import EdgeIndex
from tfkg.prediction.type_completion import TypeCompleter, label_model
from tfkg.prediction.type_completion.attributes import encode_attributes
from tfkg.prediction.type_completion.base_scores import BaseScorer, ReferenceSet

ENTITY_COUNT, UNTYPED_COUNT = 400, 80
JOBS = {"/person/artist/painter": "paints", "/person/artist/singer": "sings", "/robot": "welds"}


@pytest.fixture(scope="module")
def graph():
    """A relation tells the job, text tells /tall, and a neighbor the concept. /lucky is random."""
    random = np.random.default_rng(0)
    triples, types, concepts, descriptions = [], [], [], []
    for i in range(ENTITY_COUNT):
        entity, (job, verb), is_tall = f"e{i:03}", list(JOBS.items())[i % 3], random.random() < 0.5
        triples += [(entity, verb, "work"), (entity, "lives_in", f"town{i % 4}")]
        descriptions.append((entity, "very high" if is_tall else "rather low"))
        labels = [job, *["/tall"] * is_tall, *["/lucky"] * (random.random() < 0.3)]
        if i == UNTYPED_COUNT + 1:  # A painter.
            labels = ["/person", *labels[1:]]
        if i >= UNTYPED_COUNT:
            types += [(entity, label) for label in labels]
            concepts.append((f"citizen {i % 4}", entity))
    return build_graph(
        train=triples, entity_types=types, concepts=concepts, descriptions=descriptions
    )


@pytest.fixture(scope="module")
def completer(graph):
    return TypeCompleter(graph)


@pytest.fixture(scope="module")
def probabilities(completer):
    return completer.compute_probabilities(np.arange(ENTITY_COUNT))["type"].toarray()


def get_probabilities(completer, entity, k=100):
    table = completer.predict_types(entity, k=k)
    assert (np.diff(table["probability"]) <= 0).all()
    return dict(zip(table["label"].to_pylist(), table["probability"].to_pylist(), strict=True))


@pytest.mark.parametrize("entity", range(3))
def test_an_untyped_entity_gets_types_from_its_relations_text_and_neighbors(
    graph, completer, entity
):
    job = list(JOBS)[entity % 3]
    expected = {job, f"citizen {entity % 4}"}
    expected |= {"/person", "/person/artist"} if job != "/robot" else set()
    expected |= {"/tall"} if "high" in graph.descriptions[entity].as_py() else set()
    probabilities = get_probabilities(completer, entity)
    assert {label for label, p in probabilities.items() if p > 0.5} - {"/lucky"} == expected
    assert list(get_probabilities(completer, entity, k=2)) == list(probabilities)[:2]


def test_a_missing_subtype_follows_its_parent_and_known_types_are_not_listed(completer):
    probabilities = get_probabilities(completer, UNTYPED_COUNT + 1)
    assert list(probabilities)[:2] == ["/person/artist", "/person/artist/painter"]
    assert probabilities["/person/artist/painter"] > 0.5
    assert probabilities.keys().isdisjoint({"/person", "citizen 1"})


def test_a_parent_is_at_least_as_probable_as_its_child(graph, probabilities):
    known = graph.types.compute_inherited_types()[:ENTITY_COUNT].toarray()
    assert not probabilities[known].any()
    children, parents = graph.types.parents.nonzero()
    assert (np.maximum(probabilities, known)[:, parents] >= probabilities[:, children]).all()


def test_a_random_type_gets_its_base_rate_and_certain_types_are_not_invented(graph, probabilities):
    lucky, robot = graph.types.vocabulary.get_ids(["/lucky", "/robot"])
    base_rate = graph.types.of_entities[UNTYPED_COUNT:, [lucky]].mean()
    assert probabilities[:UNTYPED_COUNT, lucky].mean() == pytest.approx(base_rate, abs=0.08)
    # The sample's rate differs by job, from 0.21 to 0.39. Hard decisions would deviate by 0.45.
    assert probabilities[:UNTYPED_COUNT, lucky].std() < 0.2
    assert probabilities[UNTYPED_COUNT + 1 :: 3, robot].max() < 0.05


def test_the_first_stage_reads_no_label_of_an_excluded_entity(graph):
    entities, labels = np.arange(UNTYPED_COUNT, ENTITY_COUNT), graph.build_feature_matrix()
    attributes = encode_attributes(graph, EdgeIndex(graph), labels, entities)
    rows, swapped = np.array([0, 1]), np.r_[1, 0, 2 : len(entities)]

    def score_rows(labels, excluded_rows):
        reference = ReferenceSet(attributes, labels)
        known = build_boolean_matrix(rows, rows, (2, labels.shape[1]))
        encoded = reference.entities.select_rows(rows)
        return np.array(BaseScorer(reference, excluded_rows).score_labels(encoded, known))

    scores = [
        score_rows(each[entities[order]], rows)
        for each, order in [(labels, slice(None)), (labels, swapped)]
    ]
    np.testing.assert_allclose(*scores, atol=1e-4)
    assert np.abs(score_rows(labels[entities[swapped]], rows[:0]) - scores[0]).max() > 1e-2


def test_no_attribute_depends_on_the_own_labels_of_an_entity_with_a_self_loop():
    graph = build_graph(train=[("a", "r", "a"), ("a", "r", "b")], entity_types=[("a", "t")])
    labels = graph.types.of_entities
    attributes = encode_attributes(graph, EdgeIndex(graph), labels, np.arange(2))
    assert attributes["neighbor_labels"].sum(axis=1).tolist() == [0, 1]


def test_limits_keep_frequent_labels_with_their_ancestors_and_results_repeat(graph, monkeypatch):
    monkeypatch.setattr(label_model, "MAX_LABEL_COUNT", 4)
    monkeypatch.setattr(label_model, "SHORTLIST_SIZE", 2)
    monkeypatch.setattr(label_model, "_MAX_REFERENCE_LABELS", 150)
    graph = replace(graph, concepts=None, descriptions=None)
    first, second = (get_probabilities(TypeCompleter(graph), 0) for _ in range(2))
    assert first == second
    assert list(first)[:2] == ["/person", "/person/artist"]
    assert "/lucky" not in first


def test_one_type_that_every_typed_entity_has():
    triples = [(f"{i}", "r", f"{i + 1}") for i in range(10, 22)]
    graph = build_graph(train=triples, entity_types=[(head, "t") for head, *_ in triples])
    completer = TypeCompleter(graph)
    assert get_probabilities(completer, 0) == {}
    assert 0.5 < get_probabilities(completer, 12)["t"] < 1
    with pytest.raises(InputError, match="`k` must be positive"):
        completer.predict_types(0, k=0)


def test_a_dozen_entities_tell_a_common_concept_from_a_rare_one():
    concepts = [("rare", "a"), *(("common", label) for label in "abcdefghijk")]
    graph = build_graph(train=[(label, "r", "z") for label in "abcdefghijkl"], concepts=concepts)
    probabilities = get_probabilities(TypeCompleter(graph), 11)
    assert probabilities["rare"] < 0.3 < 0.7 < probabilities["common"]


def test_a_graph_without_types_or_concepts_is_refused():
    with pytest.raises(InputError, match="has 0 with types and 0 with concepts"):
        TypeCompleter(build_graph(train=[("a", "r", "b")]))
