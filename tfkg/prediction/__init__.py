"""Predictions in Python, by label or name. TensorFlow loads with the first query."""

from tfkg.prediction.predictor import Predictor
from tfkg.prediction.projector import write_projector

__all__ = ["Predictor", "write_projector"]
