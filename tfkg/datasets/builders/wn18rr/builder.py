"""WN18RR."""

from tfkg.datasets.builders import wordnet
from tfkg.datasets.builders.base import GraphBuilder
from tfkg.datasets.builders.tables import Files, Tables, read_splits


class Wn18rr(GraphBuilder):
    """WN18RR with WN18's lemmas, parts of speech and glosses."""

    name = "wn18rr"
    HOMEPAGE = "https://github.com/TimDettmers/ConvE"
    LICENSE = wordnet.LICENSE

    def _read_tables(self, files: Files) -> Tables:
        return read_splits(files["WN18RR.tar.gz"]) | wordnet.read_side_tables(files)
