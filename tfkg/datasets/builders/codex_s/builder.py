"""CoDEx-S."""

import json
from pathlib import Path

import pyarrow as pa

from tfkg.datasets.builders.base import GraphBuilder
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


class CodexS(GraphBuilder):
    """CoDEx-S with its verified negatives, its types, and the names of types and relations."""

    name = "codex_s"
    HOMEPAGE = "https://github.com/tsafavi/codex"
    LICENSE = "MIT"

    def _read_tables(self, files: Files) -> Tables:
        splits = {
            split: read_tsv(files[f"codex_s_{split}.txt"].read_bytes(), TRIPLE_COLUMNS)
            for split in (*SPLITS, "valid_negatives", "test_negatives")
        }
        types_by_entity = json.loads(files["codex_entity2types.json"].read_bytes())
        entities = collect_distinct_values(splits.values(), "head", "tail").to_pylist()
        types = build_table(
            ((e, t) for e in entities for t in types_by_entity[e]), ("entity", "type")
        )
        type_names = _read_names(files["codex_types.json"], "type")
        return splits | {
            "entity_types": types,
            "type_names": filter_rows(type_names, "type", collect_distinct_values([types], "type")),
            "relation_names": _read_names(files["codex_relations.json"], "relation"),
        }


def _read_names(path: Path, kind: str) -> pa.Table:
    items = json.loads(path.read_bytes()).items()
    return build_table(
        ((key, item["label"]) for key, item in items if item["label"]), (kind, "name")
    )
