"""How much of a run's graph is newer than its training."""

import shlex
from dataclasses import replace
from typing import Any

import numpy as np

from tfkg.artifacts.run_directory import RunFolder
from tfkg.files import read_json
from tfkg.graph import Graph


def load_graph_with_history(run: RunFolder) -> tuple[Graph, dict[str, Any]]:
    """Returns the graph, and the record for its next update, with the sizes at training."""
    graph, record = run.load_graph(), run.read_record()
    record.pop("restored_version", None)
    if "trained" in record:
        return graph, record
    sizes = {name: len(getattr(graph, name)) for name in ("entities", "relations", "train")}
    if record.get("grown") and run.metrics_path.exists():
        # tfkg 0.1 appended ids, and recorded what it had trained on only in the metrics.
        statistics = read_json(run.metrics_path)["data"]
        sizes = {name: statistics[name] for name in sizes}
        entity_count, relation_count = sizes["entities"], sizes["relations"]
        is_new = (graph.train >= [entity_count, relation_count, entity_count]).any(axis=1)
        graph = replace(
            graph,
            new_entities=np.arange(entity_count, len(graph.entities), dtype=np.int32),
            new_relations=np.arange(relation_count, len(graph.relations), dtype=np.int32),
            new_triples=graph.train[is_new],
        )
    return graph, record | {"trained": sizes}


def format_staleness(run: RunFolder, graph: Graph, trained_sizes: dict[str, int]) -> str:
    """Returns the changes since training, and the command that retrains on them."""
    kept_count = min(len(graph.train) - len(graph.new_triples), trained_sizes["train"])
    new_count, new_entity_count = len(graph.train) - kept_count, len(graph.new_entities)
    return (
        f"Newer than the training: {new_count:,} of {len(graph.train):,} training triples "
        f"({_format_share(new_count, len(graph.train))}) and {new_entity_count:,} of "
        f"{len(graph.entities):,} entities "
        f"({_format_share(new_entity_count, len(graph.entities))}). "
        f"Removed since: {trained_sizes['train'] - kept_count:,} triples and "
        f"{trained_sizes['entities'] - graph.trained_entity_count:,} entities.\n"
        f"To retrain with the updates: {format_retraining_command(run)}"
    )


def _format_share(count: int, total_count: int) -> str:
    return f"{100 * count / total_count:.3g}%"


def format_retraining_command(run: RunFolder) -> str:
    """Returns the command that continues from an updated run, on its current graph."""
    graph_path, run_dir = (shlex.quote(str(path)) for path in (run.graph_path, run.path))
    return f"python -m tfkg.train --graph={graph_path} --warm_start={run_dir} --run_dir=NEW_DIR"
