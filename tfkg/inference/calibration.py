"""The stored mappings from scores to probabilities. Imports no TensorFlow."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from tfkg.files import check_version, read_json, translate_read_errors, write_json
from tfkg.graph import Vocabulary

# Version 1 has no `version` key, and no calibration of lists. Version 2 has no `cold_lists`.
FORMAT_VERSION = 3


@dataclass(frozen=True)
class ListCalibration:
    """A logistic regression on the entries of top-k lists. See `list_probabilities`.

    Attributes:
        logit_scale: The inverse temperature of the softmax over a list.
        weights: One for each of `list_probabilities.FEATURE_NAMES`.
        intercept: The constant term of the logit.
        offsets: By relation label, four terms of the logit: for head queries without and with a
            known answer, then the same for tail queries.
        scan_offsets: By relation label, the term added when the tails of every head are listed,
            where far fewer queries have a missing answer than among the fitted ones.
        queries: The number of lists that it was fitted on.
    """

    logit_scale: float
    weights: dict[str, float]
    intercept: float
    offsets: dict[str, list[float]] = field(default_factory=dict)
    scan_offsets: dict[str, float] = field(default_factory=dict)
    queries: int = 0

    def get_offsets(self, relations: Vocabulary) -> np.ndarray:
        """Returns `[4 * relations]` offsets, indexed by `2 * slot + has_known_answer`."""
        rows = [self.offsets.get(label, [0.0] * 4) for label in relations.labels.to_pylist()]
        return np.array(rows, np.float32).ravel()


@dataclass(frozen=True)
class Calibration:
    """For a triple, `probability = sigmoid(slope * score + intercept + offsets[relation])`.

    Attributes:
        offsets: By relation label. A relation without one has offset 0.
        negatives: The source of the false triples: `"verified"`, `"sampled"`, or `"none"` where
            there was nothing to fit, and every probability is one half.
        examples: The number of true and false triples that it was fitted on.
        entity_lists, relation_lists: The calibrations of list entries. Without one, an entry has
            the probability of its triple.
        cold_lists: Replaces `entity_lists` for a query whose anchor has no known triple.
        version: The format version.
    """

    slope: float = 0.0
    intercept: float = 0.0
    offsets: dict[str, float] = field(default_factory=dict)
    negatives: str = "none"
    examples: int = 0
    entity_lists: ListCalibration | None = None
    relation_lists: ListCalibration | None = None
    cold_lists: ListCalibration | None = None
    version: int = FORMAT_VERSION

    def get_intercepts(self, relations: Vocabulary) -> np.ndarray:
        """Returns `[relations]` sums of `intercept` and the relation's offset."""
        offsets = [self.offsets.get(label, 0.0) for label in relations.labels.to_pylist()]
        return self.intercept + np.array(offsets, np.float32)


def read_calibration(path: Path) -> Calibration:
    """Reads a `calibration.json` of any format version up to `FORMAT_VERSION`."""
    with translate_read_errors(path):
        fields = dict(read_json(path))
        check_version(path, fields.pop("version", 1), FORMAT_VERSION)
        for name in ("entity_lists", "relation_lists", "cold_lists"):
            if fields.get(name) is not None:
                fields[name] = ListCalibration(**fields[name])
        return Calibration(**fields)


def write_calibration(path: Path, calibration: Calibration) -> None:
    """Writes `calibration` as JSON, atomically."""
    write_json(path, asdict(calibration))
