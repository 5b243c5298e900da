"""RDF as a graph: facts become triples, and RDFS, OWL and SKOS terms fill the side tables."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tfkg.errors import InputError
from tfkg.graph.graph import Graph
from tfkg.graph.io import rdf_terms as terms
from tfkg.graph.io.columns import TRIPLES
from tfkg.graph.io.rdf_parser import RdfParser
from tfkg.graph.io.rdf_schema import (
    ClassHierarchy,
    collect_labels,
    is_user_term,
    match_values,
    partition_statements,
    select_pairs,
)
from tfkg.graph.io.tables import Table, create_table
from tfkg.graph.notes import Notes, increment_counter
from tfkg.graph.vocabulary import Vocabulary, to_string_array


class RdfReader:
    """Reads the RDF files of one graph, and collects their schema and texts.

    Args:
        notes: Receives the counts of skipped statements.
        extending: A graph that the files add to. Their statements may be about its labels.
    """

    def __init__(self, notes: Notes, extending: Graph | None = None) -> None:
        self._notes, self._extending = notes, extending
        self._parser = RdfParser(notes, extending.entities if extending else Vocabulary())
        self._facts: list[pa.Table] = []
        self._schema: list[pa.Table] = []
        self._factless_paths: list[Path] = []

    def read(self, path: Path) -> Table:
        """Returns a file's facts, and keeps its other statements for `build_side_tables`."""
        statements = self._parser.parse_file(path)
        if not len(statements):
            raise InputError(f"{path} is empty: it has no RDF statements between resources.")
        facts, schema = partition_statements(statements)
        self._facts.append(facts.select(TRIPLES.names))
        self._schema.append(schema)
        if not len(facts):
            self._factless_paths.append(path)
        return create_table(str(path), self._facts[-1], unit="triple")

    def build_side_tables(self) -> dict[str, pa.Table]:
        """Returns the non-empty side tables of all files read, by name."""
        extending = self._extending
        if self._factless_paths and not extending:
            raise InputError(
                f"{self._factless_paths[0]} has no facts to train on: its statements are all "
                "axioms, types or texts. Add the statements that link its individuals."
            )
        facts, schema = pa.concat_tables(self._facts), pa.concat_tables(self._schema)
        if not len(schema):
            return {}
        entities = collect_labels(facts["head"], facts["tail"])
        relations = collect_labels(facts["relation"])
        if extending:
            typed_entities = _select_class_pairs(schema, terms.TYPE)["head"]
            entities = collect_labels(entities, extending.entities.labels, typed_entities)
            relations = collect_labels(relations, extending.relations.labels)

        typed = _select_class_pairs(schema, terms.TYPE, entities)
        domains = _select_class_pairs(schema, terms.DOMAIN, relations)
        ranges = _select_class_pairs(schema, terms.RANGE, relations)
        subclasses, equivalents = (
            pairs.filter(is_user_term(pairs["head"]))
            for pairs in (
                _select_class_pairs(schema, terms.SUBCLASS_OF),
                _select_class_pairs(schema, terms.EQUIVALENT_CLASS),
            )
        )
        reversed_equivalents = equivalents.select([1, 0]).rename_columns(["head", "tail"])
        hierarchy = ClassHierarchy(
            pa.concat_tables([subclasses, equivalents, reversed_equivalents])
        )
        typed, domains, ranges = map(hierarchy.replace_tails, (typed, domains, ranges))
        types = collect_labels(
            typed["tail"], domains["tail"], ranges["tail"], *hierarchy.parents.columns
        )
        if extending:
            types = collect_labels(types, extending.types.vocabulary.labels)

        tables = {
            "entity_types": typed,
            "relation_types": pa.concat_tables(
                [_build_slot_rows(domains, empty_index=2), _build_slot_rows(ranges, empty_index=1)]
            ),
            "symmetric_relations": _select_symmetric_relations(schema, relations),
            "entity_names": _select_texts(schema, terms.NAME_PREDICATES, entities),
            "relation_names": _select_texts(schema, terms.NAME_PREDICATES, relations),
            "type_names": _select_texts(schema, terms.NAME_PREDICATES, types),
            "descriptions": _select_texts(schema, terms.DESCRIPTION_PREDICATES, entities),
        }
        used_count = len(subclasses) + len(equivalents)
        used_count += sum(len(rows) for name, rows in tables.items() if "_names" not in name)
        all_labels = collect_labels(entities, relations, types)
        used_count += len(_select_texts(schema, terms.NAME_PREDICATES, all_labels))
        reason = "RDF statements skipped, as they type or name nothing in the graph"
        increment_counter(self._notes, reason, len(schema) - used_count)
        increment_counter(self._notes, "equivalent RDF classes", hierarchy.equivalent_count)
        tables["type_parents"] = hierarchy.parents
        return {name: rows for name, rows in tables.items() if len(rows)}


def _select_class_pairs(
    schema: pa.Table, predicate: str, subjects: pa.Array | None = None
) -> pa.Table:
    """Returns the (subject, class) pairs of `predicate` whose class is named and not built in."""
    pairs = select_pairs(schema, predicate)
    pairs = pairs.filter(is_user_term(pairs["tail"]))
    return pairs if subjects is None else pairs.filter(match_values(pairs["head"], subjects))


def _select_symmetric_relations(schema: pa.Table, relations: pa.Array) -> pa.Table:
    typed, inverses = select_pairs(schema, terms.TYPE), select_pairs(schema, terms.INVERSE_OF)
    declared = typed.filter(pc.equal(typed["tail"], terms.SYMMETRIC_PROPERTY))
    self_inverses = inverses.filter(pc.equal(inverses["head"], inverses["tail"]))
    rows = pa.concat_tables([declared, self_inverses]).select(["head"])
    return rows.filter(match_values(rows["head"], relations))


def _select_texts(schema: pa.Table, predicates: Sequence[str], subjects: pa.Array) -> pa.Table:
    """Returns (subject, text) pairs, best first: English or untagged, then by `predicates`."""
    rows = pa.concat_tables(
        schema.filter(pc.equal(schema["relation"], predicate)) for predicate in predicates
    )
    if len(rows):  # Avoids hashing `subjects`.
        rows = rows.filter(match_values(rows["head"], subjects))
    return rows.sort_by("is_foreign").select(["head", "tail"])


def _build_slot_rows(pairs: pa.Table, empty_index: int) -> pa.Table:
    """Converts (relation, type) pairs into `relation_types` rows with one empty column."""
    columns = list(pairs.columns)
    columns.insert(empty_index, to_string_array([""] * len(pairs)))
    return pa.table(columns, names=["relation", "head type", "tail type"])
