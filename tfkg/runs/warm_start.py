"""What a run inherits from the run that it is warm-started from."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tfkg.artifacts.run_directory import RunFolder
from tfkg.graph import Graph
from tfkg.graph.graph import SPLITS
from tfkg.graph.index import AnswerIndex
from tfkg.graph.mirrors import find_mirror_pairs
from tfkg.graph.notes import increment_counter
from tfkg.graph.replay import inherit_exclusions, replay_updates
from tfkg.graph.triples import NO_TRIPLES, TripleSets, translate_triples


def apply_warm_start_defaults(
    overrides: Mapping[str, Any], source_run: RunFolder | None
) -> dict[str, Any]:
    """Returns `overrides`, with `model` and `dim` defaulting to those of `source_run`."""
    if source_run is None:
        return dict(overrides)
    source_recipe = source_run.read_recipe()
    defaults = {"model": source_recipe.model, "dim": source_recipe.dim}
    return {**defaults, "rerank": "model" not in overrides, **overrides}


def inherit_updates(graph: Graph, source_run: RunFolder) -> tuple[Graph, Graph | None]:
    """Applies the additions, removals and negatives of `source_run` to `graph`.

    Returns:
        The graph to train on, and its base graph if that differs: the same without the additions
        and retractions, from which the next warm start finds them again.
    """
    source, source_base = source_run.load_graph(), source_run.load_base_graph()
    graph = base = inherit_exclusions(graph, source).mark_trained()
    if source_base is None and source_run.read_record().get("grown"):
        # tfkg 0.1 kept no base graph, so whatever `graph` lacks may have been added.
        source_base = replace(base, train=NO_TRIPLES, valid=NO_TRIPLES, test=NO_TRIPLES)
    if source_base is not None:
        graph = replay_updates(base, base=source_base, updated=source).mark_trained()
    sets, notes = TripleSets(len(source.entities), len(source.relations)), dict(graph.notes)
    absent = sets.exclude_triples(source.train, translate_triples(graph.known, graph, source))
    increment_counter(notes, "triples of the warm start's run that this graph lacks", len(absent))
    is_updated = graph is not base and graph.fingerprint() != base.fingerprint()
    return replace(graph, notes=notes), base if is_updated else None


def move_leaked_triples(graph: Graph, source_run: RunFolder) -> Graph:
    """Moves the valid and test triples that `source_run` trained on to the training split."""
    source = source_run.load_graph()
    learned_triples = source.known if source_run.held_out_model_path.exists() else source.train
    counts = len(graph.entities), len(graph.relations)
    index = AnswerIndex(translate_triples(learned_triples, source, graph), (*counts, counts[0]))
    valid_mask, test_mask = index.contains(*graph.valid.T), index.contains(*graph.test.T)
    valid_mask, test_mask = _include_mirrors(graph, valid_mask, test_mask)
    leaked_triples = np.concatenate([graph.valid[valid_mask], graph.test[test_mask]])
    notes = dict(graph.notes)
    reason = "held-out triples moved to train, as the warm start has learned them"
    increment_counter(notes, reason, len(leaked_triples))
    train = TripleSets(*counts).sort_triples(np.concatenate([graph.train, leaked_triples]))
    return replace(
        graph, train=train, valid=graph.valid[~valid_mask], test=graph.test[~test_mask], notes=notes
    )


def _include_mirrors(
    graph: Graph, valid_mask: np.ndarray, test_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Extends the masks to the mirrors that `build_graph` held out with the masked triples."""
    split_names = graph.holdout.get("split_names", [])
    if not split_names or not (valid_mask.any() or test_mask.any()):
        return valid_mask, test_mask
    split_sizes = [len(graph.train), len(graph.valid), len(graph.test)]
    is_held_out = np.repeat([name in split_names for name in SPLITS], split_sizes)
    pairs = np.stack(find_mirror_pairs(graph.triples))
    pairs = pairs[:, is_held_out[pairs].all(axis=0)]
    is_moved = np.concatenate([np.zeros(len(graph.train), bool), valid_mask, test_mask])
    while (is_divided := is_moved[pairs[0]] != is_moved[pairs[1]]).any():
        is_moved[pairs[:, is_divided]] = True
    _, valid_mask, test_mask = np.split(is_moved, np.cumsum(split_sizes[:2]))
    return valid_mask, test_mask


def hash_model_file(source_run: RunFolder) -> str:
    """Returns the SHA-256 digest of `model.keras`, which identifies a warm start in `run.json`."""

    def hash_file(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return source_run.read_file(source_run.model_path, hash_file)
