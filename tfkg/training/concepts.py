"""The training data of KEC's concept graph embedding (Eq. 1 to 3)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from keras import ops
from scipy import sparse

from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.graph.chunks import Chunks
from tfkg.graph.matrices import count_row_entries
from tfkg.layers.algebra import Tensor
from tfkg.models.skip_gram import SkipGram
from tfkg.training.batch_layout import PerChunk
from tfkg.training.batch_source import BatchSource

_CONTEXTS_PER_CHUNK, _NEGATIVES_PER_CHUNK, _CHUNKS_PER_STEP = 32, 16, 128
_NOISE_POWER = 0.75
_IMPUTATION_ROUNDS = 4


class ConceptBatch(NamedTuple):
    """Skip-gram pairs: in each chunk, every input with every context.

    Attributes:
        inputs, input_mask: `[chunks, m]` ids of an entity and its concepts. Padding is masked.
        contexts, context_mask: `[chunks, n]` entity ids. Padding is masked.
        negatives: `[chunks, k]` entity ids that the pairs of a chunk share.
    """

    inputs: PerChunk
    input_mask: PerChunk
    contexts: PerChunk
    context_mask: PerChunk
    negatives: PerChunk


class ConceptBatches(BatchSource):
    """Skip-gram pairs: an entity and each of its concepts predict the entity's contexts.

    An entity's contexts are the most frequent other entities of each of its concepts. A chunk
    holds one entity's inputs and some of its contexts, so all its pairs are one matrix product.
    The pairs of a chunk share their negatives, weighted to count as `negatives` for each pair.

    Args:
        graph: A graph with concepts. Equal counts are ordered by degree in the training split.
        contexts: The number of context entities per concept.
        concepts_per_entity: The number of an entity's most frequent concepts to use.
        negatives: The number of negatives per pair.
        seed: Seeds the order and the negatives.

    Attributes:
        embedded: An `[entities]` mask of the entities that have a context.
    """

    unit = "pairs"

    def __init__(
        self,
        graph: Graph,
        *,
        contexts: int = 10,
        concepts_per_entity: int = 15,
        negatives: int = 5,
        seed: int = 0,
    ) -> None:
        if graph.concepts is None:
            raise InputError("The graph has no concepts.")
        counts, entity_count = graph.concepts.counts, len(graph.entities)
        self.negatives, self.seed = negatives, seed
        degrees = np.bincount(graph.train[:, [0, 2]].ravel(), minlength=entity_count)
        sizes = count_row_entries(counts.T.tocsr())
        # A concept with a single entity gives no context.
        entity_concepts = _select_top_k(
            counts.multiply(sizes > 1).tocsr(), concepts_per_entity, tiebreaker=-sizes
        )
        pairs = (
            entity_concepts @ _select_top_k(counts.T.tocsr(), contexts, tiebreaker=degrees)
        ).tocoo()
        is_distinct = pairs.row != pairs.col
        self._targets, self._contexts = (
            pairs.row[is_distinct],
            pairs.col[is_distinct].astype(np.int32),
        )
        if not len(self._targets):
            raise InputError("No two entities share a concept, so there is nothing to embed.")
        self.embedded = np.bincount(self._targets, minlength=entity_count) > 0
        self._inputs = sparse.hstack(
            [sparse.eye_array(entity_count, dtype=bool), entity_concepts], format="csr"
        )
        self._input_counts = count_row_entries(self._inputs)
        noise = np.bincount(self._contexts, minlength=entity_count) ** _NOISE_POWER
        self._noise_cdf = np.cumsum(noise) / noise.sum()

        examples = int(self._input_counts[self._targets].sum())
        chunks = len(Chunks(self._targets, _CONTEXTS_PER_CHUNK))
        super().__init__(examples, -(-examples * _CHUNKS_PER_STEP // chunks))
        self._chunks_per_step = -(-chunks // self.steps_per_epoch)

    def generate_epoch(self, epoch: int) -> Iterator[ConceptBatch]:
        rng = np.random.default_rng([self.seed, epoch])
        order = rng.permutation(len(self._targets))
        chunks = Chunks(self._targets[order], _CONTEXTS_PER_CHUNK)
        positions = np.arange(self._input_counts.max())
        for chunk_indices in self.shuffle_chunk_indices(rng, self._chunks_per_step):
            targets, rows, mask = chunks.take(chunk_indices)
            last_index = self._input_counts[targets, None] - 1
            inputs = self._inputs.indices[
                self._inputs.indptr[targets, None] + positions.clip(0, last_index)
            ]
            noise = self._noise_cdf[:-1].searchsorted(
                rng.random((*targets.shape, _NEGATIVES_PER_CHUNK))
            )
            yield ConceptBatch(
                inputs=inputs.astype(np.int32),
                input_mask=positions <= last_index,
                contexts=self._contexts[order[rows]],
                context_mask=mask,
                negatives=noise.astype(np.int32),
            )

    def compute_loss(self, model: SkipGram, batch: ConceptBatch) -> Tensor:
        mask = ops.cast(batch.context_mask, "float32")
        negative_weight = ops.sum(mask, axis=-1, keepdims=True) * (
            self.negatives / _NEGATIVES_PER_CHUNK
        )
        weights = ops.concatenate(
            [mask, ops.repeat(negative_weight, _NEGATIVES_PER_CHUNK, axis=-1)], -1
        )
        signs = np.repeat(
            np.array([-1, 1], np.float32), [_CONTEXTS_PER_CHUNK, _NEGATIVES_PER_CHUNK]
        )
        logits = model(batch.inputs, ops.concatenate([batch.contexts, batch.negatives], -1))
        losses = ops.softplus(signs * logits) * weights[:, None]
        return ops.sum(ops.where(batch.input_mask[..., None], losses, 0.0))


def impute_from_neighbors(
    vectors: np.ndarray, known: np.ndarray, triples: np.ndarray
) -> np.ndarray:
    """Gives each entity that is not `known` the mean vector of its known neighbors in `triples`.

    Imputed entities count as known in the next round. An unreachable entity stays at zero.

    Args:
        vectors: `[entities, dim]` vectors, which are not modified.
        known: An `[entities]` mask of the vectors to keep.
        triples: `[count, 3]` ids.

    Returns:
        The `[entities, dim]` vectors.
    """
    vectors, known = np.where(known[:, None], vectors, np.float32(0)), known.copy()
    endpoints = triples[:, [0, 2]].ravel(), triples[:, [2, 0]].ravel()
    adjacency = sparse.csr_array(
        (np.ones(len(endpoints[0]), np.float32), endpoints), shape=(len(known),) * 2
    )
    for _ in range(_IMPUTATION_ROUNDS):
        neighbor_counts = adjacency @ known.astype(np.float32)
        reached = np.flatnonzero(~known & (neighbor_counts > 0))
        vectors[reached] = adjacency[reached] @ vectors / neighbor_counts[reached, None]
        known[reached] = True
    return vectors


def _select_top_k(counts: sparse.csr_array, k: int, *, tiebreaker: np.ndarray) -> sparse.csr_array:
    """Masks each row's `k` largest counts. Ties go to the column with the higher `tiebreaker`."""
    rows, columns = counts.nonzero()
    order = np.lexsort((-tiebreaker[columns], -counts.data[counts.data != 0], rows))
    kept = order[np.arange(len(rows)) - np.searchsorted(rows, rows) < k]
    return sparse.csr_array((np.ones(len(kept), bool), (rows[kept], columns[kept])), counts.shape)
