"""Knowledge graph completion with entity types and concepts, on TensorFlow and Keras 3."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfkg.runs.trained_predictor import train_predictor

__all__ = ["train_predictor"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Every import of a submodule runs this file, so it must not import the pipeline.
    if name != "train_predictor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tfkg.runs.trained_predictor import train_predictor

    return train_predictor


def __dir__() -> list[str]:
    return [*globals(), *__all__]
