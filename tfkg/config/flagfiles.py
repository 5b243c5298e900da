"""Writes flags in the form that `--flagfile` reads."""

from collections.abc import Mapping
from typing import Any

from tfkg.errors import InputError


def format_flagfile(flags: Mapping[str, Any]) -> str:
    """Returns a line for each flag whose value is not None."""
    lines = (_format_flag(name, str(value)) for name, value in flags.items() if value is not None)
    return "".join(lines)


def _format_flag(name: str, value: str) -> str:
    if value != value.strip() or len(value.splitlines()) > 1:
        raise InputError(
            f"A flagfile cannot hold --{name}={value!r}: it has a line break, or leading or "
            "trailing whitespace."
        )
    return f"--{name}={value}\n"
