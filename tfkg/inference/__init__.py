"""Scoring and top-k search by id. Importing the package alone loads no TensorFlow."""
