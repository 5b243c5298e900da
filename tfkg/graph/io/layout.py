"""Resolving which columns of a table are read: by selection, by header or by position."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import pyarrow as pa

from tfkg.errors import InputError
from tfkg.graph.io import columns, truth
from tfkg.graph.io.columns import NODES, TRIPLES
from tfkg.graph.io.options import NO_COLUMN, TableRequest
from tfkg.graph.io.suggestions import Sample, create_columns_error
from tfkg.graph.io.truth import TRUTH

SAMPLE_ROW_COUNT = 200


@dataclass(frozen=True)
class Layout:
    """The columns that are read from a table.

    Attributes:
        indices: The index of each column of the schema that the table has, and of `TRUTH`.
        sample: The header and first rows.
        is_positional: Whether nothing but their order identifies the columns.
    """

    indices: dict[str, int]
    sample: Sample
    is_positional: bool = False

    def get_header_names(self) -> dict[str, str]:
        """Returns the header cell of each column, or nothing if there is no header."""
        header = self.sample.header
        return {name: header[index] for name, index in self.indices.items()} if header else {}


class Block(NamedTuple):
    """Consecutive rows, as one string array per column, and the fraction of the input read."""

    columns: Sequence[pa.Array]
    read_fraction: float = 1.0


class Reader(Protocol):
    """A table in one format. `details` lists what was detected about the file, for the summary."""

    layout: Layout
    details: list[str]

    def iter_blocks(self) -> Iterable[Block]:
        """Yields the columns of `layout`, unchecked."""

    def format_location(self, row_index: int) -> str:
        """Returns the file and line of a row, counting non-blank rows from 0."""


def resolve_layout(request: TableRequest, sample: Sample) -> Layout:
    """Returns the one consistent reading of a table's columns, or raises `InputError`."""
    is_positional = False
    if request.selection is not None:
        indices = _resolve_selection(request, sample, request.selection)
    elif named_indices := _resolve_header(request, sample):
        indices = named_indices
    else:
        indices, is_positional = _resolve_positions(request, sample), True
    if request.schema is TRIPLES and len(request.selection or ()) < 4:
        indices |= _resolve_truth_column(request, sample, indices)
    if is_positional:
        _check_width(request, sample, indices)
    return Layout(indices, sample, is_positional)


def find_selected_index(reference: str, header: Sequence[str]) -> int | None:
    """Returns the index of the header cell called `reference`, ignoring case if that is unique."""
    for normalize in str.strip, columns.normalize_name:
        names = list(map(normalize, header))
        if names.count(normalize(reference)) == 1:
            return names.index(normalize(reference))
    return None


def _resolve_selection(
    request: TableRequest, sample: Sample, selection: list[str]
) -> dict[str, int]:
    def create_error(problem: str) -> InputError:
        problem = f"`columns` is {','.join(selection)!r}, but {problem}"
        candidates = columns.find_candidates(request.schema, sample.header or [])
        return create_columns_error(request, sample, problem, candidates)

    names: Sequence[str] = request.schema.names
    required_names = names[: request.schema.widths[0]]
    if request.schema is TRIPLES:
        is_edge_list = request.edge_relation and (
            len(selection) == 2 or NO_COLUMN in selection[1:2]
        )
        required_names = ("head", "tail") if is_edge_list else names
        names = required_names if len(selection) == 2 else (*names, TRUTH)
    if not len(required_names) <= len(selection) <= len(names):
        raise create_error(f"{request.schema} are expected")
    indices: dict[str, int] = {}
    for name, reference in zip(names, selection, strict=False):
        if reference == NO_COLUMN and name not in required_names:
            continue
        if reference.isdecimal() and len(reference) < 10:
            index: int | None = int(reference) - 1
        else:
            index = find_selected_index(reference, sample.header or [])
        if index is None:
            raise create_error(f"{reference!r} is not the name of exactly one column")
        if not 0 <= index < len(sample.columns):
            raise create_error(f"column numbers run from 1 to {len(sample.columns)}")
        if index in indices.values() and request.schema is not NODES:
            raise create_error(f"{reference!r} is selected twice")
        indices[name] = index
    return indices


def _resolve_header(request: TableRequest, sample: Sample) -> dict[str, int] | None:
    """Returns the columns that the header names, or None if they are to be read by position."""
    schema, header = request.schema, sample.header
    if header is None:
        return None
    excluded_indices = truth.find_truth_columns(sample) if schema is TRIPLES else []
    candidates = columns.find_candidates(schema, header, excluded_indices)
    if schema is TRIPLES:
        _complete_triple_candidates(request, sample, candidates)
    elif schema is NODES:
        _apply_node_conventions(header, candidates)
    required_names = [
        name
        for name in schema.names[: schema.widths[0]]
        if not (name == "relation" and request.edge_relation)
    ]
    if missing_names := [name for name in required_names if name not in candidates]:
        # Side tables are checked against the graph's labels, so their order can be relied on.
        is_side_table = schema not in (TRIPLES, NODES) and len(header) in schema.widths
        if is_side_table or _has_placeholder_names(header):
            return None
        problem = f"the header names no {' or '.join(missing_names)} column"
        raise create_columns_error(request, sample, problem, candidates)
    for name, indices in candidates.items():
        if len(indices) > 1:
            alternatives = " or ".join(repr(header[index]) for index in indices)
            problem = f"the {name} column could be {alternatives}"
            raise create_columns_error(request, sample, problem, candidates)
    resolved = {name: candidates[name][0] for name in schema.names if name in candidates}
    if schema.optional_count == 1 and len(resolved) < len(schema.names):
        # A single further column is the optional one, whatever its name.
        further = [i for i in range(max(resolved.values()) + 1, len(header)) if header[i].strip()]
        resolved |= {schema.names[-1]: further[0]} if len(further) == 1 else {}
    return resolved


