"""Warm starts: copies weights between models, matching rows by label."""

from collections.abc import Collection

import numpy as np

from tfkg.errors import InputError
from tfkg.models.base import KnowledgeGraphModel
from tfkg.models.concatenation import Concatenation


def transfer_weights(
    source: KnowledgeGraphModel, target: KnowledgeGraphModel, *, skip: Collection[str] = ()
) -> None:
    """Copies each row of `source` to the row of `target` with the same table name and label.

    Args:
        source: The trained model.
        target: The model to modify. Its class and graph may differ. Its other rows are unchanged.
        skip: The names of tables not to copy.
    """
    if isinstance(source, Concatenation):
        parts = target.parts if isinstance(target, Concatenation) else [target]
        for part in parts:
            same_class = (each for each in source.parts if type(each) is type(part))
            transfer_weights(next(same_class, source.parts[0]), part, skip=skip)
        return
    tables = {variable.name: (variable, labels) for variable, labels in source.get_labeled_tables()}
    for variable, labels in target.get_labeled_tables():
        if variable.name not in tables or variable.name in skip:
            continue
        source_table, source_labels = tables[variable.name]
        if len(source_table.shape) != len(variable.shape):
            continue  # One model's relations are vectors, and the other's are matrices.
        if source_table.shape[1:] != variable.shape[1:]:
            raise InputError(
                f"The trained model has dim {source_table.shape[-1]}, "
                f"and the new one {variable.shape[-1]}."
            )
        rows = source_labels.get_ids(labels.labels)
        matched_rows = np.flatnonzero(rows >= 0)
        values = variable.numpy()
        values[matched_rows] = source_table.numpy()[rows[matched_rows]]
        variable.assign(values)
    target.refresh_caches()
