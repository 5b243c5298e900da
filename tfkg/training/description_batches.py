"""The regression that initializes a text encoder from pretrained structure vectors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from keras import ops

from tfkg.graph import Graph
from tfkg.graph.slots import count_degrees
from tfkg.layers.algebra import Tensor
from tfkg.models.text import TextModel
from tfkg.training.batch_layout import PerChunk
from tfkg.training.batch_source import BatchSource

# An epoch ends by encoding every entity, so it makes several passes.
_PASSES_PER_EPOCH, _BATCH_SIZE = 5, 256


class DescriptionBatch(NamedTuple):
    """`[n]` entity ids, a random relation for each, and a mask that is False for padding."""

    entities: PerChunk
    relations: PerChunk
    mask: PerChunk


class DescriptionBatches(BatchSource):
    """Fits the encoding of each trained entity's description to its fixed structure vector.

    A step on triples encodes every entity for one update. This makes an update for every few
    hundred entities, so the encoder learns in a fraction of the time.
    """

    unit = "descriptions"

    def __init__(self, graph: Graph, *, seed: int = 0) -> None:
        degrees = count_degrees(graph.train, len(graph.entities))
        self._entities = np.flatnonzero(degrees).astype(np.int32)
        self._relation_count, self._seed = len(graph.relations), seed
        super().__init__(_PASSES_PER_EPOCH * len(self._entities), _BATCH_SIZE)

    def generate_epoch(self, epoch: int) -> Iterator[DescriptionBatch]:
        rng = np.random.default_rng([self._seed, epoch])
        for indices in self.shuffle_chunk_indices(rng, -(-self.examples // self.steps_per_epoch)):
            yield DescriptionBatch(
                entities=self._entities[indices % len(self._entities)],
                relations=rng.integers(self._relation_count, size=indices.shape, dtype=np.int32),
                mask=indices < self.examples,
            )

    def compute_loss(self, model: TextModel, batch: DescriptionBatch) -> Tensor:
        targets = ops.stop_gradient(ops.take(model.entity_vectors, batch.entities, axis=0))
        errors = model.embed_descriptions(batch.entities, batch.relations) - targets
        return ops.sum(ops.where(batch.mask[:, None], ops.square(errors), 0.0))
