"""The builders on the real files, against direct parses of them and published counts."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

from tfkg.datasets import BENCHMARKS, hearst_counts, load_graph
from tfkg.graph import build_graph

MANUAL_DIR = os.environ.get("TFKG_MANUAL_DIR")
LONG_TAIL = "/soccer/football_player/statistics./soccer/football_player_stats/team"


@pytest.fixture(scope="module")
def data_directories(tmp_path_factory):
    if not MANUAL_DIR:
        pytest.skip("TFKG_MANUAL_DIR does not name a directory of the benchmark files")
    for name in (*BENCHMARKS, "hearst_counts"):
        for info in tfds.builder_cls(name).url_infos.values():
            assert Path(MANUAL_DIR, info.filename).exists(), "tests must not download"
    return {"data_dir": tmp_path_factory.mktemp("tfds"), "manual_dir": MANUAL_DIR}


@pytest.fixture(scope="module")
def load_cached(data_directories):
    return functools.cache(functools.partial(load_graph, **data_directories))


def read_rows(filename):
    lines = Path(MANUAL_DIR, filename).read_text("utf-8").splitlines()
    return [tuple(line.split("\t")) for line in lines]


def decode_triples(graph, triples):
    entities, relations = graph.entities.get_labels, graph.relations.get_labels
    head, relation, tail = triples.T
    return set(zip(entities(head), relations(relation), entities(tail), strict=True))


def decode_pairs(graph, matrix, vocabulary):
    rows, columns = matrix.nonzero()
    return set(zip(graph.entities.get_labels(rows), vocabulary.get_labels(columns), strict=True))


def get_slot_types(graph, relation):
    (index,) = graph.relations.get_ids([relation])
    return graph.types.vocabulary.get_labels(
        graph.types.of_slots[2 * index : 2 * index + 2].indices
    )


def get_texts(graph, entity):
    ids = graph.entities.get_ids([entity])
    return graph.entities.get_names(ids)[0], graph.descriptions[ids[0]].as_py()


@pytest.mark.parametrize("name", [*BENCHMARKS, "hearst_counts"])
def test_builder_is_documented_and_pinned(name, tmp_path):
    builder = tfds.builder(name, data_dir=tmp_path)
    assert builder.info.description and builder.info.citation.startswith("@")
    assert str(builder.version) in builder.RELEASE_NOTES
    assert builder.info.supervised_keys and builder.info.as_proto.redistribution_info.license
    assert builder.url_infos
    assert all(url.startswith("https://") for url in builder.url_infos)


@pytest.mark.parametrize(
    ("name", "counts"),
    {
        "fb15k": (14_951, 1_345, 483_142, 50_000, 59_071),
        "fb15k_plus": (14_951, 1_855, 486_433, 50_000, 62_387),
        "fb15k_237": (14_541, 237, 272_115, 17_535, 20_466),
        "fb20k": (19_970, 1_345, 483_142, 109_071, 31_078),
        "wn18": (40_943, 18, 141_442, 5_000, 5_000),
        "wn18rr": (40_943, 11, 86_835, 3_034, 3_134),
        "codex_s": (2_034, 42, 32_888, 1_827, 1_828),
    }.items(),
)
def test_counts_and_tfds_splits_agree_with_the_graph(load_cached, data_directories, name, counts):
    graph = load_cached(name)
    parts = graph.entities, graph.relations, graph.train, graph.valid, graph.test
    assert tuple(map(len, parts)) == counts

    builder = tfds.builder(name, data_dir=data_directories["data_dir"])
    sizes = (builder.info.splits[split].num_examples for split in ("train", "validation", "test"))
    assert tuple(sizes) == counts[2:]
    batch = tfds.as_numpy(builder.as_dataset(split="test[-500:]", batch_size=-1))
    columns = (map(bytes.decode, batch[column]) for column in ("head", "relation", "tail"))
    assert set(zip(*columns, strict=True)) == decode_triples(graph, graph.test[-500:])


def test_fb15k_triples_and_types_are_those_of_the_files(load_cached):
    graph = load_cached("fb15k")
    assert decode_triples(graph, graph.train) == set(read_rows("fb15k_train.txt"))
    named = {f"/{name}" for row in read_rows("fb15k_relation_types.txt") for name in row[1:]}
    stated = {
        (e, t) for e, *types in read_rows("fb15k_entity2type.txt") for t in types if t in named
    }
    assert (len(named), len(stated)) == (571, 122_005)
    assert decode_pairs(graph, graph.types.of_entities, graph.types.vocabulary) == stated
    assert get_slot_types(graph, "/film/film/genre") == ["/film/film", "/film/film_genre"]
    film, domain = graph.types.vocabulary.get_ids(["/film/film", "/film"])
    assert graph.types.parents[film, domain]


def test_fb15k_text_is_free_of_markup(load_cached):
    graph = load_cached("fb15k")
    assert get_texts(graph, "/m/02hrh1q")[0] == "Actor"
    name, description = get_texts(graph, "/m/06rf7")
    assert description.startswith(name) and description.endswith(".")
    assert "ü" in description and "\n" in description
    descriptions = list(filter(None, graph.descriptions.to_pylist()))
    assert len(descriptions) == 14_904
    assert not any("\\" in text or text.endswith("@en") for text in descriptions)


def test_fb15k_classes_follow_dkrl(load_cached):
    graph = load_cached("fb15k")
    classes = graph.classes
    labels = set(classes.vocabulary.labels.to_pylist())
    assert len(labels) == 50 and "/people/person" in labels and "/common/topic" not in labels
    listed = {}
    for split in ("train", "test"):
        listed[split] = {row[0] for row in read_rows(f"fb15k_classification_{split}.txt")}
        (without_class,) = listed[split] ^ set(graph.entities.get_labels(getattr(classes, split)))
        listed[split].remove(without_class)
    entities = listed["train"] | listed["test"]
    rows = (row for row in read_rows("fb15k_entity2type.txt") if row[0] in entities)
    expected = {(entity, t) for entity, *types in rows for t in types if t in labels}
    assert decode_pairs(graph, classes.members, classes.vocabulary) == expected


def test_fb15k_plus_adds_rare_relations_with_columns_reordered(load_cached):
    graph, base = load_cached("fb15k_plus"), load_cached("fb15k")
    added = decode_triples(graph, graph.test) - decode_triples(base, base.test)
    assert len({relation for _, relation, _ in added} & set(base.relations.labels.to_pylist())) == 0
    assert len(added) == 3_316
    assert ("/m/0fp_xp", LONG_TAIL, "/m/0223bl") in added
    assert get_slot_types(graph, LONG_TAIL) == ["/soccer/football_player", "/soccer/football_team"]
    assert len(np.unique(graph.types.of_slots.indices)) == 807


def test_fb20k_tests_only_entities_that_are_known_by_their_text(load_cached):
    graph = load_cached("fb20k")
    rows = read_rows("fb20k_triple.txt")
    assert decode_triples(graph, graph.test) == {(h, r, t) for h, t, r in rows}
    is_new = ~np.isin(graph.test[:, ::2], np.concatenate([graph.train, graph.valid])[:, ::2])
    assert np.bincount(is_new @ [1, 2]).tolist() == [0, 19_047, 11_880, 151]
    name, description = get_texts(graph, "/m/02381v")
    assert name == "Edward Villiers, 1st Earl of Jersey" and "1697.\nHis" in description


@pytest.mark.parametrize("name", ["wn18", "wn18rr"])
def test_wordnet_keeps_ids_and_adds_lemmas(load_cached, name):
    graph = load_cached(name)
    assert {len(label) for label in graph.entities.labels.to_pylist()} == {8}
    lemma, gloss = get_texts(graph, "02338145")
    assert lemma == "ondatra zibethica" and "rodent" in gloss
    sizes = zip(
        graph.types.vocabulary.labels.to_pylist(), graph.types.of_entities.sum(axis=0), strict=True
    )
    assert dict(sizes) == {"noun": 32_093, "verb": 7_714, "adjective": 1_105, "adverb": 31}


def test_codex_has_negatives_and_names(load_cached, data_directories):
    graph = load_cached("codex_s")
    assert decode_triples(graph, graph.valid_negatives) == set(
        read_rows("codex_s_valid_negatives.txt")
    )
    assert decode_triples(graph, graph.test_negatives) == set(
        read_rows("codex_s_test_negatives.txt")
    )
    assert graph.relations.get_names(graph.relations.get_ids(["P509"])) == ["cause of death"]
    assert graph.types.vocabulary.get_names(graph.types.vocabulary.get_ids(["Q5"])) == ["human"]
    splits = tfds.builder("codex_s", data_dir=data_directories["data_dir"]).info.splits
    assert splits["validation_negatives"].num_examples == 1_827
    dataset = tfds.load("codex_s", data_dir=data_directories["data_dir"], with_info=True)
    assert build_graph(dataset).fingerprint() == graph.fingerprint()


def test_hearst_concepts_are_opt_in(load_cached, data_directories):
    assert load_cached("wn18").concepts is None
    graph = load_cached("wn18", concepts="hearst")
    assert np.count_nonzero(graph.concepts.counts.sum(axis=1)) == 14_355
    assert ("08769179", "state") in decode_pairs(
        graph, graph.concepts.counts, graph.concepts.vocabulary
    )

    table = hearst_counts(**data_directories)
    assert len(table) == 431_684
    (row,) = tfds.load("hearst_counts", split="train[:1]", data_dir=data_directories["data_dir"])
    assert row["count"] == table["count"][0].as_py()
    assert row["concept"] == table["concept"][0].as_py() == "robbery"


def test_prepared_dataset_loads_without_tfkg(load_cached, data_directories):
    load_cached("fb15k_plus")
    script = f"""
import sys, tensorflow_datasets as tfds
data, info = tfds.load("fb15k_plus", data_dir={str(data_directories["data_dir"])!r}, with_info=True)
names = info.metadata["entity_names"]
head = next(data["train"].as_numpy_iterator())["head"].decode()
print(sorted(data), names["name"][names["entity"].index(head)], "tfkg" in sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout == "['test', 'train', 'validation'] Dominican Republic False\n", (
        process.stderr
    )
