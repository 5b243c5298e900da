"""What differs on a GPU, simulated on the CPU: devices, memory, precision and scatter order."""

import logging
import os
import threading

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfkg.config import Recipe
from tfkg.errors import InputError
from tfkg.layers import ConceptHyperplane, TranslationScore, algebra, devices
from tfkg.runs import preflight
from tfkg.training import Batches, RowAdagrad, prefetch, strategies


@pytest.fixture
def simulate_gpus(monkeypatch):
    def simulate(count):
        gpus = [tf.config.PhysicalDevice(f"/physical_device:GPU:{i}", "GPU") for i in range(count)]
        monkeypatch.setattr(devices, "list_gpus", lambda: gpus)

    strategies._log_devices.cache_clear()
    tf.config.experimental.enable_tensor_float_32_execution(True)
    yield simulate
    strategies._log_devices.cache_clear()
    tf.config.experimental.enable_tensor_float_32_execution(True)


@pytest.mark.parametrize(
    ("gpu_count", "has_driver", "visible_devices", "expected"),
    [
        (2, True, "0,1", ["Training on 1 of 2 visible GPUs: H100."]),
        (0, False, "0", ["Training on the CPU"]),
        (0, True, "-1", ["Training on the CPU"]),
        (0, True, "0", ["Training on the CPU", "`cuda` extra"]),
    ],
)
def test_devices_are_logged_once(
    simulate_gpus, monkeypatch, caplog, gpu_count, has_driver, visible_devices, expected
):
    simulate_gpus(gpu_count)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    monkeypatch.setattr(strategies, "has_nvidia_driver", lambda: has_driver)
    details = {"device_name": "H100"}
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: details)
    with caplog.at_level(logging.INFO, "tfkg"):
        strategies.make_strategy()
        strategies.make_strategy()
    assert all(part in message for part, message in zip(expected, caplog.messages, strict=True))


def test_replicas_on_the_cpu_give_a_warning(simulate_gpus, monkeypatch, caplog):
    simulate_gpus(0)
    monkeypatch.setattr(strategies, "_create_strategy", lambda *_: tf.distribute.get_strategy())
    strategies.make_strategy(2)
    assert caplog.records[-1].levelno == logging.WARNING
    assert "2 replicas are logical devices" in caplog.messages[-1]


@pytest.mark.parametrize(
    ("host_limit", "gpu_limits", "replicas", "full_device"),
    [
        (3.5, [], 1, None),
        (3.5, [], 2, "this machine"),
        (100, [1.5], 1, "GPU 0"),
        (100, [2.5, 0.5], 2, "GPU 1"),
        (100, [2.5, 0.5], 1, None),
        (1.5, [2.5] * 8, 8, None),
        (0.5, [100], 1, "this machine"),
    ],
)
def test_memory_is_checked_where_the_weights_are(
    graph, monkeypatch, host_limit, gpu_limits, replicas, full_device
):
    """Limits are in copies of the weights."""
    recipe = Recipe(model="transe", dim=10**6, batch_size=1)
    size = 4 * recipe.dim * (len(graph.entities) + len(graph.relations))
    monkeypatch.setattr(preflight, "has_nvidia_driver", lambda: True)
    monkeypatch.setattr(preflight, "get_memory_limit", lambda: host_limit * size)
    monkeypatch.setattr(devices, "get_gpu_memory_limits", lambda: [n * size for n in gpu_limits])
    if full_device is None:
        preflight.check_memory(graph, recipe, replicas)
        return
    with pytest.raises(InputError, match=f"{full_device} has .* Lower dim"):
        preflight.check_memory(graph, recipe, replicas)


def test_tensorflow_reports_a_memory_limit_for_each_gpu():
    assert len(devices.get_gpu_memory_limits()) == len(tf.config.list_logical_devices("GPU"))


def test_scores_keep_float32_precision(simulate_gpus, monkeypatch):
    einsum = keras.ops.einsum

    def round_inputs_and_multiply(subscripts, *operands):
        if tf.config.experimental.tensor_float_32_execution_enabled():
            # TensorFloat-32 has the 10 mantissa bits of float16.
            operands = [np.float32(np.float16(operand)) for operand in operands]
        return einsum(subscripts, *operands)

    monkeypatch.setattr(keras.ops, "einsum", round_inputs_and_multiply)
    monkeypatch.setattr(algebra, "_MIN_PAIRS_TO_UNROLL", 1)
    queries, candidates, concepts = np.random.default_rng(0).normal(size=(3, 1, 50, 8)).astype("f")
    normals = concepts / np.linalg.norm(concepts, axis=-1, keepdims=True)

    def compute_errors(gpu_count):
        simulate_gpus(gpu_count)
        for layer, left, right in (
            # Equal concept vectors have a zero normal, as at t = h.
            (ConceptHyperplane(), (queries, normals), (candidates, normals)),
            (TranslationScore(norm="l1"), queries, candidates),
        ):
            yield np.abs(np.diag(layer.block(left, right)[0]) - layer.paired(left, right)[0]).max()

    assert min(compute_errors(gpu_count=0)) > 1e-4, "Without a GPU, the setting is left alone."
    assert max(compute_errors(gpu_count=1)) < 2e-5


def test_scatter_order_changes_only_the_rounding():
    """Two replicas apply the same rows, with many duplicates, in different orders."""
    rng = np.random.default_rng(0)
    replicas = [(RowAdagrad(0.1), keras.Variable(np.zeros((200, 4), "f"))) for _ in range(2)]
    for _ in range(20):
        rows, values = rng.integers(10, size=50), rng.normal(size=(50, 4)).astype("f")
        for optimizer, table in replicas:
            optimizer.build([table])
            order = rng.permutation(50)
            gradient = tf.IndexedSlices(tf.constant(values[order]), tf.constant(rows[order]))
            optimizer.update_rows([gradient], [table], 0.1)
    difference = np.abs(replicas[0][1].numpy() - replicas[1][1].numpy()).max()
    assert 0 < difference < 1e-6


@pytest.mark.parametrize("sampling", ["pooled", "bern"])
@pytest.mark.parametrize("memory_limit", [0, 2**30])
def test_sampler_threads_give_the_same_batches(
    graph, simulate_gpus, monkeypatch, sampling, memory_limit
):
    batches = Batches(graph, sampling=sampling, batch_size=2, negatives=3)
    assert batches.executions_per_epoch > 3
    expected = [batch for epoch in range(2, 7) for batch in batches.generate_epoch(epoch)]
    simulate_gpus(1)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 4)
    monkeypatch.setattr(prefetch, "get_memory_limit", lambda: memory_limit)
    np.testing.assert_equal(list(batches.prefetch_epochs(range(2, 7))), expected)

    other_threads = set(threading.enumerate())
    executions = batches.prefetch_epochs(range(100))
    next(executions)
    assert len(set(threading.enumerate()) - other_threads) == 3
    executions.close()
    assert not set(threading.enumerate()) - other_threads
