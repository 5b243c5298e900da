"""Fold-in: trains the rows of untrained entities and relations while all others stay fixed."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.graph.slots import count_degrees
from tfkg.layers.algebra import Tensor
from tfkg.models import Concatenation, KnowledgeGraphModel
from tfkg.models.vectors import VectorModel
from tfkg.training.batches import Batches
from tfkg.training.optimizers import RowAdagrad, read_rows, write_rows
from tfkg.training.stale_rows import (
    StaleRows,
    build_extended_schema,
    find_stale_rows,
    resize_model,
)

# Even a few triples need this many steps to converge.
_MIN_STEPS = 30
_MIN_OLD_TRIPLES = 2000
# The further epochs if every triple links two stale entities, which then learn from each other.
_PROPAGATION_EPOCHS = 12
# A vector that is fitted against a sample of the old queries scores too high for the others. Under
# an inner product it is shortened by this fraction, which was tuned on validation ranks.
_SHRINKAGE = 0.1


def fold_in(
    model: KnowledgeGraphModel,
    graph: Graph,
    *,
    previous_graph: Graph | None = None,
    loss: keras.losses.Loss,
    learning_rate: float = 0.05,
    epsilon: float = 1e-3,
    epochs: int = 3,
    **batch_options: Any,
) -> KnowledgeGraphModel:
    """Returns `model` on the entities and relations of `graph`, with trained rows for new ones.

    An entity or relation that was folded in earlier is learned again from scratch if its facts
    have changed, so it keeps nothing of a retracted fact. The rows of the original training stay.

    Args:
        model: A trained model, which is not modified. It is returned itself if nothing changes.
        graph: The model's graph after an update.
        previous_graph: The same before the update. Without it, only new rows are trained.
        loss: The loss that the model was trained with.
        learning_rate, epsilon: The arguments of `RowAdagrad`.
        epochs: The minimum number of epochs.
        **batch_options: The arguments of `Batches`.
    """
    stale = find_stale_rows(model.schema, graph, previous_graph)
    if not any(mask.any() for mask in stale) and _has_same_vocabularies(model.schema, graph):
        return model

    def fold_in_part(part: KnowledgeGraphModel) -> KnowledgeGraphModel:
        rng = np.random.default_rng(batch_options.get("seed", 0))
        extended_part = resize_model(part, graph, stale, rng)
        is_stale = stale.match_triples(*graph.train.T)
        if is_stale.any():
            batches = _build_batches(graph, is_stale, stale, epochs, rng, batch_options)
            repeat_count = -(-_MIN_STEPS // batches.steps_per_epoch)
            schedule = keras.optimizers.schedules.PolynomialDecay(
                learning_rate, repeat_count * batches.steps_per_epoch, 0.0
            )
            has_triples = count_degrees(graph.train[is_stale], len(graph.entities)) > 0
            rows = stale._replace(entities=stale.entities & has_triples)
            extended_part.compile(optimizer=_MaskedAdagrad(schedule, epsilon, rows), loss=loss)
            _train_rows(extended_part, rows, batches, repeat_count)
            is_inner_product = getattr(part.comparison, "is_inner_product", False)
            if is_inner_product and isinstance(extended_part, VectorModel):
                fraction = 1 - _compute_both_stale_fraction(graph.train[is_stale], stale)
                table, ids = extended_part.entity_vectors.value, np.flatnonzero(rows.entities)
                write_rows(table, ids, (1 - _SHRINKAGE * fraction) * tf.gather(table, ids))
        return extended_part

    if isinstance(model, Concatenation):
        schema = build_extended_schema(model.schema, graph, stale)
        return type(model)(schema, parts=[fold_in_part(part) for part in model.parts])
    return fold_in_part(model)


def _has_same_vocabularies(schema: Graph, graph: Graph) -> bool:
    return all(
        old.labels == new.labels and old.names == new.names
        for old, new in (
            (schema.entities, graph.entities),
            (schema.relations, graph.relations),
            (schema.types.vocabulary, graph.types.vocabulary),
        )
    )


def _build_batches(
    graph: Graph,
    is_stale: np.ndarray,
    stale: StaleRows,
    epochs: int,
    rng: np.random.Generator,
    options: dict[str, Any],
) -> Batches:
    """Returns batches of `epochs` copies of the stale triples, each with a sample of the others.

    New entities are oversampled as negatives, to about their frequency in a full retraining.
    Otherwise they would rank too high for every query.
    """
    old_indices, stale_triples = np.flatnonzero(~is_stale), graph.train[is_stale]
    sample_size = min(len(old_indices), max(len(stale_triples), _MIN_OLD_TRIPLES))
    epochs += round(_PROPAGATION_EPOCHS * _compute_both_stale_fraction(stale_triples, stale))
    samples = [graph.train[rng.choice(old_indices, sample_size, False)] for _ in range(epochs)]
    batches = Batches(graph, triples=np.concatenate([stale_triples] * epochs + samples), **options)
    if stale.entities.any():
        factor = epochs * len(graph.train) / batches.examples
        batches.sampler.oversample_entities(int(stale.entities.argmax()), factor)
    return batches


def _compute_both_stale_fraction(triples: np.ndarray, stale: StaleRows) -> float:
    return float(np.mean(stale.entities[triples[:, ::2]].all(axis=1)))


def _train_rows(model: KnowledgeGraphModel, rows: StaleRows, batches: Batches, epochs: int) -> None:
    """Fits `rows` of a compiled model, and removes its optimizer."""
    frozen_weights, constrained_values = [], []
    for weight in model.trainable_weights:
        mask = rows.get_mask(weight.name)
        if mask is None or not mask.any():
            frozen_weights.append(weight)
        elif weight.constraint:  # A norm constraint can change a fixed row's last bit.
            constrained_values.append((weight, ~mask, weight.numpy()))
    for weight in frozen_weights:
        weight.trainable = False
    history = model.fit(batches, epochs=epochs, verbose=0)
    if not np.isfinite(history.history["loss"]).all():
        raise InputError("The loss of the fold-in turned NaN or infinite.")
    model.remove_optimizer()
    for weight in frozen_weights:
        weight.trainable = True
    for weight, is_fixed, values in constrained_values:
        weight.assign(_select_rows(is_fixed, values, weight.value))


def _select_rows(mask: Tensor, rows: Tensor, other_rows: Tensor) -> Tensor:
    return tf.where(mask[(..., *[None] * (len(rows.shape) - 1))], rows, other_rows)


class _MaskedAdagrad(RowAdagrad):
    """Updates only `rows`. Every trainable variable must be a table of entities or relations."""

    def __init__(self, learning_rate: Any, epsilon: float, rows: StaleRows) -> None:
        super().__init__(learning_rate, epsilon=epsilon)
        self._get_mask = rows.get_mask

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        # Inside a trace, a NumPy mask would become a constant, converted element by element.
        self._row_masks = [tf.Variable(self._get_mask(each.name)) for each in variables]

    def compute_update(self, gradient: Tensor, variable_index: int, rows: Tensor | None) -> Tensor:
        mask = read_rows(self._row_masks[variable_index], rows)
        return _select_rows(mask, super().compute_update(gradient, variable_index, rows), 0.0)
