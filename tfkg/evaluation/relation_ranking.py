"""Ranks each true relation among all relations."""

from typing import NamedTuple

import numpy as np

from tfkg.evaluation.distribution import distribute_tasks
from tfkg.evaluation.rank_accumulator import RankAccumulator
from tfkg.evaluation.ties import encode_comparisons
from tfkg.graph import Graph
from tfkg.graph.index import AnswerIndex
from tfkg.inference.conversion import ScorerLike, to_scorer


class RelationRanks(NamedTuple):
    """One rank per triple."""

    raw: np.ndarray
    filtered: np.ndarray


def rank_relations(model: ScorerLike, graph: Graph, triples: np.ndarray) -> RelationRanks:
    """Ranks relations with the tie and NaN rules of `EntityRanker`.

    Args:
        model: A model or a `Scorer`.
        graph: Filtered ranks exclude the triples of all its splits.
        triples: `[n, 3]` ids of head, relation and tail.
    """
    scorer, relation_count = to_scorer(model, graph), len(graph.relations)
    known = AnswerIndex.for_relation_queries(graph.known, len(graph.entities), relation_count)
    plan = scorer.plan_relation_scoring(triples[:, 0], triples[:, 2])

    def rank_task(rows: np.ndarray) -> np.ndarray:
        (heads, answers, tails), scores = triples[rows].T, plan.score_task(rows)
        answer_scores = scores[np.arange(len(rows)), answers]
        codes = encode_comparisons(scores, answer_scores, lambda mask: mask.view(np.uint8))
        accumulator = RankAccumulator(None, np.zeros(len(rows), np.int32))
        accumulator.start_block(0, relation_count, relation_count)
        accumulator.add_codes(
            slice(None), np.ascontiguousarray(codes), known.find_answers(heads, tails)
        )
        is_known = known.contains(heads, tails, answers)
        return accumulator.compute_ranks(answers, is_known, np.isnan(answer_scores))[:, :2]

    strategy, shape = scorer.distribute_strategy, (len(triples), 2)
    return RelationRanks(*distribute_tasks(strategy, rank_task, plan.tasks, shape=shape).T)
