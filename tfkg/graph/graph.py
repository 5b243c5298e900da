"""A labeled graph in memory."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tfkg.graph import storage
from tfkg.graph.index import AnswerIndex
from tfkg.graph.matrices import count_nonempty_rows
from tfkg.graph.summary import format_summary
from tfkg.graph.types import Types
from tfkg.graph.vocabulary import Vocabulary

SPLITS = "train", "valid", "test"
NEGATIVE_SPLITS = "train_negatives", "valid_negatives", "test_negatives"

_SINCE_VERSION_2 = {storage.MIN_VERSION: 2}
_SINCE_VERSION_3 = {storage.MIN_VERSION: 3}
_create_empty_triples = partial(np.empty, (0, 3), np.int32)
_create_empty_ids = partial(np.empty, 0, np.int32)


@dataclass(frozen=True)
class Concepts:
    """Concepts linked to entities.

    Attributes:
        vocabulary: The concepts that have at least one entity.
        counts: float32 `[entity_count, concept_count]`, the co-occurrence counts.
    """

    vocabulary: Vocabulary
    counts: sparse.csr_array


@dataclass(frozen=True)
class Classes:
    """Targets for entity classification.

    Attributes:
        vocabulary: The classes.
        members: Boolean `[entity_count, class_count]`.
        train: Ids of the entities that the classifier is trained on.
        test: Ids of the entities that it is evaluated on.
    """

    vocabulary: Vocabulary
    members: sparse.csr_array
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Graph:
    """Triples as int32 `[n, 3]` arrays of (head, relation, tail) ids, with side information.

    `build_graph` and `read_graph` create one. Its splits are disjoint, and `train` is sorted.

    Attributes:
        descriptions: One text per entity, empty where it has none.
        notes: Counts of dropped or suspicious rows, by reason.
        train_negatives: The rows of the training table that are marked as false, and the
            retracted facts.
        symmetric_relations: Sorted int32 ids of the relations declared symmetric.
        columns: For each table, a description of the columns that were read.
        holdout: The `split_names`, `size` and `seed` of the splits that `build_graph` held out.
            Empty if all splits were given.
        new_entities, new_relations: The ids that were added since training, which are the last.
        new_triples: The triples that were added to `train` since training.
        retracted_triples: The triples of `train_negatives` that were facts at training.
        deleted_label_hashes: Sorted uint64 hashes of the labels of deleted entities.
    """

    entities: Vocabulary
    relations: Vocabulary
    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray
    valid_negatives: np.ndarray
    test_negatives: np.ndarray
    types: Types
    concepts: Concepts | None
    descriptions: pa.Array | None
    classes: Classes | None
    notes: dict[str, int]
    train_negatives: np.ndarray = field(
        default_factory=_create_empty_triples, metadata=_SINCE_VERSION_2
    )
    symmetric_relations: np.ndarray = field(
        default_factory=_create_empty_ids, metadata=_SINCE_VERSION_2
    )
    columns: dict[str, str] = field(default_factory=dict, metadata=_SINCE_VERSION_2)
    holdout: dict[str, Any] = field(default_factory=dict, metadata=_SINCE_VERSION_2)
    new_entities: np.ndarray = field(default_factory=_create_empty_ids, metadata=_SINCE_VERSION_3)
    new_relations: np.ndarray = field(default_factory=_create_empty_ids, metadata=_SINCE_VERSION_3)
    new_triples: np.ndarray = field(
        default_factory=_create_empty_triples, metadata=_SINCE_VERSION_3
    )
    retracted_triples: np.ndarray = field(
        default_factory=_create_empty_triples, metadata=_SINCE_VERSION_3
    )
    deleted_label_hashes: np.ndarray = field(
        default_factory=partial(np.empty, 0, np.uint64), metadata=_SINCE_VERSION_3
    )

    @property
    def trained_entity_count(self) -> int:
        """The number of entities before `new_entities`."""
        return len(self.entities) - len(self.new_entities)

    @property
    def trained_relation_count(self) -> int:
        """The number of relations before `new_relations`."""
        return len(self.relations) - len(self.new_relations)

    @property
    def triples(self) -> np.ndarray:
        """The triples of train, valid and test, concatenated."""
        return np.concatenate([self.train, self.valid, self.test])

    @property
    def known(self) -> np.ndarray:
        """All true triples: `triples`, and their reverses under symmetric relations."""
        return self.add_reversed_triples(self.triples)

    @property
    def negatives(self) -> np.ndarray:
        """The distinct false triples of all splits, and their reverses if those are implied."""
        triples = np.concatenate([getattr(self, name) for name in NEGATIVE_SPLITS])
        return self.add_reversed_triples(np.unique(triples, axis=0))

    def mark_trained(self) -> Graph:
        """Returns the graph with nothing recorded as newer than the training."""
        return replace(
            self,
            new_entities=_create_empty_ids(),
            new_relations=_create_empty_ids(),
            new_triples=_create_empty_triples(),
            retracted_triples=_create_empty_triples(),
        )

    def add_reversed_triples(self, triples: np.ndarray) -> np.ndarray:
        """Returns `[n, 3]` distinct triples, then those that symmetric relations imply."""
        if not len(self.symmetric_relations):
            return triples
        symmetric_triples = triples[np.isin(triples[:, 1], self.symmetric_relations)]
        index = AnswerIndex.for_relation_queries(
            symmetric_triples, len(self.entities), len(self.relations)
        )
        head, relation, tail = symmetric_triples.T
        is_absent = ~index.contains(tail, head, relation)
        return np.concatenate([triples, symmetric_triples[is_absent, ::-1]])

    def build_feature_matrix(self) -> sparse.csr_array:
        """Returns boolean `[entity_count, feature_count]`: inherited types, then concepts."""
        matrices = [
            self.types.compute_inherited_types(),
            *([self.concepts.counts > 0] if self.concepts else []),
        ]
        return sparse.hstack(matrices, format="csr")

    def build_schema(self) -> Graph:
        """Returns only the vocabularies and types, which a model stores."""
        splits: dict[str, Any] = {
            name: _create_empty_triples() for name in SPLITS + NEGATIVE_SPLITS
        }
        return Graph(
            self.entities,
            self.relations,
            **splits,
            types=self.types,
            concepts=None,
            descriptions=None,
            classes=None,
            notes={},
        )

    def save(self, file: storage.File) -> None:
        """Writes the graph to a binary file object, or atomically to a path."""
        storage.save_record(self, file)

    @classmethod
    def load(cls, file: storage.File) -> Graph:
        """Reads what `save` wrote. Raises `InputError` for a damaged or newer file."""
        return storage.load_record(cls, file)

    def fingerprint(self) -> str:
        """Returns a hex digest of the content, without the records of how it was built."""
        content = replace(self.mark_trained(), notes={}, columns={}, holdout={})
        return storage.compute_fingerprint(content)

    def statistics(self) -> dict[str, Any]:
        """Returns sizes, the coverage of side tables and diagnostics, as JSON values."""
        concepts, classes, entities = self.concepts, self.classes, self.entities
        texts = self.descriptions
        return {
            "entities": len(entities),
            "relations": len(self.relations),
            **{name: len(getattr(self, name)) for name in SPLITS + NEGATIVE_SPLITS},
            "symmetric_relations": len(self.symmetric_relations),
            "types": len(self.types),
            "typed_entities": count_nonempty_rows(self.types.of_entities),
            "typed_slots": count_nonempty_rows(self.types.of_slots),
            "concepts": len(concepts.vocabulary) if concepts else 0,
            "entities_with_concepts": count_nonempty_rows(concepts.counts) if concepts else 0,
            "named_entities": pc.not_equal(entities.names, entities.labels).true_count,
            "described_entities": 0 if texts is None else pc.not_equal(texts, "").true_count,
            "classes": len(classes.vocabulary) if classes else 0,
            "classified_entities": len(classes.train) + len(classes.test) if classes else 0,
            "columns": dict(self.columns),
            "notes": dict(self.notes),
        }

    def summary(self) -> str:
        """Returns the statistics as a few lines of text."""
        return format_summary(self.statistics())
