"""FB15K+."""

import pyarrow as pa
from unrar.cffi.rarfile import RarFile

from tfkg.datasets.builders import freebase
from tfkg.datasets.builders.base import GraphBuilder
from tfkg.datasets.builders.tables import TRIPLE_COLUMNS, Files, Tables, read_tsv


class Fb15kPlus(GraphBuilder):
    """FB15K with the rare relations that TKRL added to it."""

    name = "fb15k_plus"
    HOMEPAGE = "https://github.com/thunlp/TKRL"
    LICENSE = freebase.LICENSE

    def _read_tables(self, files: Files) -> Tables:
        archive = RarFile(str(files["FB15k+.rar"]))
        splits = freebase.read_fb15k_splits(files)
        for split in ("train", "test"):
            added = read_tsv(archive.read(f"FB15k+/new_{split}.txt"), ("head", "tail", "relation"))
            splits[split] = pa.concat_tables([splits[split], added.select(TRIPLE_COLUMNS)])
        added = read_tsv(
            archive.read("FB15k+/new_relation_specific.txt"), freebase.RELATION_TYPE_COLUMNS
        )
        relation_types = pa.concat_tables([freebase.read_fb15k_relation_types(files), added])
        return splits | freebase.read_side_tables(files, relation_types)
