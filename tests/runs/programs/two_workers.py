"""Inside a new network namespace: starts two workers, kills one, and starts the job again."""

import json
import sys
import time
from pathlib import Path

from benchmarks.loopback import start_workers

run_dir = Path(sys.argv[1])
flags = [f"--run_dir={run_dir}", *sys.argv[2:]]
workers = start_workers(flags, 22220)
try:
    deadline = time.monotonic() + 200
    while not (run_dir / "checkpoints" / "transe.npz").exists():
        assert time.monotonic() < deadline
        assert all(worker.poll() is None for worker in workers)
        time.sleep(0.02)
    workers[1].kill()
    assert workers[0].wait(200) != 0, "The chief should not finish alone."
    workers = start_workers(flags, 22230)
    outputs = [worker.communicate(timeout=300)[0] for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0]
    print(json.dumps(outputs))
finally:
    for worker in workers:
        worker.kill()
