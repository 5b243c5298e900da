"""Refuses the settings of `compile` and `fit` that training on a `BatchSource` cannot honor."""

import inspect
from typing import Any

import keras

from tfkg.errors import InputError
from tfkg.training import losses

_UNSUPPORTED_FIT_ARGUMENTS = {
    "y": "the batches hold the positives and their negatives",
    "batch_size": "it determines the sampling. Pass it to `Batches`",
    "shuffle": "chunks are shuffled in every epoch, by the `seed` of `Batches`",
    "class_weight": "triples have no classes",
    "sample_weight": "the losses weight all triples equally",
    "validation_split": "the graph has its own split. Pass `validation_data=graph.valid`",
    "validation_steps": "all of `validation_data` is ranked. Pass fewer triples",
    "validation_batch_size": "validation uses the `batch_size` of `Batches`",
}


def check_fit_arguments(arguments: dict[str, Any]) -> None:
    """Raises `InputError` unless these other arguments of Keras's `fit` have their defaults."""
    parameters = inspect.signature(keras.Model.fit).parameters
    for name, value in arguments.items():
        default = parameters[name].default
        if value is not default and not (isinstance(value, int | float) and value == default):
            reason = _UNSUPPORTED_FIT_ARGUMENTS.get(name, "tfkg does not implement it")
            raise InputError(f"`fit` on `Batches` does not take `{name}`: {reason}.")


def check_compiled_model(model: keras.Model) -> None:
    """Raises `InputError` if training would ignore part of the model's configuration."""
    if not model.compiled or model.optimizer is None:
        raise InputError("Call `compile(optimizer=..., loss=...)` before `fit`.")
    if model.compute_dtype != "float32":
        raise InputError(
            "Training requires `dtype` to be float32: distances are differences of large sums, "
            f"which half precision cannot resolve. Received: dtype={model.dtype_policy.name!r}"
        )
    # The public `get_compile_config` raises on a learning rate schedule without `get_config`.
    compile_arguments = model._compile_config.config
    for name in ("metrics", "weighted_metrics", "loss_weights"):
        if compile_arguments[name]:
            raise InputError(
                f"`fit` on `Batches` does not support `compile({name}=...)`: there are no targets "
                "to compare predictions with. `validation_data` gives `val_loss` and `val_mrr`."
            )
    for name in ("train_step", "compute_loss"):
        if getattr(type(model), name) is not getattr(keras.Model, name):
            raise InputError(
                f"`fit` on `Batches` does not call `{type(model).__name__}.{name}`. Override "
                "`compute_regularization_loss` of the model, or `compute_loss` of `Batches`."
            )


def check_ranking_loss(loss: Any) -> None:
    """Raises `InputError` unless `loss` is a summed loss of positive and negative scores."""
    if not isinstance(loss, keras.losses.Loss) or type(loss).__module__.startswith("keras."):
        raise InputError(
            "`fit` on `Batches` requires a loss of `tfkg.training`, such as `SoftmaxLoss()`, or a "
            "`keras.losses.Loss` subclass with `call(positive, negatives)`. Keras's own losses "
            f"compare predictions with targets. Received: loss={loss!r}"
        )
    if type(loss).__module__ == losses.__name__ and loss.reduction != "sum":
        raise InputError(
            'The `reduction` of the loss must be "sum", so that the learning rate applies per '
            f"triple. Received: reduction={loss.reduction!r}"
        )
