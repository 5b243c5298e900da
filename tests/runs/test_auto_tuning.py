"""The short trials that adjust the regularization and the epochs of a chosen recipe."""

import itertools
import math
from dataclasses import asdict, replace
from types import SimpleNamespace

import numpy as np
import pytest

from tfkg.files import read_json
from tfkg.runs import RunFolder, auto_tuning, building, choose_recipe, train, trials
from tfkg.runs.auto_tuning import tune_recipe
from tfkg.training import Batches
from tfkg.training.validation import ValidationMrr


@pytest.fixture(autouse=True)
def allow_small_graphs(monkeypatch):
    monkeypatch.setattr(auto_tuning, "_MIN_VALIDATION_TRIPLES", 1)
    monkeypatch.setattr(auto_tuning, "_MIN_TRAINING_COST", 0)


def replace_trainer(monkeypatch, compute_mrr):
    monkeypatch.setattr(trials, "TrialTrainer", lambda *_: SimpleNamespace(run_trial=compute_mrr))


@pytest.fixture
def run_tuning(graph, tmp_path, monkeypatch):
    """Tunes against the MRRs of a function. Each trial takes 10 seconds, and the noise is 0.01."""
    graph = replace(graph, valid=np.resize(graph.valid, (1500, 3)))
    clock = itertools.count(step=10)
    monkeypatch.setattr(auto_tuning, "time", SimpleNamespace(perf_counter=clock.__next__))

    def tune_with(compute_mrr, fixed_names=(), *, time_budget=None, graph=graph, **options):
        replace_trainer(monkeypatch, compute_mrr)
        defaults = {"dim": 256, "epochs": 24, "n3": 0.016, "stand_ins": 1.0}
        recipe = choose_recipe(graph, **defaults | options)
        path = tmp_path / "trials.json"
        tuned, history = tune_recipe(graph, recipe, fixed_names, path, time_budget=time_budget)
        assert replace(tuned, n3=recipe.n3, stand_ins=1.0, epochs=recipe.epochs) == recipe
        return (tuned.n3, tuned.stand_ins, tuned.epochs), history

    return tune_with


def compute_underfitted_mrr(recipe):
    """Highest at n3=0.001 and the lowest stand_ins, and rises by 0.1 per doubling of the epochs."""
    penalty = 0.02 * abs(math.log(recipe.n3 / 0.001)) + 0.1 * recipe.stand_ins
    return 0.2 + 0.1 * math.log2(recipe.epochs) - penalty


@pytest.mark.parametrize("best_n3", [0.001, 0.004, 0.016, 0.064])
def test_the_line_search_finds_the_best_n3(run_tuning, best_n3):
    values, _ = run_tuning(lambda recipe: 0.5 - 0.05 * abs(math.log(recipe.n3 / best_n3)))
    assert values == (best_n3, 1.0, 24)


def test_gains_within_the_noise_change_nothing(run_tuning):
    values, _ = run_tuning(lambda recipe: 0.3 + compute_underfitted_mrr(recipe) / 20)
    assert values == (0.016, 1.0, 24)


@pytest.mark.parametrize(
    ("fixed_names", "expected"),
    [
        ([], (0.001, 0.015, 96)),
        (["n3"], (0.016, 0.015, 96)),
        (["stand_ins"], (0.001, 1.0, 96)),
        (["epochs"], (0.001, 0.015, 24)),
        (["n3", "stand_ins", "epochs"], (0.016, 1.0, 24)),
    ],
)
def test_only_options_that_the_user_omitted_change(run_tuning, fixed_names, expected):
    assert run_tuning(compute_underfitted_mrr, fixed_names)[0] == expected


def test_trials_are_deducted_from_a_time_budget_and_limited_by_it(run_tuning):
    values, history = run_tuning(compute_underfitted_mrr, time_budget=80)
    assert [trial["seconds"] for trial in history] == [10, 10]
    assert values == (0.004, 1.0, 18)


def test_no_trial_runs_without_enough_data_or_for_another_model(run_tuning, graph, monkeypatch):
    def count_trials(**options):
        return len(run_tuning(compute_underfitted_mrr, **options)[1])

    assert count_trials() > 0
    assert count_trials(graph=replace(graph, valid=graph.valid[:0])) == 0
    assert count_trials(model="distmult") == count_trials(epochs=3) == 0
    monkeypatch.setattr(auto_tuning, "_MIN_TRAINING_COST", 256 * 24 * len(graph.train) + 1)
    assert count_trials() == 0


def test_an_interrupted_search_repeats_no_finished_trial(run_tuning):
    finished = []

    def compute_mrr(recipe, max_count=None):
        if len(finished) == max_count:
            raise KeyboardInterrupt
        finished.append(asdict(recipe))
        return compute_underfitted_mrr(recipe)

    with pytest.raises(KeyboardInterrupt):
        run_tuning(lambda recipe: compute_mrr(recipe, max_count=2))
    values, history = run_tuning(compute_mrr)
    assert values == (0.001, 0.015, 96)
    assert [trial["recipe"] for trial in history] == finished


def test_a_trial_equals_a_separate_training_and_does_not_read_test(graph):
    base_recipe = choose_recipe(graph, dim=8, epochs=2, n3=0.1, stand_ins=4.0)
    recipe = replace(base_recipe, epochs=5, n3=0.01, stand_ins=0.5)
    all_triples = np.argwhere(np.ones((len(graph.entities), 2, len(graph.entities))))
    trainer = trials.TrialTrainer(replace(graph, test=all_triples), base_recipe, len(graph.valid))
    base_mrr, mrr, repeated_mrr = map(trainer.run_trial, (base_recipe, recipe, base_recipe))
    assert base_mrr == repeated_mrr != mrr

    batches = Batches(graph, **building.get_batch_options(recipe))
    model = building.build_training_model(building.build_model(graph, recipe), graph, recipe)
    building.compile_model(model, recipe, batches.steps_per_epoch)
    model.fit(batches, epochs=recipe.epochs, verbose=0)
    assert mrr == pytest.approx(ValidationMrr(model, graph, graph.valid)(), abs=1e-3)


@pytest.mark.slow
def test_a_run_records_its_trials_and_resumes_without_more(graph, tmp_path, monkeypatch):
    replace_trainer(monkeypatch, lambda recipe: 1 - 10 * recipe.n3)
    run, overrides = RunFolder(tmp_path), {"dim": 8, "epochs": 4, "rerank": False}
    metrics = train(graph, overrides, run.path)
    n3 = run.read_recipe().n3
    assert n3 == min(trial["recipe"]["n3"] for trial in metrics["trials"])
    assert run.load_model().n3 == n3 < choose_recipe(graph, **overrides).n3
    assert f"--n3={n3}\n" in run.flags_path.read_text()
    parts = [*metrics["trials"], *metrics["stages"].values()]
    assert metrics["train_seconds"] == pytest.approx(sum(p["seconds"] for p in parts), abs=1e-9)

    monkeypatch.delattr(trials, "TrialTrainer")
    (run.log_dir / "trials.json").unlink()
    assert train(graph, overrides, run.path) == metrics
    train(graph, overrides | {"epochs": 5}, run.path)
    assert (run.read_recipe().n3, run.read_recipe().epochs) == (n3, 5)
    assert read_json(run.metrics_path)["trials"] == metrics["trials"]
