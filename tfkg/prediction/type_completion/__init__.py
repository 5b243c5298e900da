"""Predicts the missing types and concepts of an entity. It needs a graph, and no trained model."""

from tfkg.prediction.type_completion.completer import TypeCompleter

__all__ = ["TypeCompleter"]
