"""Measures a whole command."""

import os
import subprocess
import time
from pathlib import Path

from benchmarks.workers.protocol import Metrics


def time_process(
    arguments: list[str | Path], environment: dict[str, str] | None = None
) -> tuple[Metrics, str]:
    """Returns a command's wall time, CPU time and peak memory, and its standard output."""
    start_time = time.perf_counter()
    with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), arguments)
    return {
        "seconds": time.perf_counter() - start_time,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_gib": usage.ru_maxrss / 2**20,
    }, output
