"""Load diagnostics: counts of dropped or suspicious rows, by reason."""

from typing import SupportsInt

# Not a `type` statement, which would hide the dict from `storage`.
Notes = dict[str, int]


def increment_counter(notes: Notes, reason: str, count: SupportsInt) -> None:
    """Adds `count` to `notes[reason]`. A count of 0 creates no entry."""
    if count:
        notes[reason] = notes.get(reason, 0) + int(count)
