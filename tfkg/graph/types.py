"""The type hierarchy, and the types of entities and of relations' slots."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tfkg.graph.vocabulary import Vocabulary


@dataclass(frozen=True)
class Types:
    """The types of a graph, as boolean matrices. A graph without types has zero columns.

    Attributes:
        vocabulary: Every type, ancestors included.
        parents: `[type_count, type_count]`, a type's direct parents. It has no cycle.
        of_entities: `[entity_count, type_count]`, an entity's stated types, without ancestors.
        of_slots: `[2 * relation_count, type_count]`, a slot's required types, given or inferred.
    """

    vocabulary: Vocabulary
    parents: sparse.csr_array
    of_entities: sparse.csr_array
    of_slots: sparse.csr_array

    def __len__(self) -> int:
        return len(self.vocabulary)

    def compute_ancestor_closure(self) -> sparse.csr_array:
        """Returns boolean `[type_count, type_count]`: each type and all its ancestors."""
        reached = frontier = sparse.eye_array(len(self), dtype=np.bool_, format="csr")
        while frontier.nnz:
            frontier = (frontier @ self.parents) > reached
            reached = reached + frontier
        return reached

    def compute_inherited_types(self) -> sparse.csr_array:
        """Returns boolean `[entity_count, type_count]`: the stated types and their ancestors."""
        return self.of_entities @ self.compute_ancestor_closure()
