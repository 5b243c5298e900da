"""Short trainings of ComplEx that share one compilation, which can take longer than a trial."""

import functools
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfkg.config import Recipe
from tfkg.graph import Graph
from tfkg.layers.algebra import Tensor
from tfkg.models import ComplEx
from tfkg.models.base import Representation
from tfkg.models.stand_ins import StandIns
from tfkg.runs import building
from tfkg.training import Batches
from tfkg.training.train_step import build_train_function
from tfkg.training.validation import ValidationMrr


class TrialTrainer:
    """Trains variants of a recipe from the same initial weights, and scores them on validation.

    Args:
        graph: The graph. Its test split is not read.
        recipe: A recipe of ComplEx. Its seed also selects the validation triples.
        triple_count: The maximum number of validation triples to rank.
    """

    def __init__(self, graph: Graph, recipe: Recipe, triple_count: int) -> None:
        options = {name: getattr(recipe, name) for name in recipe.model_spec.constructor_options}
        base_model = _VariableN3ComplEx(graph, **options)
        self._n3 = base_model.n3_variable
        self._model = model = building.build_training_model(base_model, graph, recipe)
        if isinstance(model, StandIns):
            model.keep_probabilities = tf.Variable(model.keep_probabilities, trainable=False)
        self._batches = batches = Batches(graph, **building.get_batch_options(recipe))

        self._learning_rate = _TimeScaledSchedule(
            building.build_learning_rate(recipe, batches.steps_per_epoch), recipe.epochs
        )
        optimizer = building.build_optimizer(recipe, batches.steps_per_epoch)
        optimizer.learning_rate = self._learning_rate
        model.compile(optimizer=optimizer, loss=building.build_loss(recipe))
        self._train = build_train_function(model, functools.partial(batches.compute_loss, model))
        variables = [*model.trainable_variables, *optimizer.variables]
        self._initial_values = [(variable, variable.numpy()) for variable in variables]
        triples = np.random.default_rng(recipe.seed).permutation(graph.valid)
        self._compute_mrr = ValidationMrr(model, graph, triples[:triple_count])

    def run_trial(self, recipe: Recipe) -> float:
        """Returns the filtered validation MRR after training, or 0 if training diverges.

        Args:
            recipe: Gives `n3`, `epochs` and, if it was positive at construction, `stand_ins`.
        """
        for variable, value in self._initial_values:
            variable.assign(value)
        self._n3.assign(recipe.n3)
        self._learning_rate.epochs.assign(recipe.epochs)
        if isinstance(model := self._model, StandIns):
            model.keep_probabilities.assign(model.compute_keep_probabilities(recipe.stand_ins))
        loss = sum(map(self._train, self._batches.prefetch_epochs(range(recipe.epochs))))
        return self._compute_mrr() if np.isfinite(loss) else 0.0


class _VariableN3ComplEx(ComplEx):
    def __init__(self, graph: Graph, *, n3: float, **kwargs: Any) -> None:
        super().__init__(graph, n3=1.0, **kwargs)
        self.n3_variable = tf.Variable(n3, dtype=tf.float32, trainable=False)

    def compute_regularization_loss(
        self, anchors: Representation, slots: Tensor, answers: Representation
    ) -> Tensor:
        return self.n3_variable * super().compute_regularization_loss(anchors, slots, answers)


class _TimeScaledSchedule(keras.optimizers.schedules.LearningRateSchedule):
    """Scales a learning rate that spans `base_epochs` to span the variable `epochs`."""

    def __init__(self, learning_rate: Any, base_epochs: int) -> None:
        self._learning_rate, self._base_epochs = learning_rate, base_epochs
        self.epochs = tf.Variable(base_epochs, dtype=tf.float32, trainable=False)

    def __call__(self, step: Tensor) -> Tensor:
        if not callable(self._learning_rate):
            return tf.constant(self._learning_rate, tf.float32)
        return self._learning_rate(
            keras.ops.cast(step, "float32") * self._base_epochs / self.epochs
        )
