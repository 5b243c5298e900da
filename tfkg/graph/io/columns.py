"""The columns of each table, and the rule that finds them in a header."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class TableSchema:
    """The columns of one table.

    Attributes:
        synonyms: For each column, its header names in groups of decreasing specificity, as in
            "entity > id node". Two matches in the same group make a header ambiguous.
        optional_count: The number of trailing columns that may be absent.
        nullable: The columns whose cells may be empty.
        allows_spaces: Whether a text file with no other delimiter is split at spaces.
        allows_aliases: Whether a row of a TSV file without a header may have extra cells.
    """

    synonyms: dict[str, str]
    optional_count: int = 0
    nullable: Collection[str] = ()
    allows_spaces: bool = False
    allows_aliases: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.synonyms)

    @property
    def widths(self) -> range:
        """The valid column counts."""
        return range(len(self.names) - self.optional_count, len(self.names) + 1)

    def __str__(self) -> str:
        return f"{' or '.join(map(str, self.widths))} columns ({', '.join(self.names)})"


# The head and tail names that belong together.
_END_PAIRS = (
    "head/tail subject/object > source/target source/destination src/dst src/dest src/tgt from/to "
    "h/t s/o subj/obj entity1/entity2 e1/e2 node1/node2 lhs/rhs > start/end"
)
_ENTITY = ":id > entity > nodeindex > id node instance item > subject > label name"
_TYPE = ":label > type types > category categories class kind labels"
_NAME = "name > text > label > title"
_DESCRIPTION = "description > text definition gloss summary abstract > comment desc"

TRIPLES = TableSchema(
    {
        "head": re.sub(r"/\w+", "", _END_PAIRS),
        "relation": "relation predicate > relationship rel pred property metaedge edgetype "
        "edgelabel linktype > type label edge link kind verb interaction r p",
        "tail": re.sub(r"\w+/", "", _END_PAIRS),
    },
    allows_spaces=True,
)
NODES = TableSchema(
    {"entity": _ENTITY, "type": _TYPE, "name": "name > label > title", "description": _DESCRIPTION},
    optional_count=3,
    nullable=("type", "name", "description"),
)


def _create_names_schema(label_synonyms: str) -> TableSchema:
    synonyms = {"label": f"{label_synonyms} > key > label", "text": f"{_NAME} > {_DESCRIPTION}"}
    return TableSchema(synonyms, nullable=("text",), allows_aliases=True)


_ENTITY_KEY = ":id > entity > nodeindex > id node item"
# The entities that an update deletes.
ENTITIES = TableSchema({"entity": f"{_ENTITY_KEY} > label name"})
TABLES = {
    "triples": TRIPLES,
    "train": TRIPLES,
    "valid": TRIPLES,
    "test": TRIPLES,
    "valid_negatives": TRIPLES,
    "test_negatives": TRIPLES,
    "symmetric_relations": TableSchema({"relation": "relation predicate > property id"}),
    "entity_types": TableSchema({"entity": _ENTITY, "type": _TYPE}, nullable=("type",)),
    "type_parents": TableSchema(
        {
            "subtype": "type subtype subclass child childtype childclass > class category > id",
            "parent": "parent parents parenttype parentclass supertype superclass subclassof",
        },
        nullable=("parent",),
    ),
    "relation_types": TableSchema(
        {
            "relation": f"{TRIPLES.synonyms['relation']} > id",
            "head type": "headtype subjecttype sourcetype headclass subjectclass sourceclass "
            "domain domaintype domainclass > head subject > source",
            "tail type": "tailtype objecttype targettype tailclass objectclass targetclass "
            "range rangetype rangeclass > tail object > target",
        },
        nullable=("head type", "tail type"),
    ),
    "concepts": TableSchema(
        {
            "concept": "concept hypernym > class category type",
            "instance": "instance hyponym > entity",
            "count": "count counts > frequency freq > weight relations",
        },
        optional_count=1,
    ),
    "entity_names": _create_names_schema(_ENTITY_KEY),
    "relation_names": _create_names_schema("relation predicate > id property"),
    "type_names": _create_names_schema("type class > id"),
    "descriptions": TableSchema(
        {"label": f"{_ENTITY_KEY} > key > label > name", "text": f"{_DESCRIPTION} > {_NAME}"},
        nullable=("text",),
    ),
    "entity_classes": TableSchema(
        {
            "entity": _ENTITY,
            "class": "class classes > label > category type",
            "split": "split > set subset",
        },
        optional_count=1,
    ),
}

# The head, relation and tail columns of each convention.
_CONVENTIONS = {
    "Neo4j import": (":start_id", ":type", ":end_id"),
    "Neo4j APOC": ("_start", "_type", "_end"),
    "KGX": ("subject", "predicate", "object"),
    "SSSOM": ("subject_id", "predicate_id", "object_id"),
    "Hetionet": ("source", "metaedge", "target"),
    "PrimeKG": ("x_index", "relation", "y_index"),
    "KGTK": ("node1", "label", "node2"),
}
_NEO4J_FIELD = re.compile(r".*?(:(?:ID|START_ID|END_ID|TYPE|LABEL|IGNORE))(?:\((.*)\))?(\{.*\})?")
_NEO4J_PROPERTY_TYPE = re.compile(r":(string|int|long|float|double|boolean)(\[\])?$")
# "Head Entity", "source_id" and "node_type" match the synonyms head, source and type.
_PREFIX = "(?P<prefix>entity|node|relation|type)??"
_SUFFIX = "(?:entity|node)?(?:(?P<id>id|uri|iri|curie|index)|(?P<name>name|label)|(?P<type>type))?"
_ATTRIBUTE = re.compile(
    r"(.+[\W_])?(id|index|weight|score|confidence|probability|count|rating|date|time|timestamp|"
    r"year)|sign"
)
_PLACEHOLDER = re.compile(r"(v|x|f|_c|col|column|field)[ _]?\d+")


class _Match(NamedTuple):
    """A header cell that matches a synonym. A lower `rank` is more specific."""

    rank: tuple[int, int]
    column_index: int
    synonym: str


def normalize_name(name: str) -> str:
    """Returns a header cell in lower case, or the field type of a Neo4j import header."""
    if field := _NEO4J_FIELD.fullmatch(name.strip()):
        return field[1].lower()
    return _NEO4J_PROPERTY_TYPE.sub("", name.strip().strip('"').casefold())


def get_id_space(name: str) -> str | None:
    """Returns "Person" for the Neo4j header cell ":START_ID(Person)"."""
    field = _NEO4J_FIELD.fullmatch(name.strip())
    return field[2] if field else None


def find_convention(header: Sequence[str]) -> str | None:
    """Returns the name of the convention that a header of triples follows, if any."""
    names = set(map(normalize_name, header))
    convention = next((name for name, used in _CONVENTIONS.items() if names >= set(used)), None)
    # Beside a relation column, `label` has another meaning.
    is_overruled = convention == "KGTK" and any(
        match.rank[0] < 2 for match in _find_matches(TRIPLES.synonyms["relation"], header)
    )
    return None if is_overruled else convention


def find_candidates(
    schema: TableSchema, header: Sequence[str], excluded_indices: Collection[int] = ()
) -> dict[str, list[int]]:
    """Finds the header cells that each column could be.

    Args:
        schema: The table's columns.
        header: The header cells.
        excluded_indices: The cells to ignore.

    Returns:
        The candidate indices of each column that has any. The header has one consistent reading if
        every required column has exactly one.
    """
    if schema is TRIPLES:
        return _find_triple_candidates(header, excluded_indices)
    candidates, used_indices = {}, set(excluded_indices)
    for name, synonyms in schema.synonyms.items():
        # In "entity_type" the last word decides, so it is a type and not an entity.
        matches = _find_matches(synonyms, header, used_indices, allows_prefix=True)
        if indices := _select_best(match for match in matches if match.rank[1] < 3):
            candidates[name] = indices
            used_indices.add(indices[0])
    return candidates


def is_column_name(cell: str) -> bool:
    """Returns whether `cell` is a word that headers of triples use, longer than "r" or "e1"."""
    is_synonym = any(_find_matches(synonyms, [cell]) for synonyms in TRIPLES.synonyms.values())
    # Words such as "birth_date" are also common relations, which is why a header needs two names.
    is_known = is_synonym or is_attribute_name(cell) or _NEO4J_FIELD.fullmatch(cell) is not None
    return is_known and (not is_abbreviation(cell.strip()) or len(cell) > 4)


def is_abbreviation(cell: str) -> bool:
    """Returns whether `cell`, like "r" or "e1", is as likely to be a label as a column name."""
    return len(cell) == 1 or cell[-1:].isdigit()


def is_attribute_name(cell: str) -> bool:
    """Returns whether `cell` names a row id, weight, date or similar attribute of an edge."""
    return bool(_ATTRIBUTE.fullmatch(normalize_name(cell)))


def is_placeholder_name(cell: str) -> bool:
    """Returns whether `cell` is a generated column name, such as R's "V1" or Spark's "_c0"."""
    return bool(_PLACEHOLDER.fullmatch(normalize_name(cell)))


def _find_triple_candidates(
    header: Sequence[str], excluded_indices: Collection[int]
) -> dict[str, list[int]]:
    if convention := find_convention(header):
        names = list(map(normalize_name, header))
        return {
            column: [index for index, name in enumerate(names) if name == expected_name]
            for column, expected_name in zip(TRIPLES.names, _CONVENTIONS[convention], strict=True)
        }
    heads, relations, tails = (
        _find_matches(synonyms, header, excluded_indices) for synonyms in TRIPLES.synonyms.values()
    )
    # "head_type" describes the head, and "edge_id" numbers the rows.
    heads, tails = ([match for match in end if match.rank[1] < 3] for end in (heads, tails))
    relations = [match for match in relations if not _is_row_id(match)]
    pairs = [
        (head, tail)
        for head in heads
        for tail in tails
        if f"{head.synonym}/{tail.synonym}" in _END_PAIRS.split()
    ]
    # In "source_id,target_id,source", the partner of `target_id` is the one with its suffix.
    pairs = [(head, tail) for head, tail in pairs if head.rank[1] == tail.rank[1]] or pairs
    if pairs:
        # A name without its partner, such as `source` beside `from` and `to`, is another column,
        # unless it is more specific than the pair.
        group = min(head.rank[0] for head, _ in pairs)
        paired = {match for pair in pairs for match in pair if match.rank[0] == group}
        heads, tails = (
            [match for match in end if match in paired or match.rank[0] < group]
            for end in (heads, tails)
        )
    relation_group = min((match.rank[0] for match in relations), default=0)
    best_relations = [match for match in relations if match.rank[0] == relation_group]
    if best_relations and all(match.rank[1] == 1 for match in best_relations):
        # Beside `type`, `relation_id` may number the rows.
        best_relations += [m for m in relations if m.synonym == "type" and m not in best_relations]
    candidates = zip(TRIPLES.names, (heads, best_relations, tails), strict=True)
    return {name: _drop_descriptive(matches) for name, matches in candidates if matches}


def _is_row_id(match: _Match) -> bool:
    return match.synonym in ("edge", "link", "interaction") and match.rank[1] == 1


def _drop_descriptive(matches: list[_Match]) -> list[int]:
    """Drops `x_id` and `x_name` beside `x`, and `x_name` after `x_id`."""

    def is_attribute_of(match: _Match, other: _Match) -> bool:
        if match.synonym != other.synonym or match.rank <= other.rank:
            return False
        is_name_after_id = match.rank[1] == 2 and match.column_index > other.column_index
        return other.rank[1] == 0 or is_name_after_id

    kept = (
        match for match in matches if not any(is_attribute_of(match, other) for other in matches)
    )
    return list(dict.fromkeys(match.column_index for match in sorted(kept)))


def _select_best(matches: Iterable[_Match]) -> list[int]:
    """Returns the indices of the best rank. "entity_name" comes after any synonym such as "id"."""
    ranked = sorted(matches, key=lambda match: (match.rank[1] == 2, match))
    return list(dict.fromkeys(m.column_index for m in ranked if m.rank == ranked[0].rank))


def _find_matches(
    synonyms: str,
    header: Sequence[str],
    excluded_indices: Collection[int] = (),
    *,
    allows_prefix: bool = False,
) -> list[_Match]:
    """Matches each cell once, ranking it by synonym group and by suffix: none, id, name, type."""
    groups = {
        synonym: group
        for group, words in reversed(list(enumerate(synonyms.split(">"))))
        for synonym in words.split()
    }
    alternatives = "|".join(sorted(groups, key=len, reverse=True))
    pattern = re.compile(f"{_PREFIX * allows_prefix}(?P<synonym>{alternatives}){_SUFFIX}")
    matches = []
    for index, cell in enumerate(header):
        word = re.sub(r"[^\w:]|_", "", normalize_name(cell))
        found = None if index in excluded_indices else pattern.fullmatch(word)
        if found and (len(found["synonym"]) > 1 or found["synonym"] == word):
            suffixes = [True, found["id"], found["name"], found["type"]]
            suffix_rank = max(rank for rank, suffix in enumerate(suffixes) if suffix)
            matches.append(_Match((groups[found["synonym"]], suffix_rank), index, found["synonym"]))
    return matches
