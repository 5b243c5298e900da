"""Starts two workers of `tfkg.train` that communicate over the loopback interface.

TensorFlow's workers listen on every interface, so call this only inside `LOOPBACK_ONLY`.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys

LOOPBACK_ONLY = ("unshare", "--net", "--map-root-user")

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1


def start_workers(flags: list[str], port: int) -> list[subprocess.Popen]:
    """Returns the chief and the other worker, with their standard output piped."""
    if os.path.exists("/proc/net/route") and len(_read_lines("/proc/net/route")) > 1:
        sys.exit(f"This network has routes. Run under: {' '.join(LOOPBACK_ONLY)}")
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    cluster = {"worker": [f"127.0.0.1:{port}", f"127.0.0.1:{port + 1}"]}
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    return [
        subprocess.Popen(
            [sys.executable, "-m", "tfkg.train", "--multi_worker", *flags],
            env=environment
            | {
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": index}}
                )
            },
            stdout=subprocess.PIPE,
            text=True,
        )
        for index in range(2)
    ]


def get_loopback_bytes() -> int:
    """Returns the number of bytes transferred over the loopback interface."""
    return next(
        int(line.split()[1]) for line in _read_lines("/proc/net/dev") if "lo:" in line.split()
    )


def _read_lines(path: str) -> list[str]:
    with open(path) as file:
        return file.readlines()
