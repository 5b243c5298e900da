"""The interface of a negative sampling method."""

from dataclasses import dataclass

import numpy as np

from tfkg.graph import Graph
from tfkg.graph.index import AnswerIndex
from tfkg.graph.slots import TAIL
from tfkg.training.triple_batch import EntityNegatives, TripleBatch


@dataclass(frozen=True, kw_only=True)
class SamplingOptions:
    """The arguments of `Batches` that configure its sampler, which are documented there."""

    negatives: int = 64
    relation_negatives: int = 0
    fitting_relations: float = 0.0
    stc: float = 0
    filter_known: bool | None = None
    own_anchor: bool = False


class NegativeSampler:
    """Adds negatives to batches. A subclass implements `sample_negatives`.

    Args:
        graph: The graph. Only its training split and its types are read.
        triples: The `[count, 3]` training triples that the batches are made of.
        options: The numbers and kinds of negatives.

    Attributes:
        corrupts_both_sides: Whether every triple gets head and tail negatives. If False,
            `sample_sides` selects one side per triple.
    """

    corrupts_both_sides = True

    def __init__(self, graph: Graph, triples: np.ndarray, options: SamplingOptions) -> None:
        self.graph, self.options = graph, options
        self.entity_count, self.relation_count = len(graph.entities), len(graph.relations)
        self.relation_negative_count = options.relation_negatives if self.relation_count > 1 else 0
        self._self_loops = None
        if options.own_anchor:
            loops = graph.train[graph.train[:, 0] == graph.train[:, 2]]
            self._self_loops = AnswerIndex.for_entity_queries(
                loops, self.entity_count, self.relation_count
            )

    def sample_sides(self, rng: np.random.Generator, relations: np.ndarray) -> np.ndarray | int:
        """Returns the side of the answer, `HEAD` or `TAIL`, for triples of these `relations`."""
        return TAIL

    def sample_negatives(self, rng: np.random.Generator, batch: TripleBatch) -> TripleBatch:
        """Returns `batch`, an execution's stacked steps, with entity and relation negatives."""
        raise NotImplementedError

    def oversample_entities(self, first_id: int, factor: float) -> None:
        """Counts entities from `first_id` on as negatives as if `factor` times as many triples
        were trained on."""
        raise NotImplementedError

    def add_negatives(self, rng: np.random.Generator, batch: TripleBatch) -> TripleBatch:
        """Returns the result of `sample_negatives`, with self-negatives if they are enabled."""
        batch = self.sample_negatives(rng, batch)
        return batch._replace(
            answer_negatives=self._add_self_negatives(
                batch.answer_negatives, batch.anchors, batch.slots
            ),
            anchor_negatives=self._add_self_negatives(
                batch.anchor_negatives, batch.answers, batch.slots ^ 1
            ),
        )

    def _add_self_negatives(
        self, negatives: EntityNegatives | None, sources: np.ndarray, slots: np.ndarray
    ) -> EntityNegatives | None:
        if negatives is None or self._self_loops is None:
            return negatives
        is_known = self._self_loops.contains(sources, slots[..., None], sources)
        return negatives._replace(self_negative_mask=~is_known)
