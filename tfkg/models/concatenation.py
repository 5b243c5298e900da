"""KEC(Con.): the sum of several trained models."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np

from tfkg.graph import Graph
from tfkg.layers.algebra import Tensor
from tfkg.models.base import KnowledgeGraphModel, Projection, Representation


@keras.saving.register_keras_serializable(package="tfkg")
class Concatenation(KnowledgeGraphModel):
    """Scores a triple by the sum of its parts' scores, each on its own hyperplane.

    The KEC paper says only that it concatenates the vectors of KEC and of SSP. In squared L2 that
    is the sum of the two energies, so nothing is trained again.

    Args:
        graph: The graph that all parts were built on.
        parts: The models.
    """

    def __init__(
        self, graph: Graph, *, parts: Sequence[KnowledgeGraphModel], **kwargs: Any
    ) -> None:
        super().__init__(graph, **kwargs)
        if any(part.schema.fingerprint() != self.schema.fingerprint() for part in parts):
            raise ValueError("`parts` must all have been built on `graph`.")
        self.parts = list(parts)
        self.comparison = _ScoreSum([part.comparison for part in parts])
        self.reciprocal = any(part.reciprocal for part in parts)

    def call(self, triples: Tensor) -> Tensor:
        if any(part.overrides_call for part in self.parts):
            return sum(part(triples) for part in self.parts)
        return super().call(triples)

    def score(self, anchors: Representation, slots: Tensor, answers: Representation) -> Tensor:
        if not any(part.overrides_score for part in self.parts):
            return super().score(anchors, slots, answers)
        parts = zip(self.parts, anchors, answers, strict=True)
        return sum(part.score(anchor, slots, answer) for part, anchor, answer in parts)

    def lookup(self, entities: Tensor) -> Representation:
        return tuple(part.lookup(entities) for part in self.parts)

    def projection(self, slots: Tensor) -> Projection:
        projections = [part.projection(slots) for part in self.parts]
        return lambda rows: tuple(f(each) for f, each in zip(projections, rows, strict=True))

    def move(self, anchors: Representation, slots: Tensor) -> Representation:
        return tuple(part.move(each, slots) for part, each in zip(self.parts, anchors, strict=True))

    def score_relations(
        self, anchors: Representation, slots: Tensor, answers: Representation
    ) -> Tensor:
        if not isinstance(self.comparison, _ScoreSum):
            return super().score_relations(anchors, slots, answers)
        parts = zip(self.parts, anchors, answers, strict=True)
        return sum(part.score_relations(anchor, slots, answer) for part, anchor, answer in parts)

    def get_embedding(self, rows: Representation) -> Tensor:
        vectors = [part.get_embedding(each) for part, each in zip(self.parts, rows, strict=True)]
        return keras.ops.concatenate(vectors, axis=-1)

    @property
    def overrides_score(self) -> bool:
        return self._overrides_methods(Concatenation, "score", "encode_query") or any(
            part.overrides_score for part in self.parts
        )

    @property
    def overrides_call(self) -> bool:
        return self._overrides_methods(Concatenation, "call") or any(
            part.overrides_call for part in self.parts
        )

    @property
    def has_linear_projection(self) -> bool:
        return all(part.has_linear_projection for part in self.parts)

    @property
    def projection_of_slot(self) -> np.ndarray:
        projection_ids = np.stack([part.projection_of_slot for part in self.parts], axis=1)
        return np.unique(projection_ids, axis=0, return_inverse=True)[1].astype(np.int32)

    @property
    def options(self) -> dict[str, Any]:
        return {"parts": list(self.parts)}

    def get_config(self) -> dict[str, Any]:
        parts = [keras.saving.serialize_keras_object(part) for part in self.parts]
        return {**super().get_config(), "parts": parts}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        parts = [keras.saving.deserialize_keras_object(part) for part in config["parts"]]
        return super().from_config({**config, "parts": parts})


class _ScoreSum:
    """Sums the score functions of the parts."""

    def __init__(self, comparisons: Sequence[Any]) -> None:
        self._comparisons = comparisons
        self.is_elementwise = any(getattr(each, "is_elementwise", False) for each in comparisons)

    def paired(self, queries: Representation, candidates: Representation) -> Tensor:
        parts = zip(self._comparisons, queries, candidates, strict=True)
        return sum(comparison.paired(*rows) for comparison, *rows in parts)

    def block(self, queries: Representation, candidates: Representation) -> Tensor:
        parts = zip(self._comparisons, queries, candidates, strict=True)
        return sum(comparison.block(*rows) for comparison, *rows in parts)
