"""Separates an ontology's axioms from its facts, and resolves equivalent classes."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csgraph

from tfkg.graph.io import rdf_terms as terms
from tfkg.graph.io.rdf_parser import BLANK_NODE_PREFIXES
from tfkg.graph.matrices import build_boolean_matrix
from tfkg.graph.vocabulary import Vocabulary, to_string_array


def select_pairs(statements: pa.Table, predicate: str) -> pa.Table:
    """Returns the head and tail columns of the statements with `predicate`."""
    return statements.filter(pc.equal(statements["relation"], predicate)).select(["head", "tail"])


def match_values(strings: pa.ChunkedArray, values: Iterable[str]) -> np.ndarray:
    """Returns a boolean mask of the `strings` that are among `values`."""
    if not len(value_set := to_string_array(values)):
        return np.zeros(len(strings), bool)  # Avoids hashing `strings`.
    return np.asarray(pc.is_in(strings, value_set), bool)


def is_user_term(labels: pa.ChunkedArray) -> np.ndarray:
    """Returns a boolean mask of the labels that are neither blank nodes nor built-in terms."""
    return ~_match_prefixes(labels, BLANK_NODE_PREFIXES + terms.BUILT_IN_NAMESPACES)


def partition_statements(statements: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Returns the facts, and the other statements: axioms, their annotations, and texts."""
    predicates = pc.unique(statements["relation"])
    is_schema_predicate = (
        _match_prefixes(predicates, terms.BUILT_IN_NAMESPACES)
        & ~match_values(predicates, terms.FACT_PREDICATES)
        & ~_match_prefixes(predicates, [terms.MEMBERSHIP_PREDICATE_PREFIX])
    ) | match_values(predicates, terms.TEXT_PREDICATES)
    is_schema = match_values(statements["relation"], predicates.filter(is_schema_predicate))
    if not is_schema.any():
        return statements, statements[:0]
    schema, candidates = statements.filter(is_schema), statements.filter(~is_schema)
    is_annotation = _find_annotations(candidates, schema)
    return (
        candidates.filter(~is_annotation),
        pa.concat_tables([schema, candidates.filter(is_annotation)]),
    )


def _find_annotations(candidates: pa.Table, schema: pa.Table) -> np.ndarray:
    """Returns a mask of the `candidates` that are part of an axiom or describe the schema."""
    typed = select_pairs(schema, terms.TYPE)
    is_class = match_values(typed["tail"], terms.CLASS_DECLARATIONS)
    is_declaration = _match_prefixes(typed["tail"], terms.BUILT_IN_NAMESPACES)
    is_declaration &= ~match_values(typed["tail"], terms.INDIVIDUAL_CLASSES)
    # The arguments of these statements are classes, properties or statements, not individuals.
    axioms = schema.filter(
        ~match_values(
            schema["relation"],
            (terms.TYPE, *terms.TEXT_PREDICATES, *terms.INDIVIDUAL_AXIOM_PREDICATES),
        )
    )
    axiom_terms = [
        axioms["head"],
        axioms["tail"],
        typed["tail"],
        typed["head"].filter(is_declaration),
    ]
    axiom_nodes = _find_nested_blank_nodes(collect_labels(*axiom_terms), candidates)
    # Ontology headers, properties, datatypes and reified statements.
    schema_terms = collect_labels(typed["head"].filter(is_declaration & ~is_class), axiom_nodes)
    is_annotation = match_values(candidates["head"], schema_terms)
    is_annotation |= match_values(candidates["tail"], axiom_nodes)

    # A class may also be an individual (punning), so only its annotations are excluded.
    classes = typed["head"].filter(is_class)
    declared_annotations = typed["head"].filter(pc.equal(typed["tail"], terms.ANNOTATION_PROPERTY))
    annotation_predicates = [*declared_annotations.to_pylist(), terms.SEE_ALSO]
    return is_annotation | (
        match_values(candidates["head"], classes)
        & match_values(candidates["relation"], annotation_predicates)
    )


def _find_nested_blank_nodes(labels: pa.Array, statements: pa.Table) -> pa.Array:
    """Returns the blank nodes among `labels`, and those reachable from them through blank nodes."""
    roots = labels.filter(_match_prefixes(labels, BLANK_NODE_PREFIXES))
    if not len(roots):
        return roots
    edges = statements.filter(
        _match_prefixes(statements["head"], BLANK_NODE_PREFIXES)
        & _match_prefixes(statements["tail"], BLANK_NODE_PREFIXES)
    )
    nodes, (root_ids, heads, tails) = Vocabulary().encode(roots, edges["head"], edges["tail"])
    adjacency = build_boolean_matrix(heads, tails, (len(nodes), len(nodes)))
    distances = csgraph.dijkstra(adjacency, indices=root_ids, unweighted=True, min_only=True)
    return nodes.labels.filter(np.isfinite(distances))


class ClassHierarchy:
    """The subclass relation without its cycles, which state that classes are equivalent.

    Of equivalent classes, the first in sorted order is the representative, and the others become
    its parents. An instance of any of them is typed with the representative, and so inherits all.

    Args:
        edges: The columns head and tail: a class and a superclass.

    Attributes:
        parents: The columns head and tail, without a cycle.
        equivalent_count: The number of classes that are equivalent to another.
    """

    def __init__(self, edges: pa.Table) -> None:
        self._classes, (children, parents) = Vocabulary().encode(*edges.columns)
        adjacency = build_boolean_matrix(children, parents, (len(self._classes),) * 2)
        _, components = csgraph.connected_components(adjacency, connection="strong")
        _, first_members, sizes = np.unique(components, return_index=True, return_counts=True)
        self._representatives = first_members[components]
        self.equivalent_count = int(sizes[sizes > 1].sum())

        is_external = components[children] != components[parents]
        children, parents = children[is_external], self._representatives[parents[is_external]]
        members = np.flatnonzero(self._representatives != np.arange(len(components)))
        children = np.concatenate([children, self._representatives[members]])
        parents = np.concatenate([parents, members])
        labels = self._classes.labels
        self.parents = pa.table({"head": labels.take(children), "tail": labels.take(parents)})

    def replace_tails(self, pairs: pa.Table) -> pa.Table:
        """Returns `pairs` with each class of the tail column replaced by its representative."""
        if not self.equivalent_count:
            return pairs
        ids = self._classes.get_ids(pairs["tail"])
        representatives = self._classes.labels.take(self._representatives[ids])
        return pairs.set_column(1, "tail", pc.if_else(ids >= 0, representatives, pairs["tail"]))


def collect_labels(*columns: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Returns the distinct strings of `columns`."""
    return pc.unique(pa.chunked_array([to_string_array(pc.unique(column)) for column in columns]))


def _match_prefixes(strings: pa.Array | pa.ChunkedArray, prefixes: Iterable[str]) -> np.ndarray:
    return np.asarray(reduce(pc.or_, (pc.starts_with(strings, each) for each in prefixes)), bool)
