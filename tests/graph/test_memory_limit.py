"""Input that cannot fit under the memory limit is refused before it is read."""

import gzip
import zipfile

import pandas as pd
import psutil
import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.graph.table_files import HEADER, TRIPLES, format_tsv, write_file
from tfkg import memory
from tfkg.errors import InputError
from tfkg.graph import read_graph
from tfkg.graph.io.budget import MemoryBudget

GIB = 1 << 30


@pytest.mark.parametrize(
    ("membership", "limit_files", "expected"),
    [
        ("0::/\n", {"memory.max": "1000\n"}, 1000),
        ("0::/pod/app\n", {"pod/memory.max": "2000\n", "pod/app/memory.max": "max\n"}, 2000),
        ("5:cpu:/\n4:memory:/host/path\n", {"memory/memory.limit_in_bytes": "3000\n"}, 3000),
        ("0::/\n", {"memory.max": "max\n"}, psutil.virtual_memory().total),
    ],
)
def test_the_limit_is_the_lowest_cgroup_limit(
    tmp_path, monkeypatch, membership, limit_files, expected
):
    for name, content in {"membership": membership, **limit_files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.get_memory_limit() == expected


@pytest.fixture
def limit_free_memory(monkeypatch):
    def set_limit(free_bytes):
        limit = psutil.Process().memory_info().rss + free_bytes
        monkeypatch.setattr(memory, "get_memory_limit", lambda: limit)

    return set_limit


@pytest.fixture
def checked_byte_counts(monkeypatch):
    byte_counts, check = [], MemoryBudget.check_size

    def record_check(self, byte_count, *arguments):
        byte_counts.append(byte_count)
        check(self, byte_count, *arguments)

    monkeypatch.setattr(MemoryBudget, "check_size", record_check)
    return byte_counts


def test_a_large_gzip_is_refused_from_its_start(tmp_path, limit_free_memory, checked_byte_counts):
    member = gzip.compress(b"Dev\tvisits\tGus\n" * 700_000)
    (tmp_path / "t.tsv.gz").write_bytes(member * 1000)  # 10 GB.
    limit_free_memory(2 * GIB)
    with pytest.raises(InputError, match=r"t\.tsv\.gz is too large.*GiB"):
        read_graph(tmp_path / "t.tsv.gz")
    assert checked_byte_counts[-1] < GIB / 8


def test_a_large_parquet_file_is_refused_from_its_start(
    tmp_path, limit_free_memory, checked_byte_counts
):
    labels = pa.DictionaryArray.from_arrays(pa.repeat(0, 2_000_000), ["x" * 1000])
    parquet.write_table(pa.table([labels] * 3, HEADER), tmp_path / "t.parquet", store_schema=False)
    limit_free_memory(2 * GIB)
    with pytest.raises(InputError, match="is too large"):
        read_graph(tmp_path / "t.parquet")
    assert checked_byte_counts[-1] < GIB / 4


def test_a_large_workbook_is_refused_by_its_expanded_size(tmp_path, limit_free_memory):
    path = tmp_path / "t.xlsx"
    pd.DataFrame(TRIPLES, columns=HEADER).to_excel(path, index=False)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", bytes(GIB // 16))
    limit_free_memory(GIB // 64)
    with pytest.raises(InputError, match="is too large"):
        read_graph(path)


def test_a_small_file_is_read_with_little_free_memory(tmp_path, limit_free_memory):
    limit_free_memory(0)
    graph = read_graph(write_file(tmp_path / "t.tsv.gz", format_tsv(TRIPLES)))
    assert len(graph.triples) == len(TRIPLES)
