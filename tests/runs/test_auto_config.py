"""Automatically chosen recipes, time budgets and the search."""

import logging
from dataclasses import asdict, replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfkg.config import get_model_specs
from tfkg.errors import InputError
from tfkg.graph import build_graph
from tfkg.runs import Recipe, RunFolder, budget, choose_recipe, compare_runs, search, train
from tfkg.runs.resolution import resolve_recipe

BILINEAR_MODELS = {"complex", "distmult", "rescal"}


@pytest.fixture(scope="module")
def default_run(graph, tmp_path_factory):
    run_dir, messages = tmp_path_factory.mktemp("default"), []
    metrics = train(graph, {}, run_dir, say=messages.append)
    return SimpleNamespace(path=run_dir, metrics=metrics, messages=messages)


def test_the_default_recipe_beats_the_baseline_and_is_recorded(default_run, graph):
    metrics, recipe = default_run.metrics["test"], choose_recipe(graph)
    assert metrics["filtered"]["mrr"] > 3 * metrics["baseline"]["filtered"]["mrr"]
    assert any(f"--model=complex --dim={recipe.dim} " in line for line in default_run.messages)
    assert f"--n3={recipe.n3}\n" in (default_run.path / "flags.cfg").read_text()


def test_the_choice_reads_only_train_and_keeps_overrides(graph):
    train_only = replace(graph, valid=graph.valid[:0], test=graph.test[:0])
    assert choose_recipe(train_only) == choose_recipe(graph)
    recipe = choose_recipe(graph, dim=10, n3=0.0, sampling="pooled")
    assert (recipe.model, recipe.dim, recipe.n3, recipe.sampling) == ("complex", 10, 0, "pooled")


@pytest.mark.parametrize(
    "overrides",
    [{"loss": "margin"}, {"sampling": "bern"}, {"optimizer": "sgd"}, {"score_scale": 2.0}],
)
def test_no_option_changes_the_default_model(graph, overrides):
    assert asdict(choose_recipe(graph, **overrides)).items() > {
        ("model", "complex"),
        *overrides.items(),
    }


def test_the_choice_for_a_cycle_follows_the_documented_formulas():
    """1,000 entities of degree 2, one relation and no inverse links."""
    graph = build_graph(train=[(f"e{i}", "next", f"e{(i + 1) % 1000}") for i in range(1000)])
    assert choose_recipe(graph) == Recipe(
        model="complex",
        rerank=True,
        dim=64,
        n3=0.06,
        stand_ins=1.5,
        sampling="all",
        relation_negatives=1,
        relation_weight=0.02,
        learning_rate=0.64,
        batch_size=50,
        chunk_size=16,
        epochs=100,
        patience=0,
    )


@pytest.mark.parametrize("model", [spec.name for spec in get_model_specs()])
@settings(max_examples=4, deadline=None, derandomize=True)
@given(
    triples=st.lists(st.tuples(*[st.sampled_from("abcd")] * 3), min_size=1),
    time_budget=st.sampled_from([None, 1e-3, 1e9]),
)
def test_only_bilinear_models_are_adapted_to_a_tiny_graph(model, triples, time_budget):
    graph = build_graph(train=triples)
    recipe = choose_recipe(graph, model=model, time_budget=time_budget)
    if model.removeprefix("typed_") in BILINEAR_MODELS:
        assert (recipe.model, recipe.loss, recipe.sampling) == (model, "softmax", "all")
        assert (recipe.dim, recipe.epochs, recipe.batch_size) == (32, 100, 50)
        assert recipe.relation_negatives == len({relation for _, relation, _ in triples})
        assert 0 < recipe.n3 <= 0.06
    else:
        assert recipe == Recipe(model=model)
        assert (recipe.dim, recipe.loss, recipe.sampling) == (100, "self_adversarial", "shared")


def test_a_run_keeps_its_choices_but_reports_a_change(default_run, graph, monkeypatch):
    run = RunFolder(default_run.path)
    monkeypatch.setattr("tfkg.runs.auto_config._DIMS", (8,))  # As a later version might.
    assert choose_recipe(graph).dim == 8 != run.read_recipe().dim
    assert train(graph, {}, run.path) == default_run.metrics
    assert resolve_recipe(graph, {"epochs": 101}, run) == replace(run.read_recipe(), epochs=101)
    with pytest.raises(InputError, match="--n3 was"):
        train(graph, {"n3": 0.5, "epochs": 101}, run.path)


