"""Checks that pyoxigraph omits. They see each chunk of a file before it does."""

import re
from pathlib import Path
from xml.parsers import expat

import numpy as np

from tfkg.errors import InputError
from tfkg.graph.io.rdf_terms import OWL, RDF

MAX_ENTITY_BYTES = 4096
MAX_JSON_DEPTH = 500


class JsonLdValidator:
    """Limits the nesting of objects, as pyoxigraph's recursion would overflow the stack."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._depth, self._is_in_string, self._unfinished_escape = 0, False, b""

    def validate_chunk(self, chunk: bytes) -> None:
        """Raises `InputError` if an object in `chunk` is deeper than `MAX_JSON_DEPTH`."""
        chunk = (self._unfinished_escape + chunk).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._unfinished_escape = b"\\" if chunk.endswith(b"\\") else b""
        symbols = np.frombuffer(chunk, np.uint8)
        symbols = symbols[np.isin(symbols, list(b'"{}'))]
        if not len(symbols):
            return
        is_in_string = np.logical_xor.accumulate(symbols == ord('"')) ^ self._is_in_string
        steps = (symbols == ord("{")).astype(np.int64) - (symbols == ord("}"))
        depths = self._depth + np.cumsum(steps * ~is_in_string)
        self._depth, self._is_in_string = depths[-1], is_in_string[-1]
        if depths.max() > MAX_JSON_DEPTH:
            raise InputError(f"{self._path} nests objects beyond the limit of {MAX_JSON_DEPTH}.")


class RdfXmlValidator:
    """Detects truncation, other XML formats and entity expansion. It loads no external entity."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._parser = expat.ParserCreate("utf-8", namespace_separator="")
        self._parser.SetReparseDeferralEnabled(False)
        self._parser.StartElementHandler = self._validate_root
        self._parser.EntityDeclHandler = self._refuse_external_entity
        self._root_offset: int | None = None

    def validate_chunk(self, chunk: bytes) -> None:
        """Raises `InputError` for an invalid chunk. An empty chunk marks the end of the file."""
        is_first = self._root_offset is None
        try:
            self._parser.Parse(chunk, not chunk)
        except expat.ExpatError as error:
            hint = " If it is Turtle, rename it to .ttl." if self._root_offset is None else ""
            raise InputError(
                f"{self._path}, line {error.lineno}: not complete, well-formed RDF/XML in UTF-8: "
                f"{expat.ErrorString(error.code)}.{hint}"
            ) from None
        if self._root_offset is None:
            raise InputError(f"{self._path} has no XML element in its first {len(chunk):,} bytes.")
        if is_first:
            self._validate_entity_sizes(chunk[: self._root_offset])

    def _validate_root(self, name: str, attributes: dict[str, str]) -> None:
        self._root_offset, self._parser.StartElementHandler = self._parser.CurrentByteIndex, None
        if name != f"{RDF}RDF" and not any(key.startswith(RDF) for key in attributes):
            actual = "OWL/XML" if name == f"{OWL}Ontology" else f"XML with the root {name[:200]!r}"
            raise InputError(
                f"{self._path} is {actual}, which is not supported. Save it as RDF/XML or Turtle."
            )

    def _refuse_external_entity(self, name: str, _: bool, value: str | None, *__: object) -> None:
        if value is None:
            raise InputError(f"{self._path}: the external XML entity {name!r} is not loaded.")

    def _validate_entity_sizes(self, prolog: bytes) -> None:
        # pyoxigraph expands every declaration at once, whether or not the document uses it.
        sizes: dict[bytes, int] = {}
        for name, value in re.findall(rb"<!ENTITY[\s%]*([^\s<]+)([^<]*)", prolog):
            references = re.findall(rb"&([^&;]+);", value)
            sizes[name] = len(value) + sum(sizes.get(reference, 0) for reference in references)
            if sizes[name] > MAX_ENTITY_BYTES:
                raise InputError(
                    f"{self._path}: the XML entity {name[:80].decode(errors='replace')!r} expands "
                    f"beyond the limit of {MAX_ENTITY_BYTES:,} bytes."
                )
