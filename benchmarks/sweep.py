"""Times every call and signature for every model, startup and compilation included.

python -m benchmarks.sweep --dataset=NAME [--models=NAME,...] [--commands] [training flags]
"""

import gc
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from absl import flags

from benchmarks.workers.protocol import Stopwatch, measure_rate
from tfkg.cli import command, graph_source, recipe_flags
from tfkg.config import get_model_spec, get_model_specs
from tfkg.config.recipe import drop_inapplicable_options
from tfkg.graph import Graph
from tfkg.runs import choose_recipe

logger = logging.getLogger(__name__)

SELECTED = flags.DEFINE_list(
    "models", [spec.name for spec in get_model_specs()], "The models to time."
)
COMMANDS = flags.DEFINE_bool("commands", False, "Time the commands too, with one epoch.")

_TRIPLE_COUNT, _BATCH_SIZE = 2048, 64
_MAX_ENTITIES_FOR_MISSING = 100_000


class Timings(dict[str, float]):
    def time_once(self, name: str, function: Callable, *arguments, **options):
        start = time.perf_counter()
        result = function(*arguments, **options)
        self[f"{name} s"] = time.perf_counter() - start
        logger.info("%s: %.2f s", name, self[f"{name} s"])
        return result

    def time_repeatedly(self, name: str, function: Callable, *arguments, **options) -> None:
        def call() -> int:
            function(*arguments, **options)
            return 1

        self[f"{name} ms"] = measure_rate(call, seconds=0.05, warm_up=0)["p50_ms"]


def train_model(graph: Graph, overrides: dict, timings: Timings):
    """Returns a model after a second of training. Concept and topic vectors are random."""
    import keras

    from tfkg.models import Concatenation
    from tfkg.runs import building
    from tfkg.training import Batches

    spec = get_model_spec(overrides["model"])
    if spec.parts:
        part_overrides = (
            drop_inapplicable_options(overrides | {"model": name}) for name in spec.parts
        )
        parts = [train_model(graph, each, Timings()) for each in part_overrides]
        return Concatenation(graph, parts=parts)
    start, recipe = time.perf_counter(), choose_recipe(graph, **overrides)
    model = building.build_model(graph, recipe)
    if hasattr(model, "entity_semantics"):
        model.entity_semantics.assign(np.random.default_rng(0).random(model.entity_vectors.shape))
    training_model = building.build_training_model(model, graph, recipe)
    batches = Batches(graph, **building.get_batch_options(recipe))
    building.compile_model(training_model, recipe, batches.steps_per_epoch)
    examples_per_execution = batches.examples // batches.executions_per_epoch
    with Stopwatch(seconds=0.5, warm_up=0) as stopwatch:
        timer = keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda batch, logs: stopwatch.record_items(examples_per_execution)
        )
        training_model.fit(batches, epochs=10_000, callbacks=[timer], verbose=0)
    timings["dim"], timings["first step s"] = recipe.dim, stopwatch.first_record_time - start
    timings["train k/s"] = stopwatch.get_metrics()["rate"] / 1000
    training_model.remove_optimizer()
    return model


def time_calls(graph: Graph, overrides: dict, directory: Path) -> Timings:
    import tensorflow as tf

    from tfkg import evaluation
    from tfkg.export.saved_model import write_saved_model
    from tfkg.inference.calibration import Calibration
    from tfkg.prediction import Predictor
    from tfkg.runs import RunFolder

    timings, triples = Timings(), graph.test[:_TRIPLE_COUNT]
    model = train_model(graph, overrides, timings)
    timings.time_once("rank", lambda: evaluation.EntityRanker(model, graph)(triples))
    timings.time_once("relations", evaluation.rank_relations, model, graph, triples)
    timings.time_once("save", RunFolder(directory).save_model, model)
    timings.time_once("load", RunFolder(directory).load_model)

    entity_labels = (
        graph.entities.get_labels(triples[:_BATCH_SIZE, 0]),
        graph.entities.get_labels(triples[:_BATCH_SIZE, 2]),
    )
    relations = graph.relations.get_labels(triples[:_BATCH_SIZE, 1])
    predictor = Predictor(model, graph)
    timings.time_once("first tails", predictor.tails, entity_labels[0][0], relations[0])
    timings.time_repeatedly("tails", predictor.tails, entity_labels[0][0], relations[0])
    if len(graph.entities) <= _MAX_ENTITIES_FOR_MISSING:
        timings.time_once("missing", predictor.missing, relations[0])

    version = timings.time_once(
        "export", write_saved_model, model, graph, directory, calibration=Calibration()
    )
    saved_model = timings.time_once("open", tf.saved_model.load, version)
    inputs = {
        "head": entity_labels[0],
        "relation": relations,
        "tail": entity_labels[1],
        "entity": entity_labels[0],
    }
    inputs["k"] = [10] * len(relations)
    for name in (
        "score",
        "predict_tails",
        "predict_heads",
        "predict_relations",
        "embed",
        "similar",
    ):
        signature = saved_model.signatures[name]
        for size in (1, _BATCH_SIZE):
            names = signature.structured_input_signature[1]
            request = {each: tf.constant(inputs[each][:size]) for each in names}
            timings.time_repeatedly(
                f"{name.removeprefix('predict_')} x{size}", signature, **request
            )
    return timings


def time_commands(graph: Graph, model_flags: list[str], directory: Path) -> Timings:
    head, relation = (
        graph.entities.labels[graph.test[0, 0]],
        graph.relations.labels[graph.test[0, 1]],
    )
    (directory / "new.tsv").write_text(f"{head}\t{relation}\ta new entity\n", encoding="utf-8")
    timings = Timings()
    commands = {
        "train": [*model_flags, "--epochs=1"],
        "evaluate": [],
        "predict": [f"--head={head}", f"--relation={relation}"],
        "export": [],
        "grow": [f"--additions={directory / 'new.tsv'}"],
    }
    for name, command_flags in commands.items():
        arguments = [
            sys.executable,
            "-m",
            f"tfkg.{name}",
            f"--run_dir={directory / 'run'}",
            *command_flags,
        ]
        timings.time_once(
            f"tfkg.{name}", subprocess.run, arguments, capture_output=True, check=True
        )
    return timings


def main() -> None:
    overrides = recipe_flags.get_overrides()
    graph, source = graph_source.load_graph()
    graph = replace(graph, classes=None)
    for name in SELECTED.value:
        model_overrides = drop_inapplicable_options(overrides | {"model": name})
        with tempfile.TemporaryDirectory() as directory:
            timings = time_calls(graph, model_overrides, Path(directory))
            if COMMANDS.value:
                flag_values = source | model_overrides
                model_flags = [f"--{flag}={value}" for flag, value in flag_values.items()]
                timings |= time_commands(graph, model_flags, Path(directory))
        print(
            f"{name}: " + ", ".join(f"{key} {value:.3g}" for key, value in timings.items()),
            flush=True,
        )
        gc.collect()


if __name__ == "__main__":
    command.run(main)
