"""Builds Keras objects from a recipe."""

from dataclasses import fields
from typing import Any

import keras
from keras.optimizers import schedules

from tfkg import training
from tfkg.config import Recipe
from tfkg.config.groups import BatchConfig, LossConfig, ModelConfig, OptimizerConfig
from tfkg.graph import Graph
from tfkg.models import KnowledgeGraphModel
from tfkg.models.stand_ins import StandIns
from tfkg.models.vectors import VectorModel


def build_model(graph: Graph, recipe: Recipe, **extra_arguments: Any) -> VectorModel:
    """Returns the recipe's model, untrained. For an ensemble, build each of its `parts`."""
    spec = recipe.model_spec
    arguments = {name: getattr(recipe, name) for name in spec.constructor_options}
    if "type_levels" in arguments:
        arguments["levels"] = arguments.pop("type_levels") or None
    return spec.load_class()(graph, **arguments, **extra_arguments)


def build_training_model(
    model: VectorModel, graph: Graph, config: ModelConfig
) -> KnowledgeGraphModel:
    """Returns the model to fit: `model`, wrapped with feature embeddings if `stand_ins` is set."""
    return StandIns(model, graph, weight=config.stand_ins) if config.stand_ins else model


def finalize_model(training_model: KnowledgeGraphModel) -> KnowledgeGraphModel:
    """Inverts `build_training_model`, and removes the optimizer."""
    training_model.remove_optimizer()
    return training_model.settle() if isinstance(training_model, StandIns) else training_model


def compile_model(model: keras.Model, recipe: Recipe, steps_per_epoch: int) -> None:
    """Compiles `model` with the recipe's loss and optimizer, whose variables it builds."""
    optimizer = build_optimizer(recipe, steps_per_epoch)
    optimizer.build(model.trainable_variables)
    model.compile(optimizer=optimizer, loss=build_loss(recipe))


def get_batch_options(config: BatchConfig) -> dict[str, Any]:
    """Returns the keyword arguments of `Batches`."""
    return {option.name: getattr(config, option.name) for option in fields(BatchConfig)}


def build_loss(config: LossConfig) -> keras.losses.Loss:
    """Returns the loss that `config.loss` names."""
    if config.loss == "margin":
        return training.MarginLoss(margin=config.margin)
    if config.loss == "softmax":
        return training.SoftmaxLoss(scale=config.score_scale)
    return training.SelfAdversarialLoss(
        margin=config.margin, scale=config.score_scale, temperature=config.adversarial_temperature
    )


def build_learning_rate(config: OptimizerConfig, steps_per_epoch: int) -> Any:
    """Returns a Keras schedule, or a float if `config.schedule` is constant."""
    rate: Any = config.learning_rate
    if config.schedule == "linear":
        final_rate = min(rate, config.final_learning_rate)
        rate = schedules.PolynomialDecay(rate, config.epochs * steps_per_epoch, final_rate)
    elif config.schedule == "halving":
        period = config.halving_epochs * steps_per_epoch
        rate = schedules.ExponentialDecay(rate, period, 0.5, staircase=True)
    return rate


def build_optimizer(config: OptimizerConfig, steps_per_epoch: int) -> keras.optimizers.Optimizer:
    """Returns the optimizer, with a schedule that spans `config.epochs`."""
    rate = build_learning_rate(config, steps_per_epoch)
    if config.optimizer == "sgd":
        return training.RowSGD(rate)
    return training.RowAdagrad(rate, epsilon=config.adagrad_epsilon, memory=config.adagrad_memory)
