"""File formats, identified by suffix, and the errors for unsupported ones."""

import contextlib
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from tfkg.errors import InputError

TEXT_SUFFIXES = {".tsv", ".csv", ".txt", ".tab", ".sif"}
PARQUET_SUFFIXES = {".parquet", ".pq"}
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm"}
RDF_SUFFIXES = {".nt", ".ttl", ".nq", ".trig", ".n3", ".rdf", ".owl", ".xml", ".jsonld"}
SUPPORTED_FORMATS = (
    "TSV, CSV, Parquet, .xlsx, OpenKE and RDF (N-Triples, Turtle, N-Quads, TriG, N3, RDF/XML, "
    "JSON-LD)"
)

# Each format's name, its suffixes, and a pattern for the start of a file with another suffix.
_UNSUPPORTED = [
    ("OBO", ".obo", rb"format-version: "),
    ("JSON", ".json .jsonl .ndjson", rb'(\[\s*)?\{\s*"[^"\t]*"\s*:'),
    ("YAML", ".yaml .yml", None),
    ("GraphML", ".graphml", None),
    ("GEXF", ".gexf", None),
    ("GML", ".gml", None),
    ("Graphviz DOT", ".dot .gv", None),
    ("Cypher", ".cypher .cql", None),
    ("OWL functional, Manchester or OWL/XML syntax", ".ofn .omn .owx", None),
    ("HDT", ".hdt", rb"\$HDT"),
    ("a spreadsheet format other than .xlsx", ".xls .xlsb .ods .numbers", rb"\xd0\xcf\x11\xe0"),
    ("a ZIP archive", ".zip", rb"PK\x03\x04"),
    ("a tar archive", ".tar .tgz", None),
    (
        "a compression format other than gzip",
        ".bz2 .xz .zst .7z .rar",
        rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    ),
    ("a serialized Python or R object", ".pkl .pickle .pt .npy .npz .rds .rdata", None),
    ("Arrow IPC", ".arrow .feather", rb"ARROW1\0"),
    ("HDF5", ".h5 .hdf5", rb"\x89HDF"),
    ("a database", ".db .sqlite .sqlite3 .duckdb .sql .dump", rb"SQLite format 3\0"),
    ("a document", ".pdf .docx .html .htm", rb"%PDF-|(?i:<!doctype html|<html[ >])"),
]
UNSUPPORTED_SUFFIXES = {
    suffix: name for name, suffixes, _ in _UNSUPPORTED for suffix in suffixes.split()
}
_SUFFIX_OF_SIGNATURE = {
    rb"\x1f\x8b": ("gzip", ".gz"),
    rb"PAR1\x15": ("Parquet", ".parquet"),
    rb"<\?xml ": ("XML", ".rdf, if it is RDF/XML"),
    rb"@prefix ": ("Turtle", ".ttl"),
}


def get_suffix(path: Path) -> str:
    """Returns the lower-case suffix of `path`, ignoring a final `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: Path) -> bool:
    """Returns whether the name of `path` ends in `.gz`."""
    return path.suffix.lower() == ".gz"


def require_file(path: Path) -> None:
    """Raises `InputError` unless `path` is a file without the suffix of an unsupported format."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    if format_name := UNSUPPORTED_SUFFIXES.get(get_suffix(path)):
        raise _create_format_error(path, format_name)


def check_text_signature(path: Path, prefix: bytes) -> None:
    """Raises `InputError` if `prefix`, the start of a file, identifies a format other than text."""
    for signature, (format_name, suffix) in _SUFFIX_OF_SIGNATURE.items():
        if re.match(signature, prefix):
            raise InputError(f"{path} contains {format_name}. Rename it to end in {suffix}.")
    for format_name, _, optional_signature in _UNSUPPORTED:
        if optional_signature and re.match(optional_signature, prefix):
            raise _create_format_error(path, format_name)


@contextlib.contextmanager
def translate_format_errors(path: Path, format_name: str) -> Iterator[None]:
    """Converts the errors of reading and decompressing `path` into an `InputError`."""
    try:
        yield
    except (OSError, EOFError, UnicodeError, zlib.error, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as {format_name}: {error}") from None


def _create_format_error(path: Path, format_name: str) -> InputError:
    return InputError(
        f"{path} is {format_name}, which is not read. Convert or extract it to a supported "
        f"format: {SUPPORTED_FORMATS}."
    )
