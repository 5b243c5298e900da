"""How flags and flagfiles resolve to a recipe and a graph."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from absl import flags
from absl.testing import flagsaver

from tfkg.cli import graph_source, recipe_flags
from tfkg.config import Recipe
from tfkg.config.flagfiles import format_flagfile
from tfkg.errors import InputError
from tfkg.graph import read_graph
from tfkg.runs.auto_config import build_default_recipe

ROOT = Path(__file__).parents[2]
# The published figures depend on these, wherever a flagfile omits an option.
DISTANCE_DEFAULTS = """
    dim=100 norm=l2 initial_scale=0.1 unit_ball=False length_penalty=0 n3=0 reciprocal=False
    stand_ins=0 encoder=weighted type_scope=relation eta=0.1 type_levels=0 matrix_scale=0.1
    balance=0.3 train_semantics=False concept_epochs=5 concept_learning_rate=0.2
    concept_contexts=10 concepts_per_entity=15 topic_weight=0 only_with_concepts=False
    sampling=shared negatives=64 relation_negatives=0 relation_weight=1 fitting_relations=0 stc=0
    filter_known=None own_anchor=False loss=self_adversarial margin=6 score_scale=15
    adversarial_temperature=1 optimizer=adagrad learning_rate=0.1 adagrad_epsilon=1e-3
    adagrad_memory=1 schedule=linear final_learning_rate=1e-4 halving_epochs=2000 batch_size=1200
    chunk_size=32 epochs=30 pretrain_epochs=0 pretrain_learning_rate=0.1 patience=8
    keep_last=False refit=False seed=0
""".split()  # noqa: SIM905
COMPLEX_DEFAULTS = """
    initial_scale=1 n3=0.03 sampling=pooled negatives=128 loss=softmax score_scale=1
    learning_rate=0.3 adagrad_epsilon=1e-6 adagrad_memory=0.97 batch_size=500 chunk_size=16
""".split()  # noqa: SIM905


@pytest.fixture
def parse_flags(monkeypatch):
    def parse_arguments(*arguments):
        monkeypatch.setattr(sys, "argv", ["train", *arguments])
        flags.FLAGS.unparse_flags()
        flags.FLAGS(sys.argv)

    with flagsaver.flagsaver():
        yield parse_arguments


def parse_assignment(text):
    name, separator, value = text.removeprefix("--").partition("=")
    if not separator:
        return name.removeprefix("no"), not name.startswith("no")
    try:
        return name, float(value)
    except ValueError:
        return name, {"False": False, "None": None}.get(value, value)


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("configs/*/*.cfg")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_flagfile_resolves_to_its_flags_and_the_released_defaults(parse_flags, path):
    lines = [line for line in path.read_text().splitlines() if line.startswith("--")]
    is_complex = path.stem in ("best", "quickstart")
    defaults = DISTANCE_DEFAULTS + (COMPLEX_DEFAULTS if is_complex or "rescal" in path.stem else [])
    defaults += ["score_scale=1"] * ("sme" in path.stem)
    expected = dict(map(parse_assignment, defaults + lines))
    parse_flags(f"--flagfile={path}")
    assert graph_source.DATASET.value == expected.pop("dataset") == path.parent.name
    assert graph_source.CONCEPTS.value == expected.pop("concepts", None)
    actual = asdict(build_default_recipe(recipe_flags.get_overrides()))
    assert {name: actual[name] for name in expected} == expected
    assert actual["model"] == "complex" if is_complex else actual["model"] in path.stem
    assert actual["rerank"] == (path.stem == "quickstart" or path.match("wn18rr/best.cfg"))


@pytest.fixture(params=["version_1", "current"])
def generated_flagfile(request, tmp_path):
    """Lists every option, as `flags.cfg` and a search do, with values that TransE ignores."""
    record = json.loads((ROOT / "tests/runs/stored/version_1/run.json").read_text())
    options = record["recipe"] if request.param == "version_1" else asdict(Recipe())
    options |= {"model": "transe", "norm": "l1", "encoder": "recursive", "topic_weight": 0.5}
    (tmp_path / "flags.cfg").write_text(format_flagfile(options))
    return tmp_path / "flags.cfg"


def test_a_generated_flagfile_may_list_inapplicable_options(parse_flags, generated_flagfile):
    parse_flags(f"--flagfile={generated_flagfile}", "--epochs=77")
    recipe = build_default_recipe(recipe_flags.get_overrides())
    assert (recipe.model, recipe.norm, recipe.epochs) == ("transe", "l1", 77)
    assert (recipe.encoder, recipe.topic_weight) == ("weighted", 0)


@pytest.mark.parametrize("flag", ["--encoder=recursive", "--notrain_semantics"])
def test_an_inapplicable_flag_after_a_generated_flagfile_is_an_error(
    parse_flags, generated_flagfile, flag
):
    parse_flags(f"--flagfile={generated_flagfile}", flag)
    with pytest.raises(InputError, match="does not apply to the model transe"):
        recipe_flags.get_overrides()


def test_split_seed_alone_selects_the_held_out_triples(parse_flags, graph_dir):
    def load_test_split(*arguments):
        parse_flags(f"--graph={graph_dir}", *arguments)
        return graph_source.load_graph()[0].test

    default_split, other_split = (read_graph(graph_dir, seed=seed).test for seed in (0, 7))
    assert not np.array_equal(default_split, other_split)
    np.testing.assert_array_equal(load_test_split("--seed=7"), default_split)
    np.testing.assert_array_equal(load_test_split("--split_seed=7", "--seed=3"), other_split)
    assert graph_source.load_graph()[1]["split_seed"] == "7"
