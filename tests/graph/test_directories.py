"""Directories of tables, exports of nodes and edges, and OpenKE's layout."""

import os
from pathlib import Path

import pandas as pd
import pytest

from tests.graph.table_files import (
    HEADER,
    format_csv,
    format_tsv,
    get_entity_types,
    get_labeled_triples,
    get_suggested_options,
    write_files,
)
from tfkg.errors import InputError
from tfkg.graph import build_graph, read_additions, read_graph

ROWS = [(f"x:n{i}", f"x:r{j}", f"x:n{(i + j) % 20}") for i in range(20) for j in (1, 2, 3)]
TEXT = format_tsv(ROWS)
# Each node's id, name, types and description.
NODES = [(f"x:n{i}", f"Node, no. {i}", ["A", "B"][: 1 + i % 2], f"Text {i}") for i in range(20)]


def test_a_directory_is_its_tables(tmp_path):
    files = {
        "Train.TXT": TEXT,
        "dev.csv": "x:n0,x:r1,x:n9\n",
        "test.tsv": "x:n0,x:r1,x:n8\n",
        "Entity Types.csv": "Type;Entity\n/a/b;x:n0\n",
        "entity_names.csv": "id,label\nx:n0,Zero\n",
        "concepts.tsv": "digit\tzero\t3\n",
        "symmetric_relations.txt": "x:r2\n",
        "entity_type.tsv": "a\tb\n",
        "README.txt": "Hello",
        "._train.tsv": "junk",
    }
    graph = read_graph(write_files(tmp_path, files))
    expected = build_graph(
        train=ROWS,
        valid=[("x:n0", "x:r1", "x:n9")],
        test=[("x:n0", "x:r1", "x:n8")],
        entity_types=[("x:n0", "/a/b")],
        entity_names={"x:n0": "Zero"},
        concepts=[("digit", "x:n0", 3)],
        symmetric_relations=["x:r2"],
    )
    assert graph.fingerprint() == expected.fingerprint()
    assert graph.notes == {"files not read (entity_type.tsv)": 1}
    other_graph = read_graph(tmp_path, concepts=[("other", "x:n1")])
    assert other_graph.concepts.vocabulary.labels.to_pylist() == ["other"]


