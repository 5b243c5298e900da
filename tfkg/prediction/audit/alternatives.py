"""Finds the likeliest correction of a doubtful fact."""

import numpy as np

from tfkg.graph import Graph
from tfkg.graph.keys import SortedKeyIndex, expand_ranges, find_run_starts
from tfkg.graph.slots import HEAD, TAIL, count_answers, encode_slot
from tfkg.prediction.audit.auditor import Auditor
from tfkg.prediction.edges import NO_FACT, rank_within_runs

_NEIGHBOR_BUDGET, _FREQUENT_COUNT, _ANSWER_COUNT, _MAX_ENTITY_COUNT = 24, 24, 2, 96
# Below this mean number of answers, a second answer competes with the first.
_MAX_FUNCTIONAL_ANSWERS = 1.5


class AlternativeFinder:
    """Proposes triples that differ from a fact in one part or in direction, and scores them."""

    def __init__(self, auditor: Auditor, graph: Graph) -> None:
        self._auditor, self._index = auditor, auditor.index
        self._negatives = SortedKeyIndex(np.sort(self._index.encode_triples(graph.negatives)))
        counts = count_answers(self._index.facts, len(graph.relations), len(graph.entities))
        self._slot_starts = counts.indptr
        self._frequent_answers = counts.indices[np.lexsort((-counts.data, counts.tocoo().row))]

    def find_alternatives(
        self, fact_ids: np.ndarray, fact_scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the `[n, 3]` best alternatives above `fact_scores`, and their scores or -inf.

        An alternative is neither a stated negative nor a self-loop. It is a fact only if it is the
        other answer of a query that usually has one, and then it takes precedence.
        """
        facts = self._index.facts[fact_ids]
        proposals = [self._propose_entities(fact_ids, side) for side in (HEAD, TAIL)]
        proposals += [self._propose_relations(fact_ids), (np.arange(len(facts)), facts[:, ::-1])]
        rows, triples = map(np.concatenate, zip(*proposals, strict=True))
        existing = self._auditor.find_facts(triples)
        is_changed = triples != facts[rows]
        is_functional = self._auditor.answer_counts[facts[rows, 1]] < _MAX_FUNCTIONAL_ANSWERS
        competes = (is_changed[:, ::2] & is_functional).any(axis=1) & (is_changed.sum(axis=1) == 1)
        is_valid = (existing == NO_FACT) | competes
        is_valid &= ~self._negatives.search(self._index.encode_triples(triples))[1]
        is_valid &= triples[:, 0] != triples[:, 2]
        rows, triples, existing = rows[is_valid], triples[is_valid], existing[is_valid]

        best_triples, best_scores = facts.copy(), np.full(len(facts), -np.inf, np.float32)
        if len(rows):
            excluded = np.where(existing == NO_FACT, fact_ids[rows], existing)
            scores = self._auditor.score_triples(triples, excluded)
            order = np.lexsort((-scores, existing == NO_FACT, rows))
            order = order[(scores > fact_scores[rows])[order]]
            best = order[find_run_starts(rows[order])]
            best_triples[rows[best]], best_scores[rows[best]] = triples[best], scores[best]
        return best_triples, best_scores

    def _propose_entities(self, fact_ids: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
        """Proposes the anchor's neighbors, their and its siblings' answers, and frequent ones."""
        index, facts = self._index, self._index.facts[fact_ids]
        anchors, slots = facts[:, 2 - 2 * side], index.get_slots(facts[:, 1], side)
        neighbor_rows, edges = index.sample_edges(anchors, fact_ids, _NEIGHBOR_BUDGET)
        neighbors = index.answers[edges]
        rows, _, parents, sibling_edges = self._auditor.matcher.find_siblings(
            anchors, facts[:, 2 * side], fact_ids
        )
        rows = np.concatenate([np.arange(len(facts)), neighbor_rows, rows[parents]])
        sources = np.concatenate([anchors, neighbors, index.answers[sibling_edges]])
        parents, edges = index.expand_groups(index.find_groups(sources, slots[rows]), _ANSWER_COUNT)
        stated_slots = encode_slot(facts[:, 1], side)
        starts, stops = self._slot_starts[stated_slots], self._slot_starts[stated_slots + 1]
        frequent_rows, entries = expand_ranges(starts, np.minimum(stops, starts + _FREQUENT_COUNT))

        rows = np.concatenate([rows[parents], neighbor_rows, frequent_rows])
        entities = np.concatenate(
            [index.answers[edges], neighbors, self._frequent_answers[entries]]
        )
        (rows, entities), votes = np.unique([rows, entities], axis=1, return_counts=True)
        kept = np.lexsort((-votes, rows))[rank_within_runs(rows) < _MAX_ENTITY_COUNT]
        triples = facts[rows[kept]]
        triples[:, 2 * side] = entities[kept]
        return rows[kept], triples

    def _propose_relations(self, fact_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Proposes the relations that the head is a head of, and those the tail is a tail of."""
        index, facts = self._index, self._index.facts[fact_ids]
        anchors = np.append(facts[:, 0], facts[:, 2])
        rows, edges = index.sample_edges(anchors, np.tile(fact_ids, 2), budget=1)
        is_tail, rows = np.divmod(rows, len(facts))
        slots = index.slots[edges]
        is_kept = (slots % 2 == TAIL) != is_tail
        triples = facts[rows[is_kept]]
        triples[:, 1] = slots[is_kept] // 2
        return rows[is_kept], triples
