"""The flags of `tfkg.predict`: what to ask, and which options go with each kind of query."""

import enum
from typing import Any

from absl import flags

from tfkg.cli import reading_flags
from tfkg.errors import InputError

HEAD = flags.DEFINE_string("head", None, "The head entity.")
RELATION = flags.DEFINE_string("relation", None, "The relation.")
TAIL = flags.DEFINE_string("tail", None, "The tail entity. With the other two, scores the triple.")
QUERIES = flags.DEFINE_string(
    "queries", None, "Answers each row of this file of triples, which has ? in one column."
)
TRIPLES = flags.DEFINE_string("triples", None, "Scores each row of this file of triples.")
SIMILAR = flags.DEFINE_string("similar", None, "Lists the entities most similar to this one.")
MISSING = flags.DEFINE_string("missing", None, "Lists this relation's most probable missing facts.")
AUDIT = flags.DEFINE_bool(
    "audit", False, "Lists the most doubtful facts, of all relations or of --relation."
)
TYPES_OF = flags.DEFINE_string(
    "types_of", None, "Lists this entity's most probable missing types and concepts."
)
EMBEDDINGS = flags.DEFINE_string(
    "embeddings",
    None,
    "Writes the entities' vectors to this directory, for TensorBoard's projector.",
)

K = flags.DEFINE_integer(
    "k",
    None,
    "The most results of a query. Default: 10, or all of --candidates, or with --missing all that "
    "reach --min_probability.",
    lower_bound=1,
)
CANDIDATES = flags.DEFINE_string(
    "candidates", None, "Ranks only the entities in this file, which has one label or name a line."
)
TYPE = flags.DEFINE_string("type", None, "Lists only entities of this type or its descendants.")
MIN_PROBABILITY = flags.DEFINE_float(
    "min_probability", None, "Lists only results with at least this probability."
)
MAX_HEADS = flags.DEFINE_integer(
    "max_heads",
    None,
    "The most heads that --missing searches, the most promising first. Default: all, except on a "
    "large graph.",
    lower_bound=1,
)
KEEP_KNOWN = flags.DEFINE_bool("keep_known", False, "Also lists facts that the graph has.")
TYPED = flags.DEFINE_bool("typed", False, "Lists only entities that satisfy the relation's types.")
EXPLAIN = flags.DEFINE_bool(
    "explain", False, "Adds the evidence for each result: its paths, and each feature group's part."
)


class Mode(enum.Enum):
    """A kind of query. The value names its flags in a message."""

    ENTITIES = "--relation and one of --head and --tail"
    RELATIONS = "--head and --tail"
    TRIPLE = "a whole triple"
    QUERIES = "--queries"
    TRIPLES = "--triples"
    SIMILAR = "--similar"
    MISSING = "--missing"
    AUDIT = "--audit"
    TYPES_OF = "--types_of"
    EMBEDDINGS = "--embeddings"


_MODE_FLAGS: dict[Mode, flags.FlagHolder] = {
    Mode.QUERIES: QUERIES,
    Mode.TRIPLES: TRIPLES,
    Mode.SIMILAR: SIMILAR,
    Mode.MISSING: MISSING,
    Mode.AUDIT: AUDIT,
    Mode.TYPES_OF: TYPES_OF,
    Mode.EMBEDDINGS: EMBEDDINGS,
}
_LISTS = Mode.ENTITIES, Mode.QUERIES
# Each option's keyword argument of `Predictor`, and the modes that take it.
_OPTIONS: list[tuple[flags.FlagHolder, str, tuple[Mode, ...]]] = [
    (K, "k", tuple(Mode)),
    (KEEP_KNOWN, "keep_known", (*_LISTS, Mode.RELATIONS)),
    (TYPED, "typed", (*_LISTS, Mode.MISSING)),
    (CANDIDATES, "candidates", (*_LISTS, Mode.MISSING, Mode.SIMILAR)),
    (TYPE, "entity_type", (*_LISTS, Mode.MISSING, Mode.SIMILAR)),
    (MIN_PROBABILITY, "min_probability", (*_LISTS, Mode.RELATIONS, Mode.MISSING)),
    (MAX_HEADS, "max_heads", (Mode.MISSING,)),
    (EXPLAIN, "explain", (*_LISTS, Mode.TRIPLE, Mode.TRIPLES, Mode.MISSING, Mode.AUDIT)),
]


def get_mode() -> Mode:
    """Returns the kind of query that the flags ask for, or raises `InputError`."""
    part_count = sum(bool(flag.value) for flag in (HEAD, RELATION, TAIL))
    match part_count, [mode for mode, flag in _MODE_FLAGS.items() if flag.value]:
        case 3, []:
            return Mode.TRIPLE
        case 2, []:
            return Mode.ENTITIES if RELATION.value else Mode.RELATIONS
        case 0, [mode]:
            return mode
        case 1, [Mode.AUDIT] if RELATION.value:
            return Mode.AUDIT
    raise InputError(
        "Give two of --head, --relation and --tail, or else one of "
        f"{', '.join(mode.value for mode in _MODE_FLAGS)}."
    )


def get_value(mode: Mode) -> str:
    """Returns the value of the flag that selects `mode`."""
    return _MODE_FLAGS[mode].value


def get_arguments(mode: Mode) -> dict[str, Any]:
    """Returns the options that are set, as keyword arguments of `Predictor`.

    Raises:
        InputError: An option that is set does not apply to `mode`.
    """
    if mode not in (Mode.QUERIES, Mode.TRIPLES) and (names := reading_flags.get_flag_values()):
        raise InputError(f"--{next(iter(names))} goes with --queries or --triples.")
    arguments = {}
    for flag, keyword, modes in _OPTIONS:
        if flag.value is None or flag.value is False:
            continue
        if mode not in modes:
            choices = "; ".join(each.value for each in modes)
            raise InputError(f"--{flag.name} goes with {choices}. It was given with {mode.value}.")
        arguments[keyword] = flag.value
    return arguments
