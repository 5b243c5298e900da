"""The base of the models that keep one vector per entity."""

from typing import Any

import keras
import numpy as np
from keras import ops

from tfkg.graph import Graph
from tfkg.layers import UnitBall
from tfkg.layers.algebra import Tensor
from tfkg.models.base import KnowledgeGraphModel, Representation


class VectorModel(KnowledgeGraphModel):
    """A model with a table of entity vectors.

    Tables whose rows are entities or relations have names that start with `entity_` or
    `relation_`, which is how `tfkg.models.transfer` matches them by label.

    Args:
        graph: The graph whose labels and types the model keeps. Its triples are not kept.
        dim: The size of a vector.
        unit_ball: Whether to clip entity and relation vectors to length 1 after each update.
        initial_scale: The expected length of a new vector.
        seed: Seeds the initial weights.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        dim: int = 100,
        unit_ball: bool = False,
        initial_scale: float = 0.1,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(graph, **kwargs)
        if dim < 1:
            raise ValueError(f"`dim` must be positive. Received: {dim}")
        self.dim, self.unit_ball = dim, unit_ball
        self.initial_scale, self.seed = initial_scale, seed
        self.entity_vectors = self.add_vectors("entity_vectors", len(graph.entities))

    def lookup(self, entities: Tensor) -> Representation:
        return self.build_representation(ops.take(self.entity_vectors, entities, axis=0), entities)

    def build_representation(self, vectors: Tensor, entities: Tensor) -> Representation:
        """Returns the representations of `[...]` entities, given their `[..., dim]` vectors."""
        return vectors

    def add_vectors(self, name: str, *counts: int) -> keras.Variable:
        """Adds a table of seeded random vectors, under the model's norm constraint."""
        return self.add_weight(
            name=name,
            shape=(*counts, self.dim),
            initializer=UniformRows(self.initial_scale, seed=[self.seed, *name.encode()]),
            constraint=UnitBall() if self.unit_ball else None,
        )

    @property
    def options(self) -> dict[str, Any]:
        return {
            "dim": self.dim,
            "unit_ball": self.unit_ball,
            "initial_scale": self.initial_scale,
            "seed": self.seed,
        }


class UniformRows(keras.initializers.Initializer):
    """Uniform rows of an expected length. It scales in place, as a table may fill the memory."""

    def __init__(self, length: float, *, seed: list[int]) -> None:
        self.length, self.seed = length, seed

    def __call__(self, shape: tuple[int, ...], dtype: str | None = None) -> Tensor:
        rows = np.random.default_rng(self.seed).random(shape, np.float32)
        rows -= 0.5
        rows *= self.length * (12 / shape[-1]) ** 0.5
        return ops.convert_to_tensor(rows, dtype)
