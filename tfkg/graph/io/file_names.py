"""Which table each file of a graph directory holds."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from tfkg.errors import InputError
from tfkg.graph.io import formats, openke
from tfkg.graph.io.tables import find_parquet_parts
from tfkg.graph.io.text import TextFile

_ALIASES = {
    "train": "triples",
    "training": "triples",
    "dev": "valid",
    "val": "valid",
    "validation": "valid",
    "wikidata5m_entity": "entity_names",
    "wikidata5m_relation": "relation_names",
    "wikidata5m_text": "descriptions",
}
_EXPORT_NAMES = {
    "edges": ("edges", "edge_list", "edgelist", "relationships", "rels", "kg"),
    "nodes": ("nodes", "node_list", "nodelist", "vertices"),
}
_NEO4J_HEADERS = {"edges": re.compile(r":START_ID\b"), "nodes": re.compile(r":ID\b")}
_SHARD_SUFFIX = re.compile(r"_\d+_of_\d+(_\w+)?$")
_TABLE_SUFFIXES = (
    formats.TEXT_SUFFIXES
    | formats.PARQUET_SUFFIXES
    | formats.WORKBOOK_SUFFIXES
    | (formats.RDF_SUFFIXES - {".xml"})
)
_UNSUPPORTED_TABLE_SUFFIXES = {".xls", ".ods", ".json", ".jsonl", ".zip", ".bz2", ".xz", ".zst"}


@dataclass(frozen=True)
class DirectoryListing:
    """The files of a graph directory.

    Attributes:
        paths: The files of each table, the training triples under "triples". Includes "nodes".
        unread_names: The names of other files that look like tables.
        is_openke: Whether the triples are OpenKE's numbers.
    """

    paths: dict[str, list[Path]]
    unread_names: list[str]
    is_openke: bool = False


def list_directory(directory: Path, table_names: Collection[str]) -> DirectoryListing:
    """Assigns the files of `directory` to the tables in `table_names`."""
    try:
        entries = sorted(directory.iterdir())
    except OSError as error:
        raise InputError(f"{directory} cannot be read: {error.strerror}.") from None
    entries = [path for path in entries if not path.name.startswith((".", "~$"))]
    files = [path for path in entries if not path.is_dir()]
    readable = [path for path in files if formats.get_suffix(path) in {"", *_TABLE_SUFFIXES}]
    partitioned = [path for path in entries if path.is_dir() and find_parquet_parts(path)]

    paths = _group_by_table(partitioned, table_names) | _group_by_table(readable, table_names)
    unsupported = [p for p in files if formats.get_suffix(p) in _UNSUPPORTED_TABLE_SUFFIXES]
    for path in unsupported:
        if _get_table_name(path) in set(table_names) - paths.keys():
            formats.require_file(path)
    is_openke = "triples" not in paths and (directory / openke.SPLIT_FILES["triples"]).exists()
    if is_openke:
        split_paths = {name: directory / file for name, file in openke.SPLIT_FILES.items()}
        paths |= {n: [p] for n, p in split_paths.items() if n in table_names and p.exists()}
    used = {path for group in paths.values() for path in group}
    others = [
        path
        for path in readable + partitioned
        if path not in used
        and (path.is_dir() or formats.get_suffix(path))
        and not path.name.lower().startswith(("readme", "licen"))
        and not (is_openke and path.name in (*openke.LABEL_FILES, *openke.SPLIT_FILES.values()))
    ]
    if "triples" not in paths:
        paths |= _find_export_files(others)
        used = {path for group in paths.values() for path in group}
    if "triples" not in paths:
        for path in _match_export_names(unsupported, "edges"):
            formats.require_file(path)
    return DirectoryListing(paths, [path.name for path in others if path not in used], is_openke)


def _group_by_table(paths: list[Path], table_names: Collection[str]) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        if (table_name := _get_table_name(path)) in table_names:
            groups[table_name].append(path)
    for group in groups.values():
        if len(group) > 1 and not all(_SHARD_SUFFIX.search(_get_stem(path)) for path in group):
            raise InputError(
                f"{group[0].parent} has both {group[0].name} and {group[1].name}. Keep only one."
            )
    return dict(groups)


def _find_export_files(paths: list[Path]) -> dict[str, list[Path]]:
    """Returns the edges, under "triples", and the nodes, found by name or by a Neo4j header."""
    groups = {name: _match_export_names(paths, name) for name in _EXPORT_NAMES}
    for path in paths:
        is_csv = path.is_file() and formats.get_suffix(path) == ".csv"
        if is_csv and not any(path in group for group in groups.values()):
            first_line = next(TextFile(path, "latin-1").iter_lines(), "")
            for name, pattern in _NEO4J_HEADERS.items():
                groups[name] += [path] * bool(pattern.search(first_line))
    groups["triples"] = groups.pop("edges")
    return {name: group for name, group in groups.items() if group}


def _match_export_names(paths: list[Path], export_name: str) -> list[Path]:
    """Returns the one file called `edges`, for example, or else all called `*_edges`."""
    names = _EXPORT_NAMES[export_name]
    stems = {path: _SHARD_SUFFIX.sub("", _get_stem(path)) for path in paths}
    for name in names:
        if matches := [path for path in paths if stems[path] == name]:
            return matches
    pattern = re.compile(f".*[_.]({'|'.join(names[:-1])})")
    return [path for path in paths if pattern.fullmatch(stems[path])]


def _get_stem(path: Path) -> str:
    name = re.sub(
        r"(\.(tsv|csv|txt))?(\.\w+)?$", "", path.name.lower().removesuffix(".gz"), count=1
    )
    return re.sub("[ -]", "_", name)


def _get_table_name(path: Path) -> str:
    """Returns the table that a file is named after. "Entity Types.csv" is `entity_types`."""
    stem = re.sub(r"^wikidata5m_(trans|in)ductive_", "", _SHARD_SUFFIX.sub("", _get_stem(path)))
    return _ALIASES.get(stem, stem)
