"""Reads the relations that are declared symmetric."""

import numpy as np

from tfkg.graph.io.tables import Source, open_table
from tfkg.graph.notes import Notes
from tfkg.graph.side_tables import match_rows
from tfkg.graph.vocabulary import Vocabulary


def read_symmetric_relations(
    source: Source, relations: Vocabulary, earlier_ids: np.ndarray, notes: Notes
) -> np.ndarray:
    """Returns the sorted int32 union of `earlier_ids` and the relations of a one-column table."""
    if source is None:
        return earlier_ids
    table = open_table(source, "symmetric_relations")
    ids, _ = match_rows(table, "symmetric_relations", relations, "relation", notes)
    return np.union1d(earlier_ids, ids).astype(np.int32)
