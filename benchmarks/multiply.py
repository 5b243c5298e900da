"""Generates a larger graph directory: `python -m benchmarks.multiply DIR OUTPUT_DIR COPIES`.

Each copy has its own entities and shares the relations and types, which preserves the structure.
"""

import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

ENTITY_COLUMNS = {"triples": (0, 2), "entity_types": (0,), "entity_names": (0,)}


def replicate_graph(source: Path, target: Path, copy_count: int) -> None:
    target.mkdir(parents=True)
    for path in source.iterdir():
        if (columns := ENTITY_COLUMNS.get(path.name.partition(".")[0])) is None:
            shutil.copyfile(path, target / path.name)
            continue
        table = csv.read_csv(
            path,
            csv.ReadOptions(autogenerate_column_names=True),
            csv.ParseOptions(delimiter="\t", quote_char=False),
            csv.ConvertOptions(column_types={f"f{i}": pa.string() for i in range(3)}),
        )
        options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
        with pa.output_stream(target / path.name) as file:
            for copy in range(copy_count):
                cells = [
                    pc.binary_join_element_wise(str(copy), column, ":") if i in columns else column
                    for i, column in enumerate(table.columns)
                ]
                csv.write_csv(pa.table(cells, table.column_names), file, options)


if __name__ == "__main__":
    replicate_graph(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
