"""XLA compilation, as training and evaluation use it."""

import functools
import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

_CPU_FLAGS = {
    # Reusing buffers keeps a step in the cache, which gains more than running its ops in parallel.
    "--xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    # Speeds up L1 ranking on processors with 512-bit registers.
    "--xla_cpu_prefer_vector_width": "512",
}


def set_xla_flags() -> None:
    """Adds tfkg's CPU flags to `XLA_FLAGS`, except those that it already sets.

    TensorFlow has no per-function compiler options, and XLA reads the variable once, at its first
    compilation. `compile_function` calls this, so only a program that uses XLA earlier needs to.
    """
    # XLA aborts on an unknown flag, so they are set only for a release that is known to have them.
    if tf.__version__.startswith("2.22."):
        current = os.environ.get("XLA_FLAGS", "")
        missing = (f"{name}={value}" for name, value in _CPU_FLAGS.items() if name not in current)
        os.environ["XLA_FLAGS"] = " ".join([*missing, current]).strip()


def compile_function(function: Callable[..., Any], *, jit: bool = True) -> Callable[..., Any]:
    """Returns `function` as a `tf.function`, which XLA compiles per input shape if `jit` is set."""
    if jit:
        set_xla_flags()
    # TensorFlow counts traces by code object. Without the partial, it would count the functions of
    # several models as one and warn about retracing.
    return tf.function(functools.partial(function), jit_compile=jit, autograph=False)
