import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from tfkg.errors import InputError
from tfkg.graph import build_graph, concepts_from_types
from tfkg.models import TransE
from tfkg.runs import Recipe, RunFolder, evaluate_run, grow, train
from tfkg.runs.building import build_optimizer
from tfkg.runs.stages import StageRunner
from tfkg.runs.validation import plan_validation


def train_model(graph, recipe, run_dir):
    """Runs only the training stages, which is much faster than a whole run."""
    return StageRunner(RunFolder(run_dir), tf.distribute.get_strategy()).train_model(graph, recipe)


def score_with_saved_model(version, *triples):
    columns = map(tf.constant, zip(*triples, strict=True))
    outputs = tf.saved_model.load(version).signatures["score"](
        **dict(zip(("head", "relation", "tail"), columns, strict=True))
    )
    return {name: value.numpy() for name, value in outputs.items()}


def test_the_run_directory_holds_consistent_results(finished_run_dir, graph):
    metrics = json.loads((finished_run_dir / "metrics.json").read_text())
    assert min(metrics["train_seconds"], metrics["triples_per_second"]) > 0
    assert (metrics["resumed_from_epoch"], metrics["test"]["ranked"]) == (0, len(graph.test))
    assert metrics["test"] == evaluate_run(finished_run_dir)["test"]
    assert metrics["test"]["list_probabilities"]["entries"] > 0
    assert list(finished_run_dir.glob("logs/tkrl/validation/events.*"))
    expected = RunFolder(finished_run_dir).load_model()(graph.test[:1])
    h, r, t = graph.test[:1].T
    labels = (
        *graph.entities.get_labels(h),
        *graph.relations.get_labels(r),
        *graph.entities.get_labels(t),
    )
    np.testing.assert_allclose(
        score_with_saved_model(finished_run_dir / "export/1", labels)["score"], expected, rtol=1e-4
    )


def test_training_repeats_and_never_reads_the_test_split(finished_run_dir, graph, recipe, tmp_path):
    without_test = train_model(
        replace(graph, test=graph.test[:0]), recipe, tmp_path / "without_test"
    )
    vectors = RunFolder(finished_run_dir).load_model().entity_vectors
    np.testing.assert_array_equal(without_test.entity_vectors, vectors)
    reseeded = train_model(graph, replace(recipe, seed=1), tmp_path / "reseeded")
    assert not np.array_equal(reseeded.entity_vectors, vectors)


def test_a_model_starts_from_its_pretrained_transe(graph, recipe, tmp_path):
    frozen_recipe = replace(recipe, epochs=1, learning_rate=1e-9, pretrain_epochs=4)
    model = train_model(graph, frozen_recipe, tmp_path)
    with np.load(tmp_path / "checkpoints/pretrain.npz") as pretrained:
        np.testing.assert_allclose(model.entity_vectors, pretrained["weights/0"], atol=1e-6)


@pytest.mark.slow
def test_concatenation_runs_both_models_with_types_for_concepts(tables, recipe, tmp_path):
    graph = build_graph(**tables | {"concepts": None})
    recipe = replace(recipe, model="kec_con", topic_weight=0.1, stand_ins=0.5)
    metrics = train(graph, recipe, tmp_path / "both")
    assert list(metrics["stages"]) == ["concepts", "kec", "ssp"]
    model = RunFolder(tmp_path / "both").load_model()
    kec, ssp = model.parts
    for name, part in {"kec": kec, "ssp": ssp}.items():
        expected = train_model(
            concepts_from_types(graph), recipe.switch_model(name), tmp_path / name
        )
        np.testing.assert_array_equal(part.entity_vectors, expected.entity_vectors)
    np.testing.assert_allclose(model(graph.test), kec(graph.test) + ssp(graph.test), rtol=1e-5)
    assert kec.entity_semantics.numpy().any(axis=1).all()
    assert ssp.entity_semantics.numpy().min() == 0 < ssp.word_topics.numpy().max()


def test_a_nan_leaves_the_last_good_weights(graph, recipe, tmp_path):
    diverging_recipe = replace(recipe, optimizer="sgd", learning_rate=1e30)
    with pytest.raises(InputError, match=r"turned NaN .*last_good\.keras"):
        train(graph, diverging_recipe, tmp_path)
    last_good_model = tf.keras.models.load_model(tmp_path / "last_good.keras")
    assert all(np.isfinite(weight).all() for weight in last_good_model.get_weights())
    assert not (tmp_path / "export").exists()


@pytest.mark.usefixtures("export_labels_only")
def test_refit_exports_a_model_of_all_splits_and_reports_the_held_out_run(
    finished_run_dir, graph, recipe, tmp_path
):
    run_dir, messages = shutil.copytree(finished_run_dir, tmp_path / "run"), []
    metrics = train(graph, replace(recipe, refit=True), run_dir, say=messages.append)
    assert "with --refit" not in "".join(messages)
    expected_metrics = json.loads((finished_run_dir / "metrics.json").read_text())["test"]
    assert metrics["test"] == expected_metrics == evaluate_run(tmp_path / "run")["test"]
    assert metrics["measured_model"] == "held_out_model.keras"
    run = RunFolder(tmp_path / "run")
    assert np.mean(run.load_model()(graph.test)) > np.mean(
        run.load_model(held_out=True)(graph.test)
    )


