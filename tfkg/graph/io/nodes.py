"""Tables of nodes, which give the types, names and descriptions of entities."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tfkg.graph.io.columnar import LIST_SEPARATOR
from tfkg.graph.io.columns import TABLES, find_convention
from tfkg.graph.io.options import NO_COLUMN
from tfkg.graph.io.tables import Table, create_table, is_blank, open_table

_TABLE_OF_COLUMN = {"type": "entity_types", "name": "entity_names", "description": "descriptions"}


def open_embedded_nodes(edges: Table) -> list[Table]:
    """Returns the nodes that an APOC or PrimeKG file holds in its other columns."""
    header = edges.layout and edges.layout.sample.header
    if not header or edges.request is None or not edges.file_size:
        return []
    convention, options = find_convention(header), edges.request.options
    if convention == "Neo4j APOC" and edges.request.selection is None and "_labels" in header:
        return [open_table(Path(edges.origin), "nodes", options)]
    if convention != "PrimeKG" or edges.request.selection is not None:
        return []
    tables = []
    for end in "xy":
        names = [f"{end}_{field}" for field in ("index", "type", "name")]
        selection = [name if name in header else NO_COLUMN for name in names]
        tables.append(
            open_table(Path(edges.origin), "nodes", replace(options, columns={"nodes": selection}))
        )
    return tables


def split_nodes(node_tables: Sequence[Table]) -> dict[str, Table]:
    """Returns the non-empty side tables that tables of nodes hold, by name."""
    parts: dict[str, list[tuple[Table, pa.Table]]] = defaultdict(list)
    for nodes in node_tables:
        rows = nodes.read()
        rows = rows.filter(pc.invert(is_blank(rows["entity"])))
        for column in (name for name in nodes.names if name in _TABLE_OF_COLUMN):
            pairs = rows.select(["entity", column]).filter(pc.invert(is_blank(rows[column])))
            if nodes.layout and nodes.layout.get_header_names().get(column) == "_labels":
                pairs = pairs.set_column(1, column, _parse_apoc_labels(pairs[column]))
            if len(pairs):
                parts[column].append((nodes, _drop_duplicates(pairs)))
    tables = {}
    for column, group in parts.items():
        table_name, (nodes, _) = _TABLE_OF_COLUMN[column], group[0]
        pairs = _drop_duplicates(pa.concat_tables(pairs for _, pairs in group))
        table = create_table(nodes.origin, pairs.rename_columns(TABLES[table_name].names), "node")
        tables[table_name] = replace(table, description=_describe_columns(nodes, column))
    return tables


def _drop_duplicates(pairs: pa.Table) -> pa.Table:
    pairs = pairs.cast(pa.schema((name, pa.large_string()) for name in pairs.column_names))
    return pairs.group_by(pairs.column_names, use_threads=False).aggregate([])


def _parse_apoc_labels(cells: pa.Array) -> pa.Array:
    """Converts ":Person:Actor" into a list cell."""
    terminated_labels = pc.replace_substring_regex(cells, "^:?(.*)$", r"\1:")
    return pc.replace_substring(terminated_labels, ":", LIST_SEPARATOR)


def _describe_columns(nodes: Table, column: str) -> str:
    names = nodes.layout.get_header_names() if nodes.layout else {}
    return ", ".join(f"{name}={names[name]}" for name in ("entity", column) if name in names)
