"""Reads the facts to retract and the entities to delete, by label or by name."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfkg.errors import EmptyTableError, InputError
from tfkg.files import StrPath
from tfkg.graph.graph import Graph
from tfkg.graph.io.columns import ENTITIES, find_candidates
from tfkg.graph.io.directory import read_triples
from tfkg.graph.io.file_names import list_directory
from tfkg.graph.io.options import ReadOptions
from tfkg.graph.io.tables import Source, Table, find_parquet_parts, open_table
from tfkg.graph.names import resolve_id, resolve_ids
from tfkg.graph.notes import increment_counter
from tfkg.graph.removal import delete_entities, hash_texts, retract_triples
from tfkg.graph.vocabulary import to_string_array

# The id of a cell that names an entity which was deleted earlier. That of an unknown one is -1.
_DELETED_ID = -2
_MAX_HEADER_BYTES = 32


def apply_removals(
    graph: Graph, source: Source, *, force: bool = False, **reading_options: Any
) -> Graph:
    """Returns the graph without some facts or entities. Applying the same again changes nothing.

    Args:
        graph: The graph.
        source: A table of triples to retract, a table or list with one entity per row to delete,
            or a directory with the files `triples` and `entities`.
        force: Skip the rows with an unknown or ambiguous label, which otherwise raise.
        **reading_options: As for `read_graph`.
    """
    triple_sources, entity_sources = _classify_sources(graph, source, reading_options)
    notes, triples, entities = dict(graph.notes), [graph.train[:0]], [np.empty(0, np.int32)]

    def resolve_rows(rows: pa.Table, origin: StrPath) -> np.ndarray:
        ids = _resolve_rows(graph, rows)
        is_deleted = (ids == _DELETED_ID).any(axis=1)
        is_unknown = (ids < 0).any(axis=1) & ~is_deleted
        if is_unknown.any() and not force:
            _raise_unknown_label(graph, rows, ids, int(is_unknown.argmax()), origin)
        increment_counter(notes, "removals skipped, as the entity is deleted", is_deleted.sum())
        increment_counter(notes, "removals skipped, as a label is unknown", is_unknown.sum())
        return ids[~(is_deleted | is_unknown)]

    for each in triple_sources:
        with contextlib.suppress(EmptyTableError):
            rows = read_triples(each, graph=graph, **reading_options)
            triples.append(resolve_rows(rows, each if _is_path(each) else "removals"))
    for each in entity_sources:
        with contextlib.suppress(EmptyTableError):
            table = open_table(each, "entities", ReadOptions(**reading_options))
            _check_header(graph, table)
            entities.append(resolve_rows(table.read(), table.origin)[:, 0])
    graph = retract_triples(replace(graph, notes=notes), np.concatenate(triples))
    return delete_entities(graph, np.concatenate(entities))


def _classify_sources(
    graph: Graph, source: Source, reading_options: dict[str, Any]
) -> tuple[list[Source], list[Source]]:
    """Returns the sources of triples, and those of entities."""
    if _is_path(source) and (path := Path(source).expanduser()).is_dir():
        listing = list_directory(path, ("triples", "entities"))
        paths = listing.paths
        if not paths and find_parquet_parts(path):
            return [path], []
        if listing.unread_names or not paths:
            raise InputError(
                f"{path} must hold files named triples or entities, and no other table. Found: "
                f"{', '.join(listing.unread_names) or 'none'}."
            )
        return paths.get("triples", []), [*paths.get("entities", []), *paths.get("nodes", [])]
    if isinstance(source, Iterator):
        source = list(source)  # It is read twice.
    if _is_path(source) and _has_only_entity_header(graph, Path(source).expanduser()):
        return [], []
    # A line such as "a,b,c" could be one label, so a single column must also name an entity.
    with contextlib.suppress(InputError):
        table = open_table(source, "entities", ReadOptions(**reading_options))
        if table.layout and len(table.layout.sample.columns) == 1:
            rows = table.read()
            has_delimiters = pc.all(pc.match_substring_regex(rows[0], "[,; |].*[,; |]")).as_py()
            if not (table.is_file and has_delimiters) or (_resolve_rows(graph, rows) != -1).any():
                return [], [source]
    return [source], []


def _has_only_entity_header(graph: Graph, path: Path) -> bool:
    is_short = path.is_file() and path.stat().st_size < _MAX_HEADER_BYTES
    text = path.read_text("utf-8-sig", errors="replace").strip() if is_short else ""
    is_header = bool(re.fullmatch(r'"?\w+"?', text) and find_candidates(ENTITIES, [text]))
    return is_header and resolve_ids(graph.entities, to_string_array([text]))[0] < 0


def _check_header(graph: Graph, table: Table) -> None:
    """Raises `InputError` if the line that was read as a header, such as "item", is an entity."""
    header = table.layout.sample.header if table.layout and table.is_file else None
    if header and len(header) == 1 and resolve_ids(graph.entities, to_string_array(header))[0] >= 0:
        raise InputError(
            f"{table.origin}: {header[0]!r} could be the header or an entity to delete. Start the "
            "file with the header entity_id."
        )


def _resolve_rows(graph: Graph, rows: pa.Table) -> np.ndarray:
    """Returns the ids of the cells, with the shape of `rows`."""
    columns = []
    for name, cells in zip(rows.column_names, map(to_string_array, rows.columns), strict=True):
        ids = resolve_ids(graph.relations if name == "relation" else graph.entities, cells)
        if name != "relation" and len(hashes := graph.deleted_label_hashes):
            # A deleted label must not resolve to another entity that has it as its name.
            is_deleted = np.isin(hash_texts(cells, "label"), hashes)
            is_deleted |= (
                np.isin(hash_texts(cells, "name"), hashes)
                & (ids < 0)
                & ~np.asarray(pc.is_in(cells, graph.entities.names))
            )
            ids[is_deleted] = _DELETED_ID
        columns.append(ids)
    return np.stack(columns, axis=1)


def _raise_unknown_label(
    graph: Graph, rows: pa.Table, ids: np.ndarray, row_index: int, origin: StrPath
) -> None:
    column_index = int(np.argmax(ids[row_index] < 0))
    is_relation = rows.column_names[column_index] == "relation"
    try:
        resolve_id(
            graph.relations if is_relation else graph.entities,
            rows[column_index][row_index].as_py(),
            kind="relation" if is_relation else "entity",
        )
    except InputError as error:
        raise InputError(
            f"{origin}, row {row_index + 1}: {error}\n"
            "To skip such rows, use --force (in Python, force=True)."
        ) from None


def _is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)
