"""Columns that mark a triple as true or false."""

import pyarrow as pa
import pyarrow.compute as pc

from tfkg.graph.io.columns import normalize_name
from tfkg.graph.io.suggestions import Sample

# The name of the column that holds the marks, once a table's columns have been selected.
TRUTH = "truth"

_NEGATION_NAMES = {"negated", "is_negated", "negation", "is_negative", "predicate_modifier"}
_TRUTH_NAMES = {"label", "truth", "is_true", "true", "is_positive", "positive", "class", "y"}
_PLUS_ONE, _MINUS_ONE = {"1", "+1", "1.0"}, {"-1", "-1.0"}
_TRUE_VALUES = _PLUS_ONE | {"true", "t", "yes", "positive"}
_FALSE_VALUES = _MINUS_ONE | {"0", "0.0", "false", "f", "no", "negative"}
_NULL_VALUES = {"", "na", "nan", "none", "null"}


def is_negation_name(name: str) -> bool:
    """Returns whether a true value in the column called `name` marks a false triple."""
    return normalize_name(name) in _NEGATION_NAMES


def find_truth_columns(sample: Sample) -> list[int]:
    """Returns the indices of the columns whose name and values say that they mark triples."""

    def is_truth_column(index: int, name: str) -> bool:
        values = {value.lower() for value in sample.get_values(index)} - _NULL_VALUES
        is_boolean = bool(values) and values <= _TRUE_VALUES | _FALSE_VALUES
        return is_negation_name(name) or (normalize_name(name) in _TRUTH_NAMES and is_boolean)

    return [index for index, name in enumerate(sample.header or []) if is_truth_column(index, name)]


def has_only_signs(sample: Sample, index: int) -> bool:
    """Returns whether every sampled cell of a column is 1 or -1."""
    values = sample.get_values(index)
    return bool(values) and values <= _PLUS_ONE | _MINUS_ONE


def has_false_marks(sample: Sample, index: int) -> bool:
    """Returns whether a column has both kinds of mark in the sample, and no other value."""
    values = {value.lower() for value in sample.get_values(index)}
    return values <= _TRUE_VALUES | _FALSE_VALUES and bool(values & _FALSE_VALUES)


def parse_marks(cells: pa.Array, *, is_negation: bool) -> tuple[pa.Array, pa.Array]:
    """Returns two boolean arrays: which rows are negated, and which marks are invalid."""
    values = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    negated_values = _TRUE_VALUES | {"not"} if is_negation else _FALSE_VALUES
    valid_values = negated_values | _TRUE_VALUES | _FALSE_VALUES | _NULL_VALUES
    return (
        pc.is_in(values, pa.array(sorted(negated_values), values.type)),
        pc.invert(pc.is_in(values, pa.array(sorted(valid_values), values.type))),
    )
