"""RDF syntaxes, ontologies, limits and malformed input."""

import contextlib
import gzip
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfkg import memory
from tfkg.errors import InputError
from tfkg.graph import build_graph, read_additions, read_graph, read_triples
from tfkg.graph.io import rdf_validators

rdf = pytest.importorskip("pyoxigraph")

ROWS = [(f"x:n{i}", f"x:r{j}", f"x:n{(i + j) % 20}") for i in range(20) for j in (1, 2, 3)]
FACTS = "".join(f"<{head}> <{relation}> <{tail}> .\n" for head, relation, tail in ROWS)
PREFIXES = """
@prefix : <x:> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
"""
ONTOLOGY = """
:onto a owl:Ontology ; owl:imports :other ; :license :cc0 ; rdfs:comment "An ontology" .
:Cat a owl:Class ; rdfs:label "cat" ; :status :stable ; owl:disjointWith :Dog ;
    rdfs:subClassOf :Animal, owl:Thing,
        [ a owl:Restriction ; owl:onProperty :r1 ;
          owl:someValuesFrom [ owl:unionOf (:Cat :Dog [ owl:complementOf :Animal ]) ] ] .
:status a owl:AnnotationProperty .
:r1 a owl:ObjectProperty ; rdfs:domain :Cat ; rdfs:range :Animal ; rdfs:label "chases" ;
    owl:inverseOf :r9 ; rdfs:subPropertyOf :r8 ; owl:propertyChainAxiom (:r2 :r3) ; :editor :me .
:r2 a owl:SymmetricProperty ; rdfs:domain owl:Thing, [ owl:unionOf (:Cat :Dog) ] .
:unused a owl:SymmetricProperty .
:n0 a owl:NamedIndividual, :Cat, [ owl:onProperty :r1 ; owl:hasValue :n1 ] ; :age 3 ;
    rdfs:label "Kater"@de ; skos:altLabel "Thomas" ; skos:prefLabel "Tom"@en-GB ;
    rdfs:comment "A comment" ; skos:definition "A grey cat" ; owl:differentFrom :n1 .
:n1 a owl:NamedIndividual ; rdfs:comment "Un chien"@fr .
[] a owl:AllDifferent ; owl:distinctMembers (:n0 :n1 :n2) .
[] a owl:Axiom ; owl:annotatedSource :n0 ; owl:annotatedProperty :r1 ; owl:annotatedTarget :n1 ;
    :source [ :page :p1 ] .
[] a owl:NegativePropertyAssertion ; owl:sourceIndividual :n0 ; owl:assertionProperty :r1 ;
    owl:targetIndividual :n9 .
"""
SYNTAXES = {
    ".nt": rdf.RdfFormat.N_TRIPLES,
    ".nq": rdf.RdfFormat.N_QUADS,
    ".ttl": rdf.RdfFormat.TURTLE,
    ".trig": rdf.RdfFormat.TRIG,
    ".n3": rdf.RdfFormat.N3,
    ".rdf": rdf.RdfFormat.RDF_XML,
    ".owl": rdf.RdfFormat.RDF_XML,
    ".jsonld": rdf.RdfFormat.JSON_LD,
}
XML = (
    '{}<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:x="x:">'
    '<rdf:Description rdf:about="x:a"><x:r rdf:resource="{}"/></rdf:Description></rdf:RDF>'
)


def serialize_turtle(turtle, suffix):
    return rdf.serialize(rdf.parse(PREFIXES + turtle, SYNTAXES[".ttl"]), format=SYNTAXES[suffix])


