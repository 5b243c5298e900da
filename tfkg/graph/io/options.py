"""The options that override how tables are read."""

import codecs
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tfkg.errors import InputError
from tfkg.graph.io.columns import ENTITIES, NODES, TABLES, TRIPLES, TableSchema

# Header names or numbers from 1, as a sequence or as a comma-separated string.
type ColumnList = str | Sequence[str | int]
# The columns of the triples, or a mapping from table names to columns.
type ColumnSelection = ColumnList | Mapping[str, ColumnList] | None

# In a selection, stands for an optional column that the table lacks.
NO_COLUMN = "none"
MAIN_TABLES = ("triples", "train", "edges")


@dataclass(frozen=True)
class ReadOptions:
    """The reading arguments of `read_graph`, which documents them."""

    columns: ColumnSelection = None
    edge_relation: str | None = None
    quoting: str | None = None
    encoding: str | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        if self.quoting not in (None, "csv", "none"):
            raise InputError(f'`quoting` must be "csv" or "none". Received: {self.quoting!r}.')
        if self.edge_relation is not None and not self.edge_relation.strip():
            raise InputError("`edge_relation` must not be empty.")
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except LookupError, UnicodeError:
                raise InputError(
                    f"`encoding` must name a text encoding, such as utf-8 or cp1252. Received: "
                    f"{self.encoding!r}."
                ) from None
        table_names = [*TABLES, "nodes", "edges", "entities"]
        if unknown_names := sorted(self._get_selections().keys() - table_names):
            raise InputError(
                f"`columns` names the unknown table {unknown_names[0]!r}. The tables are "
                f"{', '.join(table_names)}."
            )

    def create_request(self, table_name: str, origin: str) -> TableRequest:
        """Returns the options that apply to one table, which is read from `origin`."""
        schema = (TABLES | {"nodes": NODES, "entities": ENTITIES})[table_name]
        selections = self._get_selections()
        own_names = MAIN_TABLES if table_name in MAIN_TABLES else (table_name,)
        names = (*own_names, *MAIN_TABLES) if schema is TRIPLES else own_names
        selection = next((selections[name] for name in names if name in selections), None)
        if isinstance(selection, str):
            selection = selection.split(",")
        return TableRequest(
            table_name,
            origin,
            schema,
            self,
            None if selection is None else [str(column).strip() for column in selection],
            has_own_selection=any(name in selections for name in own_names),
        )

    def _get_selections(self) -> Mapping[str, ColumnList]:
        if isinstance(self.columns, Mapping):
            return self.columns
        return {} if self.columns is None else {"triples": self.columns}


@dataclass(frozen=True)
class TableRequest:
    """One table to read.

    Attributes:
        table_name: A key of `columns.TABLES`, "nodes" or "entities".
        origin: The file or argument that holds it, for messages.
        schema: Its columns.
        options: The options of the whole call.
        selection: The columns that the user selected.
        has_own_selection: Whether `selection` is for this table, not inherited from the triples.
    """

    table_name: str
    origin: str
    schema: TableSchema
    options: ReadOptions
    selection: list[str] | None = None
    has_own_selection: bool = False

    @property
    def edge_relation(self) -> str | None:
        return self.options.edge_relation if self.schema is TRIPLES else None

    @property
    def min_width(self) -> int:
        """The fewest columns that the table can have."""
        return 2 if self.edge_relation else self.schema.widths[0]

    def format_selection(self, columns: Sequence[str], *, is_edge_list: bool = False) -> str:
        """Returns the flag, and the Python argument, that select `columns` for this table."""
        value = ",".join(columns)
        if self.table_name in MAIN_TABLES:
            flag, argument = f"--columns={shlex.quote(value)}", repr(value)
        else:
            flag = f"--table_columns={self.table_name}={shlex.quote(value)}"
            argument = repr({self.table_name: value})
        if is_edge_list:
            relation = self.edge_relation or "edge"
            flag += f" --edge_relation={shlex.quote(relation)}"
            argument += f", edge_relation={relation!r}"
        return f"{flag} (in Python, columns={argument})"
