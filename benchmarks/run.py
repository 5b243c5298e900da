"""Times tfkg and its peers side by side: `python -m benchmarks.run`."""

import json
import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from absl import flags

from benchmarks import results
from benchmarks.environments import install_peer
from benchmarks.jobs import JOBS
from benchmarks.workers.protocol import Metrics
from tfkg.cli import command
from tfkg.errors import InputError

# The commands print the logger "tfkg", also when another script imports this module.
logger = logging.getLogger("tfkg.benchmarks")

BENCHMARKS_DIR = Path(__file__).parent

SELECTED = flags.DEFINE_list("jobs", list(JOBS), "The jobs to run.")
MANUAL_DIR = flags.DEFINE_string("manual_dir", None, "A directory with FB15K's downloaded files.")
GRAPHS_DIR = flags.DEFINE_string("graphs_dir", None, "A directory with human_genes/triples.tsv.gz.")
ENVIRONMENTS = flags.DEFINE_string(
    "environments", "~/.cache/tfkg/peers", "Where the peers are installed."
)
RESULTS = flags.DEFINE_string(
    "results", str(BENCHMARKS_DIR / "results.json"), "Where metrics are merged."
)

# glibc otherwise unmaps each large tensor when it is freed, which costs the peers page faults.
PEER_ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}
# Copied before `command.run` sets TensorFlow up for tfkg, which might slow a peer.
USER_ENVIRONMENT = dict(os.environ)


def get_tfkg_environment() -> dict[str, str]:
    directories = {
        "PYTHONPATH": BENCHMARKS_DIR.parent,
        "TFKG_MANUAL_DIR": MANUAL_DIR.value,
        "TFKG_GRAPHS_DIR": GRAPHS_DIR.value,
    }
    return {
        name: os.path.expanduser(directory) for name, directory in directories.items() if directory
    }


def run_process(
    arguments: list[str | Path], environment: dict[str, str], directory: Path | None = None
) -> Metrics:
    """Returns the metrics on a process's last line of output, with its peak memory."""
    with subprocess.Popen(
        arguments, env=environment, cwd=directory, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout
        lines = process.stdout.readlines()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        return {"error": f"exit status {os.waitstatus_to_exitcode(status)}"}
    return {"peak_gib": usage.ru_maxrss / 2**20} | json.loads(lines[-1])


def run_worker(name: str, job: str, data_dir: Path) -> Metrics:
    logger.info("%s: %s", job, name)
    arguments: list[str | Path] = [BENCHMARKS_DIR / "workers" / f"{name}_worker.py", job, data_dir]
    if name == "tfkg":
        return run_process([sys.executable, *arguments], os.environ | get_tfkg_environment())
    try:
        python = install_peer(name, Path(ENVIRONMENTS.value).expanduser().absolute())
    except subprocess.CalledProcessError, FileNotFoundError:
        return {"error": "installation failed"}
    # AmpliGraph leaves a log in its working directory.
    return run_process([python, *arguments], USER_ENVIRONMENT | PEER_ENVIRONMENT, data_dir)


def run_job(name: str, data_dir: Path) -> dict[str, Metrics]:
    """Returns the metrics of each worker. tfkg's runs first: a peer may need its output files."""
    job = JOBS[name]
    workers = {worker: run_worker(worker, name, data_dir) for worker in ("tfkg", *job.peers)}
    if job.follow_up and all("rate" in metrics for metrics in workers.values()):
        workers["tfkg"] = run_worker("tfkg", job.follow_up, data_dir) | workers["tfkg"]
    return workers


def prepare_data(graph: str, data_dir: Path) -> None:
    data_dir.mkdir()
    arguments = [sys.executable, "-m", "benchmarks.prepare", graph, str(data_dir)]
    if subprocess.run(
        arguments, env=os.environ | get_tfkg_environment(), stdout=sys.stderr
    ).returncode:
        raise InputError(f"Could not prepare {graph}. --jobs chooses the jobs to run.")


def main() -> None:
    if unknown := [name for name in SELECTED.value if name not in JOBS]:
        raise InputError(f"Unknown job {unknown[0]!r}. The jobs are {', '.join(JOBS)}.")
    runs = {}
    with tempfile.TemporaryDirectory() as data:
        for graph in {JOBS[name].graph for name in SELECTED.value}:
            prepare_data(graph, Path(data, graph))
        for name in SELECTED.value:
            runs[name] = run_job(name, Path(data, JOBS[name].graph))
            results.store_job(Path(RESULTS.value), name, runs[name])
    print(results.format_table(runs))
    if any("error" in metrics for workers in runs.values() for metrics in workers.values()):
        sys.exit("Error: A worker failed; its messages are above.")


if __name__ == "__main__":
    command.run(main)
