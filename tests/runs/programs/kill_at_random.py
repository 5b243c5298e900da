"""Trains one run uninterrupted and another through many kills, and prints each kill point.

The arguments are a graph directory, an output directory, and the stride through the kill points.
"""

import itertools
import os
import random
import signal
import sys
import traceback
from pathlib import Path

from tfkg.artifacts import checkpoint
from tfkg.graph import read_graph
from tfkg.inference.calibration import Calibration
from tfkg.runs import Recipe, execution, train
from tfkg.training import batch_source

RECIPE = Recipe(
    model="typed_kec",
    dim=4,
    concept_epochs=5,
    pretrain_epochs=5,
    epochs=14,
    batch_size=8,
    negatives=2,
    patience=0,
)
# In the order in which a run reaches them: an event, and how many occurrences may precede the kill.
KILL_POINTS = [
    ("open .partial-graph.npz", 0),
    *[
        ("step TransE", 3),
        ("open .partial-pretrain.npz", 1),
        ("os.rename .partial-pretrain.npz", 1),
    ],
    *[("step TransE", 1), ("step SkipGram", 1), ("os.rename .partial-concepts.npz", 1)],
    *[("step TypedKEC", 3), ("open .partial-typed_kec.npz", 1)] * 3,
    *[("os.rename .partial-typed_kec.npz", 1)] * 2,
    *[("open .partial-model.keras", 0), ("os.rename .partial-model.keras", 0)],
    *[("os.mkdir export", 0), ("os.rename export", 0), ("os.rename .partial-metrics.json", 0)],
]


def train_until_killed(graph_dir, run_dir, kill=None):
    # Short executions put kills inside epochs, and every epoch is saved.
    batch_source._MAX_STEPS_PER_EXECUTION = 16
    checkpoint._MIN_INTERVAL_SECONDS = checkpoint._INTERVAL_TO_DURATION_RATIO = 0
    # Calibration keeps no state between processes, and would be repeated after each late kill.
    execution.calibrate = lambda *arguments, **options: Calibration()
    occurrences = itertools.count()

    def handle_event(event, subject):
        target_event, name = kill[0].split() if kill else ("", "")
        if target_event == event and name in subject and next(occurrences) == kill[1]:
            os.kill(os.getpid(), kill[2])

    sys.addaudithook(
        lambda event, arguments: (
            arguments and event in AUDITED_EVENTS and handle_event(event, str(arguments[0]))
        )
    )
    build_train_function = batch_source.build_train_function

    def build_instrumented_function(model, *rest):
        train_function = build_train_function(model, *rest)
        return lambda batch: (train_function(batch), handle_event("step", type(model).__name__))[0]

    batch_source.build_train_function = build_instrumented_function
    train(read_graph(graph_dir), RECIPE, run_dir)


AUDITED_EVENTS = {"open", "os.rename", "os.mkdir"}


def run_in_fork(*arguments):
    if not (pid := os.fork()):
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            train_until_killed(*arguments)
            os._exit(0)
        except KeyboardInterrupt:
            os._exit(130)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


if __name__ == "__main__":
    graph_dir, output_directory, rng = sys.argv[1], Path(sys.argv[2]), random.Random(0)
    stride = int(sys.argv[3])
    assert run_in_fork(graph_dir, output_directory / "uninterrupted") == 0
    for event, max_occurrence in KILL_POINTS[stride - 1 :: stride]:
        kill_signal = rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
        exit_code = run_in_fork(
            graph_dir,
            output_directory / "killed",
            (event, rng.randint(0, max_occurrence), kill_signal),
        )
        assert exit_code == (130 if kill_signal == signal.SIGINT else -kill_signal), (
            event,
            kill_signal,
            exit_code,
        )
        print(kill_signal.name, event, flush=True)
    assert run_in_fork(graph_dir, output_directory / "killed") == 0