def test_omitting_a_flag_is_a_change(finished_run_dir, graph):
    with pytest.raises(InputError, match="--model was tkrl and is now complex"):
        train(graph, {}, finished_run_dir)


def test_a_record_without_overrides_matches_the_flags_that_created_it(copied_run, graph, recipe):
    copied_run.write_record({k: v for k, v in copied_run.read_record().items() if k != "given"})
    overrides = {k: v for k, v in asdict(recipe).items() if v != getattr(Recipe(), k)}
    assert list(train(graph, overrides, copied_run.path)["stages"]) == ["tkrl"]


def test_a_warm_start_supplies_its_model_and_dim(finished_run_dir, graph, tmp_path):
    run, source_run = RunFolder(tmp_path), RunFolder(finished_run_dir)
    recipe = resolve_recipe(graph, {"norm": "l1"}, run, warm_start_run=source_run)
    assert recipe == Recipe(model="tkrl", dim=16, norm="l1", rerank=True)


def set_probe_clock(monkeypatch):
    """Makes each clock reading take a second, and so an epoch of one execution too."""
    monkeypatch.setattr(budget, "time", SimpleNamespace(perf_counter=iter(range(5)).__next__))


@pytest.mark.slow
def test_a_time_budget_sets_the_epochs_once(graph, tmp_path, monkeypatch):
    set_probe_clock(monkeypatch)
    metrics = train(graph, {"epochs": 1}, tmp_path, time_budget=26)
    # The probe takes 3 seconds, compiling again 1, and validation 8% of the remainder.
    assert metrics["stages"]["complex"]["epochs"] == 20
    assert "--epochs=20\n" in (tmp_path / "flags.cfg").read_text()
    assert train(graph, {"epochs": 1}, tmp_path, time_budget=26) == metrics
    for time_budget in (0, -1, np.nan, np.inf):
        with pytest.raises(InputError, match="time_budget"):
            train(graph, {}, tmp_path / "other", time_budget=time_budget)


def test_the_parts_of_an_ensemble_share_the_time_budget(graph, monkeypatch):
    set_probe_clock(monkeypatch)
    assert budget.estimate_epochs(graph, Recipe(model="kec_con", dim=4), 26) == 10


@pytest.mark.slow
def test_a_search_writes_its_best_flagfile(graph, tmp_path):
    messages, path = [], tmp_path / "best.cfg"
    best_recipe, mrr = search(
        graph, path, trials=3, source_flags={"graph": "g"}, say=messages.append, epochs=4, n3=0.01
    )
    trial_mrrs = [float(message.split()[3]) for message in messages]
    assert len(set(trial_mrrs)) == 3
    assert mrr == pytest.approx(max(trial_mrrs), abs=1e-4)
    lines = path.read_text().splitlines()
    assert {"--graph=g", "--n3=0.01", f"--learning_rate={best_recipe.learning_rate}"} < set(lines)
    with pytest.raises(InputError, match="exists already"):
        search(graph, path)


def test_progress_is_logged_and_say_receives_it_only_during_the_call(default_run, graph, caplog):
    messages = []
    train(graph, {}, default_run.path, say=messages.append)
    assert "is finished already" in messages[-1]
    assert not caplog.messages
    expected_messages = list(messages)
    with caplog.at_level(logging.INFO, "tfkg"):
        train(graph, {}, default_run.path)
    assert caplog.messages == messages == expected_messages


def test_runs_are_compared_only_on_the_same_splits(default_run, copied_run, tables):
    result = compare_runs(default_run.path, copied_run.path)
    assert result["model"]["filtered"] == default_run.metrics["test"]["filtered"]
    build_graph(**tables, held_out=30, seed=1).save(copied_run.graph_path)
    with pytest.raises(InputError, match="different triples or splits"):
        compare_runs(default_run.path, copied_run.path)
