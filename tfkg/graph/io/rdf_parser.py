"""Parses an RDF file into a table of statements, offline and within the memory limit."""

import codecs
import functools
import gzip
import io
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from tfkg.errors import InputError
from tfkg.graph.io.budget import MemoryBudget
from tfkg.graph.io.formats import get_suffix, is_gzipped
from tfkg.graph.io.rdf_terms import REIFIES, TEXT_PREDICATES
from tfkg.graph.io.rdf_validators import JsonLdValidator, RdfXmlValidator
from tfkg.graph.io.tables import MAX_LABEL_BYTES
from tfkg.graph.notes import Notes, increment_counter
from tfkg.graph.vocabulary import Vocabulary

BLANK_NODE_PREFIXES = "_:", "["

_STATEMENT_SCHEMA = pa.schema(
    dict.fromkeys(["head", "relation", "tail"], pa.large_string()) | {"is_foreign": pa.bool_()}
)
# Removed from labels again, so that a relative IRI's label does not depend on the file's path.
_BASE_IRI = "tfkg-base:/"
_GENERATED_BLANK_NODE_ID = re.compile("[0-9a-f]{24,32}")
_BATCH_SIZE = 1 << 12
_CHUNK_BYTES = 1 << 20
# The parser may buffer the input that has produced no statement yet, at this many times its size.
_BUFFER_OVERHEAD = 8
_VALIDATORS: dict[str, type[JsonLdValidator | RdfXmlValidator]] = {
    ".jsonld": JsonLdValidator,
    **dict.fromkeys([".rdf", ".owl", ".xml"], RdfXmlValidator),
}


class RdfParser:
    """Parses the RDF files of one graph, giving their anonymous nodes distinct labels.

    Args:
        notes: Receives the counts of skipped statements.
        existing_entities: Labels that new anonymous nodes must not reuse.
    """

    def __init__(self, notes: Notes, existing_entities: Vocabulary) -> None:
        self._notes, self._existing_entities = notes, existing_entities

    @functools.cached_property
    def _anonymous_ids(self) -> dict[str, int]:
        labels = self._existing_entities.labels
        used_labels = labels.filter(pc.match_substring_regex(labels, r"^\[\d+\]$")).to_pylist()
        first_id = max((int(label[1:-1]) + 1 for label in used_labels), default=0)
        return defaultdict(count(first_id).__next__)

    def parse_file(self, path: Path) -> pa.Table:
        """Returns the statements between resources, and the literals of `TEXT_PREDICATES`.

        The columns are head, relation, tail and is_foreign, which is true for a literal in a
        language other than English.
        """
        try:
            with path.open("rb") as file:
                stream = _CheckedStream(path, file)
                batches = [_STATEMENT_SCHEMA.empty_table()]
                for batch in self._iterate_batches(path, io.BufferedReader(stream, _CHUNK_BYTES)):
                    batches.append(batch)
                    stream.record_batch(batch.nbytes, len(batch))
                return pa.concat_tables(batches)
        except SyntaxError as error:
            location = f"{path}, line {error.lineno}" if error.lineno else str(path)
            reason = error.msg[:500]
            if "LoadDocumentCallback" in reason:
                reason = "a remote @context is not downloaded. Paste its content in its place."
            raise InputError(f"{location}: {reason}") from None
        except (OSError, EOFError, MemoryError, zlib.error) as error:
            raise InputError(f"{path} cannot be read: {error}") from None

    def _iterate_batches(self, path: Path, stream: IO[bytes]) -> Iterator[pa.Table]:
        try:
            import pyoxigraph as rdf
        except ImportError:
            raise InputError(
                f'{path} is RDF, which needs the optional extra: pip install ".[rdf]"'
            ) from None
        syntax = rdf.RdfFormat.from_extension(get_suffix(path)[1:]) or rdf.RdfFormat.RDF_XML
        has_anonymous_nodes = syntax not in (rdf.RdfFormat.N_TRIPLES, rdf.RdfFormat.N_QUADS)
        is_n3, iri_class = syntax == rdf.RdfFormat.N3, rdf.NamedNode
        resource_classes = iri_class, rdf.BlankNode
        text_predicates = frozenset(TEXT_PREDICATES)

        def get_label(node: Any) -> str:
            if len(value := node.value) > MAX_LABEL_BYTES:
                raise InputError(
                    f"{path}: {value[:80]!r}... exceeds the limit of {MAX_LABEL_BYTES:,} bytes."
                )
            if type(node) is iri_class:
                return value.removeprefix(_BASE_IRI) or "<>"
            if has_anonymous_nodes and _GENERATED_BLANK_NODE_ID.fullmatch(value):
                return f"[{self._anonymous_ids[value]}]"
            return f"_:{value}"

        quads = rdf.parse(stream, syntax, base_iri=_BASE_IRI)
        while True:
            # Row-major and flat: a tuple per row would keep triggering the garbage collector.
            cells: list[str | bool] = []
            quad_count = formula_count = 0
            for quad in islice(quads, _BATCH_SIZE):
                quad_count += 1
                predicate, value = get_label(quad.predicate), quad.object
                if is_n3 and not isinstance(quad.graph_name, rdf.DefaultGraph):
                    formula_count += 1
                elif predicate in text_predicates:
                    if isinstance(value, rdf.Literal):
                        is_foreign = (value.language or "en").split("-")[0] != "en"
                        cells += get_label(quad.subject), predicate, value.value, is_foreign
                elif type(value) in resource_classes:
                    cells += get_label(quad.subject), predicate, get_label(value), False
                elif predicate == REIFIES:
                    cells += get_label(quad.subject), predicate, "", False
            if not quad_count:
                return
            width = len(_STATEMENT_SCHEMA)
            batch = pa.table([cells[i::width] for i in range(width)], schema=_STATEMENT_SCHEMA)
            reason = "RDF statements skipped, as"
            literal_count = quad_count - formula_count - len(batch)
            increment_counter(self._notes, f"{reason} their object is a literal", literal_count)
            increment_counter(self._notes, f"{reason} they are in an N3 formula", formula_count)
            yield batch


class _CheckedStream(io.RawIOBase):
    """The decompressed bytes of a file, checked against the memory limit as they are read."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._file, self._file_size = file, max(path.stat().st_size, 1)
        self._stream = gzip.GzipFile(fileobj=file) if is_gzipped(path) else file
        validator_class = _VALIDATORS.get(get_suffix(path))
        self._validator = validator_class(path) if validator_class else None
        self._budget = MemoryBudget(str(path))
        self._kept_byte_count = self._kept_row_count = self._pending_byte_count = 0
        self._is_at_start, self._is_at_end = True, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._is_at_end:
            return 0
        chunk = self._stream.read(len(buffer))
        if self._is_at_start:
            chunk = chunk.removeprefix(codecs.BOM_UTF8)
        self._is_at_start, self._is_at_end = False, not chunk
        self._pending_byte_count += len(chunk)
        byte_count = self._kept_byte_count + _BUFFER_OVERHEAD * self._pending_byte_count
        self._budget.check_size(byte_count, self._kept_row_count, 1.0)
        if self._validator:
            self._validator.validate_chunk(chunk)
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def record_batch(self, byte_count: int, row_count: int) -> None:
        """Adds parsed rows to the totals, and raises `InputError` if the file will not fit."""
        self._kept_byte_count += byte_count
        self._kept_row_count += row_count
        self._pending_byte_count = 0
        fraction_read = self._file.tell() / self._file_size
        self._budget.check_size(self._kept_byte_count, self._kept_row_count, fraction_read)
