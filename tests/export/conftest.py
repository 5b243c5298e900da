"""A small synthetic graph, and models whose every weight is random."""

import itertools

import numpy as np
import pytest

from tfkg.export.saved_model import write_saved_model
from tfkg.graph import build_graph
from tfkg.inference.calibration import Calibration
from tfkg.models import TKRL

UNUSUAL_LABELS = ["tab\there", "line\nbreak", " padded ", "Zürich", "0007", '"quoted"']


@pytest.fixture(scope="session")
def small_graph():
    random = np.random.default_rng(0)
    labels = UNUSUAL_LABELS + [f"e{i}" for i in range(64)]
    rows = set()
    for relation, (heads, tails) in enumerate([(0, 1), (1, 2), (2, 2), (0, 0), (1, 0)]):
        for _ in range(70):
            head, tail = random.choice(labels[heads::3]), random.choice(labels[tails::3])
            if head != tail:
                rows.add((str(head), f"r{relation}", str(tail)))
    rows = [tuple(row) for row in random.permutation(sorted(rows)).tolist()]
    loops = [(label, "r3", label) for label in labels[:2]]
    chain = [(a, "untyped", b) for a, b in itertools.pairwise(labels)]
    type_labels = ["/a/x", "/a/y", "/b/z"]
    return build_graph(
        train=rows[60:] + loops + chain,
        valid=rows[:30],
        test=rows[30:60],
        entity_types=[(label, type_labels[i % 3]) for i, label in enumerate(labels[:60])],
        entity_names=[(label, f"Name of {label}") for label in labels[6:]],
    )


@pytest.fixture(scope="session")
def served_model(small_graph, randomize_weights):
    return randomize_weights(TKRL(small_graph, dim=8))


@pytest.fixture(scope="session")
def served_calibration():
    return Calibration(1.5, 4.0, {"r1": -1.0, "removed": 9.0}, "sampled", 60)


@pytest.fixture(scope="session")
def version_dir(served_model, small_graph, served_calibration, tmp_path_factory):
    export_dir = tmp_path_factory.mktemp("export")
    return write_saved_model(served_model, small_graph, export_dir, calibration=served_calibration)
