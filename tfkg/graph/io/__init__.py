"""Readers of tables and graph files."""
