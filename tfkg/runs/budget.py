"""Converts a time budget into epochs, by timing a few steps on this machine."""

import gc
import time

import keras

from tfkg.config import Recipe
from tfkg.graph import Graph
from tfkg.runs import building
from tfkg.runs.validation import VALIDATION_TIME_FRACTION
from tfkg.training import Batches
from tfkg.training.strategies import make_strategy

_PROBE_FRACTION, _MIN_PROBE_SECONDS, _MAX_PROBE_SECONDS = 0.02, 0.3, 5.0
_MAX_EPOCHS = 10_000


def estimate_epochs(graph: Graph, recipe: Recipe, time_budget: float, *, replicas: int = 1) -> int:
    """Returns the epochs that fit in `time_budget` seconds after this probe. At least one."""
    start_time, timestamps = time.perf_counter(), []
    probe_seconds = min(max(_PROBE_FRACTION * time_budget, _MIN_PROBE_SECONDS), _MAX_PROBE_SECONDS)
    # The parts of an ensemble share the budget, and the first represents their speed.
    part_names = recipe.model_spec.parts or (recipe.model,)
    recipe = recipe.switch_model(part_names[0])
    batches = Batches(graph, **building.get_batch_options(recipe))
    with make_strategy(replicas).scope():
        model = building.build_training_model(building.build_model(graph, recipe), graph, recipe)
        building.compile_model(model, recipe, batches.steps_per_epoch)

    def record_timestamp(batch: int, logs: object) -> None:
        timestamps.append(time.perf_counter())
        model.stop_training = timestamps[-1] - timestamps[0] >= probe_seconds

    timer = keras.callbacks.LambdaCallback(on_train_batch_end=record_timestamp)
    model.fit(batches, epochs=_MAX_EPOCHS, callbacks=[timer], verbose=0)
    execution_seconds = (timestamps[-1] - timestamps[0]) / (len(timestamps) - 1)
    epoch_seconds = batches.executions_per_epoch * execution_seconds
    gc.collect()
    # The run will compile again, which takes as long as it did here.
    compile_seconds = timestamps[0] - start_time
    remaining_seconds = time_budget - (time.perf_counter() - start_time) - compile_seconds
    epochs = remaining_seconds / (len(part_names) * epoch_seconds * (1 + VALIDATION_TIME_FRACTION))
    return int(min(max(epochs - recipe.pretrain_epochs, 1), _MAX_EPOCHS))
