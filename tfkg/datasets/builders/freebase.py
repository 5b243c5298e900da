"""FB15K's files, which FB15K+, FB15K-237 and FB20K share."""

import re
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tfkg.datasets.builders.tables import (
    SPLITS,
    TRIPLE_COLUMNS,
    Files,
    Tables,
    build_table,
    collect_distinct_values,
    filter_rows,
    read_tsv,
)

LICENSE = "Freebase: CC BY. Its descriptions come largely from Wikipedia: CC BY-SA."
RELATION_TYPE_COLUMNS = ("relation", "head_type", "tail_type")
_CLASS_COUNT = 50
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def read_fb15k_splits(files: Files) -> Tables:
    """Returns FB15K's triples."""
    return {s: read_tsv(files[f"fb15k_{s}.txt"].read_bytes(), TRIPLE_COLUMNS) for s in SPLITS}


def read_fb15k_relation_types(files: Files) -> pa.Table:
    """Returns FB15K's relation types, with the leading slash that the file leaves out."""
    rows = map(str.split, files["fb15k_relation_types.txt"].read_text("utf-8").splitlines())
    return build_table(
        ((name, f"/{head}", f"/{tail}") for name, head, tail in rows), RELATION_TYPE_COLUMNS
    )


def read_side_tables(files: Files, relation_types: pa.Table) -> Tables:
    """Returns types, text and classes. As in TKRL, a type is kept if some relation names it."""
    rows = map(str.split, files["fb15k_entity2type.txt"].read_text("utf-8").splitlines())
    types = build_table(((e, t) for e, *types in rows for t in types), ("entity", "type"))
    return {
        "entity_types": filter_rows(
            types, "type", collect_distinct_values([relation_types], "head_type", "tail_type")
        ),
        "relation_types": relation_types,
        "entity_names": _read_names(files),
        "descriptions": read_literals(files["fb15k_mid2description.txt"], "description"),
        "entity_classes": _read_classes(files, types),
    }


def _read_names(files: Files) -> pa.Table:
    names = read_tsv(files["fb15k_entity2text.txt"].read_bytes(), ("entity", "name"))
    # Strips a leftover language tag, as in "Actor-GB".
    return names.set_column(1, "name", pc.replace_substring_regex(names["name"], "-(GB|US)$", ""))


def read_literals(path: Path, column: str) -> pa.Table:
    """Returns `entity` and `column` of a file whose texts are escaped literals, `"text"@en`."""
    table = read_tsv(path.read_bytes(), ("entity", column))
    literals = (text[1:].removesuffix('"@en') for text in table[column].to_pylist())
    texts = [re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), text) for text in literals]
    return table.set_column(1, column, pa.array(texts))


def _read_classes(files: Files, types: pa.Table) -> pa.Table:
    """Returns DKRL's task: the most frequent types, excluding the near-universal /common/topic."""
    frequency = Counter(types["type"].to_pylist())
    del frequency["/common/topic"]
    members = filter_rows(
        types, "type", pa.array(t for t, _ in frequency.most_common(_CLASS_COUNT))
    )
    parts = []
    for split in ("train", "test"):
        entities = files[f"fb15k_classification_{split}.txt"].read_text("utf-8").split()
        part = filter_rows(members, "entity", pa.array(entities))
        parts.append(part.append_column("split", pa.repeat(split, len(part))))
    return pa.concat_tables(parts).rename_columns(["entity", "class", "split"])
