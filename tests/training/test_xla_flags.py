import os
import subprocess
import sys
from pathlib import Path

from tfkg.layers.compilation import compile_function

ROOT = Path(__file__).parents[2]
PROGRAM = """
import importlib, os, pkgutil
import tensorflow as tf
import tfkg

for module in pkgutil.walk_packages(tfkg.__path__, "tfkg."):
    # Entry points define the same flags, so one process cannot import them all.
    if module.name.count(".") > 1 and not module.name.startswith("tfkg.cli"):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
print(os.environ.get("XLA_FLAGS"), flush=True)

from tfkg.layers import compilation

# XLA exits on an unknown flag, which shows that it has read the flags after these operations.
variable = tf.Variable(1.0)
tf.function(lambda: variable + 1)()
compilation._CPU_FLAGS["--xla_unknown_flag"] = "1"
compilation.compile_function(lambda: variable + 1)()
"""


def test_flags_are_unset_after_import_and_reach_the_first_compilation(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}
    process = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        cwd=tmp_path,
        env=environment | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert process.stdout == "None\n", process.stderr
    assert "Unknown flag in XLA_FLAGS: --xla_unknown_flag=1" in process.stderr


def test_flags_of_the_user_are_kept_and_none_is_repeated(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_prefer_vector_width=128")
    compile_function(abs)
    compile_function(abs)
    assert os.environ["XLA_FLAGS"].split() == [
        "--xla_cpu_scheduler_type=CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
        "--xla_cpu_prefer_vector_width=128",
    ]
