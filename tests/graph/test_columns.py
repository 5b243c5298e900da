"""Columns are read as the file means them, or refused with a selection that works."""

import pandas as pd
import pytest

from tests.graph.table_files import (
    HEADER,
    PEOPLE,
    TRIPLES,
    format_csv,
    format_tsv,
    get_entity_types,
    get_labeled_triples,
    get_suggested_options,
    read_rows,
    write_file,
)
from tfkg.errors import InputError
from tfkg.graph import build_graph, extend_graph, read_additions, read_graph, read_triples

EDGES = [(head, "edge", tail) for head, _, tail in TRIPLES]
FALSE_TRIPLES = [(tail, relation, head) for head, relation, tail in TRIPLES[:4]]


def build_rows(column_codes, triples=TRIPLES):
    """Builds rows from one code per column. `n` and `o` are the names of the head and tail."""
    return [
        [
            {
                "h": head,
                "r": relation,
                "t": tail,
                "i": index,
                "w": 0.5 + index / 100,
                "c": "wiki",
                "n": head.upper(),
                "o": tail.upper(),
            }[code]
            for code in column_codes
        ]
        for index, (head, relation, tail) in enumerate(triples)
    ]


@pytest.fixture(params=["csv", "parquet", "dataframe"])
def create_source(request, tmp_path):
    def create(header, rows):
        frame = pd.DataFrame(rows, columns=header.split(","))
        if request.param == "parquet":
            frame.to_parquet(tmp_path / "t.parquet")
        elif request.param == "csv":
            frame.to_csv(tmp_path / "t.csv", index=False)
        return frame if request.param == "dataframe" else tmp_path / f"t.{request.param}"

    return create


@pytest.mark.parametrize(
    ("header", "column_codes"),
    [
        ("from,relation,to,source", "hrtc"),
        ("head_type,head_id,relation,tail_type,tail_id", "chrct"),
        ("edge_id,source,target,type", "ihtr"),
        ("Source Node,Relation Type,Target Node,Weight", "hrtw"),
        ("source_id,source_name,rel,target_id,target_name", "hnrto"),
        ("head,relation,tail,start,end,type,label", "hrtiicc"),
        ("source,target,type,start,end", "htrii"),
        ("source_id,relation,target_id,source", "hrtc"),
        ("subject,relation,target", "hrt"),
        ("source,connects_with,target", "hrt"),
        ("id,subject,relation,predicate,object,category", "ihcrtc"),
        ("id,node1,label,node2,node1;label,type", "ihrtnc"),
        (":START_ID(P),type,since:int,:END_ID(P),:TYPE", "hcitr"),
        ("source,target,type,_start,_end,_type", "ccchtr"),
        ("subject_id,subject_label,predicate_id,object_id,object_label,confidence", "hnrtow"),
        ("relation,display_relation,x_index,x_id,y_index,y_id", "rchctc"),
    ],
)
def test_a_header_with_one_reading_is_accepted(create_source, header, column_codes):
    assert read_rows(create_source(header, build_rows(column_codes))) == TRIPLES


@pytest.mark.parametrize("row_count", [6, len(TRIPLES)])
@pytest.mark.parametrize(
    ("header", "column_codes", "message"),
    [
        ("x_id,y_id,kind", "htr", "names no head or tail column.*1 'x_id', 2 'y_id', 3 'kind'"),
        ("source,target,type,label", "htrc", "relation column could be 'type' or 'label'"),
        ("source,relation,target,from,to", "hrtii", "head column could be 'source' or 'from'"),
        ("source,target,how", "htr", "names no relation column"),
        ("id,person,action,friend,score", "ihrtw", "names no head or relation or tail column"),
    ],
)
def test_an_ambiguous_header_is_refused_with_a_working_selection(
    create_source, header, column_codes, message, row_count
):
    source = create_source(header, build_rows(column_codes)[:row_count])
    options = get_suggested_options(lambda: build_graph(train=source), message)
    assert get_labeled_triples(build_graph(train=source, **options)) == sorted(TRIPLES[:row_count])


@pytest.mark.parametrize("row_count", [6, len(TRIPLES)])
@pytest.mark.parametrize(
    ("header", "column_codes", "message"),
    [
        (None, "hrtw", "expected 3 columns.*found 4"),
        (None, "ihrt", "expected 3 columns.*found 4"),
        (None, "htr", "looks like head, tail, relation"),
        (("person", "action", "friend"), "hrt", "line 1.*looks like a header"),
        (("n.name", "type(r)", "m.name"), "hrt", "line 1.*looks like a header"),
        (("person", "friend", "action"), "htr", "line 1.*looks like a header"),
    ],
)
def test_a_doubtful_file_is_refused_with_a_working_selection(
    tmp_path, header, column_codes, message, row_count
):
    triples = TRIPLES[:row_count]
    path = write_file(
        tmp_path / "t.tsv", format_tsv([header or (), *build_rows(column_codes, triples)])
    )
    assert read_rows(path, **get_suggested_options(lambda: read_graph(path), message)) == triples


