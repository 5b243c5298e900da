"""Runs a command: parses flags, configures logging and reports errors without a traceback."""

import atexit
import gc
import importlib
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from absl import app, flags, logging

from tfkg.errors import InputError
from tfkg.progress import forward_progress, print_progress

# Importing TensorFlow and tracing create a million long-lived objects. At the default threshold,
# the garbage collector spends seconds on traversing them.
_GC_THRESHOLD = 100_000

MODEL_MODULE = flags.DEFINE_multi_string(
    "model_module",
    [],
    "A Python module to import, which registers a custom model. Not accepted in a flagfile.",
)


def run(main: Callable[..., None], *, max_arguments: int = 0) -> NoReturn:
    """Calls `main` with up to `max_arguments` positional arguments, then exits."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # The only way to suppress oneDNN's banner. Compiled steps do not use those kernels.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)  # Skips the full collections of interpreter shutdown.

    def run_main(arguments: list[str]) -> None:
        if not flags.FLAGS["verbosity"].present:
            logging.set_verbosity(logging.ERROR)
        _import_model_modules()
        main(*arguments)

    try:
        with forward_progress(print_progress), forward_progress(print_progress, "__main__"):
            app.run(run_main, flags_parser=lambda argv: _parse_flags(argv, max_arguments))
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


def get_command_line_flag_names() -> list[str]:
    """Returns the name of each flag on the command line itself, as opposed to in a flagfile."""
    names = [word.lstrip("-").partition("=")[0] for word in sys.argv[1:] if word.startswith("-")]
    return [name if name in flags.FLAGS else name.removeprefix("no") for name in names]


def _parse_flags(argv: list[str], max_arguments: int) -> list[str]:
    try:
        arguments = flags.FLAGS(argv)[1:]
    except flags.Error as error:
        raise InputError(f"{error}\nPass --help to list the flags.") from error
    if len(arguments) > max_arguments:
        raise InputError(
            f"Unexpected argument {arguments[-1]!r}. Flags take the form --name=value."
        )
    return arguments


def _import_model_modules() -> None:
    # Otherwise the flags.cfg of a downloaded run directory could choose code to execute.
    if len(MODEL_MODULE.value) > get_command_line_flag_names().count(MODEL_MODULE.name):
        raise InputError(
            "--model_module imports code, so it is not accepted in a flagfile. Remove it there, "
            "and pass it on the command line."
        )
    for name in MODEL_MODULE.value:
        if name.endswith(".py") or not all(map(str.isidentifier, name.split("."))):
            raise InputError(
                f"--model_module takes a module name (my_model for my_model.py), not {name!r}."
            )
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise InputError(
                f"--model_module={name}: {error}. Modules are imported from the working directory "
                "and PYTHONPATH."
            ) from error
