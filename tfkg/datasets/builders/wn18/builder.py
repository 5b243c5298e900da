"""WN18."""

from tfkg.datasets.builders import wordnet
from tfkg.datasets.builders.base import GraphBuilder
from tfkg.datasets.builders.tables import Files, Tables, read_splits


class Wn18(GraphBuilder):
    """WN18 with lemmas, parts of speech and glosses."""

    name = "wn18"
    HOMEPAGE = "https://wordnet.princeton.edu"
    LICENSE = wordnet.LICENSE

    def _read_tables(self, files: Files) -> Tables:
        splits = read_splits(files[wordnet.ARCHIVE_FILENAME], wordnet.MEMBER_PATTERN)
        return splits | wordnet.read_side_tables(files)
