"""Type cells that hold a list, and those that are empty."""

import pandas as pd
import pytest

from tests.graph.table_files import TRIPLES, get_entity_types, write_file
from tfkg.graph import build_graph


@pytest.mark.parametrize(
    "cell",
    [
        "coach|poet",
        "coach; poet",
        "coach, poet",
        "['coach', 'poet']",
        '["coach","poet"]',
        "[coach, poet]",
        'c("coach", "poet")',
    ],
)
def test_a_list_in_a_cell_gives_each_type(cell):
    graph = build_graph(train=TRIPLES, entity_types=[("Dev", cell), ("Gus", "poet")])
    assert get_entity_types(graph) == [("Dev", "coach"), ("Dev", "poet"), ("Gus", "poet")]


def test_the_items_of_a_list_column_are_not_split():
    frame = pd.DataFrame({"id": ["Dev", "Gus", "Hana"], "types": [["a", "b"], ["a|b"], []]})
    graph = build_graph(train=TRIPLES, entity_types=frame)
    assert get_entity_types(graph) == [("Dev", "a"), ("Dev", "b"), ("Gus", "a|b")]


@pytest.mark.parametrize(
    ("rows", "type_parents"),
    [
        ([("Dev", "People of Paris, Texas"), ("Dev", "Texas"), ("Gus", "R&amp;D staff")], None),
        ([("Dev", "Kings,_queens"), ("Gus", "poet")], None),
        ([("Dev", "either|or")], [("either|or", "word")]),
    ],
)
def test_a_type_that_contains_a_separator_stays_whole(rows, type_parents):
    graph = build_graph(train=TRIPLES, entity_types=rows, type_parents=type_parents)
    assert get_entity_types(graph) == rows


def test_empty_cells_mean_an_untyped_entity_and_a_root_type(tmp_path):
    graph = build_graph(
        train=TRIPLES,
        entity_types=write_file(tmp_path / "a.csv", "entity,type\nDev,coach\nGus,\nHana\n"),
        type_parents=write_file(tmp_path / "b.csv", "type,parent\ncoach,job|role\nplace,\n"),
    )
    assert get_entity_types(graph) == [("Dev", "coach")]
    assert graph.types.vocabulary.labels.to_pylist() == ["coach", "job", "place", "role"]
    assert [ids.tolist() for ids in graph.types.parents.nonzero()] == [[0, 0], [1, 3]]
