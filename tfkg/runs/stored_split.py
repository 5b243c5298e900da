"""Resumes runs of tfkg 0.1, whose held-out splits were drawn by a different algorithm."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from tfkg.artifacts.run_directory import RunFolder
from tfkg.graph import Graph
from tfkg.graph.matrices import count_row_entries
from tfkg.graph.slots import HEAD, TAIL, encode_slot, find_slot_entities
from tfkg.graph.triples import NO_TRIPLES, TripleSets
from tfkg.graph.type_inference import infer_slot_types

logger = logging.getLogger(__name__)


def adopt_stored_split(run: RunFolder, graph: Graph, source_graph: Graph) -> Graph:
    """Returns the graph stored in a run of tfkg 0.1 if only its split differs, or else `graph`.

    Args:
        run: The run directory, which need not exist.
        graph: The graph to train on.
        source_graph: `graph` as it was built, before a restriction or a warm start changed it.
    """
    if not (graph.holdout and run.record_path.exists() and run.graph_path.exists()):
        return graph
    stored_graph = run.load_base_graph() or run.load_graph()
    if stored_graph.holdout or not _has_same_split_flags(run, graph.holdout):
        return graph
    split_names = graph.holdout["split_names"]
    unsplit_graphs = (_merge_splits(each, split_names) for each in (graph, stored_graph))
    if len({each.fingerprint() for each in unsplit_graphs}) > 1:
        return graph
    if not _differ_only_in_inferred_types(graph, stored_graph, source_graph):
        return graph
    logger.info(f"Keeping the split that {run.path} was trained on.")
    return stored_graph


def _has_same_split_flags(run: RunFolder, holdout: dict[str, Any]) -> bool:
    lines = run.flags_path.read_text("utf-8").splitlines() if run.flags_path.exists() else []
    flags = dict(line.removeprefix("--").partition("=")[::2] for line in lines)
    if flags.get("graph", ".npz").endswith(".npz"):
        return True  # A bundled dataset, or a graph built in Python: no flags describe its split.
    # `--split_seed` defaulted to `--seed`, and now defaults to 0.
    seeds = [flags["split_seed"]] if "split_seed" in flags else ["0", flags.get("seed")]
    return str(holdout["seed"]) in seeds and str(holdout["size"]) == flags.get("held_out", "None")


def _merge_splits(graph: Graph, split_names: list[str]) -> Graph:
    """Returns `graph` without anything that depends on the split or on its seed."""
    held_out = [getattr(graph, name) for name in split_names]
    sets = TripleSets(len(graph.entities), len(graph.relations))
    classes = graph.classes
    if classes:
        all_entities = np.union1d(classes.train, classes.test)
        classes = replace(classes, train=all_entities, test=all_entities)
    empty_splits: dict[str, Any] = dict.fromkeys(split_names, NO_TRIPLES)
    return replace(
        graph,
        train=sets.sort_triples(np.concatenate([graph.train, *held_out])),
        **empty_splits,
        types=replace(graph.types, of_slots=graph.types.of_slots[:0]),
        classes=classes,
    )


def _differ_only_in_inferred_types(graph: Graph, stored_graph: Graph, source_graph: Graph) -> bool:
    """Tells whether each slot whose types differ has them from train, not `relation_types`."""
    differs = count_row_entries(graph.types.of_slots != stored_graph.types.of_slots) > 0
    source_relations = source_graph.relations.get_ids(graph.relations.labels)
    slots = encode_slot(source_relations[:, None], np.array([HEAD, TAIL])).ravel()[differs]
    if not len(slots):
        return True
    slot_entities = find_slot_entities(
        source_graph.train, len(source_graph.relations), len(source_graph.entities)
    )
    inferred_types = infer_slot_types(source_graph.types, slot_entities, slots)
    return not (inferred_types[slots] != source_graph.types.of_slots[slots]).nnz