def write_file(directory, name, content):
    (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory / name


def read_rows(path):
    return [tuple(row.values()) for row in read_triples(path).to_pylist()]


def get_inherited_types(graph, entity):
    row = graph.types.compute_inherited_types()[graph.entities.get_ids([entity])]
    return set(graph.types.vocabulary.get_labels(row.indices))


@pytest.mark.parametrize("suffix", SYNTAXES)
def test_ontology_gives_the_same_graph_in_every_syntax(tmp_path, suffix):
    content = gzip.compress("\ufeff".encode() + serialize_turtle(ONTOLOGY + FACTS, suffix))
    graph = read_graph(write_file(tmp_path, f"graph{suffix}.gz", content))
    expected = build_graph(
        triples=ROWS,
        entity_types=[("x:n0", "x:Cat")],
        type_parents=[("x:Cat", "x:Animal")],
        relation_types=[("x:r1", "x:Cat", "x:Animal")],
        symmetric_relations=["x:r2"],
        entity_names={"x:n0": "Tom"},
        relation_names={"x:r1": "chases"},
        type_names={"x:Cat": "cat"},
        descriptions={"x:n0": "A grey cat", "x:n1": "Un chien"},
    )
    assert graph.fingerprint() == expected.fingerprint()
    statement_count = len(list(rdf.parse(PREFIXES + ONTOLOGY, SYNTAXES[".ttl"])))
    assert graph.notes["RDF statements skipped, as their object is a literal"] == 1
    reason = "RDF statements skipped, as they type or name nothing in the graph"
    assert graph.notes[reason] == statement_count - 1 - 13


def test_side_file_is_merged_with_the_rdf(tmp_path):
    write_file(tmp_path, "triples.ttl", f"{PREFIXES} :n0 a :Cat . {FACTS}")
    write_file(tmp_path, "entity_types.tsv", "x:n1\tx:Dog\n")
    expected = build_graph(triples=ROWS, entity_types=[("x:n0", "x:Cat"), ("x:n1", "x:Dog")])
    assert read_graph(tmp_path).fingerprint() == expected.fingerprint()


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.ttl", "<a> <#r> <b/c>, <> .", [("a", "#r", "b/c"), ("a", "#r", "<>")]),
        ("a.ttl", "@base <http://e/> . <a> <r> <x:b> .", [("http://e/a", "http://e/r", "x:b")]),
        ("a.trig", ":g { :a :r :b } :a :r :c .", [("x:a", "x:r", "x:b"), ("x:a", "x:r", "x:c")]),
        ("a.n3", ":a :r :b . { :a :r :c } => { :a :r :d } .", [("x:a", "x:r", "x:b")]),
        ("a.ttl", ":a :r :b {| :source :c |} . << :a :r :d >> :by :c .", [("x:a", "x:r", "x:b")]),
        ("a.ttl", ":a :r [ a :T ; :r _:b ] .", [("[0]", "x:r", "_:b"), ("x:a", "x:r", "[0]")]),
        ("a.ttl", ":A a owl:Class ; :r :b .", [("x:A", "x:r", "x:b")]),
        ("a.ttl", ":a owl:sameAs :b .", [("x:a", "http://www.w3.org/2002/07/owl#sameAs", "x:b")]),
    ],
)
def test_facts_and_their_labels(tmp_path, name, text, expected):
    assert sorted(read_rows(write_file(tmp_path, name, PREFIXES + text))) == sorted(expected)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 5),
            st.sampled_from(["rdfs:subClassOf"] * 3 + ["owl:equivalentClass"]),
            st.integers(0, 5),
        ),
        max_size=9,
    )
)
def test_inherited_types_are_the_transitive_closure_with_cycles(tmp_path_factory, axioms):
    text = "".join(f":C{child} {predicate} :C{parent} ." for child, predicate, parent in axioms)
    text += "".join(f":n{index} a :C{index} ." for index in range(6))
    graph = read_graph(write_file(tmp_path_factory.getbasetemp(), "c.ttl", PREFIXES + text + FACTS))
    edges = {(child, parent) for child, _, parent in axioms}
    edges |= {(b, a) for a, predicate, b in axioms if predicate == "owl:equivalentClass"}
    for index in range(6):
        expected = {index}
        for _ in range(6):
            expected |= {parent for child, parent in edges if child in expected}
        assert get_inherited_types(graph, f"x:n{index}") == {f"x:C{each}" for each in expected}


def test_additions_may_be_about_known_or_new_entities(tmp_path):
    text = f"{PREFIXES} :n1 a :Dog . :new a :Dog . :Dog a owl:Class . :r1 a owl:SymmetricProperty ."
    graph = read_additions(build_graph(train=ROWS), write_file(tmp_path, "more.ttl", text))
    assert graph.entities.get_labels(graph.types.of_entities.nonzero()[0]) == ["x:n1", "x:new"]
    assert graph.relations.get_labels(graph.symmetric_relations) == ["x:r1"]


def test_anonymous_nodes_of_an_addition_are_new_entities(tmp_path):
    graph = read_graph(write_file(tmp_path, "a.ttl", FACTS + "<x:n0> <x:r1> [], [] ."))
    extended = read_additions(graph, write_file(tmp_path, "b.ttl", "<x:n1> <x:r1> [] ."))
    assert extended.entities.labels[len(graph.entities) :].to_pylist() == ["[2]"]


def test_internal_xml_entities_are_expanded(tmp_path):
    doctype = '<!DOCTYPE rdf:RDF [<!ENTITY x "x:"><!ENTITY y "&x;y/">]>'
    path = write_file(tmp_path, "a.owl", XML.format(doctype, "&y;b"))
    assert read_rows(path) == [("x:a", "x:r", "x:y/b")]


NESTED_ENTITIES = '<!ENTITY e0 "x">' + "".join(
    f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(5)
)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.nt", FACTS + "<x:a> oops .\n", r"a\.nt, line 61"),
        ("a.nt", b"<x:a> <x:r> <x:\xe9> .\n", r"a\.nt, line 1.*UTF-8"),
        ("a.nt.gz", gzip.compress(FACTS.encode(), mtime=0)[:-20], "cannot be read"),
        ("a.ttl", "", "is empty"),
        ("a.ttl", PREFIXES + ONTOLOGY, "has no facts"),
        ("a.ttl", f"<x:a> <x:r> <x:{'b' * 5000}> .", "limit of 4,096 bytes"),
        ("a.rdf", XML.format("", "x:b").removesuffix("</rdf:RDF>"), "not complete"),
        ("a.owl", PREFIXES + FACTS, r"rename it to \.ttl"),
        ("a.owl", '<Ontology xmlns="http://www.w3.org/2002/07/owl#"/>', "is OWL/XML"),
        ("a.xml", '<graphml xmlns="x:"><graph><node/></graph></graphml>', "root 'x:graphml'"),
        ("a.rdf", XML.format(f"<!DOCTYPE a [{NESTED_ENTITIES}]>", "x:b"), "expands beyond"),
        ("a.jsonld", '{"x:r":' * 501 + "1" + "}" * 501, "beyond the limit of 500"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_file_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_graph(write_file(tmp_path, name, content))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text('\\"{}a', max_size=8), st.sampled_from([500, 501]), st.integers(50, 99))
