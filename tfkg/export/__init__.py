"""Calibration and the SavedModel. Importing the package alone loads no TensorFlow."""
