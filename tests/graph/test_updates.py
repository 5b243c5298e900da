"""Additions by name, removals, graph directories and the replay of updates."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tfkg.errors import InputError
from tfkg.graph import (
    apply_removals,
    build_graph,
    extend_graph,
    read_additions,
    read_graph,
    write_graph,
)
from tfkg.graph.graph import SPLITS
from tfkg.graph.io.writing import build_side_tables, build_triple_table
from tfkg.graph.replay import inherit_exclusions, replay_updates

TRAIN = [("Q1", "P1", "Q2"), ("Q3", "P1", "Q2"), ("Q4", "P1", "Q5"), ("Q1", "P2", "Q3")]
NAMES = {"Q1": "Ann Lee", "Q2": "France", "Q3": "Bo", "Q4": "Bo", "Q5": "Costa Rica"}


@pytest.fixture(scope="module")
def graph():
    return build_graph(
        train=TRAIN,
        valid=[("Q4", "P1", "Q2")],
        test=[("Q3", "P1", "Q5")],
        test_negatives=[("Q1", "P1", "Q5")],
        symmetric_relations=["P2"],
        entity_names=NAMES,
        relation_names={"P1": "citizen of"},
        entity_types=[("Q1", "Q9"), ("Q3", "Q9"), ("Q2", "a|b"), ("Q2", "/place/country")],
        type_parents=[("a|b", "")],
        type_names={"Q9": "human"},
        concepts=[("nation", "Q2", 2.5), ("painter", "Q1", 1)],
        descriptions={"Q1": 'A "painter",\tborn\nin 1900'},
        entity_classes=[("Q1", "person", "train"), ("Q2", "state", "test")],
    )


def get_rows(table):
    return set(zip(*table.to_pydict().values(), strict=True))


def get_triples(graph, triples):
    return get_rows(build_triple_table(graph, triples))


def get_contents(graph):
    """Everything in a graph by label, whatever the ids."""
    contents = {name: get_rows(table) for name, table in build_side_tables(graph).items()}
    for name in "train", "valid", "test", "negatives":
        contents[name] = get_triples(graph, getattr(graph, name))
    return contents | {"entities": set(graph.entities.labels.to_pylist())}


def write_text(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def test_additions_use_names_as_queries_do(graph, tmp_path):
    write_text(tmp_path / "triples.tsv", "Ada\tcitizen of\tFrance\nCy\tP1\tQ2\n")
    write_text(tmp_path / "entity_names.tsv", "Q7\tCy\n")
    write_text(tmp_path / "entity_types.tsv", "Costa Rica\t/place\nAda\thuman\n")
    extended = read_additions(graph, tmp_path)
    assert get_triples(extended, extended.new_triples) == {("Ada", "P1", "Q2"), ("Q7", "P1", "Q2")}
    assert extended.entities.get_labels(extended.new_entities) == ["Ada", "Q7"]
    added_types = get_contents(extended)["entity_types"] - get_contents(graph)["entity_types"]
    assert added_types == {("Q5", "/place"), ("Ada", "Q9")}
    assert read_additions(extended, tmp_path).fingerprint() == extended.fingerprint()


def test_names_in_another_column_order_are_refused(graph, tmp_path):
    with pytest.raises(InputError, match="looks like head, tail, relation"):
        read_additions(graph, write_text(tmp_path / "t.tsv", "Ada\tFrance\tcitizen of\n"))


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        (("Bo", "P1", "Q2"), "entity 'Bo' is an ambiguous name.*\n  'Q3'.*\n  'Q4'"),
        (("Ada", "P1", "Q2 "), "entity 'Q2 ' differs only by spaces.*\n  'Q2'"),
        (("Ada", "P1", "“France”"), "differs only by spaces.*\n  'Q2' named 'France'"),
        (("Ada", "P1", "Costa\xa0Rica"), "differs only by spaces.*\n  'Q5'"),
        (("Ada", '"P1"', "Q2"), "relation '\"P1\"' differs only"),
    ],
)
def test_a_label_that_resembles_another_needs_force(graph, row, problem):
    rows = [("Q3", "citizen of", "Q1"), row]
    with pytest.raises(InputError, match=f"row 2: .*{problem}"):
        extend_graph(graph, triples=rows)
    forced = extend_graph(graph, triples=rows, force=True)
    assert get_triples(forced, forced.new_triples) == {("Q3", "P1", "Q1"), row}


def test_a_name_is_a_new_label_without_resolve_names(graph):
    extended = extend_graph(graph, triples=[("France", "P1", "Bo")], resolve_names=False)
    assert extended.entities.get_labels(extended.new_entities) == ["Bo", "France"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.tsv", "Ann Lee\tcitizen of\tFrance\nQ3\tP2\tQ1\n"),
        ("r.csv", "Tail,Relation,Head\n\nQ2,P1,Q1\nQ1,P2,Q3\n"),
        ("r.txt", "Q1,P1,Q2\nQ3,P2,Q1\n"),
        ("r.txt", "Q1 P1 Q2\nQ3 P2 Q1\n"),
    ],
)
def test_a_retracted_fact_becomes_a_negative_in_both_directions(graph, tmp_path, name, text):
    reduced = apply_removals(graph, write_text(tmp_path / name, text))
    assert get_triples(reduced, reduced.train) == set(TRAIN[1:3])
    assert get_triples(reduced, reduced.retracted_triples) == {TRAIN[0], TRAIN[3]}
    expected = {TRAIN[0], TRAIN[3], ("Q3", "P2", "Q1"), ("Q1", "P1", "Q5")}
    assert get_triples(reduced, reduced.negatives) == expected
    restored = extend_graph(reduced, triples=[TRAIN[0], TRAIN[3]])
    assert restored.fingerprint() == graph.fingerprint()
    assert len(restored.new_triples) == len(restored.retracted_triples) == 0


def test_an_addition_marked_as_false_retracts_the_fact(graph):
    reduced = extend_graph(graph, triples=[("Q1", "P1", "Q2", -1), ("Q3", "P1", "Q2", 1)])
    assert reduced.fingerprint() == apply_removals(graph, TRAIN[:1]).fingerprint()


@pytest.mark.parametrize("text", ["Q1\n", "Ann Lee\n", "entity\r\nQ1\r\n\r\n"])
def test_a_deleted_entity_leaves_no_text(graph, tmp_path, text):
    path = write_text(tmp_path / "entities.txt", text)
    reduced = apply_removals(graph, path)
    assert reduced.entities.labels.to_pylist() == ["Q2", "Q3", "Q4", "Q5"]
    expected = {
        name: {row for row in rows if row != "Q1" and "Q1" not in row}
        for name, rows in get_contents(graph).items()
    }
    assert get_contents(reduced) == expected
    for source in path, tmp_path, [("Q1", "P1", "Q2")]:
        assert apply_removals(reduced, source).fingerprint() == reduced.fingerprint()
    replace(reduced, columns={}).save(tmp_path / "graph.npz")
    stored = (tmp_path / "graph.npz").read_bytes()
    assert b"Q1" not in stored and b"Ann Lee" not in stored and b"born" not in stored


def test_deleting_a_label_twice_spares_the_entity_of_that_name():
    graph = build_graph(train=[("Paris", "r", "a"), ("q", "r", "a")], entity_names={"q": "Paris"})
    reduced = apply_removals(apply_removals(graph, ["Paris"]), ["Paris"])
    assert reduced.entities.labels.to_pylist() == ["a", "q"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("Q3\nFrence\n", "row 2: No entity has .*\n  'Q2' named 'France'"),
        ("Frence\n", "row 1: No entity has"),
        ("Q3\tP1\tQ2\nBo\tP1\tQ5\n", "row 2: The entity name 'Bo' is ambiguous"),
    ],
)
def test_a_removal_that_matches_nothing_needs_force(graph, tmp_path, text, problem):
    path = write_text(tmp_path / "r.tsv", text)
    with pytest.raises(InputError, match=problem):
        apply_removals(graph, path)
    forced = apply_removals(graph, path, force=True)
    assert forced.notes["removals skipped, as a label is unknown"] == 1


def test_a_header_of_entities_is_never_confused_with_an_entity(tmp_path):
    graph, path = build_graph(train=[("item", "r", "a"), ("b", "r", "a")]), tmp_path / "r.csv"
    assert apply_removals(graph, write_text(path, "id\n")).fingerprint() == graph.fingerprint()
    for text in "item\n", "item\nb\n":
        with pytest.raises(InputError):
            apply_removals(graph, write_text(path, text))
    reduced = apply_removals(graph, write_text(path, "entity_id\nitem\n"))
    assert reduced.entities.labels.to_pylist() == ["a", "b"]


def test_a_directory_of_removals_has_no_unread_table(graph, tmp_path):
    write_text(tmp_path / "triples.tsv", "")
    assert apply_removals(graph, tmp_path).fingerprint() == graph.fingerprint()
    write_text(tmp_path / "entites.tsv", "Q1\n")
    with pytest.raises(InputError, match=r"Found: entites\.tsv"):
        apply_removals(graph, tmp_path)


def test_a_written_directory_reads_as_the_same_graph(graph, tmp_path):
    graph = apply_removals(graph, [("Q3", "P1", "Q2")])
    write_graph(graph, tmp_path / "graph")
    assert read_graph(tmp_path / "graph").fingerprint() == graph.fingerprint()
    with pytest.raises(InputError, match="exists already"):
        write_graph(graph, tmp_path / "graph")


LABELS = st.sampled_from(["Q1", "Q2", "Q3", "Q5", "x", "y"])
TRIPLES = st.tuples(LABELS, st.sampled_from(["P1", "P3"]), LABELS)
UPDATES = st.one_of(
    st.tuples(st.sampled_from(["add", "retract"]), TRIPLES),
    st.tuples(st.sampled_from(["delete", "describe"]), LABELS),
)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@example([("delete", "Q1"), ("add", ("Q1", "P1", "Q3"))])
@given(st.lists(UPDATES, max_size=6))
def test_updates_follow_a_model_of_sets_and_replay_on_the_original_graph(graph, updates):
    updated, facts = graph, get_triples(graph, graph.triples)
    for action, value in updates:
        if action == "add":
            updated, facts = extend_graph(updated, triples=[value]), facts | {value}
        elif action == "describe":
            tables = {"entity_types": [(value, "new")], "descriptions": [(value, "Text")]}
            updated = extend_graph(updated, **tables, concepts=[("thing", value)])
        elif action == "retract":
            updated, facts = apply_removals(updated, [value], force=True), facts - {value}
        else:
            updated = apply_removals(updated, [value], force=True)
            facts = {fact for fact in facts if value not in fact}
        assert get_triples(updated, updated.triples) == facts
        assert not facts & get_triples(updated, updated.negatives)
        np.testing.assert_array_equal(
            updated.new_entities, np.arange(updated.trained_entity_count, len(updated.entities))
        )
    replayed = replay_updates(inherit_exclusions(graph, updated), base=graph, updated=updated)
    actual, expected = get_contents(replayed), get_contents(updated)
    # Slots that a replay finds without types are inferred from its own triples.
    del actual["relation_types"], expected["relation_types"]
    deleted_labels = {value for action, value in updates if action == "delete"}
    if deleted_labels & expected["entities"]:  # One that was added again gets its attributes back.
        assert all(actual[name] >= expected[name] for name in expected)
        actual, expected = ([each[name] for name in SPLITS] for each in (actual, expected))
    assert actual == expected


@pytest.mark.parametrize("table_name", ["entity_names", "descriptions"])
def test_a_name_or_a_description_alone_adds_an_entity(graph, table_name):
    extended = extend_graph(graph, **{table_name: [("Q7", "A new town"), ("Q1", "Renamed")]})
    assert extended.entities.get_labels(extended.new_entities) == ["Q7"]
    texts = extended.descriptions if table_name == "descriptions" else extended.entities.names
    assert texts[-1].as_py() == "A new town"

    rows = [(f"N{index}", "text") for index in range(1001)]
    assert len(extend_graph(graph, **{table_name: rows}).new_entities) == 1001
    assert not len(extend_graph(graph, **{table_name: [*rows, ("Q1", "text")]}).new_entities)
    with pytest.raises(InputError, match="differs only by spaces or quotation marks"):
        extend_graph(graph, **{table_name: [('"Q1"', "text")]})


@pytest.mark.parametrize("text", ["A town on the coast\tQ7\n", "Painter\tQ1\n"])
def test_descriptions_before_their_labels_add_no_entity(graph, text, tmp_path):
    (tmp_path / "descriptions.tsv").write_text(text)
    with pytest.raises(InputError, match="second column looks more like labels"):
        read_additions(graph, tmp_path)
