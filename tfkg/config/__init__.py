"""The model registry and the training configuration. Imports no TensorFlow."""

from tfkg.config.recipe import Recipe
from tfkg.config.registry import ModelSpec, get_model_spec, get_model_specs, register_model

__all__ = ["ModelSpec", "Recipe", "get_model_spec", "get_model_specs", "register_model"]
