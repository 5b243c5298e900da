"""Samples queries with and without a missing answer, and labels the entries of their lists."""

from typing import NamedTuple

import numpy as np

from tfkg.graph import Graph, slot_constraints
from tfkg.graph.index import AnswerIndex
from tfkg.graph.matrices import count_row_entries
from tfkg.graph.slots import build_both_queries, build_queries, count_degrees

# The queries of each kind are limited to this many scores, within the two bounds.
_MAX_SCORES, _MIN_QUERIES, _MAX_QUERIES = 500_000_000, 500, 2000
_MAX_COLD_QUERIES = 1000
# Draws per requested control query, since some repeat or have a missing answer.
_OVERSAMPLING_FACTOR = 4


class ListQueries(NamedTuple):
    """Distinct queries, of which about half have a held-out answer.

    Attributes:
        queries: int32 `[n, 2]`: anchor and slot, or head and tail.
        answers: The held-out answers.
        answer_counts: `[n]`: each query's number of held-out answers.
        inclusion_ratios: `[n]`. For a query with a held-out answer, an unbiased estimate of the
            probability that it would be in the sample without that answer, divided by the
            probability that it is in the sample.
    """

    queries: np.ndarray
    answers: AnswerIndex
    answer_counts: np.ndarray
    inclusion_ratios: np.ndarray

    def label_entries(self, ids: np.ndarray) -> np.ndarray:
        """Returns whether each of `[n, k]` listed ids is a held-out answer of its query."""
        return self.answers.contains(self.queries[:, :1], self.queries[:, 1:], ids)


def sample_entity_queries(graph: Graph, held_out: np.ndarray, *, seed: int = 0) -> ListQueries:
    """Returns head and tail queries of `held_out` triples, and as many control queries.

    A control has no held-out answer. Half are drawn from the queries of training triples. The
    others have the slot of such a query, and any anchor that satisfies the relation's types.
    """
    random, max_count = np.random.default_rng(seed), _get_max_query_count(graph)
    draw_count = _OVERSAMPLING_FACTOR * min(max_count, 2 * len(held_out))
    triples = random.choice(graph.train, draw_count)
    controls = build_queries(triples, random.integers(2, size=draw_count))[:, :2]
    constraints = slot_constraints(graph)
    members, sets = constraints.members, constraints.set_of_slot[controls[1::2, 1] ^ 1]
    indices = members.indptr[sets] + random.integers(count_row_entries(members)[sets])
    controls[1::2, 0] = members.indices[indices]
    answers = AnswerIndex.for_entity_queries(held_out, len(graph.entities), len(graph.relations))
    positives = random.permutation(build_both_queries(held_out)[:, :2])
    return _combine_queries(positives, controls, answers, max_count)


def sample_cold_queries(graph: Graph, missing: np.ndarray, *, seed: int = 0) -> ListQueries:
    """Returns the queries of `missing` triples whose anchor has no training triple, and controls.

    A control has the anchor of one such query and the slot of another, and no missing answer.
    """
    random = np.random.default_rng(seed)
    queries = build_both_queries(missing)[:, :2]
    is_cold = count_degrees(graph.train, len(graph.entities)) == 0
    positives = random.permutation(np.unique(queries[is_cold[queries[:, 0]]], axis=0))
    controls = random.permuted(np.tile(positives, (_OVERSAMPLING_FACTOR, 1)), axis=0)
    answers = AnswerIndex.for_entity_queries(missing, len(graph.entities), len(graph.relations))
    return _combine_queries(positives, controls, answers, _MAX_COLD_QUERIES)


def sample_relation_queries(graph: Graph, held_out: np.ndarray, *, seed: int = 0) -> ListQueries:
    """Returns the (head, tail) pairs of `held_out` triples, and as many control pairs.

    A control has no held-out relation. In equal parts, they are the pairs of training triples,
    those pairs reversed, and the head of one with the tail of another of the same relation.
    """
    random = np.random.default_rng(seed)
    draw_count = _OVERSAMPLING_FACTOR * min(_MAX_QUERIES, len(held_out))
    triples = random.choice(graph.train, draw_count)
    triples[1::3] = triples[1::3, ::-1]
    unlinked = triples[2::3]
    order = np.argsort(unlinked[:, 1], kind="stable")
    unlinked[order, 2] = np.roll(unlinked[order, 2], 1)
    answers = AnswerIndex.for_relation_queries(held_out, len(graph.entities), len(graph.relations))
    positives = random.permutation(held_out[:, ::2])
    return _combine_queries(positives, triples[:, ::2], answers, _MAX_QUERIES)


def _get_max_query_count(graph: Graph) -> int:
    return int(np.clip(_MAX_SCORES // len(graph.entities), _MIN_QUERIES, _MAX_QUERIES))


def _combine_queries(
    positives: np.ndarray, controls: np.ndarray, answers: AnswerIndex, max_count: int
) -> ListQueries:
    def count_answers(queries: np.ndarray) -> np.ndarray:
        return np.bincount(answers.find_answers(*queries.T)[0], minlength=len(queries))

    all_positives, draws = _drop_duplicates(positives), _drop_duplicates(controls)
    positives = all_positives[:max_count]
    draws = draws[np.cumsum(count_answers(draws) == 0) <= len(positives)]
    queries = np.concatenate([positives, draws[count_answers(draws) == 0]], dtype=np.int32)
    answer_counts = count_answers(queries)
    # Without one of its answers, a query is still a positive, or else needs to have been drawn.
    is_drawn = np.isin(queries @ [2**31, 1], draws @ [2**31, 1])
    ratios = np.where(answer_counts > 1, 1, is_drawn * len(all_positives) / len(positives))
    return ListQueries(queries, answers, answer_counts, ratios)


def _drop_duplicates(rows: np.ndarray) -> np.ndarray:
    return rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
