"""Base classes of the builders: download, write the splits, and cache the finished graph."""

import abc
import contextlib
import functools
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import filelock
import pyarrow as pa
import tensorflow_datasets as tfds

from tfkg.datasets.builders.downloads import fetch_files
from tfkg.datasets.builders.tables import (
    SPLITS,
    TRIPLE_COLUMNS,
    Files,
    Tables,
    collect_distinct_values,
    filter_rows,
)
from tfkg.files import StrPath
from tfkg.graph import Graph, build_graph

_GRAPH_FILENAME = "graph.npz"


class TableBuilder(tfds.core.GeneratorBasedBuilder):
    """A TFDS builder whose splits are Arrow tables, made from the files of its `checksums.tsv`."""

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES: ClassVar = {"1.0.0": "Initial release."}

    @abc.abstractmethod
    def _build_splits(self, files: Files) -> Tables:
        """Returns the splits by name. It may write further files in `self.data_dir`."""

    def prepare(self, *, manual_dir: StrPath | None = None) -> Path:
        """Prepares the dataset, unless it is prepared already, and returns its directory."""
        directory = Path(self.data_dir)
        if not directory.exists():  # TFDS renames a temporary directory on completion.
            directory.parent.mkdir(parents=True, exist_ok=True)
            config = tfds.download.DownloadConfig(manual_dir=manual_dir, try_download_gcs=False)
            # The lock serializes concurrent runs. TFDS prints progress to standard output.
            with (
                filelock.FileLock(directory.parent / ".lock"),
                contextlib.redirect_stdout(sys.stderr),
            ):
                self.download_and_prepare(download_config=config)
            pa.default_memory_pool().release_unused()
        return directory

    def _download_and_prepare(
        self, dl_manager: tfds.download.DownloadManager, download_config: Any
    ) -> None:
        manual_dir = Path(download_config.manual_dir or dl_manager.download_dir / "manual")
        splits = [
            self._write_split(name, table[: download_config.max_examples_per_split])
            for name, table in self._split_generators(dl_manager, manual_dir).items()
        ]
        self.info.set_splits(tfds.core.SplitDict(splits))

    def _split_generators(
        self, dl_manager: tfds.download.DownloadManager, manual_dir: Path
    ) -> Tables:
        return self._build_splits(
            fetch_files(dl_manager, self.url_infos, manual_dir=manual_dir.expanduser())
        )

    def _generate_examples(self, table: pa.Table) -> Iterator[bytes]:
        """Serializes each row as a `tf.train.Example`.

        Concatenated protocol buffers parse as one merged message, so each value is encoded once.
        TFDS's own encoding, row by row, would take most of the preparation's time.
        """
        import tensorflow as tf

        @functools.cache
        def encode_feature(column: str, value: str | int) -> bytes:
            example = tf.train.Example()
            feature = example.features.feature[column]
            if isinstance(value, str):
                feature.bytes_list.value.append(value.encode())
            else:
                feature.int64_list.value.append(value)
            return example.SerializeToString()

        for batch in table.to_batches(max_chunksize=65536):
            columns = (
                [encode_feature(name, value) for value in values]
                for name, values in batch.to_pydict().items()
            )
            yield from map(b"".join, zip(*columns, strict=True))

    def _write_split(self, name: str, table: pa.Table) -> tfds.core.SplitInfo:
        template = tfds.core.ShardedFileTemplate(
            data_dir=self.data_path,
            dataset_name=self.name,
            split=name,
            filetype_suffix=self.info.file_format.file_suffix,
        )
        path = template.sharded_filepath(shard_index=0, num_shards=1)
        tfds.core.ExampleWriter(self.info.file_format).write(
            path, enumerate(self._generate_examples(table))
        )
        return tfds.core.SplitInfo(
            name=name, shard_lengths=[len(table)], num_bytes=path.stat().length
        )


class GraphBuilder(TableBuilder):
    """A benchmark: an example is a triple of labels, and `info.metadata` holds the side tables."""

    HOMEPAGE: ClassVar[str]
    LICENSE: ClassVar[str]

    @abc.abstractmethod
    def _read_tables(self, files: Files) -> Tables:
        """Returns the tables of `tfkg.graph.build_graph`, by the names of its arguments."""

    def load_graph(self, *, manual_dir: StrPath | None = None) -> Graph:
        """Returns the whole dataset as a graph, preparing it first if necessary."""
        return Graph.load(self.prepare(manual_dir=manual_dir) / _GRAPH_FILENAME)

    def _info(self) -> tfds.core.DatasetInfo:
        return self.dataset_info_from_configs(
            features=tfds.features.FeaturesDict(
                {name: tfds.features.Text() for name in TRIPLE_COLUMNS}
            ),
            metadata=tfds.core.MetadataDict(),
            supervised_keys=(("head", "relation"), "tail"),
            homepage=self.HOMEPAGE,
            license=self.LICENSE,
        )

    def _build_splits(self, files: Files) -> Tables:
        tables = _drop_unknown_labels(self._read_tables(files))
        replace(build_graph(**tables), columns={}).save(Path(self.data_dir) / _GRAPH_FILENAME)
        splits = {}
        for name, table in tables.items():
            if name.startswith(SPLITS):
                splits[name.replace("valid", "validation")] = table
            else:
                self.info.metadata[name] = table.to_pydict()
        return splits


def _drop_unknown_labels(tables: Tables) -> Tables:
    """Filters the side tables, which upstream shares among benchmarks, by this one's labels."""
    triples = [tables[split] for split in SPLITS]
    labels = {
        "entity": collect_distinct_values(triples, "head", "tail"),
        "relation": collect_distinct_values(triples, "relation"),
    }
    keys = {name: table.column_names[0] for name, table in tables.items()}
    return {
        name: filter_rows(table, keys[name], labels[keys[name]]) if keys[name] in labels else table
        for name, table in tables.items()
    }