@pytest.mark.parametrize(
    ("triples", "column_codes"),
    [
        ([(f"e{i % 4}", f"r{i // 3}", f"e{(i + 1) % 4}") for i in range(27)], "rht"),
        ([(f"drug{i}", f"r{i % 2}", f"gene{i % 9}") for i in range(30)], "htr"),
        ([(str(i % 13), str(i % 2), str(i * 5 % 13)) for i in range(26)], "htr"),
    ],
    ids=["more relations than entities", "bipartite", "integer ids"],
)
def test_relations_in_an_outer_column_are_detected(tmp_path, triples, column_codes):
    path = write_file(tmp_path / "t.tsv", format_tsv(build_rows(column_codes, triples)))
    options = get_suggested_options(lambda: read_graph(path), "looks like")
    assert read_rows(path, **options) == triples


def test_conceptnet_assertions_are_recognized(tmp_path):
    rows = [(f"/a/[{r}/,{h}/,{t}/]", r, h, t, '{"weight": 1.0}') for h, r, t in TRIPLES]
    assert read_rows(write_file(tmp_path / "assertions.csv", format_tsv(rows))) == TRIPLES


def test_the_header_option_decides_a_doubtful_first_row(tmp_path):
    rows = [("person", "action", "friend"), *TRIPLES]
    path = write_file(tmp_path / "t.tsv", format_tsv(rows))
    with pytest.raises(InputError, match="--noheader"):
        read_triples(path, columns=[1, 2, 3])
    assert read_rows(path, header=False) == rows
    assert read_rows(path, header=True, columns=[1, 2, 3]) == TRIPLES


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("head,relation", "3 columns .* are expected"),
        ("0,1,2", "numbers run from 1 to 3"),
        ("head,verb,tail", "'verb' is not the name of exactly one column"),
        ([1, "head", 3], "'head' is selected twice"),
        ({"entity_type": "1,2"}, "unknown table 'entity_type'"),
    ],
)
def test_an_invalid_selection_is_explained(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        read_graph(write_file(tmp_path / "t.csv", format_csv([HEADER, *TRIPLES])), columns=columns)


@pytest.mark.parametrize(
    ("header", "column_codes"),
    [
        ("source,target,weight", "htw"),
        ("from,to", "ht"),
        ("node1,node2", "ht"),
        ("protein1,protein2,combined_score", "hti"),
        ("source,weight,target", "hwt"),
        ("", "ht"),
        ("", "htw"),
    ],
)
def test_an_edge_list_needs_a_relation(tmp_path, header, column_codes):
    path = write_file(tmp_path / "t.csv", f"{header}\n{format_csv(build_rows(column_codes))}")
    options = get_suggested_options(lambda: read_graph(path), "No column holds a relation")
    assert read_rows(path, **options) == EDGES


@pytest.mark.parametrize("prefix", ["", "user"])
def test_timestamps_are_never_tails(tmp_path, prefix):
    rows = [(f"{prefix}{i % 12}", f"{prefix}{i * 5 % 12}", 1_700_000_000 + i) for i in range(30)]
    path = write_file(tmp_path / "t.tsv", format_tsv(rows))
    with pytest.raises(InputError, match="holds weights, use --columns=1,2 --edge_relation"):
        read_graph(path)
    assert read_rows(path, edge_relation="r") == [(head, "r", tail) for head, tail, _ in rows]


def test_an_edge_list_may_be_separated_by_spaces_or_be_in_memory(tmp_path):
    path = write_file(tmp_path / "t.txt", "# Nodes: 3 Edges: 2\n# FromNodeId ToNodeId\n1 2\n2 3\n")
    expected = [("1", "links", "2"), ("2", "links", "3")]
    assert read_rows(path, edge_relation="links") == expected
    assert read_rows([(1, 2), (2, 3)], edge_relation="links") == expected


@pytest.mark.parametrize(
    ("name", "true_mark", "false_mark"),
    [
        ("label", 1, -1),
        ("label", 1.0, 0.0),
        ("negated", False, True),
        ("negated", None, "True"),
        ("predicate_modifier", None, "Not"),
    ],
)
def test_rows_marked_as_false_become_negatives(create_source, name, true_mark, false_mark):
    rows = [(*row, true_mark) for row in TRIPLES * 10] + [
        (*row, false_mark) for row in FALSE_TRIPLES
    ]
    source = create_source(f"head,relation,tail,{name}", rows)
    for columns in None, [1, 2, 3]:
        graph = build_graph(triples=source, columns=columns)
        assert get_labeled_triples(graph) == sorted(TRIPLES)
        assert get_labeled_triples(graph, graph.train_negatives) == sorted(FALSE_TRIPLES)


def test_a_labeled_test_file_gives_test_negatives(tmp_path):
    rows = [(*row, 1) for row in TRIPLES[:4]] + [(*row, -1) for row in FALSE_TRIPLES]
    path = write_file(tmp_path / "test.tsv", format_tsv(rows))
    graph = build_graph(train=TRIPLES[4:], test=path)
    assert get_labeled_triples(graph, graph.test) == sorted(TRIPLES[:4])
    assert get_labeled_triples(graph, graph.test_negatives) == sorted(FALSE_TRIPLES)
    assert len(read_triples(path)) == 8


def test_a_column_of_signs_with_another_name_is_refused(create_source):
    rows = [(*row, 1) for row in TRIPLES] + [(*row, -1) for row in FALSE_TRIPLES]
    source = create_source("head,relation,tail,sign", rows)
    options = get_suggested_options(lambda: build_graph(train=source), "may mark false triples")
    assert get_labeled_triples(build_graph(train=source, **options)) == sorted(TRIPLES)
    graph = build_graph(train=source, columns="head,relation,tail,none")
    assert get_labeled_triples(graph) == sorted(TRIPLES + FALSE_TRIPLES)


def test_an_unknown_mark_is_reported_with_its_line(tmp_path):
    rows = [(*HEADER, "negated"), (*TRIPLES[0], "maybe")]
    with pytest.raises(InputError, match=r"line 2: the column that marks.*'maybe'"):
        read_graph(write_file(tmp_path / "t.csv", format_csv(rows)))


def test_the_summary_shows_the_columns_and_one_triple(create_source):
    graph = build_graph(triples=create_source("from,to,type", build_rows("htr")))
    assert f"head=from, relation=type, tail=to; first row: {TRIPLES[0]}" in graph.summary()


def test_additions_and_queries_are_validated_against_the_graph(tmp_path):
    graph = build_graph(train=TRIPLES)
    path = write_file(tmp_path / "t.tsv", "Ivy\tDev\tvisits\n")
    for read in lambda: read_additions(graph, path), lambda: read_triples(path, graph=graph):
        options = get_suggested_options(read, "looks like head, tail, relation")
    assert ("Ivy", "visits", "Dev") in get_labeled_triples(read_additions(graph, path, **options))
    write_file(path, "person\taction\tfriend\nIvy\tvisits\tDev\n")
    options = get_suggested_options(lambda: read_additions(graph, path), "looks like a header")
    assert read_additions(graph, path, **options).entities.labels[len(PEOPLE) :].to_pylist() == [
        "Ivy"
    ]


def test_additions_marked_as_false_are_not_facts():
    rows = [("Ivy", "visits", "Dev", 1), ("Dev", "visits", "Ivy", -1)]
    graph = extend_graph(build_graph(train=TRIPLES), triples=rows)
    assert get_labeled_triples(graph) == sorted([*TRIPLES, rows[0][:3]])
    assert get_labeled_triples(graph, graph.train_negatives) == [rows[1][:3]]


def test_a_test_file_in_another_order_gets_its_own_selection(tmp_path):
    path = write_file(tmp_path / "test.tsv", format_tsv(build_rows("htr", FALSE_TRIPLES[:1])))
    options = get_suggested_options(lambda: build_graph(train=TRIPLES, test=path), "looks like")
    graph = build_graph(train=TRIPLES, test=path, **options)
    assert get_labeled_triples(graph, graph.test) == FALSE_TRIPLES[:1]


def test_text_tables_read_their_own_column(create_source):
    source = create_source("id,name,description", [("Dev", "Dev Rao", "A coach")])
    graph = build_graph(train=TRIPLES, entity_names=source, descriptions=source)
    (index,) = graph.entities.get_ids(["Dev"])
    assert graph.entities.names[index].as_py() == "Dev Rao"
    assert graph.descriptions[index].as_py() == "A coach"


def test_the_columns_of_a_side_table_can_be_selected(create_source):
    source = create_source("id,job,age", [("Dev", "coach", 40)])
    options = get_suggested_options(
        lambda: build_graph(train=TRIPLES, entity_types=source), "names no type column"
    )
    graph = build_graph(train=TRIPLES, entity_types=source, **options)
    assert get_entity_types(graph) == [("Dev", "coach")]
