"""Filtered metrics for parts of a split, which show where a model is weak."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tfkg.evaluation.metrics import compute_rank_metrics
from tfkg.graph import Graph
from tfkg.graph.slots import HEAD, TAIL, compute_mean_answer_counts, count_degrees

# As in TKRL's Table 4, each range includes the previous ones.
_MAX_FREQUENCIES = (10, 100, 1000)
# A side is "N" from this mean number of answers per query (Bordes et al. 2013).
_MIN_MEAN_ANSWERS = 1.5
_CATEGORIES = ("1-1", "1-N", "N-1", "N-N")
_MIN_DEGREES = {"0": 0, "1": 1, "2-3": 2, "4-9": 4, "10-29": 10, "30-99": 30, "100+": 100}


def compute_breakdowns(
    graph: Graph,
    triples: np.ndarray,
    *,
    ranks: np.ndarray,
    baseline_ranks: np.ndarray,
    relation_ranks: np.ndarray,
) -> dict[str, dict[str, Any]]:
    """Returns rows by `relation`, `frequency`, `category` and `degree`, all defined by train.

    Args:
        graph: Gives the training split and the relation labels.
        triples: The `[triples, 3]` ids that were ranked.
        ranks, baseline_ranks: `[2, triples]`, for heads and tails.
        relation_ranks: `[triples]`.
    """

    def summarize_groups(
        groups: Iterable[tuple[str, np.ndarray]], *, by_side: bool = False
    ) -> dict[str, Any]:
        sides = {"head": HEAD, "tail": TAIL} if by_side else {}
        return {
            name: {
                "triples": len(members),
                "filtered": compute_rank_metrics(ranks[:, members]),
                "baseline": compute_rank_metrics(baseline_ranks[:, members]),
                "relation": compute_rank_metrics(relation_ranks[members]),
                **{key: compute_rank_metrics(ranks[side, members]) for key, side in sides.items()},
            }
            for name, members in groups
            if len(members)
        }

    sizes, relations = (len(graph.relations), len(graph.entities)), triples[:, 1]
    order = np.argsort(relations, kind="stable")
    relation_ids, starts = np.unique(relations[order], return_index=True)
    frequency = np.bincount(graph.train[:, 1], minlength=sizes[0])[relations]
    category = (compute_mean_answer_counts(graph.train, *sizes)[relations] >= _MIN_MEAN_ANSWERS) @ [
        2,
        1,
    ]
    degree = count_degrees(graph.train, sizes[1])[triples[:, ::2].T]
    degree_bin = np.digitize(degree, list(_MIN_DEGREES.values())) - 1
    bounds = {**{f"<={max_count}": max_count for max_count in _MAX_FREQUENCIES}, "all": np.inf}
    return {
        "relation": summarize_groups(
            zip(graph.relations.get_labels(relation_ids), np.split(order, starts[1:]), strict=True)
        ),
        "frequency": summarize_groups(
            (key, np.flatnonzero(frequency <= max_count)) for key, max_count in bounds.items()
        ),
        "category": summarize_groups(
            ((name, np.flatnonzero(category == i)) for i, name in enumerate(_CATEGORIES)),
            by_side=True,
        ),
        "degree": {
            name: {
                "queries": int(members.sum()),
                "filtered": compute_rank_metrics(ranks[members]),
                "baseline": compute_rank_metrics(baseline_ranks[members]),
            }
            for i, name in enumerate(_MIN_DEGREES)
            if (members := degree_bin == i).any()
        },
    }
