"""FB15K."""

from tfkg.datasets.builders import freebase
from tfkg.datasets.builders.base import GraphBuilder
from tfkg.datasets.builders.tables import Files, Tables


class Fb15k(GraphBuilder):
    """FB15K with TKRL's types and DKRL's descriptions and classes."""

    name = "fb15k"
    HOMEPAGE = "https://github.com/thunlp/TKRL"
    LICENSE = freebase.LICENSE

    def _read_tables(self, files: Files) -> Tables:
        relation_types = freebase.read_fb15k_relation_types(files)
        return freebase.read_fb15k_splits(files) | freebase.read_side_tables(files, relation_types)
