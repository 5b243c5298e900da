"""Negatives that a whole step shares: the full softmax, and the sampled softmax."""

from dataclasses import replace

import numpy as np

from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.graph.index import SparseLookup
from tfkg.graph.slots import TAIL, count_answers, count_degrees
from tfkg.training.negative_sampler import NegativeSampler, SamplingOptions
from tfkg.training.triple_batch import EntityNegatives, RelationNegatives, TripleBatch


class BatchNegativeSampler(NegativeSampler):
    """Samples `options.negatives` entities per step, and adds in-batch negatives.

    The in-batch negatives are the other targets of a chunk. They need no further lookup, and they
    are hard because they occur in the same slot. Each logit gets the logQ correction
    `-log(expected_count)`, so the sampled softmax estimates the full partition function. With at
    least as many negatives as entities, each entity is used once and nothing is corrected.
    """

    def __init__(self, graph: Graph, triples: np.ndarray, options: SamplingOptions) -> None:
        super().__init__(graph, triples, options)
        for name in ("stc", "filter_known", "fitting_relations"):
            if value := getattr(options, name):
                raise InputError(
                    f'`{name}` requires `sampling` to be "shared", "unif" or "bern". '
                    f"Received: {name}={value}."
                )
        degrees = count_degrees(triples, self.entity_count)
        weights = degrees + degrees.mean()  # An equal mixture of unigram and uniform sampling.
        self._expected_counts = (weights * (options.negatives / weights.sum())).astype(np.float32)
        self._cumulative_counts = np.cumsum(self._expected_counts, dtype=float)[:-1]
        counts = count_answers(triples, self.relation_count, self.entity_count)
        frequencies = counts.multiply(1 / np.maximum(counts.sum(axis=1), 1)[:, None])
        self._answer_frequencies = SparseLookup(frequencies.tocsr().astype(np.float32))
        self._log_weights: np.ndarray | None = None

    def sample_negatives(self, rng: np.random.Generator, batch: TripleBatch) -> TripleBatch:
        step_count, count = len(batch.slots), self.options.negatives
        if self.relation_negative_count:
            relations = np.tile(np.arange(self.relation_count, dtype=np.int32), (step_count, 1))
            relations = rng.permuted(relations, axis=1)[:, : self.relation_negative_count]
            batch = batch._replace(
                relation_negatives=RelationNegatives(step_slots=2 * relations + TAIL)
            )
        if count >= self.entity_count:
            entities = np.tile(np.arange(self.entity_count, dtype=np.int32), (step_count, 1))
            negatives = EntityNegatives()
            if self._log_weights is not None:
                shape = (*batch.slots.shape, self.entity_count)
                negatives = EntityNegatives(log_q_correction=np.full(shape, self._log_weights))
            return batch._replace(
                step_entities=entities, answer_negatives=negatives, anchor_negatives=negatives
            )

        # Stratified sampling, one entity per interval of equal probability, lowers the variance.
        positions = np.arange(count) + rng.random((step_count, count))
        entities = np.searchsorted(self._cumulative_counts, positions).astype(np.int32)
        chunk_sizes = batch.mask.sum(axis=-1, keepdims=True, dtype=np.float32)

        def build_negatives(slots: np.ndarray, targets: np.ndarray) -> EntityNegatives:
            return EntityNegatives(
                log_q_correction=self._compute_correction(slots, entities[:, None], chunk_sizes),
                in_batch_log_q_correction=self._compute_correction(slots, targets, chunk_sizes),
            )

        return batch._replace(
            step_entities=entities,
            answer_negatives=build_negatives(batch.slots, batch.answers),
            anchor_negatives=build_negatives(batch.slots ^ 1, batch.anchors),
        )

    def oversample_entities(self, first_id: int, factor: float) -> None:
        self._log_weights = np.float32(np.log(factor)) * (np.arange(self.entity_count) >= first_id)

    def _compute_correction(
        self, slots: np.ndarray, ids: np.ndarray, chunk_sizes: np.ndarray
    ) -> np.ndarray:
        in_batch_counts = chunk_sizes * self._answer_frequencies(slots[..., None], ids)
        correction = -np.log(self._expected_counts[ids] + in_batch_counts)
        return correction if self._log_weights is None else correction + self._log_weights[ids]


class FullSoftmaxSampler(BatchNegativeSampler):
    """1vsAll: every entity is a negative, whatever `options.negatives` is."""

    def __init__(self, graph: Graph, triples: np.ndarray, options: SamplingOptions) -> None:
        super().__init__(graph, triples, replace(options, negatives=len(graph.entities)))
