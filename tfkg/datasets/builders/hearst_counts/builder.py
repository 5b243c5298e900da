"""The Hearst counts: an open substitute for the Microsoft Concept Graph."""

import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow_datasets as tfds
from pyarrow import feather

from tfkg.datasets.builders.base import TableBuilder
from tfkg.datasets.builders.tables import Files, Tables, read_tsv
from tfkg.files import StrPath

_TABLE_FILENAME = "concepts.arrow"


class HearstCounts(TableBuilder):
    """How often text calls an instance a concept, as in "cities such as Paris". CC BY-NC."""

    name = "hearst_counts"

    def load_table(self, *, manual_dir: StrPath | None = None) -> pa.Table:
        """Returns (concept, instance, count) rows, preparing them first if necessary."""
        return feather.read_table(self.prepare(manual_dir=manual_dir) / _TABLE_FILENAME)

    def _info(self) -> tfds.core.DatasetInfo:
        text = tfds.features.Text
        return self.dataset_info_from_configs(
            features=tfds.features.FeaturesDict(
                {"concept": text(), "instance": text(), "count": np.int64}
            ),
            supervised_keys=(("concept", "instance"), "count"),
            homepage="https://github.com/facebookresearch/hypernymysuite",
            license="CC BY-NC 4.0",
        )

    def _build_splits(self, files: Files) -> Tables:
        content = gzip.decompress(files["hearst_counts.txt.gz"].read_bytes())
        rows = read_tsv(content, ("instance", "concept", "count"))
        table = rows.select(["concept", "instance"]).append_column(
            "count", rows["count"].cast(pa.int64())
        )
        feather.write_feather(table, Path(self.data_dir) / _TABLE_FILENAME)
        return {"train": table}
