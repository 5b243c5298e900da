"""The layouts of a batch's arrays, from which sharding and compaction are derived.

A batch is a named tuple. Each field is an array annotated with a layout, a nested named tuple, or
None. Shapes are those of one step. The steps of an execution are stacked along a leading axis.
"""

import typing
from collections.abc import Callable, Sequence
from typing import Any, TypeAliasType

import numpy as np

type Batch = Any

# `[chunks, n, ...]`: an entry for each triple.
type PerTriple = Any
# `[chunks, ...]`: an entry that the triples of a chunk share.
type PerChunk = Any
# `[chunks, ...]`: sharded among replicas like the chunks, but unrelated to their triples.
type Sharded = Any
# Any shape: an array that the whole step shares, and that every replica receives.
type PerStep = Any


def map_arrays(function: Callable[[Any, TypeAliasType], Any], batch: Batch) -> Batch:
    """Returns a copy of `batch` with each array replaced by `function(array, layout)`."""
    layouts = typing.get_type_hints(type(batch))

    def map_field(name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return map_arrays(function, value)
        return None if value is None else function(value, layouts[name])

    return batch._make(map(map_field, batch._fields, batch, strict=True))


def get_step(execution: Batch, index: Any) -> Batch:
    """Returns the batch of step `index` from the stacked batches of an execution."""
    return map_arrays(lambda array, _: array[index], execution)


def stack_steps(steps: Sequence[Batch]) -> Batch:
    """Returns the execution of these batches. It inverts `get_step`."""
    if isinstance(steps[0], tuple):
        return typing.cast(Batch, steps[0])._make(map(stack_steps, zip(*steps, strict=True)))
    return None if steps[0] is None else np.stack(steps)
