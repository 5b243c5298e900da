"""Runs each command in a fork of this process, so that slow imports are paid for once.

Standard input is JSON: `{"preload": [module, ...], "commands": [[directory, module, *flags]]}`.
Standard output is JSON: a list with the result of each command.
"""

import gc
import importlib
import json
import multiprocessing
import os
import runpy
import sys
import tempfile


def run_command(directory, module, flags, stdout, stderr, loaded_tensorflow):
    os.dup2(stdout.fileno(), 1)
    os.dup2(stderr.fileno(), 2)
    os.chdir(directory)
    sys.path[0], sys.argv[1:] = directory, flags  # As `python -m` sets them.
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    finally:
        loaded_tensorflow.value = "tensorflow" in sys.modules


def fork_command(directory, module, *flags):
    context = multiprocessing.get_context("fork")
    loaded_tensorflow = context.Value("b")
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        arguments = directory, module, flags, stdout, stderr, loaded_tensorflow
        process = context.Process(target=run_command, args=arguments)
        process.start()
        process.join()
        stdout.seek(0)
        stderr.seek(0)
        return {
            "returncode": process.exitcode,
            "stdout": stdout.read(),
            "stderr": stderr.read(),
            "loaded_tensorflow": bool(loaded_tensorflow.value),
        }


if __name__ == "__main__":
    request = json.load(sys.stdin)
    gc.disable()
    for name in request["preload"]:
        importlib.import_module(name)
    gc.freeze()  # As the documentation of `gc` advises before a fork.
    gc.enable()
    print(json.dumps([fork_command(*command) for command in request["commands"]]))