def test_growth_exports_the_next_version_and_changes_no_score(finished_run_dir, tmp_path):
    run = shutil.copytree(finished_run_dir, tmp_path / "run")
    version = grow(
        run,
        triples=[("Ada", "wrote", f"e{i}") for i in (2, 6, 10)],
        entity_types=[("Ada", "/life/person/author"), ("a film", "/art/film")],
    )
    assert version == run / "export/2"
    old_triples = [("e0", "wrote", "e2"), ("e1", "played_in", "e70")]
    for name, expected in score_with_saved_model(run / "export/1", *old_triples).items():
        np.testing.assert_array_equal(score_with_saved_model(version, *old_triples)[name], expected)
    outputs = score_with_saved_model(
        version,
        ("Ada", "wrote", "e14"),
        ("Ada", "wrote", "e62"),
        ("e1", "played_in", "a film"),
        ("e1", "wrote", "a film"),
    )
    assert outputs["known"].all()
    assert outputs["score"][0] > outputs["score"][1]
    assert outputs["score"][2] > outputs["score"][3]


@pytest.mark.usefixtures("export_labels_only")
def test_a_warm_start_matches_by_label_and_is_not_tested_on_what_it_learned(
    finished_run_dir, tables, recipe, tmp_path
):
    larger = build_graph(
        **tables | {"triples": [*tables["triples"], ("a", "a", "e1")]}, held_out=60, seed=5
    )
    metrics = train(
        larger, replace(recipe, epochs=1, learning_rate=1e-9), tmp_path, warm_start=finished_run_dir
    )
    source_run, run = RunFolder(finished_run_dir), RunFolder(tmp_path)
    np.testing.assert_allclose(
        run.load_model().entity_vectors[1:], source_run.load_model().entity_vectors, atol=1e-6
    )
    test_triples = {tuple(row) for row in run.load_graph().test - 1}
    assert 0 < len(test_triples) == metrics["test"]["ranked"] < 60
    assert not test_triples & set(map(tuple, source_run.load_graph().train))


def test_validation_of_a_large_graph_is_sampled_or_skipped(graph):
    triples = np.tile(graph.train, (5000, 1))
    entities = graph.entities.append_labels(map(str, range(100_000)))
    large = replace(graph, entities=entities, train=triples, valid=triples[:9000])
    model = TransE(large, dim=1)
    plan = plan_validation(model, large, Recipe(epochs=30))
    assert len(plan.triples) < 9000
    assert max(plan.epochs) == 30
    assert not plan_validation(model, large, Recipe(epochs=1)).epochs


def test_an_impossible_run_is_rejected_before_anything_is_written(graph, tmp_path):
    with pytest.raises(InputError, match="GiB for weights"):
        train(graph, Recipe(dim=10**7), tmp_path / "run")
    with pytest.raises(InputError, match="needs descriptions"):
        train(replace(graph, descriptions=None), Recipe(model="ssp"), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_halving_schedule_halves_the_rate_after_each_period():
    recipe = Recipe(optimizer="sgd", schedule="halving", halving_epochs=3, learning_rate=0.8)
    optimizer, rates = build_optimizer(recipe, steps_per_epoch=10), []
    for step in (0, 29, 30, 59, 60, 95):
        optimizer.iterations.assign(step)
        rates.append(float(optimizer.learning_rate))
    assert rates == pytest.approx([0.8, 0.8, 0.4, 0.4, 0.2, 0.1])


@pytest.mark.usefixtures("export_labels_only")
def test_only_with_concepts_trains_and_tests_on_the_entities_that_have_them(
    graph, recipe, tmp_path
):
    recipe, messages = replace(recipe, epochs=1, only_with_concepts=True), []
    metrics = train(graph, recipe, tmp_path, say=messages.append)
    held_out_count = metrics["data"]["valid"] + metrics["data"]["test"]
    assert f"not learned the {held_out_count} held-out triples" in messages[-1]
    assert "with --refit" in messages[-1]
    expected_labels = {f"e{index}" for index in range(76)}  # e76 to e79 have no concept.
    model = RunFolder(tmp_path).load_model()
    assert set(model.schema.entities.labels.to_pylist()) == expected_labels
    labels = np.array(graph.entities.labels.to_pylist())
    for split in ("train", "valid", "test"):
        pairs = labels[getattr(graph, split)[:, ::2]]
        assert metrics["data"][split] == sum(set(pair) <= expected_labels for pair in pairs)
    assert metrics["data"]["train"] < len(graph.train)
    assert metrics["test"]["ranked"] == metrics["data"]["test"]
