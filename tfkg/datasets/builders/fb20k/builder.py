"""FB20K."""

import pyarrow as pa

from tfkg.datasets.builders import freebase
from tfkg.datasets.builders.base import GraphBuilder
from tfkg.datasets.builders.tables import TRIPLE_COLUMNS, Files, Tables, read_tsv


class Fb20k(GraphBuilder):
    """FB15K with DKRL's test triples of entities that have only a name and a description."""

    name = "fb20k"
    HOMEPAGE = "https://github.com/thunlp/DKRL"
    LICENSE = freebase.LICENSE

    def _read_tables(self, files: Files) -> Tables:
        relation_types = freebase.read_fb15k_relation_types(files)
        tables = freebase.read_fb15k_splits(files) | freebase.read_side_tables(
            files, relation_types
        )
        # Filtered ranks must exclude FB15K's test triples too, so they join the validation split.
        tables["valid"] = pa.concat_tables([tables["valid"], tables["test"]])
        test = read_tsv(files["fb20k_triple.txt"].read_bytes(), ("head", "tail", "relation"))
        tables["test"] = test.select(TRIPLE_COLUMNS)
        for table_name, filename, column in (
            ("entity_names", "fb20k_entityName.txt", "name"),
            ("descriptions", "fb20k_description.txt", "description"),
        ):
            texts = freebase.read_literals(files[filename], column)
            tables[table_name] = pa.concat_tables([tables[table_name], texts])
        return tables
