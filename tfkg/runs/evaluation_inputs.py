"""Resolves the triples and relations that a user asks to evaluate, from labels or names."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tfkg.errors import InputError
from tfkg.graph import Graph, read_triples
from tfkg.graph.column_sources import convert_source
from tfkg.graph.io import formats
from tfkg.graph.io.options import ReadOptions
from tfkg.graph.io.tables import IS_NEGATED, Source, open_table
from tfkg.graph.names import resolve_id, resolve_ids

logger = logging.getLogger(__name__)

_MAX_LISTED_LABELS = 5


def resolve_selection(
    graph: Graph, triples: Source, relations: str | Iterable[str] | None, **reading_options: Any
) -> dict[str, Any]:
    """Returns the keyword arguments of `evaluate` for those of `evaluate_run` that are given."""
    selection: dict[str, Any] = {}
    if relations is not None:
        selection["relations"] = _resolve_relations(graph, relations)
    if triples is not None:
        ids = _resolve_triples(graph, triples, **reading_options)
        selection["triples"], selection["negatives"] = ids
    elif reading_options:
        raise InputError(f"{next(iter(reading_options))} applies only to a table of triples.")
    return selection


def _resolve_relations(graph: Graph, relations: str | Iterable[str]) -> np.ndarray:
    texts = [relations] if isinstance(relations, str) else list(map(str, relations))
    if not texts:
        raise InputError("`relations` must name at least one relation.")
    ids = (resolve_id(graph.relations, text, kind="relation") for text in texts)
    return np.array(list(dict.fromkeys(ids)), np.int32)


def _resolve_triples(
    graph: Graph, source: Source, **reading_options: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `[n, 3]` ids of the facts, and of the rows marked as false. -1 is unknown."""
    is_path = isinstance(source, str | os.PathLike)
    if not (is_path and formats.get_suffix(Path(source)) in formats.RDF_SUFFIXES):
        options = ReadOptions(**reading_options)
        source = open_table(convert_source(source, "triples"), "triples", options)
    rows = read_triples(source, graph=graph)
    vocabularies = graph.entities, graph.relations, graph.entities
    ids = np.stack(list(map(resolve_ids, vocabularies, rows.columns, strict=True)), axis=1)
    _log_unknown_labels(rows, ids)
    is_negated = np.zeros(len(ids), bool)
    if getattr(source, "has_marks", False):
        is_negated = source.read(with_marks=True)[IS_NEGATED].to_numpy()
    return ids[~is_negated], ids[is_negated]


def _log_unknown_labels(rows: pa.Table, ids: np.ndarray) -> None:
    columns = zip(rows.columns, ids.T, strict=True)
    chunks = [chunk for cells, column in columns for chunk in cells.filter(column < 0).chunks]
    if len(labels := pa.chunked_array(chunks, pa.large_string()).unique()):
        examples = ", ".join(map(repr, labels[:_MAX_LISTED_LABELS].to_pylist()))
        logger.info(f"Unknown or ambiguous labels: {len(labels):,}, such as {examples}.")
