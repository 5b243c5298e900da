"""FB15K-237."""

from tfkg.datasets.builders import freebase
from tfkg.datasets.builders.base import GraphBuilder
from tfkg.datasets.builders.tables import Files, Tables, read_splits


class Fb15k237(GraphBuilder):
    """FB15K-237 with FB15K's types, text and classes."""

    name = "fb15k_237"
    HOMEPAGE = "https://github.com/TimDettmers/ConvE"
    LICENSE = freebase.LICENSE

    def _read_tables(self, files: Files) -> Tables:
        relation_types = freebase.read_fb15k_relation_types(files)
        splits = read_splits(files["FB15k-237.tar.gz"])
        return splits | freebase.read_side_tables(files, relation_types)
