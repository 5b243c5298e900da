import copy
import inspect
from dataclasses import FrozenInstanceError, asdict, fields, is_dataclass, replace

import pytest

from tfkg.config import ModelSpec, Recipe, get_model_spec, get_model_specs, groups, register_model
from tfkg.config.rerank import RerankConfig
from tfkg.errors import InputError
from tfkg.runs.auto_config import build_default_recipe


def test_recipe_is_a_flat_frozen_dataclass():
    recipe = Recipe(model="complex", dim=8, n3=0.5)
    assert list(asdict(recipe)) == [option.name for option in fields(Recipe)]
    assert Recipe(**asdict(recipe)) == copy.deepcopy(recipe) == recipe
    assert asdict(replace(recipe, epochs=3)) == asdict(recipe) | {"epochs": 3}
    assert len({recipe, replace(recipe), Recipe()}) == 2
    assert (Recipe().model, Recipe().loss, recipe.loss) == ("tkrl", "self_adversarial", "softmax")
    with pytest.raises(FrozenInstanceError):
        recipe.dim = 4
    with pytest.raises(TypeError, match="dimm"):
        Recipe(dimm=4)


def test_every_group_is_part_of_the_recipe_and_no_field_is_in_two():
    classes = inspect.getmembers(groups, is_dataclass)
    own_classes = [cls for _, cls in classes if cls.__module__ == groups.__name__]
    names = [option.name for cls in [*own_classes, RerankConfig] for option in fields(cls)]
    assert sorted(names) == sorted(asdict(Recipe()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": 0}, "dim must be at least 1, not 0"),
        ({"learning_rate": float("nan")}, "learning_rate must be above 0"),
        ({"model": "kec", "balance": 1}, "balance must be at least 0 and below 1"),
        ({"adagrad_memory": 1.5}, "adagrad_memory must be at most 1"),
        ({"sampling": "x"}, "sampling must be one of shared, pooled, all, unif, bern"),
        ({"model": "x"}, "'x' is not registered.*transe.*--model_module"),
    ],
)
def test_an_invalid_value_is_named(options, message):
    with pytest.raises(InputError, match=message):
        Recipe(**options)


@pytest.mark.parametrize(
    ("options", "suggested_model"),
    [
        ({"dim": 101}, "tkrl"),
        ({"norm": "l2"}, "tkrl"),
        ({"encoder": "recursive"}, "tkrl"),
        ({"stc": 5.0}, "tkrl"),
        ({"margin": 2.0}, "tkrl"),
        ({"pretrain_epochs": 2}, "tkrl"),
        ({"balance": 0.5}, "kec"),
        ({"n3": 0.1, "model": "transe"}, "complex"),
        ({"topic_weight": 0.1, "model": "kec"}, "ssp"),
        ({"concept_epochs": 1, "model": "ssp"}, "kec"),
    ],
)
def test_an_inapplicable_option_names_a_model_that_takes_it(options, suggested_model):
    name, value = next(iter(options.items()))
    with pytest.raises(InputError, match=rf"{name}.*such as --model={suggested_model}\."):
        build_default_recipe(options)
    assert getattr(Recipe(**options | {"model": suggested_model}), name) == value


def test_replace_rejects_an_inapplicable_value_and_switch_model_drops_it():
    with pytest.raises(InputError, match="encoder does not apply to the model transe"):
        replace(Recipe(model="transe"), encoder="recursive")
    recipe = Recipe(model="tkrl", encoder="recursive", norm="l1")
    assert recipe.switch_model("transe") == Recipe(model="transe", norm="l1")


@pytest.mark.parametrize("spec", get_model_specs(), ids=lambda spec: spec.name)
def test_the_memory_estimate_matches_the_built_model(spec, graph):
    from tfkg.runs.building import build_model

    dim, recipe = 6, Recipe(model=spec.name, dim=6)
    models = [build_model(graph, recipe.switch_model(name)) for name in spec.parts or [spec.name]]
    estimate = spec.count_parameters(
        dim=dim,
        entity_count=len(graph.entities),
        relation_count=len(graph.relations),
        type_count=len(set(graph.types.of_slots.indices)),
    )
    actual_count = sum(model.count_params() for model in models)
    assert 0.7 < estimate / actual_count < 1.05


@pytest.mark.parametrize(
    "arguments",
    [{"name": "../x"}, {"name": "pretrain"}, {"inputs": "types"}, {"stages": ["warmup"]}],
)
def test_an_invalid_entry_is_rejected(arguments):
    with pytest.raises(InputError, match=f"`{next(iter(arguments))}` must"):
        ModelSpec(**{"name": "mine", "model_class": object} | arguments)


def test_a_built_in_model_cannot_be_replaced():
    with pytest.raises(InputError, match="built in"):
        register_model(replace(get_model_spec("transe"), model_class=object))
