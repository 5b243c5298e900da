"""The evidence against a doubtful fact and for its alternative, as paths and as sentences."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tfkg.graph import Graph
from tfkg.graph.slots import HEAD, TAIL, decode_slot
from tfkg.inference.explanation import MAX_PATH_COUNT, MAX_PATH_LENGTH, Explanation
from tfkg.prediction.audit.auditor import Auditor
from tfkg.prediction.audit.patterns import Kind
from tfkg.prediction.edges import rank_within_runs
from tfkg.prediction.explanations import describe_paths, format_path, format_route, label_paths

_MAX_OBJECTION_COUNT = 2
# A pattern is evidence if it is this many times as frequent in one class as in the other.
_MIN_RATIO = 2
_SIDE_NAMES = {HEAD: "head", TAIL: "tail"}


class _Evidence(NamedTuple):
    """An occurrence of a pattern. `path` has facts from the head to the tail, or none."""

    log_ratio: float
    support: int
    kind: int
    value: int
    path: np.ndarray


def describe_objections(auditor: Auditor, graph: Graph, fact_ids: np.ndarray) -> list[list[str]]:
    """Returns lines for each fact: those of its patterns that are most typical of corruptions."""
    facts = auditor.index.facts[fact_ids]
    return [
        [
            f"Against: {_describe_pattern(graph, fact, each)} "
            f"({math.exp(-each.log_ratio):,.0f} times as frequent in errors)"
            for each in evidence
        ]
        for fact, evidence in zip(facts, _find_evidence(auditor, facts, fact_ids), strict=True)
    ]


def describe_support(
    auditor: Auditor, graph: Graph, triples: np.ndarray, fact_ids: np.ndarray
) -> tuple[list[list[dict[str, Any]]], list[list[str]]]:
    """Returns the best paths of each triple without its doubtful fact, by label and as lines."""
    paths, lines = [], []
    by_row = _find_evidence(auditor, triples, fact_ids, is_supporting=True)
    for head, evidence in zip(triples[:, 0], by_row, strict=True):
        steps = np.full((len(evidence), MAX_PATH_LENGTH, 3), -1)
        for row, each in zip(steps, evidence, strict=True):
            row[: len(each.path)] = each.path
        confidences = special.expit([each.log_ratio for each in evidence])
        explanation = Explanation(steps, confidences, [e.support for e in evidence], None, False)
        paths.append(label_paths(graph, explanation))
        lines.append(describe_paths(graph, head, explanation))
    return paths, lines


def _find_evidence(
    auditor: Auditor, triples: np.ndarray, excluded: np.ndarray, *, is_supporting: bool = False
) -> list[list[_Evidence]]:
    """Returns each triple's strongest distinct patterns: against it, or else paths for it."""
    index, sign = auditor.index, 1 if is_supporting else -1
    limit = MAX_PATH_COUNT if is_supporting else _MAX_OBJECTION_COUNT
    folds, own_ids = auditor.assign_folds(index.facts[excluded]), auditor.find_facts(triples)
    by_row: list[list[_Evidence]] = [[] for _ in triples]
    for kind, matches in auditor.matcher.match_triples(triples, excluded)[1].items():
        paths = np.empty((0, 1), int) if matches.paths is None else matches.paths
        log_ratios, supports = auditor.get_statistics(matches.keys, folds[matches.rows])
        is_usable = sign * log_ratios >= math.log(_MIN_RATIO)
        if is_supporting:
            is_usable[len(paths) :] = False
            is_usable[: len(paths)] &= (paths != own_ids[matches.rows[: len(paths)], None]).all(1)
        usable = np.flatnonzero(is_usable)
        distinct = np.unique(np.stack(matches[:2])[:, usable], axis=1, return_index=True)[1]
        usable = usable[distinct]
        usable = usable[np.lexsort((-sign * log_ratios[usable], matches.rows[usable]))]
        for i in usable[rank_within_runs(matches.rows[usable]) < limit].tolist():
            path = index.facts[paths[i] if i < len(paths) else []]
            evidence = _Evidence(log_ratios[i], supports[i], kind, int(matches.values[i]), path)
            by_row[matches.rows[i]].append(evidence)
    by_row = [sorted(row, key=lambda each: -sign * each.log_ratio) for row in by_row]
    return [_remove_repeated_paths(row)[:limit] for row in by_row]


def _remove_repeated_paths(evidence: list[_Evidence]) -> list[_Evidence]:
    """Keeps the first of equal paths. One can be an analogy for the head and for the tail."""
    paths = [each.path.tobytes() for each in evidence]
    return [each for i, each in enumerate(evidence) if not paths[i] or paths[i] not in paths[:i]]


def _describe_pattern(graph: Graph, fact: np.ndarray, evidence: _Evidence) -> str:
    kind, value, names = evidence.kind, evidence.value, graph.entities.get_names(fact[::2])
    if len(evidence.path):
        return format_path(graph, fact[0], evidence.path)
    if kind == Kind.LINK:
        return "no other fact links them"
    if kind == Kind.COUNT:
        bit_length, side = divmod(value, 2)
        count = (
            ["no", "one"][bit_length] if bit_length < 2 else f"{2 ** (bit_length - 1):,} or more"
        )
        return f"{names[1 - side]} has {count} other {_SIDE_NAMES[side]}{'s' * (bit_length > 1)}"
    if kind < Kind.ANALOGY:
        if value < len(graph.types):
            return f"{names[kind - Kind.TYPE]} has the type {graph.types.vocabulary.names[value]}"
        assert graph.concepts
        concept = graph.concepts.vocabulary.names[value - len(graph.types)]
        return f"{names[kind - Kind.TYPE]} has the concept {concept}"
    (slot, outcome), side = divmod(value, 4), kind - Kind.ANALOGY
    if not outcome:
        relation, answer_side = decode_slot(slot)
        role = _SIDE_NAMES[1 - answer_side]
        return f"{names[1 - side]} is a {role} of {graph.relations.names[relation]}"
    route = format_route(graph, [names[1 - side], "X"], [slot])
    return f"entities that share an X of {route} have other {_SIDE_NAMES[side]}s"
