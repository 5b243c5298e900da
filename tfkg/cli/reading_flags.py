"""The flags that override how tables are read."""

from typing import Any

from absl import flags

from tfkg.errors import InputError

COLUMNS = flags.DEFINE_string(
    "columns",
    None,
    "The HEAD,RELATION,TAIL columns of the triples, as header names or numbers from 1. An optional "
    "fourth marks false triples.",
)
TABLE_COLUMNS = flags.DEFINE_multi_string(
    "table_columns", [], "The columns of one other table, as in entity_types=id,kind. Repeatable."
)
EDGE_RELATION = flags.DEFINE_string(
    "edge_relation", None, "The relation of all triples in a table that has no relation column."
)
QUOTING = flags.DEFINE_enum(
    "quoting",
    None,
    ["csv", "none"],
    "Whether quotation marks enclose cells (csv) or are part of labels (none). Default: detected.",
)
ENCODING = flags.DEFINE_string(
    "encoding", None, "The encoding of text files. Default: UTF-8, UTF-16 or Windows-1252."
)
HEADER = flags.DEFINE_bool(
    "header", None, "Whether the first row of the triples is a header. Default: detected."
)

_SCALAR_FLAGS = EDGE_RELATION, QUOTING, ENCODING, HEADER


def get_reading_options() -> dict[str, Any]:
    """Returns the flags that are set, as keyword arguments of `read_graph`."""
    columns = _parse_table_columns() | ({"triples": COLUMNS.value} if COLUMNS.value else {})
    options = {"columns": columns or None, **{flag.name: flag.value for flag in _SCALAR_FLAGS}}
    return {name: value for name, value in options.items() if value not in (None, "")}


def get_flag_values() -> dict[str, str]:
    """Returns the flags that are set, with the values to write to a flagfile."""
    table_columns = ";".join(map("=".join, _parse_table_columns().items()))
    values = {flag.name: flag.value for flag in (COLUMNS, *_SCALAR_FLAGS)}
    values[TABLE_COLUMNS.name] = table_columns
    return {name: str(value) for name, value in values.items() if value not in (None, "")}


def check_unused(*, has_side_table: bool = False) -> None:
    """Raises `InputError` for a flag that is set although no file of triples is read."""
    side_flags = (TABLE_COLUMNS, QUOTING, ENCODING) if has_side_table else ()
    for name in get_flag_values():
        if all(name != flag.name for flag in side_flags):
            raise InputError(f"--{name} requires a --graph of your own tables.")


def _parse_table_columns() -> dict[str, str]:
    selections = {}
    for item in filter(None, ";".join(TABLE_COLUMNS.value).split(";")):
        table_name, separator, columns = item.partition("=")
        if not separator:
            raise InputError(
                f"--table_columns takes TABLE=COLUMNS, as in entity_types=id,kind. "
                f"Received: {item!r}."
            )
        selections[table_name.strip()] = columns
    return selections
