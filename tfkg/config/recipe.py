"""`Recipe`: all option groups behind one flat interface, validated against the model registry."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from tfkg.config import groups
from tfkg.config.options import validate_value
from tfkg.config.registry import ModelSpec, find_model_names, get_model_spec
from tfkg.config.rerank import RerankConfig
from tfkg.config.sampling import SAMPLING_METHODS
from tfkg.errors import InputError

# Every version has written these to `flags.cfg` and `run.json`, and no model takes them all.
_COMPLETE_RECIPE_MARKERS = frozenset(
    {"model", "encoder", "eta", "balance", "concept_contexts", "topic_weight", "halving_epochs"}
)
_CONSTRAINT_OPTIONS = ("stc", "filter_known", "fitting_relations")


# A dataclass lists the fields of its last base first.
@dataclass(frozen=True, kw_only=True, init=False)
class Recipe(
    RerankConfig,
    groups.StageConfig,
    groups.OptimizerConfig,
    groups.LossConfig,
    groups.BatchConfig,
    groups.SemanticsConfig,
    groups.ProjectionConfig,
    groups.ModelConfig,
):
    """A model and its hyperparameters. `python -m tfkg.train --help` describes each field.

    Args:
        **options: Fields by name. The others take the model's defaults; `choose_recipe` adapts
            them to a graph instead.

    Raises:
        InputError: If a value is invalid, or an option does not apply to the model.

    Example:
        Recipe(model="tkrl", dim=64, encoder="recursive")
    """

    def __init__(self, **options: Any) -> None:
        spec = get_model_spec(options.get("model", Recipe.model))
        defaults = get_defaults(spec)
        if unknown_names := options.keys() - defaults.keys():
            raise TypeError(f"Recipe has no field {', '.join(sorted(unknown_names))}.")
        requested_names = set(options)
        if is_complete(options):
            # `dataclasses.replace` passes every field, so only the values show what was requested.
            requested_names = {"loss", *(k for k in options if options[k] != defaults[k])}
        _validate_applicability(spec, requested_names)
        for option in fields(self):
            value = options.get(option.name, defaults[option.name])
            validate_value(option, value)
            object.__setattr__(self, option.name, value)
        self._validate_combinations()
        self.validate_rerank_options()

    @classmethod
    def from_stored(cls, options: Mapping[str, Any]) -> Self:
        """Returns the recipe of stored options, ignoring those that its model does not take."""
        return cls(**drop_inapplicable_options(options))

    def switch_model(self, model: str, **changes: Any) -> Self:
        """Returns these hyperparameters for another model, without those that it does not take."""
        return self.from_stored(asdict(self) | changes | {"model": model})

    def _validate_combinations(self) -> None:
        if self.adagrad_memory > 1:
            raise InputError(f"adagrad_memory must be at most 1, not {self.adagrad_memory}.")
        if not _allows_odd_dim(self.model_spec) and self.dim % 2:
            raise InputError(
                f"The model {self.model} requires an even dim. Received: dim={self.dim}. Change "
                f"it, or choose a model that allows an odd one, {_suggest_models(_allows_odd_dim)}"
            )
        if self.stand_ins and not self.model_spec.takes_features:
            raise InputError(
                f"stand_ins does not apply to the model {self.model}. Remove it, or choose a model "
                f"that takes it, {_suggest_models(lambda spec: spec.takes_features)}"
            )
        for name in _CONSTRAINT_OPTIONS:
            if (value := getattr(self, name)) and not self.sampling_method.supports_constraints:
                methods = [
                    k for k, method in SAMPLING_METHODS.items() if method.supports_constraints
                ]
                raise InputError(
                    f"{name} requires sampling to be one of {', '.join(methods)}. Received: "
                    f"{name}={value}, sampling={self.sampling}, model={self.model}. Set sampling, "
                    f"or choose a model that allows it, {_suggest_models(_allows_constraints)}"
                )


def get_defaults(spec: ModelSpec) -> dict[str, Any]:
    """Returns the default of every field for a model."""
    defaults = {option.name: option.default for option in fields(Recipe)}
    if unknown_names := {*spec.options, *spec.defaults} - defaults.keys():
        raise InputError(
            f"The `options` and `defaults` of the model {spec.name} must be fields of Recipe. "
            f"Received: {', '.join(sorted(unknown_names))}"
        )
    return {**defaults, **spec.defaults, "model": spec.name}


def get_inapplicable_options(spec: ModelSpec) -> set[str]:
    """Returns the fields that have no effect on a model."""
    per_model = {option.name for option in fields(Recipe) if option.metadata["per_model"]}
    return per_model - spec.accepted_options


def is_complete(options: Collection[str]) -> bool:
    """Returns whether `options` names a whole recipe, as `flags.cfg` and `asdict` do."""
    return _COMPLETE_RECIPE_MARKERS.issubset(options)


def drop_inapplicable_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `options` without those that have no effect on `options["model"]`."""
    inapplicable = get_inapplicable_options(get_model_spec(options["model"]))
    return {name: value for name, value in options.items() if name not in inapplicable}


def _validate_applicability(spec: ModelSpec, names: Collection[str]) -> None:
    if inapplicable := get_inapplicable_options(spec).intersection(names):
        name = min(inapplicable)
        suggestion = _suggest_models(lambda other: name in other.accepted_options)
        raise InputError(
            f"{name} does not apply to the model {spec.name}. Remove it, or choose a model that "
            f"takes it, {suggestion}"
        )
    if "loss" in names:
        return
    loss_options = {option.name for option in fields(groups.LossConfig)}.intersection(names)
    if unused := loss_options - _get_default_loss_options(spec):
        suggestion = _suggest_models(lambda other: unused <= _get_default_loss_options(other))
        raise InputError(
            f"{min(unused)} does not apply to the model {spec.name}, whose default loss is "
            f"{get_defaults(spec)['loss']}. Remove it, set loss, or choose a model that takes it, "
            f"{suggestion}"
        )


def _get_default_loss_options(spec: ModelSpec) -> set[str]:
    return set(groups.LOSS_OPTIONS[spec.defaults.get("loss", Recipe.loss)])


def _allows_odd_dim(spec: ModelSpec) -> bool:
    return not (spec.is_complex or spec.needs_even_dim)


def _allows_constraints(spec: ModelSpec) -> bool:
    return SAMPLING_METHODS[spec.defaults.get("sampling", Recipe.sampling)].supports_constraints


def _suggest_models(predicate: Callable[[ModelSpec], bool]) -> str:
    names = find_model_names(predicate)
    example = Recipe.model if Recipe.model in names else names[0]
    return f"such as --model={example}. The choices are {', '.join(names)}."
