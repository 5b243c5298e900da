"""Reading a graph from a directory of tables, or from one file of triples."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from tfkg.errors import InputError
from tfkg.files import StrPath
from tfkg.graph.build import build_graph
from tfkg.graph.graph import Graph
from tfkg.graph.io import formats, openke
from tfkg.graph.io.columns import TABLES, TRIPLES
from tfkg.graph.io.file_names import DirectoryListing, list_directory
from tfkg.graph.io.id_spaces import resolve_id_spaces
from tfkg.graph.io.nodes import open_embedded_nodes, split_nodes
from tfkg.graph.io.options import ColumnSelection, ReadOptions
from tfkg.graph.io.rdf import RdfReader
from tfkg.graph.io.tables import (
    Source,
    Table,
    concatenate_tables,
    create_table,
    find_parquet_parts,
    open_sources,
    open_table,
)
from tfkg.graph.io.triple_tables import validate_column_order
from tfkg.graph.notes import Notes, increment_counter
from tfkg.graph.vocabulary import Vocabulary, to_string_array


def read_graph(
    path: StrPath,
    *,
    concepts: Source = None,
    entity_classes: Source = None,
    symmetric_relations: Source = None,
    held_out: int | None = None,
    seed: int = 0,
    columns: ColumnSelection = None,
    edge_relation: str | None = None,
    quoting: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
) -> Graph:
    """Reads a graph directory or a single triples file, holding out the splits that it lacks.

    Args:
        path: One file, a directory whose files are named after the tables of `build_graph`, an
            export of nodes and edges, an OpenKE directory, or a directory of Parquet parts.
        concepts: A concept table, instead of the directory's.
        entity_classes: Targets for entity classification, instead of the directory's.
        symmetric_relations: The labels of symmetric relations, instead of the directory's.
        held_out: The number of triples to hold out for each missing split, as for `build_graph`.
        seed: Seeds the held-out split.
        columns: The head, relation and tail columns of the triples, as header names or numbers
            from 1, and optionally a fourth that marks false triples. A mapping from table names
            to such lists also selects the columns of other tables.
        edge_relation: The relation of all triples in a table that has no relation column.
        quoting: "csv" if quotation marks enclose cells, "none" if they are part of labels.
        encoding: The encoding of text files. By default UTF-8, UTF-16 or Windows-1252.
        header: Whether the first row of the triples is a header. Detected by default.

    Raises:
        InputError: A file is missing, malformed, ambiguous or too large for memory, or matches
            nothing in the graph.
    """
    notes: Notes = {}
    options = ReadOptions(columns, edge_relation, quoting, encoding, header)
    sources = {
        "concepts": concepts,
        "entity_classes": entity_classes,
        "symmetric_relations": symmetric_relations,
    }
    tables = open_tables(path, TABLES, options, notes, overrides=open_sources(sources, options))
    if "triples" not in tables:
        names = ", ".join(sorted(os.listdir(Path(path).expanduser()))[:20]) or "nothing"
        raise InputError(
            f"{path} has no file named train, triples or edges in a supported format: "
            f"{formats.SUPPORTED_FORMATS}. It holds: {names}. Rename the file of triples, or give "
            "its path instead of the directory's."
        )
    arguments: dict[str, Any] = {**tables, "held_out": held_out, "seed": seed}
    graph = build_graph(**arguments)
    return replace(graph, notes=notes | graph.notes)


def read_triples(source: Source, *, graph: Graph | None = None, **reading_options: Any) -> pa.Table:
    """Reads and validates a table of triples, keeping every row in order.

    Args:
        source: A path, DataFrame, Arrow table, array or list of tuples.
        graph: The graph that the triples are about. Its labels and names help to validate the
            column order.
        **reading_options: `columns`, `edge_relation`, `quoting`, `encoding` and `header`, as for
            `read_graph`.

    Returns:
        The string columns head, relation and tail, including rows that are marked as false.
    """
    if isinstance(source, str | os.PathLike) and _is_rdf(path := Path(source).expanduser()):
        formats.require_file(path)
        source = RdfReader({}).read(path)
    table = open_table(source, "triples", ReadOptions(**reading_options))
    entities, relations = (graph.entities, graph.relations) if graph else (Vocabulary(),) * 2
    (table,) = resolve_id_spaces([table], entities, {})
    rows = table.read()
    validate_column_order(table, rows, entities, relations)
    return pa.table([to_string_array(cells) for cells in rows.columns], names=TRIPLES.names)


def open_tables(
    path: StrPath,
    table_names: Collection[str],
    options: ReadOptions,
    notes: Notes,
    *,
    overrides: Mapping[str, Table] | None = None,
    extending: Graph | None = None,
) -> dict[str, Table]:
    """Opens the tables at `path`, by name. The training triples are called "triples".

    Args:
        path: A file or directory, as for `read_graph`.
        table_names: The tables to look for.
        options: How to read them.
        notes: Receives the count of files that are not read.
        overrides: Tables to use instead of the directory's.
        extending: A graph that the tables add to.
    """
    path, overrides = Path(path).expanduser(), overrides or {}
    listing = _list_path(path, table_names, options)
    unread_names = ", ".join(listing.unread_names[:10])
    increment_counter(notes, f"files not read ({unread_names})", len(listing.unread_names))
    # The order of `TABLES` reports a problem with the triples first.
    names = (name for name in (*TABLES, "nodes") if name not in overrides)
    paths = {name: listing.paths[name] for name in names if name in listing.paths}

    named_tables: list[tuple[str, Table]] = list(overrides.items())
    if listing.is_openke:
        files = {name: paths.pop(name)[0] for name in openke.SPLIT_FILES if name in paths}
        named_tables += openke.read_openke(path, files, options).items()
    rdf_reader, has_rdf = RdfReader(notes, extending), False
    for name, file in ((name, file) for name, group in paths.items() for file in group):
        if _is_rdf(file) and TABLES.get(name) is TRIPLES:
            table, has_rdf = rdf_reader.read(file), True
        else:
            table = open_table(file, name, options)
        if name == "triples" and table.is_positional and (path / openke.RELATION_FILE).is_file():
            table = replace(table, max_relation_count=openke.count_relations(path, options))
        named_tables.append((name, table))
        if name == "triples" and "nodes" not in paths:
            named_tables += (("nodes", nodes) for nodes in open_embedded_nodes(table))

    entities = extending.entities if extending else Vocabulary()
    tables = resolve_id_spaces([table for _, table in named_tables], entities, notes)
    parts: dict[str, list[Table]] = defaultdict(list)
    for (name, _), table in zip(named_tables, tables, strict=True):
        parts[name].append(table)
    # The first name of a label is kept, so side files come before nodes and RDF statements.
    for name, table in split_nodes(parts.pop("nodes", [])).items():
        parts[name].append(table)
    for name, rows in (rdf_reader.build_side_tables() if has_rdf else {}).items():
        parts[name].append(create_table(str(path), rows.rename_columns(TABLES[name].names)))
    return {name: concatenate_tables(group, str(path)) for name, group in parts.items()}


def _list_path(path: Path, table_names: Collection[str], options: ReadOptions) -> DirectoryListing:
    if not path.is_dir():
        formats.require_file(path)
        return DirectoryListing({"triples": [path]}, [])
    listing = list_directory(path, table_names)
    if not listing.paths and find_parquet_parts(path):
        return DirectoryListing({"triples": [path]}, [])
    (triples_path, *_) = listing.paths.get("triples", [path])
    # OpenKE's files also circulate as train.txt. The row count on the first line identifies them.
    has_label_files = all((path / name).is_file() for name in openke.LABEL_FILES)
    if (
        has_label_files
        and triples_path.suffix.lower() == ".txt"
        and openke.read_row_count(triples_path, options) is not None
    ):
        unread_names = [name for name in listing.unread_names if name not in openke.LABEL_FILES]
        return DirectoryListing(listing.paths, unread_names, is_openke=True)
    return listing


def _is_rdf(path: Path) -> bool:
    return formats.get_suffix(path) in formats.RDF_SUFFIXES
