"""Training triples with their negatives, in chunks that share a relation."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from keras import ops

from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.graph.chunks import Chunks
from tfkg.layers.algebra import Tensor, check_choice
from tfkg.models import KnowledgeGraphModel
from tfkg.training.active_triples import ActiveTripleFilter
from tfkg.training.batch_negatives import BatchNegativeSampler, FullSoftmaxSampler
from tfkg.training.batch_source import BatchSource, Validator
from tfkg.training.chunk_negatives import (
    BernoulliNegativeSampler,
    SharedNegativeSampler,
    UniformNegativeSampler,
)
from tfkg.training.fit_checks import check_ranking_loss
from tfkg.training.losses import MarginLoss
from tfkg.training.negative_sampler import NegativeSampler, SamplingOptions
from tfkg.training.objective import compute_triple_losses
from tfkg.training.train_step import StepWrapper, build_loss_function
from tfkg.training.triple_batch import TripleBatch
from tfkg.training.validation import ValidationMrr, convert_validation_data

SAMPLERS: dict[str, type[NegativeSampler]] = {
    "shared": SharedNegativeSampler,
    "pooled": BatchNegativeSampler,
    "all": FullSoftmaxSampler,
    "unif": UniformNegativeSampler,
    "bern": BernoulliNegativeSampler,
}

_NOISE_PER_STEP = 1021


class Batches(BatchSource):
    """The input of `model.fit`: a graph's training split, shuffled and corrupted each epoch.

    Args:
        graph: The graph. Only its training split and its types are read.
        batch_size: The number of triples in a step, over all replicas.
        chunk_size: The number of triples that share a relation, and therefore a projection.
        negatives: The number of entity negatives per triple and side.
        sampling: The sampling method. `"shared"` corrupts both sides with negatives that a chunk
            shares. `"pooled"` is the sampled softmax: negatives that the step shares, in-batch
            negatives and the logQ correction. `"all"` is 1vsAll, the full softmax. With `"unif"`
            and `"bern"`, as in the papers, each triple has its own side and negatives.
        relation_negatives: The number of relation negatives. A chunk shares them or, with
            `"pooled"` and `"all"`, the step.
        relation_weight: The weight of their loss.
        fitting_relations: The fraction of them that are hard negatives from
            `HardRelationSampler`. Above 0, no relation negative forms a training triple.
        stc: The k of the soft type constraint. At 0, all entities are equally likely.
        filter_known: Whether to exclude all training triples from the negatives, or only the
            positive. By default, on for `"unif"` and `"bern"`. It is slow with `"shared"`.
        own_anchor: Whether to add the query's own entity as a self-negative, unless that is a
            known self-loop. It can raise Hits@1, but lowers accuracy on symmetric relations.
        seed: Seeds the order and the negatives.
        triples: A `[count, 3]` subset of the training split to train on. All of it by default.
        sampler: A `NegativeSampler` to use instead of the one that the other arguments configure.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        batch_size: int = 1200,
        chunk_size: int = 32,
        negatives: int = 64,
        sampling: str = "shared",
        relation_negatives: int = 0,
        relation_weight: float = 1.0,
        fitting_relations: float = 0.0,
        stc: float = 0,
        filter_known: bool | None = None,
        own_anchor: bool = False,
        seed: int = 0,
        triples: np.ndarray | None = None,
        sampler: NegativeSampler | None = None,
    ) -> None:
        self._triples = graph.train if triples is None else triples
        super().__init__(len(self._triples), batch_size)
        if not self.examples:
            raise InputError("The graph has no training triples.")
        if min(chunk_size, negatives) < 1:
            raise ValueError(
                "`chunk_size` and `negatives` must be positive. "
                f"Received: chunk_size={chunk_size}, negatives={negatives}"
            )
        options = SamplingOptions(
            negatives=negatives,
            relation_negatives=relation_negatives,
            fitting_relations=fitting_relations,
            stc=stc,
            filter_known=filter_known,
            own_anchor=own_anchor,
        )
        sampler_class = SAMPLERS[check_choice("sampling", sampling, list(SAMPLERS))]
        self.sampler = sampler or sampler_class(graph, self._triples, options)
        self.relation_weight, self.seed = relation_weight, seed
        self._graph, self._batch_size = graph, batch_size

        counts = np.bincount(self._triples[:, 1])
        self.chunk_size = min(chunk_size, batch_size, int(counts.max()))
        max_chunk_count = np.sum(-(-counts // self.chunk_size))
        if not self.sampler.corrupts_both_sides:
            # Splitting a relation's triples by side adds at most one chunk.
            max_chunk_count += np.sum(counts > 1)
        self.chunks_per_step = -(-int(max_chunk_count) // self.steps_per_epoch)

    def compute_loss(self, model: KnowledgeGraphModel, batch: TripleBatch) -> Tensor:
        def sum_losses(view: KnowledgeGraphModel) -> Tensor:
            return ops.sum(compute_triple_losses(view, batch, self.relation_weight))

        if not model.encodes_per_step:
            return sum_losses(model)
        terms = model.build_loss_terms(batch.collect_entities())
        return sum(weight * sum_losses(view) for weight, view in terms)

    def check_model(self, model: KnowledgeGraphModel) -> None:
        super().check_model(model)
        check_ranking_loss(model.loss)

    def build_validator(self, model: KnowledgeGraphModel, validation_data: Any) -> Validator:
        """Gives the `loss`, on the same negatives each time, and the filtered `mrr` of triples."""
        triples = convert_validation_data(validation_data, self._graph)
        batches = Batches(
            self._graph,
            triples=triples,
            sampler=self.sampler,
            batch_size=self._batch_size,
            chunk_size=self.chunk_size,
            relation_weight=self.relation_weight,
            seed=self.seed,
        )
        compute_loss = build_loss_function(model, functools.partial(batches.compute_loss, model))
        compute_mrr = ValidationMrr(model, self._graph, triples)

        def validate() -> dict[str, float]:
            executions = (batch._replace(noise=None) for batch in batches.generate_epoch(0))
            return {"loss": sum(map(compute_loss, executions)) / len(triples), "mrr": compute_mrr()}

        return validate

    def get_step_wrapper(self, model: KnowledgeGraphModel) -> StepWrapper | None:
        if self.sampler.corrupts_both_sides or not isinstance(model.loss, MarginLoss):
            return None
        if model.encodes_per_step:  # The filter would run the encoder twice.
            return None
        return ActiveTripleFilter(
            lambda batch: compute_triple_losses(model, batch, self.relation_weight),
            # A projection's cost does not depend on the width, and wider chunks overflow less.
            width_fraction=1 / 4 if model.projects else 1 / 8,
        )

    def generate_epoch(self, epoch: int) -> Iterator[TripleBatch]:
        rng = np.random.default_rng([self.seed, epoch])
        noise_rng = np.random.default_rng([self.seed, epoch, 2])
        triples = self._triples.take(rng.permutation(self.examples), axis=0)
        relations, flat_ids = triples[:, 1], triples.reshape(-1)
        chunks = Chunks(2 * relations + self.sampler.sample_sides(rng, relations), self.chunk_size)
        for chunk_indices in self.shuffle_chunk_indices(rng, self.chunks_per_step):
            slots, rows, mask = chunks.take(chunk_indices)
            # The answer's column is 2 for a tail query and 0 for a head query.
            answer_column = 2 * (slots[..., None] % 2)
            batch = TripleBatch(
                slots=slots,
                anchors=flat_ids[3 * rows + 2 - answer_column],
                answers=flat_ids[3 * rows + answer_column],
                mask=mask,
                noise=noise_rng.random((len(slots), _NOISE_PER_STEP), np.float32),
            )
            yield self.sampler.add_negatives(rng, batch)
