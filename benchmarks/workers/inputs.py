"""The inputs that all workers share. Needs only NumPy, which every peer installs."""

import itertools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np


class GraphIds(NamedTuple):
    """A graph as int64 `[n, 3]` arrays of (head, relation, tail) ids."""

    entity_count: int
    relation_count: int
    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray

    def get_filter_triples(self, ranked: np.ndarray) -> np.ndarray:
        """Returns the known triples that answer a query of `ranked`.

        They give the same ranks as all known triples, and remove most of a peer's setup time.
        """
        known = np.concatenate([self.train, self.valid, self.test])
        queries = np.array([[self.relation_count, 0], [1, 1], [0, self.relation_count]])
        matches = map(np.isin, (known @ queries).T, (ranked @ queries).T)
        return known[np.logical_or(*matches)]


def read_ids(data_dir: Path) -> GraphIds:
    """Returns the directory's graph without parsing its text again."""
    with np.load(data_dir / "ids.npz") as file:
        splits = (file[name].astype(np.int64) for name in ("train", "valid", "test"))
        return GraphIds(int(file["entities"]), int(file["relations"]), *splits)


def sample_triples(triples: np.ndarray, size: int) -> np.ndarray:
    """Returns a seeded sample, in random order."""
    return np.random.RandomState(0).permutation(triples)[:size]


def generate_query_batches(data_dir: Path, size: int) -> Iterator[tuple[list[str], list[str]]]:
    """Yields (heads, relations) of random test triples, `size` at a time, indefinitely."""
    lines = (data_dir / "test.tsv").read_text(encoding="utf-8").splitlines()
    rows = [line.split("\t") for line in random.Random(0).sample(lines, 4096)]
    batches = (rows[start : start + size] for start in range(0, len(rows), size))
    return itertools.cycle([([row[0] for row in b], [row[1] for row in b]) for b in batches])
