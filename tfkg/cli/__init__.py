"""Flags and output formatting for the commands. Imports no TensorFlow."""
