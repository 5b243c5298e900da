"""Writers and readers of small tables, for the tests of `tfkg.graph.io`."""

import csv
import gzip
import io
import re
import shlex

import pytest

from tfkg.errors import InputError
from tfkg.graph import read_triples

HEADER = ("head", "relation", "tail")
PEOPLE = ["Ana Sol", "Björn", "Chloé", "Dev", "Emre", "Femi", "Gus", "Hana"]
TRIPLES = [
    (person, relation, PEOPLE[(index + offset) % len(PEOPLE)])
    for index, person in enumerate(PEOPLE)
    for offset, relation in enumerate(["coaches", "visits", "writes to"], 1)
]


def format_tsv(rows, line_ending="\n"):
    return "".join("\t".join(map(str, row)) + line_ending for row in rows)


def format_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def write_file(path, content):
    content = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def write_files(directory, contents):
    for name, content in contents.items():
        write_file(directory / name, content)
    return directory


def read_rows(source, **options):
    return [tuple(row.values()) for row in read_triples(source, **options).to_pylist()]


def get_labeled_triples(graph, triples=None):
    head, relation, tail = (graph.triples if triples is None else triples).T
    heads, tails = map(graph.entities.get_labels, (head, tail))
    return sorted(zip(heads, graph.relations.get_labels(relation), tails, strict=True))


def get_entity_types(graph):
    entity_ids, type_ids = graph.types.of_entities.nonzero()
    labels = graph.entities.get_labels(entity_ids), graph.types.vocabulary.get_labels(type_ids)
    return sorted(zip(*labels, strict=True))


def get_suggested_options(read, expected_message):
    """Calls `read`, which must raise, and returns the first suggestion as keyword arguments."""
    with pytest.raises(InputError, match=expected_message) as caught:
        read()
    flags = re.search(r"(--(?:table_)?columns=.*?) \(in Python", str(caught.value))[1]
    options = dict(flag.removeprefix("--").split("=", 1) for flag in shlex.split(flags))
    if "table_columns" in options:
        options["columns"] = dict([options.pop("table_columns").split("=")])
    return options
