"""Batches, negative samplers, losses and row-sparse optimizers for `model.fit`."""

from tfkg.training.batch_source import BatchSource
from tfkg.training.batches import Batches
from tfkg.training.losses import MarginLoss, SelfAdversarialLoss, SoftmaxLoss
from tfkg.training.optimizers import RowAdagrad, RowSGD

__all__ = [
    "BatchSource",
    "Batches",
    "MarginLoss",
    "RowAdagrad",
    "RowSGD",
    "SelfAdversarialLoss",
    "SoftmaxLoss",
]
