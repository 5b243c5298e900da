"""The GPUs that TensorFlow uses, and the precision of their matrix products."""

import tensorflow as tf


def list_gpus() -> list[tf.config.PhysicalDevice]:
    """Returns the visible GPUs, without initializing TensorFlow's runtime."""
    return tf.config.get_visible_devices("GPU")


def get_gpu_memory_limits() -> list[int]:
    """Returns the bytes that TensorFlow may allocate on each GPU."""
    # TensorFlow 2's own API reports the memory in use, but not the limit.
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        devices = session.list_devices()
    return [device.memory_limit_bytes for device in devices if device.device_type == "GPU"]


def disable_tensor_float_32() -> None:
    """Makes matrix products on GPUs use full float32 precision, in the whole process.

    TensorFloat-32 rounds their inputs to 10 bits. A squared distance is expanded into products
    that nearly cancel, so a zero distance would be as large as 1e-3 of the squared lengths.
    """
    # The setting also reaches XLA's CPU compiler, which needs no change.
    if list_gpus():
        tf.config.experimental.enable_tensor_float_32_execution(False)
