import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def run_python():
    """Runs the interpreter as a user would, without the test session's TensorFlow settings."""

    def run_process(*arguments, cwd, input=None, optimize=False):
        prefixes = ("TF_", "XLA_") if optimize else "TF_"
        environment = {k: value for k, value in os.environ.items() if not k.startswith(prefixes)}
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=cwd,
            env=environment | {"PYTHONPATH": str(ROOT)},
            input=input,
            capture_output=True,
            text=True,
        )

    return run_process


@pytest.fixture(scope="session")
def run_commands(run_python):
    """Runs lines such as `"train --run_dir=r"` in order, each in a process of its own."""

    def run_forked(lines, *, cwd, preload_tensorflow=False):
        commands = [[str(cwd), *shlex.split(f"tfkg.{line}")] for line in lines]
        preload = ["tfkg.datasets", "tfkg.runs.execution" if preload_tensorflow else "tfkg.runs"]
        program = Path(__file__).with_name("programs") / "fork_commands.py"
        request = json.dumps({"preload": preload, "commands": commands})
        result = run_python(program, cwd=cwd, input=request)
        assert result.returncode == 0, result.stderr
        return [SimpleNamespace(**fields) for fields in json.loads(result.stdout)]

    return run_forked
