"""The run directory: files, format versions and checkpoints. TensorFlow is imported on demand."""
