"""Distribution strategies for training."""

import functools
import logging
import os

import tensorflow as tf

from tfkg.errors import InputError
from tfkg.layers import devices
from tfkg.memory import has_nvidia_driver

logger = logging.getLogger(__name__)


def make_strategy(replicas: int = 1, *, multi_worker: bool = False) -> tf.distribute.Strategy:
    """Returns a strategy over `replicas` devices of this machine, or of each worker in TF_CONFIG.

    Without a GPU the CPU is split into logical devices, which TensorFlow allows only before its
    first operation. One replica needs no mirroring, and gets the default strategy. The devices
    are logged.
    """
    strategy = _create_strategy(replicas, multi_worker)
    _log_devices(len(strategy.extended.worker_devices) if multi_worker else replicas)
    return strategy


def _create_strategy(replicas: int, multi_worker: bool) -> tf.distribute.Strategy:
    if replicas == 1 and not multi_worker:
        return tf.distribute.get_strategy()
    device_type = "GPU" if devices.list_gpus() else "CPU"
    if multi_worker:
        if replicas > 1:
            raise InputError(
                f"`replicas` must be 1 with `multi_worker`, where each worker uses all its GPUs "
                f"or one CPU. Received: replicas={replicas}"
            )
        return tf.distribute.MultiWorkerMirroredStrategy()
    cpu = tf.config.list_physical_devices("CPU")[0]
    if (
        device_type == "CPU"
        and len(tf.config.get_logical_device_configuration(cpu) or ()) < replicas
    ):
        try:
            tf.config.set_logical_device_configuration(
                cpu, [tf.config.LogicalDeviceConfiguration()] * replicas
            )
        except RuntimeError as error:
            raise InputError(
                f"Call `make_strategy({replicas})` before any TensorFlow operation."
            ) from error
    names = [device.name for device in tf.config.list_logical_devices(device_type)]
    if len(names) < replicas:
        raise InputError(
            f"`replicas` must not exceed the {len(names)} available GPUs. Received: {replicas}"
        )
    return tf.distribute.MirroredStrategy(names[:replicas])


@functools.cache  # A run makes a strategy for its trials, its time budget and its training.
def _log_devices(replica_count: int) -> None:
    if gpus := devices.list_gpus():
        details = map(tf.config.experimental.get_device_details, gpus[:replica_count])
        names = ", ".join(each.get("device_name", "unknown model") for each in details)
        used_count = min(replica_count, len(gpus))
        logger.info(f"Training on {used_count} of {len(gpus)} visible GPUs: {names}.")
        return
    logger.info(f"Training on the CPU, with {os.process_cpu_count()} cores.")
    if has_nvidia_driver() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        logger.warning(
            "An NVIDIA driver is installed, but TensorFlow sees no GPU. Install tfkg's `cuda` "
            "extra, or set CUDA_VISIBLE_DEVICES=-1 to select the CPU."
        )
    if replica_count > 1:
        logger.warning(
            f"No GPU is visible, so the {replica_count} replicas are logical devices that share "
            "the CPU. That is slower than replicas=1."
        )


def check_replicas_equal(strategy: tf.distribute.Strategy, value: int) -> bool:
    """Returns whether every worker passed the same `value`. It is also a barrier."""
    if strategy.num_replicas_in_sync == 1:
        return True
    values = strategy.gather(strategy.run(tf.identity, (tf.constant([value], tf.int64),)), axis=0)
    return bool(tf.reduce_all(values == value))
