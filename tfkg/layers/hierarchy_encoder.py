"""The hierarchical type encoders of TKRL (Xie et al. 2016)."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from tfkg.layers import ancestry
from tfkg.layers.algebra import Tensor, check_choice, compute_pairwise_dots

_PAIRS_PER_TILE = 64
# Gathering one matrix costs about as much as this many in a product with all of them.
_GATHER_COST = 32
# Term by term, a sum compiles to one pass over its matrices, and along an axis to several.
_MAX_UNROLLED_TERMS = 4


@keras.saving.register_keras_serializable(package="tfkg")
class HierarchyEncoder(keras.layers.Layer):
    """Projects vectors by the matrices of their types.

    A type's matrix is built from those of its sub-types, the type itself first:

        recursive:  M_c = M_c(1) M_c(2) ... M_c(m)                                  (Eq. 5)
        weighted:   M_c = sum_i beta_i M_c(i),  beta_i : beta_i+1 = (1 - eta) : eta  (Eq. 6, 7)

    A set of types projects by `sum_c alpha_c M_c`, with the alphas scaled to add up to 1, and an
    empty set leaves a vector as it is. `call` takes one set for a chunk of vectors, such as a
    relation's slot (Eq. 4). `project_per_entity` takes one set per vector, an entity's own types
    (Eq. 3).

    Two departures from the paper. Eq. 4 averages over those of an entity's types that the slot
    allows, which is 0/0 for most negatives: here, as in the authors' code, a slot projects every
    entity alike. And a type may have several parents: `M_c(i)` is then the mean matrix at step i
    of a random walk up the hierarchy.

    Args:
        dim: The size of the vectors.
        parents: The ids of each type's parents.
        type_sets: The sets of type ids that inputs refer to by index.
        mode: `"weighted"` (WHE) or `"recursive"` (RHE).
        eta: The level decay of the weighted encoder, in (0, 0.5).
        levels: The number of sub-types, from the most specific. All by default; the authors'
            code has 2. Each level costs a matrix per set in every training step.
        alphas: One positive weight per type. Equal by default.
        matrix_scale: A sub-type's matrix is `I + matrix_scale * offset`, and offsets start at
            zero. Below 1, matrices learn more slowly than vectors, as adaptive optimizers need.

    Call arguments:
        vectors: `[..., n, dim]`.
        sets: `[...]` indices into `type_sets`. Leading axes broadcast.

    Example:
        >>> book, author = 0, 1
        >>> encoder = HierarchyEncoder(dim=8, parents=[[], [book]], type_sets=[[author], []])
        >>> tuple(encoder(np.ones((2, 5, 8)), np.array([0, 1])).shape)
        (2, 5, 8)
    """

    def __init__(
        self,
        *,
        dim: int,
        parents: Sequence[Sequence[int]],
        type_sets: Sequence[Sequence[int]],
        mode: str = "weighted",
        eta: float = 0.1,
        levels: int | None = None,
        alphas: Sequence[float] | None = None,
        matrix_scale: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not 0 < eta < 0.5:
            raise ValueError(f"`eta` must be in (0, 0.5). Received: {eta}")
        if levels is not None and levels < 1:
            raise ValueError(f"`levels` must be positive. Received: {levels}")
        self.dim, self.eta, self.levels, self.matrix_scale = dim, eta, levels, matrix_scale
        self.mode = check_choice("mode", mode, ("weighted", "recursive"))
        self._hierarchy = _Hierarchy(parents, type_sets, alphas, eta, levels)
        self.offsets = self.add_weight(
            name="offsets", shape=(max(1, len(self.sub_types)), dim, dim), initializer="zeros"
        )
        self.built = True

    @property
    def sub_types(self) -> list[int]:
        """The type of each row of `offsets`. A type that no set reaches has no matrix."""
        return self._hierarchy.sub_types

    def call(self, vectors: Tensor, sets: Tensor) -> Tensor:
        return self.build_projection(sets)(vectors)

    def build_projection(self, sets: Tensor) -> Callable[[Tensor], Tensor]:
        """Builds the sets' matrices once, and returns a function that applies them."""
        matrices = self.compute_matrices(sets)
        return lambda vectors: compute_pairwise_dots(vectors, matrices)

    def compute_matrices(self, sets: Tensor) -> Tensor:
        """Returns the `[..., dim, dim]` matrix of each set (Eq. 4)."""
        if self.mode == "weighted":
            # Linear throughout, so Eq. 4 and Eq. 6 fold into one weighted sum.
            return self._average_matrices(*_gather_rows(self._hierarchy.weighted_sets, sets))
        types, alphas = _gather_rows(self._hierarchy.sets, sets)
        return self._identity + _compute_weighted_sum(self._compute_type_offsets, types, alphas)

    def project_per_entity(self, vectors: Tensor, sets: Tensor) -> Tensor:
        """Projects `[..., dim]` vectors, each by its own one of the `[...]` sets (Eq. 3)."""
        flat = ops.reshape(vectors, (-1, self.dim))
        types, alphas = _gather_rows(self._hierarchy.sets, ops.reshape(sets, (-1,)))
        width = types.shape[-1]
        offsets = self._compute_type_offsets(
            np.arange(self._hierarchy.used_type_count, dtype=np.int32)
        )
        changes = _project_pairs(
            ops.repeat(flat, width, axis=0), ops.reshape(types, (-1,)), offsets
        )
        change = ops.sum(ops.reshape(changes, (-1, width, self.dim)) * alphas[..., None], axis=1)
        return vectors + ops.reshape(change, ops.shape(vectors))

    def _compute_type_offsets(self, types: Tensor) -> Tensor:
        """Returns each type's matrix minus the identity."""
        hierarchy = self._hierarchy
        factors = [hierarchy.weighted_types] if self.mode == "weighted" else hierarchy.levels
        matrices = (self._average_matrices(*_gather_rows(factor, types)) for factor in factors)
        return functools.reduce(ops.matmul, matrices) - self._identity

    def _average_matrices(self, rows: Tensor, weights: Tensor) -> Tensor:
        """Averages sub-types' matrices. The identity gets the remainder, `1 - sum(weights)`."""
        weights, count = self.matrix_scale * weights, self.offsets.shape[0]
        if count > _GATHER_COST * rows.shape[-1]:
            get_offsets = functools.partial(ops.take, self.offsets, axis=0)
            return self._identity + _compute_weighted_sum(get_offsets, rows, weights)
        dense_weights = ops.sum(ops.one_hot(rows, count) * weights[..., None], axis=-2)
        return self._identity + ops.tensordot(dense_weights, self.offsets, axes=1)

    @property
    def _identity(self) -> Tensor:
        return ops.eye(self.dim, dtype=self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            **self._hierarchy.config,
            "dim": self.dim,
            "mode": self.mode,
            "eta": self.eta,
            "levels": self.levels,
            "matrix_scale": self.matrix_scale,
        }


