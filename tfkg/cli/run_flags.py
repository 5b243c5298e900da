"""The flags that open a run directory."""

from absl import flags

from tfkg.cli import command
from tfkg.errors import InputError

RUN_DIR = flags.DEFINE_string("run_dir", None, "The run directory. Required.")
flags.declare_key_flag(command.MODEL_MODULE)


def get_run_dir() -> str:
    """Returns `--run_dir`, or raises `InputError` if it is missing."""
    if not RUN_DIR.value:
        raise InputError("--run_dir=DIR is required.")
    return RUN_DIR.value