def test_json_depth_ignores_strings_and_chunk_boundaries(key, depth, chunk_size):
    content = (f"{{{json.dumps(key)}:" * depth + "1" + "}" * depth).encode()
    validator = rdf_validators.JsonLdValidator("a.jsonld")
    with pytest.raises(InputError) if depth > 500 else contextlib.nullcontext():
        for start in range(0, len(content), chunk_size):
            validator.validate_chunk(content[start : start + chunk_size])


def test_nothing_is_downloaded(tmp_path):
    requested_paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/resource"
        document = json.dumps({"@context": url, "@id": "x:a"})
        with pytest.raises(InputError, match="remote @context is not downloaded"):
            read_graph(write_file(tmp_path, "a.jsonld", document))
        document = XML.format(f'<!DOCTYPE a [<!ENTITY e SYSTEM "{url}">]>', "x:b")
        with pytest.raises(InputError, match="external XML entity 'e' is not loaded"):
            read_graph(write_file(tmp_path, "a.rdf", document))
        for name, document in {
            "dtd.rdf": XML.format(f'<!DOCTYPE a SYSTEM "{url}">', "x:b"),
            "imports.ttl": f"{PREFIXES} :onto owl:imports <{url}> . :a :r :b .",
        }.items():
            assert read_rows(write_file(tmp_path, name, document)) == [("x:a", "x:r", "x:b")]
        server.shutdown()
    assert not requested_paths


@pytest.mark.parametrize(
    ("name", "start", "repeated"),
    [
        ("rows.nt.gz", "", "<x:a> <x:r> <x:b> .\n"),
        ("text.rdf.gz", XML.partition("<x:r")[0].format("") + "<x:r>", "a"),
        ("array.jsonld.gz", '{"x:r": [', '"a",'),
    ],
)
def test_gzip_that_expands_beyond_memory_is_refused(tmp_path, monkeypatch, name, start, repeated):
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 2**26)
    member = gzip.compress(repeated.encode() * (2**20 // len(repeated)))
    with pytest.raises(InputError, match="memory"):
        read_graph(write_file(tmp_path, name, gzip.compress(start.encode()) + member * 2000))


def test_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyoxigraph", None)
    with pytest.raises(InputError, match=r"pip install.*\[rdf\]"):
        read_graph(write_file(tmp_path, "train.nt", FACTS))


NODES = [":a", ":b", ":C", ":r", "_:x", "_:y", "<rel>", "owl:Class", "owl:Thing", "owl:Ontology"]
NODES += ["owl:SymmetricProperty", "owl:AnnotationProperty", "rdf:nil"]
PREDICATES = [":r", "a", "a", "rdfs:subClassOf", "rdfs:domain", "rdfs:range", "rdfs:label"]
PREDICATES += ["owl:equivalentClass", "owl:inverseOf", "owl:unionOf", "rdf:rest", "skos:definition"]
OBJECTS = [*NODES, '""', '" "', '"text"@de', "1", "[]", "(:a [])", "<<( :a :r :b )>>"]


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.lists(st.tuples(*map(st.sampled_from, (NODES, PREDICATES, OBJECTS))), max_size=15))
def test_any_statements_leave_the_other_facts_intact(tmp_path_factory, statements):
    text = PREFIXES + "".join(" ".join(statement) + " .\n" for statement in statements)
    path = write_file(tmp_path_factory.getbasetemp(), "fuzz.ttl", text + FACTS)
    graph = read_graph(path, held_out=0)
    head, relation, tail = graph.train.T
    entity_labels, relation_labels = graph.entities.get_labels, graph.relations.get_labels
    facts = zip(entity_labels(head), relation_labels(relation), entity_labels(tail), strict=True)
    assert set(facts) >= set(ROWS)
    assert not any(
        label.startswith(("_:", "[", "http")) for label in graph.types.vocabulary.labels.to_pylist()
    )


@settings(derandomize=True, max_examples=80, deadline=None)
@given(
    st.sampled_from(list(SYNTAXES)),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 40), st.binary(max_size=3)), max_size=3),
)
def test_corrupted_file_gives_a_graph_or_an_input_error(tmp_path_factory, suffix, edits):
    content = serialize_turtle(ONTOLOGY + FACTS, suffix)
    for fraction, deleted_count, inserted in edits:
        offset = int(fraction * len(content))
        content = content[:offset] + inserted + content[offset + deleted_count :]
    path = write_file(tmp_path_factory.getbasetemp(), f"fuzz{suffix}", content)
    try:
        assert len(read_graph(path).train)
    except InputError as error:
        assert edits and path.name in str(error)