def _complete_triple_candidates(
    request: TableRequest, sample: Sample, candidates: dict[str, list[int]]
) -> None:
    """Adds the unknown one of three columns, if the other two are at their default positions."""
    header = sample.header or []
    indices = [index for index, name in enumerate(header) if name.strip()]
    if len(indices) != 3 or len(candidates) != 2 or request.edge_relation:
        return
    defaults = {name: [index] for name, index in zip(TRIPLES.names, indices, strict=True)}
    (missing_name,) = defaults.keys() - candidates.keys()
    (index,) = defaults[missing_name]
    is_attribute = columns.is_column_name(header[index]) or sample.is_decimal(index)
    if defaults | candidates == defaults and not is_attribute:
        candidates |= defaults


def _apply_node_conventions(header: list[str], candidates: dict[str, list[int]]) -> None:
    names = list(map(columns.normalize_name, header))
    if "_id" in names and "_labels" in names:  # Neo4j APOC, where other columns are properties.
        candidates |= {"entity": [names.index("_id")], "type": [names.index("_labels")]}
    elif "id" in names and "category" in names and "type" in names:  # KGX
        candidates["type"] = [names.index("category")]
    elif "type" not in candidates and "label" in names:
        # Property graphs call a type a label, which is clear once another column is the name.
        index = names.index("label")
        if all(index not in indices for indices in candidates.values()):
            candidates["type"] = [index]


def _has_placeholder_names(header: Sequence[str]) -> bool:
    return all(
        len(name) <= 1 or name.isdecimal() or columns.is_placeholder_name(name) for name in header
    )


def _get_data_indices(sample: Sample) -> list[int]:
    """Returns all column indices but that of an unnamed row index, as pandas and R write it."""
    has_row_index = sample.header is not None and sample.header[:1] == [""] and any(sample.header)
    return list(range(int(has_row_index), len(sample.columns)))


def _resolve_positions(request: TableRequest, sample: Sample) -> dict[str, int]:
    schema, indices = request.schema, _get_data_indices(sample)
    if schema is NODES:
        raise create_columns_error(request, sample, "a table of nodes needs a header")
    if schema is TRIPLES and len(indices) == 5 and _is_conceptnet(sample):
        return {"head": 2, "relation": 1, "tail": 3}
    if schema is TRIPLES and len(indices) in (2, 3):
        has_weights = len(indices) == 3 and sample.is_numeric(indices[2])
        if request.edge_relation and (len(indices) == 2 or has_weights):
            return {"head": indices[0], "tail": indices[1]}
        if has_weights and _is_weighted_edge_list(sample, *indices):
            raise create_columns_error(request, sample, "the third column holds weights")
    if len(indices) < schema.widths[0]:
        raise create_columns_error(request, sample, f"expected {schema}, found {len(indices)}")
    return dict(zip(schema.names, indices, strict=False))


def _is_conceptnet(sample: Sample) -> bool:
    return all(cell.startswith("/a/[") for cell in sample.columns[0])


def _is_weighted_edge_list(sample: Sample, first: int, second: int, third: int) -> bool:
    """Returns whether the third column is decimal, and the second has entities, not relations."""
    second_values = sample.get_values(second)
    is_varied = 2 * len(second_values) > max(len(sample.columns[second]), 4)
    is_shared = bool(second_values & sample.get_values(first))
    return sample.is_decimal(third) and (is_varied or is_shared)


def _resolve_truth_column(
    request: TableRequest, sample: Sample, indices: dict[str, int]
) -> dict[str, int]:
    unused_indices = [index for index in _get_data_indices(sample) if index not in indices.values()]
    named_indices = [i for i in truth.find_truth_columns(sample) if i in unused_indices]
    if len(named_indices) == 1:
        return {TRUTH: named_indices[0]}
    if not named_indices:
        if len(unused_indices) != 1:
            return {}
        (index,) = unused_indices
        is_unnamed = sample.header is None or _has_placeholder_names(sample.header)
        if is_unnamed and "relation" in indices and truth.has_only_signs(sample, index):
            return {TRUTH: index}
        is_doubtful = is_unnamed or truth.has_only_signs(sample, index)
        if not (is_doubtful and truth.has_false_marks(sample, index)):
            return {}
    references = sample.get_references([indices.get(name) for name in TRIPLES.names])
    (mark,) = sample.get_references((named_indices or unused_indices)[:1])
    raise InputError(
        f"{request.origin}: column {mark} may mark false triples. {sample.describe_columns()} "
        f"If it does, select it fourth, with {request.format_selection([*references, mark])}. "
        f"If every row is a fact, use {request.format_selection([*references, NO_COLUMN])}."
    )


def _check_width(request: TableRequest, sample: Sample, indices: dict[str, int]) -> None:
    """Raises if a table that is read by position has columns that are not accounted for."""
    width = len(_get_data_indices(sample))
    is_known_shape = request.schema is TRIPLES and (width == 3 or _is_conceptnet(sample))
    if width > len(indices) and not is_known_shape:
        problem = (
            f"expected {request.schema}, found {width}; other columns may be present only if a "
            "header or a selection names these"
        )
        raise create_columns_error(request, sample, problem)
