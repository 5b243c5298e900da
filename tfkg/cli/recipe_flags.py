"""A flag for each field of `Recipe`."""

from dataclasses import Field, fields
from typing import Any

from absl import flags

from tfkg.artifacts.run_directory import RunFolder
from tfkg.cli import command
from tfkg.config import Recipe, get_model_specs
from tfkg.config.recipe import drop_inapplicable_options, is_complete
from tfkg.config.registry import find_model_names
from tfkg.runs.auto_config import DEFAULT_MODEL, build_default_recipe
from tfkg.runs.warm_start import apply_warm_start_defaults

_FLAG_DEFINERS: dict[Any, Any] = {
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


def get_overrides(warm_start_run: RunFolder | None = None) -> dict[str, Any]:
    """Returns the fields of `Recipe` that flags have set, after validating them.

    Args:
        warm_start_run: The run that supplies the default `model` and `dim`, if any.
    """
    overrides = {name: flag.value for name, flag in _FLAGS.items() if flag.value is not None}
    if is_complete(overrides):
        # A generated flagfile lists every option, including those that its model ignores.
        names = command.get_command_line_flag_names()
        explicit_overrides = {name: overrides[name] for name in names if name in overrides}
        overrides = drop_inapplicable_options(overrides) | explicit_overrides
    build_default_recipe(apply_warm_start_defaults(overrides, warm_start_run))
    return overrides


def _define_flag(option: Field) -> flags.FlagHolder:
    name, description = option.name, option.metadata["help"]
    if name == "model":
        model_names = ", ".join(spec.name for spec in get_model_specs())
        description += (
            f" One of {model_names}, or one that --model_module registers. "
            f"Default: {DEFAULT_MODEL}, with a recipe chosen for the graph."
        )
    elif option.default is not None:
        description += f" Default: {option.default}."
    if option.metadata["per_model"]:
        model_names = ", ".join(find_model_names(lambda spec: name in spec.accepted_options))
        description += f" Only for {model_names}."
    if "choices" in option.metadata:
        return flags.DEFINE_enum(name, None, option.metadata["choices"], description)
    return _FLAG_DEFINERS.get(option.type, flags.DEFINE_bool)(name, None, description)


_FLAGS = {option.name: _define_flag(option) for option in fields(Recipe)}
flags.declare_key_flag(command.MODEL_MODULE)
