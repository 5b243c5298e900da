"""The real download path, against a loopback server that holds a synthetic WordNet."""

import hashlib
import io
import json
import socket
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core.download.checksums import UrlInfo

from tfkg.datasets import load_graph
from tfkg.datasets.builders.wn18.builder import Wn18
from tfkg.errors import InputError
from tfkg.graph import build_graph

FILE = "wordnet-mlj12.tar.gz"
TRAIN = [("001", "_kind_of", "002"), ("003", "_kind_of", "002"), ("004", "_über", "001")]
MEMBERS = {
    "train": TRAIN,
    "valid": [("004", "_über", "003")],
    "test": [("003", "_über", "001")],
    "definitions": [
        ("001", "__sea_snark_NN_1", 'a "made-up" animal  '),
        ("002", "__beast_NN_2", "any animal  "),
        ("003", "__boojum_NN_1", "another one  "),
        ("004", "__galumph_VB_1", "to move heavily  "),
        ("005", "__frumious_JJ_1", "in no triple  "),
    ],
}


def make_archive():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, rows in MEMBERS.items():
            content = "".join("\t".join(row) + "\n" for row in rows).encode()
            member = tarfile.TarInfo(f"wordnet-mlj12/wordnet-mlj12-{name}.txt")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


ARCHIVE = make_archive()
ALTERED = ARCHIVE[:50] + bytes([ARCHIVE[50] ^ 1]) + ARCHIVE[51:]


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(self.server.content_length or len(self.server.body)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


def set_builder_url(monkeypatch, port):
    url = f"http://127.0.0.1:{port}/upstream.tar.gz"
    info = UrlInfo(size=len(ARCHIVE), checksum=hashlib.sha256(ARCHIVE).hexdigest(), filename=FILE)
    monkeypatch.setattr(Wn18, "url_infos", {url: info})
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return url


@pytest.fixture
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.status, server.content_length, server.requests = ARCHIVE, 200, None, 0
        server.url = set_builder_url(monkeypatch, server.server_port)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_download_becomes_a_graph_and_is_cached(server, tmp_path, capsys):
    graph = load_graph("wn18", data_dir=tmp_path)
    ids = graph.entities.get_ids(["001", "004"])
    assert len(graph.entities) == 4
    assert graph.entities.get_names(ids) == ["sea snark", "galumph"]
    assert graph.descriptions.take(ids).to_pylist() == ['a "made-up" animal', "to move heavily"]
    assert graph.types.vocabulary.get_labels(graph.types.of_entities[ids].indices) == [
        "noun",
        "verb",
    ]
    assert capsys.readouterr().out == ""

    server.requests = 0
    assert (load_graph("wn18", data_dir=tmp_path).train == graph.train).all()
    (tmp_path / "wn18").rename(tmp_path / "moved")
    assert (load_graph("wn18", data_dir=tmp_path).train == graph.train).all()
    assert server.requests == 0


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_tfds_reads_the_triples_in_order(server, tmp_path, file_format):
    options = {
        "split": "train",
        "data_dir": tmp_path,
        "builder_kwargs": {"file_format": file_format},
    }
    if file_format == "tfrecord":
        examples = tfds.load("wn18", shuffle_files=True, **options).as_numpy_iterator()
    else:
        examples = tfds.data_source("wn18", **options)
    rows = [tuple(e[name].decode() for name in ("head", "relation", "tail")) for e in examples]
    assert rows == TRAIN


def test_each_form_of_a_loaded_dataset_builds_the_same_graph(server, tmp_path):
    expected = load_graph("wn18", data_dir=tmp_path).fingerprint()
    # Release 0.1 prepared datasets without these keys.
    info_path = tmp_path / "wn18/1.0.0/dataset_info.json"
    stored_info = json.loads(info_path.read_text())
    del stored_info["supervisedKeys"], stored_info["redistributionInfo"]
    info_path.write_text(json.dumps(stored_info))

    for options in ({}, {"as_supervised": True}, {"batch_size": 2}, {"batch_size": -1}):
        splits, info = tfds.load("wn18", data_dir=tmp_path, with_info=True, **options)
        assert build_graph((splits, info)).fingerprint() == expected
    splits, info = tfds.load("wn18", data_dir=tmp_path, with_info=True)
    assert "WordNet" in info.as_proto.redistribution_info.license
    arguments = {"train": splits["train"], "valid": tfds.as_numpy(splits["validation"])}
    arguments["test"] = tfds.as_dataframe(splits["test"], info)
    assert build_graph(**arguments, **info.metadata).fingerprint() == expected
    with pytest.raises(InputError, match="infinite"):
        build_graph(splits["train"].repeat())
    with pytest.raises(InputError, match="must have the split train"):
        build_graph({"test": splits["test"]})

    pairs = tfds.load("wn18", split="train", data_dir=tmp_path, as_supervised=True)
    assert next(pairs.as_numpy_iterator()) == ((b"001", b"_kind_of"), b"002")


@pytest.mark.parametrize(
    "overrides",
    [
        pytest.param({"body": ARCHIVE[:100]}, id="truncated"),
        pytest.param({"body": ARCHIVE[:100], "content_length": len(ARCHIVE)}, id="connection lost"),
        pytest.param({"body": ALTERED}, id="altered"),
        pytest.param({"status": 404}, id="gone"),
    ],
)
def test_failed_download_names_a_manual_fallback_that_works(server, tmp_path, overrides):
    vars(server).update(overrides)
    with pytest.raises(InputError) as raised:
        load_graph("wn18", data_dir=tmp_path)
    manual_dir = tmp_path / "downloads/manual"
    for part in (FILE, server.url, str(manual_dir)):
        assert part in str(raised.value)
    assert not Wn18(data_dir=tmp_path).is_prepared()

    manual_dir.mkdir(exist_ok=True)
    (manual_dir / FILE).write_bytes(ARCHIVE)
    server.requests = 0
    assert len(load_graph("wn18", data_dir=tmp_path).train) == len(TRAIN)
    assert server.requests == 0


def test_unreachable_server_is_reported_with_the_manual_dir(monkeypatch, tmp_path):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        url = set_builder_url(monkeypatch, unlistening_socket.getsockname()[1])
        with pytest.raises(InputError) as raised:
            load_graph("wn18", data_dir=tmp_path / "data", manual_dir=tmp_path)
    assert f"in {tmp_path}\n  {FILE}  from  {url}" in str(raised.value)


@pytest.mark.parametrize("content", [ARCHIVE[:100], ALTERED], ids=["truncated", "altered"])
def test_bad_manual_file_is_named_and_not_modified(server, tmp_path, content):
    (tmp_path / FILE).write_bytes(content)
    with pytest.raises(InputError, match="checksum") as raised:
        load_graph("wn18", data_dir=tmp_path / "data", manual_dir=tmp_path)
    assert str(tmp_path / FILE) in str(raised.value)
    assert server.url in str(raised.value)
    assert (tmp_path / FILE).read_bytes() == content
    assert server.requests == 0
