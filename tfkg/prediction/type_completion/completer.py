"""An entity's missing types and concepts, as a table."""

import functools

import numpy as np
import pyarrow as pa
from scipy import sparse

from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.graph.matrices import count_nonempty_rows, count_row_entries
from tfkg.graph.types import Types
from tfkg.prediction.edges import EdgeIndex
from tfkg.prediction.type_completion.label_model import LabelModel

MIN_LABELED_ENTITIES = 10


class TypeCompleter:
    """Learns types, and separately concepts, from the entities that have some.

    The first query fits the models, and later ones reuse them.

    Raises:
        InputError: Fewer than `MIN_LABELED_ENTITIES` entities have a type, and as few a concept.
    """

    def __init__(self, graph: Graph) -> None:
        labels = {"type": graph.types}
        if graph.concepts is not None:
            vocabulary, counts = graph.concepts.vocabulary, graph.concepts.counts
            no_parents = sparse.csr_array((len(vocabulary),) * 2, dtype=bool)
            labels["concept"] = Types(vocabulary, no_parents, counts > 0, no_parents[:0])
        sizes = {kind: count_nonempty_rows(types.of_entities) for kind, types in labels.items()}
        self._graph = graph
        self._labels = {k: labels[k] for k, size in sizes.items() if size >= MIN_LABELED_ENTITIES}
        if not self._labels:
            raise InputError(
                f"Type completion needs at least {MIN_LABELED_ENTITIES} entities with types, or "
                f"with concepts, to learn from. The graph has {sizes['type']} with types and "
                f"{sizes.get('concept', 0)} with concepts. Add a table entity_types or concepts."
            )

    def compute_probabilities(self, entities: np.ndarray) -> dict[str, sparse.csr_array]:
        """Returns `LabelModel.compute_probabilities` of `[n]` ids, for "type" and "concept"."""
        return {kind: model.compute_probabilities(entities) for kind, model in self._models.items()}

    def predict_types(self, entity: int, *, k: int = 10) -> pa.Table:
        """Returns `label`, `name`, `kind` and `probability` of the `k` likeliest missing labels.

        A parent comes before its children.
        """
        if k < 1:
            raise InputError(f"`k` must be positive. Received: {k}")
        tables = []
        for kind, row in self.compute_probabilities(np.array([entity])).items():
            types = self._labels[kind]
            order = np.argsort(self._depths[kind][row.indices], kind="stable")
            vocabulary = types.vocabulary.select_ids(row.indices[order])
            columns = {"label": vocabulary.labels, "name": vocabulary.names}
            columns |= {"kind": pa.repeat(kind, row.nnz), "probability": row.data[order]}
            tables.append(pa.table(columns))
        table = pa.concat_tables(tables).sort_by([("probability", "descending")])  # It is stable.
        return table.slice(0, min(k, len(table)))

    @functools.cached_property
    def _models(self) -> dict[str, LabelModel]:
        index = EdgeIndex(self._graph)
        return {kind: LabelModel(self._graph, index, types) for kind, types in self._labels.items()}

    @functools.cached_property
    def _depths(self) -> dict[str, np.ndarray]:
        return {
            kind: count_row_entries(types.compute_ancestor_closure())
            for kind, types in self._labels.items()
        }
