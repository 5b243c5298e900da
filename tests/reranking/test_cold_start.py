"""Entities without triples: their simulation, their ranks and their probabilities."""

from dataclasses import replace

import numpy as np
import pytest

from tfkg import runs
from tfkg.graph import build_graph
from tfkg.graph.slots import count_degrees
from tfkg.prediction import Predictor
from tfkg.training import cold_start


@pytest.fixture(autouse=True)
def simulate_on_small_graphs(monkeypatch):
    monkeypatch.setattr(cold_start, "_MIN_QUERY_COUNT", 0)
    monkeypatch.setattr(cold_start, "_HIDDEN_FRACTION", 0.2)


def test_a_simulation_keeps_nothing_of_the_hidden_vectors(first_stage, company_graph):
    model, graph, hidden_triples = cold_start.simulate_cold_start(
        first_stage, company_graph, seed=0
    )
    assert sorted([*map(tuple, graph.train), *map(tuple, hidden_triples)]) == sorted(
        map(tuple, company_graph.train)
    )
    is_cold = count_degrees(graph.train, len(graph.entities)) == 0
    assert is_cold[hidden_triples[:, ::2]].any(axis=1).all()
    has_types = graph.build_feature_matrix().sum(axis=1) > 0
    assert has_types[~is_cold].all()
    assert 0.4 < has_types[is_cold].mean() < 0.9
    vectors = first_stage.entity_vectors.numpy()
    np.testing.assert_array_equal(model.entity_vectors.numpy()[~is_cold], vectors[~is_cold])

    other_stage = type(first_stage)(company_graph, **first_stage.options)
    other_stage.set_weights(first_stage.get_weights())
    other_stage.entity_vectors.assign(np.where(is_cold[:, None], 9, vectors))
    other_model = cold_start.simulate_cold_start(other_stage, company_graph, seed=0).model
    np.testing.assert_array_equal(other_model.entity_vectors, model.entity_vectors)


@pytest.mark.slow
def test_a_described_entity_is_ranked_and_calibrated(company_tables, tmp_path):
    graph = build_graph(**company_tables)
    runs.train(replace(graph, test=graph.test[:0]), {"dim": 16, "epochs": 10}, tmp_path)
    assert runs.RunFolder(tmp_path).load_calibration().cold_lists.queries > 100
    labels = [f"newcomer{index}" for index in range(20)]
    descriptions = [(label, f"Fond of city{index}.") for index, label in enumerate(labels)]
    runs.grow(tmp_path, descriptions=descriptions)

    predictor = Predictor.from_run(tmp_path)
    liked, known = (
        [predictor.tails(label, relation, k=1).to_pylist()[0] for label in labels]
        for relation in ("likes", "knows")
    )
    assert sum(row["label"] == f"city{index}" for index, row in enumerate(liked)) >= 18
    # Whom a person knows is random.
    assert np.mean([row["probability"] for row in liked]) > 0.5
    assert np.mean([row["probability"] for row in known]) < 0.1
