"""Stores the workers' metrics, and shows them as a Markdown table."""

import datetime
import json
import os
import platform
import re
from pathlib import Path

from benchmarks.jobs import JOBS
from benchmarks.workers.protocol import Metrics

FORMAT_VERSION = 1

NAMES = {
    "ampligraph": "AmpliGraph",
    "biggraph": "PyTorch-BigGraph",
    "gensim": "gensim",
    "pykeen": "PyKEEN",
    "torchkge": "TorchKGE",
}


def get_hardware() -> Metrics:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": os.cpu_count(),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30, 1),
        "python": platform.python_version(),
    }


def store_job(path: Path, job: str, workers: dict[str, Metrics]) -> None:
    """Replaces one job as a whole, so that a stored ratio always comes from one run."""
    jobs = json.loads(path.read_text())["jobs"] if path.exists() else {}
    jobs[job] = {"date": str(datetime.date.today()), "hardware": get_hardware(), "workers": workers}
    path.write_text(json.dumps({"version": FORMAT_VERSION, "jobs": jobs}, indent=2) + "\n")


def format_table(runs: dict[str, dict[str, Metrics]]) -> str:
    """Returns a row for each job, given its metrics by worker."""
    rows = [["Job", "Unit", "tfkg", "Peers", "Ratio", "Target"], ["---"] * 6]
    for name, workers in runs.items():
        job = JOBS[name]
        peers = [
            " ".join(filter(None, [NAMES[peer], workers[peer].get("version")]))
            + f": {_format_cell(workers[peer])}"
            for peer in job.peers
        ]
        ratio, target = "", f"{job.target}x"
        # The missing worker might have been the fastest.
        if all("rate" in metrics for metrics in workers.values()):
            speedup = workers["tfkg"]["rate"] / max(workers[peer]["rate"] for peer in job.peers)
            ratio = f"{speedup:.2f}x"
            target += ", met" if speedup >= job.target else ", missed"
        rows.append(
            [name, job.unit, _format_cell(workers["tfkg"]), "<br>".join(peers), ratio, target]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _format_cell(metrics: Metrics) -> str:
    if "rate" not in metrics:
        return f"unavailable ({metrics['error']})"
    return f"{metrics['rate']:,.0f} ({metrics['peak_gib']:.1f} GiB)"
