"""What the other facts of a graph show around a triple: paths, analogies, types and counts."""

import enum
from typing import NamedTuple

import numpy as np

from tfkg.graph import Graph
from tfkg.graph.keys import expand_ranges, hash_keys
from tfkg.graph.slots import HEAD, TAIL
from tfkg.prediction.edges import EdgeIndex, rank_within_runs

KEY_BITS = 44
_PATH_BUDGET, _ANALOGY_BUDGET, _SIBLING_COUNT, _MAX_TYPE_COUNT = 48, 8, 4, 8


class Kind(enum.IntEnum):
    """A family of patterns. Adding a side to one of the last two gives that side's family."""

    LINK = 0
    PATH = 1
    COUNT = 2
    TYPE = 3
    ANALOGY = 5


KIND_COUNT = Kind.ANALOGY + 2


class Matches(NamedTuple):
    """The occurrences of patterns of one kind.

    Attributes:
        rows: The index of the triple that each occurrence belongs to.
        keys: A hash of the kind, the triple's relation and the pattern, of `KEY_BITS` bits.
        values: What tells the pattern from the others of its kind. See `PatternMatcher`.
        paths: For the first occurrences, `[n, length]` facts from the head to the tail, or None.
    """

    rows: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    paths: np.ndarray | None


class PatternMatcher:
    """Describes triples at a cost that does not depend on the size of the graph.

    A pattern is one of these, for the triple's relation:

    - Link: another fact between the head and the tail. The value is its slot plus 1, or 0 for none.
    - Path: the slots of two facts that join them.
    - Count: how many answers a side's query has. The value is `2 * bit_length + side`.
    - Type: a type or concept of that side's entity, as a column of `build_feature_matrix`.
    - Analogy: for the tail side, another fact of the head, and whether the siblings that share it
      have this tail. The value is `4 * slot + outcome`. The outcome is 0 if no sibling has any tail
      for the relation, and 1, 2 or 3 if none, some or all of those that have one agree.
    """

    def __init__(self, graph: Graph, index: EdgeIndex) -> None:
        self._index = index
        types = graph.build_feature_matrix()
        sizes = types.count_nonzero(axis=0)
        frequent = np.argsort(-sizes, kind="stable")
        self._type_ids = frequent[sizes[frequent] < types.shape[0]]
        self._types = types[:, self._type_ids].sorted_indices()

    def match_triples(
        self, triples: np.ndarray, excluded: np.ndarray
    ) -> tuple[np.ndarray, dict[int, Matches]]:
        """Returns `[n, m]` counts, and the matches by kind, of `[n, 3]` triples.

        Args:
            triples: Facts or other triples.
            excluded: As for `EdgeIndex`.
        """
        index, (heads, relations, tails) = self._index, triples.T

        def create_matches(
            kind: int, rows: np.ndarray, *parts: np.ndarray, paths: np.ndarray | None = None
        ) -> Matches:
            keys = relations[rows].astype(np.int64) * KIND_COUNT + kind
            for part in parts:
                keys = hash_keys(keys, 62) ^ part
            return Matches(rows, hash_keys(keys, KEY_BITS), parts[0], paths)

        rows, edges = index.find_edges(heads, tails, excluded)
        link_counts = np.bincount(rows, minlength=len(triples))
        unlinked = np.flatnonzero(link_counts == 0)
        rows, slots = np.append(rows, unlinked), np.append(index.slots[edges] + 1, 0 * unlinked)
        paths = index.fact_ids[edges, None]
        matches: dict[int, Matches] = {}
        matches[Kind.LINK] = create_matches(Kind.LINK, rows, slots, paths=paths)

        degrees = [index.count_edges(ends, excluded) for ends in (heads, tails)]
        rows, steps = self._find_paths(heads, tails, degrees[0] <= degrees[1], excluded)
        paths = index.fact_ids[steps]
        matches[Kind.PATH] = create_matches(Kind.PATH, rows, *index.slots[steps].T, paths=paths)
        counts = [*degrees, link_counts, np.bincount(rows, minlength=len(triples)), heads == tails]

        levels = []
        for side, anchors, answers in (HEAD, tails, heads), (TAIL, heads, tails):
            starts, stops = self._types.indptr[answers], self._types.indptr[answers + 1]
            rows, entries = expand_ranges(starts, np.minimum(stops, starts + _MAX_TYPE_COUNT))
            kind = Kind.TYPE + side
            matches[kind] = create_matches(kind, rows, self._type_ids[self._types.indices[entries]])

            slots, kind = index.get_slots(relations, side), Kind.ANALOGY + side
            rows, outcomes, paths, totals = self._find_analogies(anchors, slots, answers, excluded)
            paths = paths if side == TAIL else paths[:, ::-1]
            matches[kind] = create_matches(kind, rows, outcomes, paths=paths)
            answer_counts = index.count_answers(index.find_groups(anchors, slots), excluded)
            counts += [answer_counts, *totals]
            levels.append(2 * np.frexp(answer_counts)[1] + side)
        rows = np.tile(np.arange(len(triples)), 2)
        matches[Kind.COUNT] = create_matches(Kind.COUNT, rows, np.concatenate(levels))
        return np.stack(counts, axis=1, dtype=np.float32), matches

    def _find_paths(
        self, heads: np.ndarray, tails: np.ndarray, from_head: np.ndarray, excluded: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns rows and `[n, 2]` edges: from the head to a common neighbor, and the tail's."""
        index = self._index
        sources, targets = np.where(from_head, heads, tails), np.where(from_head, tails, heads)
        rows, edges = index.sample_edges(sources, excluded, _PATH_BUDGET)
        hits, last_edges = index.find_edges(targets[rows], index.answers[edges], excluded[rows])
        rows, steps = rows[hits], np.stack([edges[hits], last_edges], axis=1)
        return rows, np.where(from_head[rows, None], steps, steps[:, ::-1])

    def find_siblings(
        self, anchors: np.ndarray, answers: np.ndarray, excluded: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Finds entities, other than `answers`, that share a slot and a neighbor with each anchor.

        Returns:
            The row and the edge of some of the anchors' neighbors. Then, for each sibling, an index
            of those arrays, and the edge from the neighbor to the sibling.
        """
        index = self._index
        rows, edges = index.sample_edges(anchors, excluded, _ANALOGY_BUDGET)
        parents, back_edges = index.expand_groups(index.inverse_groups[edges], _SIBLING_COUNT + 2)
        siblings, sibling_rows = index.answers[back_edges], rows[parents]
        is_kept = (siblings != anchors[sibling_rows]) & (siblings != answers[sibling_rows])
        kept = np.flatnonzero(is_kept & (index.fact_ids[back_edges] != excluded[sibling_rows]))
        kept = kept[rank_within_runs(parents[kept]) < _SIBLING_COUNT]
        return rows, edges, parents[kept], back_edges[kept]

    def _find_analogies(
        self, anchors: np.ndarray, slots: np.ndarray, answers: np.ndarray, excluded: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[np.ndarray]]:
        """Returns rows, patterns, `[n, 3]` facts from the anchor, and counts for each query."""
        index = self._index
        rows, edges, parents, back_edges = self.find_siblings(anchors, answers, excluded)
        siblings, sibling_rows = index.answers[back_edges], rows[parents]
        voters = np.flatnonzero(index.find_groups(siblings, slots[sibling_rows]))
        voter_rows = sibling_rows[voters]
        hits, last_edges = index.find_edges(
            answers[voter_rows], siblings[voters], excluded[voter_rows]
        )
        inverse_slots = (slots ^ 1) | index.is_symmetric[slots // 2]
        agrees = index.slots[last_edges] == inverse_slots[voter_rows[hits]]
        supporters, last_edges = voters[hits[agrees]], last_edges[agrees]
        votes, agreements = (
            np.bincount(parents[part], minlength=len(rows)) for part in (voters, supporters)
        )
        outcomes = 4 * index.slots[edges] + np.sign(votes) + np.sign(agreements)
        outcomes += (agreements == votes) & (votes > 0)

        is_same_slot = index.slots[edges] == slots[rows]
        totals = []
        for weights in is_same_slot, ~is_same_slot:
            agreed, total = (
                np.bincount(rows, part * weights, len(anchors)) for part in (agreements, votes)
            )
            totals += [total, agreed / (total + 1)]
        supported = parents[supporters]
        steps = np.stack([edges[supported], back_edges[supporters], last_edges], axis=1)
        order = np.append(supported, np.flatnonzero(agreements == 0))
        return rows[order], outcomes[order], index.fact_ids[steps], totals
