"""The options of a list, validated and resolved to ids. Imports no TensorFlow."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa

from tfkg.errors import InputError
from tfkg.files import StrPath
from tfkg.graph import Graph, Vocabulary
from tfkg.graph.io import formats
from tfkg.graph.io.text import TextFile
from tfkg.graph.names import resolve_id, resolve_ids

DEFAULT_K = 10
MAX_MISSING_ROWS = 1_000_000

_MAX_SHOWN_TEXTS, _MAX_SHOWN_LENGTH = 5, 60

_logger = logging.getLogger(__name__)

# A text file with one label or name a line, or the labels or names themselves.
type CandidateSource = StrPath | Iterable[str]


class ListArguments(TypedDict, total=False):
    """The keyword arguments of `Predictor`'s lists of entities.

    Attributes:
        k: The most rows for a query. By default 10, or all of `candidates`.
        keep_known: Whether to list known triples too, and add the column `in_graph`.
        typed: Whether to list only entities that satisfy the relation's types.
        candidates: The only entities to list, all of which a reranker rescores. A text file with
            one label or name a line, or an iterable of them.
        entity_type: Lists only entities of this type or of its descendants. A label or a name.
        min_probability: Lists only rows with at least this probability.
        explain: Whether to add each row's evidence: `paths`, `contributions`, and both as the
            lines of text in `explanation`.
    """

    k: int | None
    keep_known: bool
    typed: bool
    candidates: CandidateSource | None
    entity_type: str | None
    min_probability: float | None
    explain: bool


@dataclass(frozen=True)
class ListOptions:
    """`ListArguments` by id.

    Attributes:
        members: The sorted ids of the only entities to list, or None for all.
        reranks_all: Whether a reranker rescores all of `members`, instead of a shortlist of them.
    """

    k: int = DEFAULT_K
    keep_known: bool = False
    typed: bool = False
    members: np.ndarray | None = None
    reranks_all: bool = False
    min_probability: float | None = None
    explain: bool = False


def resolve_options(
    graph: Graph,
    *,
    k: int | None = None,
    keep_known: bool = False,
    typed: bool = False,
    candidates: CandidateSource | None = None,
    entity_type: str | None = None,
    min_probability: float | None = None,
    explain: bool = False,
) -> ListOptions:
    """Validates `ListArguments`, and resolves their labels and names."""
    if k is not None and k < 1:
        raise InputError(f"`k` must be positive. Received: {k}")
    if min_probability is not None and not 0 < min_probability <= 1:
        raise InputError(
            f"`min_probability` must be above 0 and at most 1. Received: {min_probability}"
        )
    members = None if entity_type is None else find_type_members(graph, entity_type)
    if candidates is not None:
        ids = resolve_candidates(graph.entities, candidates)
        members = ids if members is None else np.intersect1d(ids, members)
        k = k or len(ids)
    reranks_all = candidates is not None
    return ListOptions(
        k or DEFAULT_K, keep_known, typed, members, reranks_all, min_probability, explain
    )


def find_type_members(graph: Graph, entity_type: str) -> np.ndarray:
    """Returns the sorted ids of the entities that have a type or one of its descendants."""
    if not len(graph.types):
        raise InputError(f"The graph has no types, so it has no entities of type {entity_type!r}.")
    type_id = resolve_id(graph.types.vocabulary, entity_type, kind="type")
    is_descendant = graph.types.compute_ancestor_closure()[:, [type_id]]
    return np.unique((graph.types.of_entities @ is_descendant).nonzero()[0]).astype(np.int32)


def resolve_candidates(entities: Vocabulary, candidates: CandidateSource) -> np.ndarray:
    """Returns the sorted, distinct ids of `candidates`, and logs those that are skipped.

    Raises:
        InputError: No candidate is the label or the unique name of an entity.
    """
    if isinstance(candidates, str | os.PathLike):
        origin, texts = str(candidates), _read_lines(Path(candidates).expanduser())
    else:
        origin, texts = "`candidates`", list(map(str, candidates))
    if not texts:
        raise InputError(f"{origin} is empty: it has no labels or names.")
    ids = resolve_ids(entities, pa.array(texts))
    if len(unresolved := np.flatnonzero(ids < 0)):
        ids[unresolved] = resolve_ids(
            entities, pa.array([_parse_cell(texts[i]) for i in unresolved])
        )
    if len(skipped := np.flatnonzero(ids < 0)):
        examples = ", ".join(
            repr(texts[index][:_MAX_SHOWN_LENGTH]) for index in skipped[:_MAX_SHOWN_TEXTS]
        )
        examples += ", ..." * (len(skipped) > _MAX_SHOWN_TEXTS)
        if len(skipped) == len(texts):
            raise InputError(
                f"{origin} must have one entity's label or unique name a line, and has none. It "
                f"starts with {examples}."
            )
        _logger.warning(
            f"Skipped {len(skipped):,} of the {len(texts):,} entries of {origin}, which are not an "
            f"entity's label or unique name: {examples}"
        )
    return np.unique(ids[ids >= 0]).astype(np.int32)


def _read_lines(path: Path) -> list[str]:
    if formats.get_suffix(path) in formats.WORKBOOK_SUFFIXES | formats.PARQUET_SUFFIXES:
        raise InputError(f"{path} must be a text file with one label or name a line.")
    formats.require_file(path)
    lines = (line.rstrip("\r\n") for line in TextFile(path, None).iter_lines())
    return [line for line in lines if _parse_cell(line)]


def _parse_cell(text: str) -> str:
    """Removes the padding, quotation marks and empty cells that a spreadsheet adds to a line."""
    text = text.strip().rstrip(",;\t ")
    is_quoted = len(text) > 1 and text[0] == text[-1] == '"'
    return text[1:-1].replace('""', '"') if is_quoted else text
