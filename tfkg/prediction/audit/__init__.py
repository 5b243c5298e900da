"""Finds the most doubtful facts of a graph. It needs the graph, and no trained model."""

from tfkg.prediction.audit.table import audit_facts

__all__ = ["audit_facts"]
