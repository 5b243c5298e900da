"""Negatives that are sampled for each chunk or for each triple, and scored without correction."""

import numpy as np

from tfkg.graph import Graph
from tfkg.graph.index import AnswerIndex
from tfkg.training.corruption import (
    EntitySampler,
    HardRelationSampler,
    OversamplingEntitySampler,
    compute_head_probabilities,
    sample_other_slots,
)
from tfkg.training.negative_sampler import NegativeSampler, SamplingOptions
from tfkg.training.triple_batch import EntityNegatives, RelationNegatives, TripleBatch

# Multiplies the probability of an oversampled entity. Tuned on validation ranks after fold-in.
_OVERSAMPLING_FACTOR = 2


class SharedNegativeSampler(NegativeSampler):
    """Corrupts both sides with negatives that a chunk shares, so scoring is a matrix product."""

    # Filtering shared negatives takes a lookup for each pair of a triple and a negative.
    filters_by_default = False

    def __init__(self, graph: Graph, triples: np.ndarray, options: SamplingOptions) -> None:
        super().__init__(graph, triples, options)
        self._entity_sampler = EntitySampler(graph, stc=options.stc)
        self._hard_sampler = HardRelationSampler(graph) if options.fitting_relations else None
        filters = self.filters_by_default if options.filter_known is None else options.filter_known
        self._relation_filter = None
        if filters or options.fitting_relations:
            self._relation_filter = AnswerIndex.for_entity_queries(
                graph.train, self.entity_count, self.relation_count
            )
        self._entity_filter = self._relation_filter if filters else None

    def sample_negatives(self, rng: np.random.Generator, batch: TripleBatch) -> TripleBatch:
        batch = batch._replace(
            answer_negatives=self._sample_entities(rng, batch.anchors, batch.slots)
        )
        if self.corrupts_both_sides:
            batch = batch._replace(
                anchor_negatives=self._sample_entities(rng, batch.answers, batch.slots ^ 1)
            )
        if self.relation_negative_count:
            batch = batch._replace(relation_negatives=self._sample_relations(rng, batch))
        return batch

    def oversample_entities(self, first_id: int, factor: float) -> None:
        fraction = _OVERSAMPLING_FACTOR * ((1 - first_id / self.entity_count) * (factor - 1))
        self._entity_sampler = OversamplingEntitySampler(
            self.graph, stc=self.options.stc, first_id=first_id, fraction=fraction
        )

    def _sample_entities(
        self, rng: np.random.Generator, sources: np.ndarray, slots: np.ndarray
    ) -> EntityNegatives:
        slots = slots[..., None]
        ids = self._entity_sampler.sample_entities(rng, slots.repeat(self.options.negatives, -1))
        if self._entity_filter is None:
            return EntityNegatives(chunk_ids=ids)
        triples = sources[..., None], slots[..., None], ids[..., None, :]
        return EntityNegatives(chunk_ids=ids, mask=~self._entity_filter.contains(*triples))

    def _sample_relations(self, rng: np.random.Generator, batch: TripleBatch) -> RelationNegatives:
        count = self.relation_negative_count
        slots = sample_other_slots(rng, batch.slots, count, self.relation_count)
        if self._hard_sampler:
            hard_slots = self._hard_sampler.sample_slots(rng, batch, count)
            is_hard = rng.random(slots.shape) < self.options.fitting_relations
            slots = np.where(is_hard & (hard_slots != batch.slots[..., None]), hard_slots, slots)
        if self._relation_filter is None:
            return RelationNegatives(chunk_slots=slots)
        triples = batch.anchors[..., None], slots[..., None, :], batch.answers[..., None]
        return RelationNegatives(chunk_slots=slots, mask=~self._relation_filter.contains(*triples))


class UniformNegativeSampler(SharedNegativeSampler):
    """The papers' "unif": each triple has its own entity negatives, on a uniformly random side."""

    corrupts_both_sides = False
    filters_by_default = True

    def __init__(self, graph: Graph, triples: np.ndarray, options: SamplingOptions) -> None:
        super().__init__(graph, triples, options)
        self._head_probabilities = np.full(self.relation_count, 0.5)

    def sample_sides(self, rng: np.random.Generator, relations: np.ndarray) -> np.ndarray:
        return rng.random(len(relations)) >= self._head_probabilities[relations]

    def _sample_entities(
        self, rng: np.random.Generator, sources: np.ndarray, slots: np.ndarray
    ) -> EntityNegatives:
        shape = (*sources.shape, self.options.negatives)
        slots = np.broadcast_to(slots[..., None, None], shape)
        if self._entity_filter is None:
            return EntityNegatives(triple_ids=self._entity_sampler.sample_entities(rng, slots))
        ids, mask = self._entity_sampler.sample_filtered_entities(
            rng, np.broadcast_to(sources[..., None], shape), slots, self._entity_filter
        )
        return EntityNegatives(triple_ids=ids, mask=mask)


class BernoulliNegativeSampler(UniformNegativeSampler):
    """The papers' "bern": as "unif", but the side with fewer true answers is corrupted more."""

    def __init__(self, graph: Graph, triples: np.ndarray, options: SamplingOptions) -> None:
        super().__init__(graph, triples, options)
        self._head_probabilities = compute_head_probabilities(graph)