def test_only_missing_splits_are_held_out(tmp_path):
    graph = read_graph(write_files(tmp_path, {"train.tsv": TEXT}))
    assert (len(graph.train), len(graph.valid), len(graph.test)) == (48, 6, 6)
    graph = read_graph(write_files(tmp_path, {"test.tsv": "x:n0\tx:r1\tx:n9\n" + TEXT[:15]}))
    assert (len(graph.train), len(graph.valid), len(graph.test)) == (54, 6, 1)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"links.tsv": TEXT}, "no file named train, triples or edges.*links.tsv"),
        ({"train.tsv": TEXT, "triples.csv": TEXT}, "both train.tsv and triples.csv"),
        ({"train.tsv": TEXT, "test.ods": ""}, "test.ods is a spreadsheet format other than"),
        ({"kg_edges.jsonl": "", "kg_nodes.jsonl": ""}, "kg_edges.jsonl is JSON"),
        ({"train.tsv": TEXT, "test.tsv": ""}, "test.tsv is empty"),
        ({"train.tsv": TEXT, "entity_types.tsv": "\nT\tx:n0\n"}, "line 2: 'T' matches no entity"),
        ({"train2id.txt": "1\n0 1 0\n"}, "entity2id.txt does not exist"),
    ],
)
def test_an_invalid_directory_is_explained(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_graph(write_files(tmp_path, files))


def build_node_rows(separator, prefix=""):
    return [(key, name, prefix + separator.join(types), text) for key, name, types, text in NODES]


EXPORTS = {
    "kgx": {
        "merged-kg_nodes.tsv": format_tsv(
            [("id", "name", "category", "description", "type"), *build_node_rows("|")]
        ),
        "merged-kg_edges.tsv": format_tsv([("subject", "predicate", "object"), *ROWS]),
    },
    "hetionet": {
        "net-v1.0-nodes.tsv": format_tsv(
            [("id", "name", "kind", "definition"), *build_node_rows("|")]
        ),
        "net-v1.0-edges.sif.gz": format_tsv([("source", "metaedge", "target"), *ROWS]),
    },
    "neo4j import": {
        "first.csv": format_csv(
            [("key:ID", "name", ":LABEL", "description"), *build_node_rows(";")[:9]]
        ),
        "second.csv": format_csv(
            [(":ID", "name:string", ":LABEL", "description"), *build_node_rows(";")[9:]]
        ),
        "links.csv": format_csv([(":START_ID", ":TYPE", ":END_ID"), *ROWS[:30]]),
        "more_links.csv": format_csv(
            [(":END_ID", ":TYPE", ":START_ID"), *(r[::-1] for r in ROWS[30:])]
        ),
    },
    "neo4j apoc": {
        "triples.csv": format_csv(
            [
                ("_id", "name", "_labels", "description", "_start", "_type", "_end"),
                *((*row, "", "", "") for row in build_node_rows(":", prefix=":")),
                *(("", "edge name", "", "", *row) for row in ROWS),
            ]
        )
    },
    "property graph": {
        "nodes.csv": format_csv([("id", "name", "label", "description"), *build_node_rows(",")]),
        "edges.csv": format_csv([("source", "label", "target"), *ROWS]),
    },
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_triples_types_names_and_descriptions(tmp_path, name):
    expected = build_graph(
        triples=ROWS,
        entity_types=[(key, label) for key, _, types, _ in NODES for label in types],
        entity_names=[node[:2] for node in NODES],
        descriptions=[node[::3] for node in NODES],
    )
    assert read_graph(write_files(tmp_path, EXPORTS[name])).fingerprint() == expected.fingerprint()


def test_primekg_is_read_by_index_with_its_types_and_names(tmp_path):
    header = "relation,display_relation,x_index,x_id,x_type,x_name,y_index,y_id,y_type,y_name\n"
    rows = "treats,t,0,7,drug,Ado,1,7,disease,Gout\ntreats,t,0,7,drug,Ado,2,8,disease,Flu\n"
    graph = read_graph(write_files(tmp_path, {"kg.csv": header + rows}), held_out=0)
    assert get_labeled_triples(graph) == [("0", "treats", "1"), ("0", "treats", "2")]
    assert get_entity_types(graph) == [("0", "drug"), ("1", "disease"), ("2", "disease")]
    assert graph.entities.names.to_pylist() == ["Ado", "Gout", "Flu"]


def test_equal_ids_in_different_neo4j_id_spaces_stay_apart(tmp_path):
    header = ":START_ID(Person),:END_ID(Film),:TYPE\n"
    files = {
        "people.csv": "id:ID(Person),:LABEL\n1,Person\n2,Person\n",
        "films.csv": "id:ID(Film),:LABEL\n1,Film\n",
        "roles.csv": header + "1,1,IN\n2,1,IN\n",
    }
    graph = read_graph(write_files(tmp_path, files), held_out=0)
    expected = [("Person:1", "IN", "Film:1"), ("Person:2", "IN", "Film:1")]
    assert get_labeled_triples(graph) == expected
    assert get_labeled_triples(build_graph(train=tmp_path / "roles.csv")) == expected
    assert get_entity_types(graph)[:2] == [("Film:1", "Film"), ("Person:1", "Person")]
    write_files(tmp_path, {"roles.csv": header + "2,5,IN\n"})
    extended_graph = read_additions(graph, tmp_path / "roles.csv")
    assert extended_graph.entities.labels[3:].to_pylist() == ["Film:5"]


def test_the_columns_of_nodes_can_be_selected(tmp_path):
    write_files(tmp_path, {"edges.tsv": TEXT, "nodes.csv": "code,group\nx:n0,A\n"})
    graph = read_graph(tmp_path, columns={"nodes": ["code", "group"]})
    assert get_entity_types(graph) == [("x:n0", "A")]


def test_wikidata5m_names_are_the_first_aliases(tmp_path):
    aliases = [(f"x:n{i}", *(f"alias {i}.{j}" for j in range(1 + i % 4))) for i in range(20)]
    files = {
        "wikidata5m_transductive_train.txt": TEXT,
        "wikidata5m_entity.txt": format_tsv(aliases),
    }
    expected = build_graph(triples=ROWS, entity_names=[row[:2] for row in aliases])
    assert read_graph(write_files(tmp_path, files)).fingerprint() == expected.fingerprint()


@pytest.mark.parametrize(
    "pattern",
    ["part-{}.snappy.parquet", "triples.parquet/part-{}.parquet", "train-0{}-of-03.parquet"],
)
def test_parquet_parts_are_one_table(tmp_path, pattern):
    frame = pd.DataFrame(ROWS, columns=HEADER)
    for index, part in enumerate([frame[:25], frame[25:], frame[: 0 if "part" in pattern else 1]]):
        path = tmp_path / pattern.format(index)
        path.parent.mkdir(exist_ok=True)
        part.to_parquet(path)
    (path.parent / "_SUCCESS").touch()
    assert read_graph(tmp_path).fingerprint() == build_graph(triples=ROWS).fingerprint()


NUMBERED_ROWS = "".join(f"{head[3:]} {tail[3:]} {relation[3:]}\n" for head, relation, tail in ROWS)
OPENKE_LABELS = {
    "entity2id.txt": "20\n" + "".join(f"x:n{i}\t{i}\n" for i in range(20)),
    "relation2id.txt": "x:r3 3\nx:r1 1\nx:r2 2\n",
}


@pytest.mark.parametrize("name", ["train2id.txt", "train.txt"])
def test_openke_gives_the_same_graph(tmp_path, name):
    graph = read_graph(write_files(tmp_path, OPENKE_LABELS | {name: "60\r\n" + NUMBERED_ROWS}))
    assert graph.fingerprint() == build_graph(triples=ROWS).fingerprint()
    assert graph.notes == {}


def test_relation2id_reveals_the_column_order(tmp_path):
    rows = [(f"a{i}", f"b{i}", f"x:r{1 + i % 3}") for i in range(5)]
    write_files(tmp_path, OPENKE_LABELS | {"train.txt": format_tsv(rows)})
    options = get_suggested_options(lambda: read_graph(tmp_path), "looks like head, tail, relation")
    assert options == {"columns": "1,3,2"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"test2id.txt": "2\n0 1 1\n"}, "announces 2 rows, but 1 follow"),
        ({"test2id.txt": "2\n0 1 1\n0 99 1\n"}, "line 3: the tail's number is not in entity2id"),
        ({"relation2id.txt": "a\t1\na\t2\n"}, "line 2: the label is repeated"),
    ],
)
def test_an_invalid_openke_directory_is_explained(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_graph(write_files(tmp_path, OPENKE_LABELS | {"train2id.txt": NUMBERED_ROWS} | files))


@pytest.mark.skipif("TFKG_GRAPHS_DIR" not in os.environ, reason="TFKG_GRAPHS_DIR is not set")
@pytest.mark.parametrize(
    ("name", "entity_count", "triple_count", "leaked_count"),
    [
        ("umls", 135, 6_529, 0),
        ("codex_s", 2_034, 36_543, 0),
        ("wn18rr", 40_943, 93_003, 0),
        ("yago4", 18_960, 27_545, 850),
        ("human_genes", 886_044, 2_375_495, 0),
    ],
)
def test_real_graphs_load_unchanged(name, entity_count, triple_count, leaked_count):
    graph = read_graph(Path(os.environ["TFKG_GRAPHS_DIR"], name))
    assert (len(graph.entities), len(graph.triples)) == (entity_count, triple_count)
    leaked_counts = (count for reason, count in graph.notes.items() if "also in train" in reason)
    assert sum(leaked_counts) == leaked_count
