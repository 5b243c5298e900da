"""One virtual environment per peer, since the requirements of the libraries conflict."""

import subprocess
import sys
from pathlib import Path

TORCH = "torch==2.16.0"

REQUIREMENTS = {
    "ampligraph": ["ampligraph==2.2.0", "tensorflow-cpu==2.15.1"],
    # BigGraph imports pkg_resources, which later setuptools lack.
    "biggraph": ["torchbiggraph==1.0.0", "setuptools<81", TORCH],
    "gensim": ["gensim==4.4.0"],
    "pykeen": ["pykeen==1.11.1", TORCH],
    "torchkge": ["torchkge==0.17.7", TORCH],
}
# These have no build for tfkg's Python.
OLDER_PYTHONS = {"ampligraph": "python3.11", "gensim": "python3.11"}


def install_peer(peer: str, environments: Path) -> Path:
    """Returns the peer's interpreter, after installing the peer if it is not installed."""
    directory = environments / peer
    python = directory / "bin" / "python"
    marker_path = directory / "installed.txt"
    base_python = OLDER_PYTHONS.get(peer, sys.executable)
    expected = "\n".join([base_python, *REQUIREMENTS[peer]])
    if not marker_path.exists() or marker_path.read_text() != expected:
        subprocess.run([base_python, "-m", "venv", "--clear", directory], check=True)
        install = [str(python), "-m", "pip", "install", "--quiet", "--no-compile"]
        subprocess.run(install + REQUIREMENTS[peer], check=True, stdout=sys.stderr)
        marker_path.write_text(expected)
    return python
