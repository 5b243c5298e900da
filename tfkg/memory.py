"""The memory limit of this process, and whether it may have GPUs with their own."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

_CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def get_memory_limit() -> int:
    """Returns the physical memory in bytes, or the container's cgroup limit if that is lower."""
    limits = [psutil.virtual_memory().total]
    for path in _iter_cgroup_limit_files():
        # The file is absent outside the container's namespace, and holds "max" if unlimited.
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(path.read_bytes()))
    return min(limits)


def has_nvidia_driver() -> bool:
    """Returns whether NVIDIA's driver is installed. Unlike TensorFlow, this answers at once."""
    return shutil.which("nvidia-smi") is not None


def _iter_cgroup_limit_files() -> Iterator[Path]:
    """Yields the limit files of the process's cgroup and its ancestors, for cgroup v1 and v2."""
    if not _CGROUP_MEMBERSHIP_FILE.exists():
        return
    for line in _CGROUP_MEMBERSHIP_FILE.read_text("utf-8").splitlines():
        _, controllers, name = line.split(":", 2)
        cgroup = PurePosixPath(name.lstrip("/"))
        for directory in cgroup, *cgroup.parents:
            if not controllers:
                yield _CGROUP_ROOT / directory / "memory.max"
            elif "memory" in controllers.split(","):
                yield _CGROUP_ROOT / "memory" / directory / "memory.limit_in_bytes"
