"""Declares an option: a dataclass field with the help text and valid values of its flag."""

import math
from collections.abc import Iterable
from dataclasses import Field, field
from typing import Any

from tfkg.errors import InputError


def define_option(default: Any, description: str, *, per_model: bool = False, **rules: Any) -> Any:
    """Returns a dataclass field.

    Args:
        default: The value for a model whose `ModelSpec.defaults` has no other.
        description: The help text of the flag.
        per_model: Whether the option applies only to the models whose `ModelSpec` lists it.
        **rules: Further metadata, for `validate_value`.
    """
    return field(default=default, metadata={"help": description, "per_model": per_model, **rules})


def define_choice(
    default: str, choices: Iterable[str], description: str, *, per_model: bool = False
) -> Any:
    """Returns an option whose value is one of `choices`."""
    return define_option(default, description, per_model=per_model, choices=tuple(choices))


def define_number(
    default: float,
    description: str,
    *,
    minimum: float = 0,
    above: float = -math.inf,
    below: float = 2**31,
    per_model: bool = False,
) -> Any:
    """Returns an option that satisfies `minimum <= value` and `above < value < below`."""
    return define_option(default, description, per_model=per_model, range=(minimum, above, below))


def validate_value(option: Field, value: Any) -> None:
    """Raises `InputError` if `value` is outside the choices or the range of `option`."""
    name, rules = option.name, option.metadata
    if "choices" in rules and value not in rules["choices"]:
        raise InputError(f"{name} must be one of {', '.join(rules['choices'])}, not {value!r}.")
    if "range" in rules:
        minimum, above, below = rules["range"]
        if not (value >= minimum and above < value < below):
            lower_bound = f"above {above}" if above >= minimum else f"at least {minimum}"
            upper_bound = "" if value <= minimum else f" and below {below}"
            raise InputError(f"{name} must be {lower_bound}{upper_bound}, not {value}.")
