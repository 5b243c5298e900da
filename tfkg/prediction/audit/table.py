"""The most doubtful facts with their alternatives and evidence, as a table."""

from typing import Any

import numpy as np
import pyarrow as pa

from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.graph.graph import SPLITS
from tfkg.prediction.audit.alternatives import AlternativeFinder
from tfkg.prediction.audit.auditor import Auditor
from tfkg.prediction.audit.evidence import describe_objections, describe_support
from tfkg.prediction.explanations import PATH_TYPE, format_path
from tfkg.prediction.parallel import map_tasks, split_indices

_BATCH_SIZE = 32
_PART_NAMES = "head", "relation", "tail"
_ALTERNATIVE_SCHEMA = pa.schema(
    {
        **dict.fromkeys(["replaces", "alternative", "alternative_name"], pa.large_string()),
        "alternative_score": pa.float32(),
        "paths": pa.list_(PATH_TYPE),
        "explanation": pa.list_(pa.string()),
    }
)


def audit_facts(graph: Graph, *, k: int = 10, relation: int | None = None) -> pa.Table:
    """Returns the `k` facts of all splits that the other facts support least.

    Args:
        graph: The graph.
        k: The most rows to return.
        relation: The id of the only relation to list.

    Returns:
        `head`, `relation` and `tail` with the entities' names, the `split`, and the `score` of
        `Auditor` in ascending order. `replaces` is "head", "relation", "tail" or "direction", and
        `alternative` the label that would be likelier there; both are null if nothing is. `paths`
        support the alternative. `explanation` has the evidence for both as lines of text.
    """
    if k < 1:
        raise InputError(f"`k` must be positive. Received: {k}")
    auditor = Auditor(graph)
    facts = auditor.index.facts
    fact_ids = np.arange(len(facts))
    if relation is not None:
        fact_ids = fact_ids[facts[:, 1] == relation]
        if not len(fact_ids):
            raise InputError(f"{graph.relations.labels[relation].as_py()!r} has no facts to audit.")
    scores = auditor.score_facts(fact_ids)
    order = np.argsort(scores, kind="stable")[:k]
    fact_ids, scores, finder = fact_ids[order], scores[order], AlternativeFinder(auditor, graph)

    def describe_batch(rows: np.ndarray) -> pa.Table:
        ids = fact_ids[rows]
        triples, alternative_scores = finder.find_alternatives(ids, scores[rows])
        paths, path_lines = describe_support(auditor, graph, triples, ids)
        is_fact = auditor.find_facts(triples) >= 0
        records = []
        for row, lines in enumerate(describe_objections(auditor, graph, ids)):
            lines = list(dict.fromkeys(lines))  # Both sides of a self-loop can give one line.
            record: dict[str, Any] = {"paths": [], "explanation": lines}
            if np.isfinite(alternative_scores[row]):
                route = format_path(graph, triples[row, 0], triples[row, None])
                lines.append(f"Likelier: {route}{', which the graph has too' * int(is_fact[row])}")
                lines += [f"For: {line}" for line in path_lines[row]]
                record |= _describe_change(graph, facts[ids[row]], triples[row])
                record |= {"alternative_score": alternative_scores[row], "paths": paths[row]}
            else:
                lines.append("No likelier alternative was found.")
            records.append(record)
        return pa.Table.from_pylist(records, _ALTERNATIVE_SCHEMA)

    batches = split_indices(len(fact_ids), _BATCH_SIZE)
    alternatives = pa.concat_tables(map_tasks(describe_batch, batches, "Alternatives"))
    heads, relations, tails = facts[fact_ids].T
    split_stops = np.cumsum([len(getattr(graph, name)) for name in SPLITS])
    splits = np.searchsorted(split_stops, auditor.index.fact_positions[fact_ids], side="right")
    columns = {
        "head": graph.entities.labels.take(heads),
        "head_name": graph.entities.names.take(heads),
        "relation": graph.relations.labels.take(relations),
        "tail": graph.entities.labels.take(tails),
        "tail_name": graph.entities.names.take(tails),
        "split": pa.array(SPLITS).take(splits),
        "score": scores,
    }
    return pa.table(columns | {name: alternatives[name] for name in alternatives.column_names})


def _describe_change(graph: Graph, fact: np.ndarray, alternative: np.ndarray) -> dict[str, str]:
    column, *other_columns = np.flatnonzero(fact != alternative)
    if other_columns:
        return {"replaces": "direction"}
    vocabulary = graph.relations if column == 1 else graph.entities
    return {
        "replaces": _PART_NAMES[column],
        "alternative": vocabulary.labels[alternative[column]].as_py(),
        "alternative_name": vocabulary.names[alternative[column]].as_py(),
    }