class _Hierarchy:
    """The padded (rows, weights) tables that the encoder looks up."""

    def __init__(
        self,
        parents: Sequence[Sequence[int]],
        type_sets: Sequence[Sequence[int]],
        alphas: Sequence[float] | None,
        eta: float,
        depth: int | None,
    ) -> None:
        self.config = {
            "parents": [[int(parent) for parent in each] for each in parents],
            "type_sets": [[int(member) for member in each] for each in type_sets],
            "alphas": None if alphas is None else [float(alpha) for alpha in alphas],
        }
        alpha = np.ones(len(parents)) if alphas is None else np.asarray(alphas, float)
        used = sorted({member for each in type_sets for member in each})
        if used and not 0 <= used[0] <= used[-1] < len(parents):
            raise ValueError(f"`type_sets` must hold ids below {len(parents)}. Received: {used}")
        levels = {member: ancestry.compute_levels(member, parents)[:depth] for member in used}
        betas = {member: ancestry.compute_level_weights(levels[member], eta) for member in used}
        sets = [
            dict(zip(each, alpha[list(each)] / alpha[list(each)].sum(), strict=True))
            for each in type_sets
        ]
        self.used_type_count = max(1, len(used))
        self.sub_types = sorted({key for each in levels.values() for part in each for key in part})
        rows = {sub_type: row for row, sub_type in enumerate(self.sub_types)}
        self.sets = ancestry.pad_mixtures(sets, {member: i for i, member in enumerate(used)})
        self.weighted_types = ancestry.pad_mixtures(list(betas.values()) or [{}], rows)
        self.weighted_sets = ancestry.pad_mixtures(
            [
                ancestry.sum_mixtures((betas[c], fraction) for c, fraction in each.items())
                for each in sets
            ],
            rows,
        )
        self.levels = [
            ancestry.pad_mixtures(
                [each[i] if i < len(each) else {} for each in levels.values()] or [{}], rows
            )
            for i in range(max([1, *map(len, levels.values())]))
        ]


def _gather_rows(table: tuple[np.ndarray, np.ndarray], ids: Tensor) -> tuple[Tensor, Tensor]:
    return ops.take(table[0], ids, axis=0), ops.take(table[1], ids, axis=0)


def _compute_weighted_sum(
    get_matrices: Callable[[Tensor], Tensor], ids: Tensor, weights: Tensor
) -> Tensor:
    def compute_term(ids: Tensor, weights: Tensor) -> Tensor:
        matrices = get_matrices(ids)
        return matrices * ops.cast(weights, matrices.dtype)[..., None, None]

    if not 1 < ids.shape[-1] <= _MAX_UNROLLED_TERMS:
        return ops.sum(compute_term(ids, weights), axis=-3)
    terms = zip(ops.unstack(ids, axis=-1), ops.unstack(weights, axis=-1), strict=True)
    return sum(compute_term(*each) for each in terms)


def _project_pairs(vectors: Tensor, types: Tensor, matrices: Tensor) -> Tensor:
    """Multiplies each vector by its type's matrix, gathering a matrix per tile, not per vector."""
    pair_count, (type_count, _, dim) = ops.shape(types)[0], matrices.shape
    tile_count = pair_count // _PAIRS_PER_TILE + type_count
    counts = ops.segment_sum(ops.ones_like(types), types, type_count)
    padding = -counts % _PAIRS_PER_TILE
    order = ops.argsort(types)
    shift = ops.take(ops.cumsum(padding) - padding, ops.take(types, order))
    positions = ops.segment_sum(ops.arange(pair_count) + shift, order, pair_count)
    tile_types = ops.maximum(ops.segment_max(types, positions // _PAIRS_PER_TILE, tile_count), 0)
    tiled = ops.segment_sum(vectors, positions, tile_count * _PAIRS_PER_TILE)
    projected = compute_pairwise_dots(
        ops.reshape(tiled, (-1, _PAIRS_PER_TILE, dim)), ops.take(matrices, tile_types, axis=0)
    )
    return ops.take(ops.reshape(projected, (-1, dim)), positions, axis=0)
