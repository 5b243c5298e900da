"""Keeps a subclass that changes a formula from inheriting an optimized form of the old one."""

from collections.abc import Iterable
from typing import Any


def replace_stale_fast_form(cls: type, name: str, formula: Iterable[str], fallback: Any) -> None:
    """Sets `cls.name` to `fallback` if a method of `formula` was overridden after it was defined.

    Call it from `__init_subclass__`. A subclass keeps a fast form by defining it again.

    Args:
        cls: The new subclass.
        name: The attribute that holds the fast form, or that enables one.
        formula: The names of the methods whose results the fast form reproduces.
        fallback: A value for the attribute that is correct for any formula.
    """

    def get_mro_index(attribute: str) -> int:
        return next(index for index, base in enumerate(cls.__mro__) if attribute in vars(base))

    is_stale = min(map(get_mro_index, formula)) < get_mro_index(name)
    if is_stale and getattr(cls, name) is not fallback:
        setattr(cls, name, fallback)
