"""Summaries of ranks."""

import numpy as np


def compute_rank_metrics(ranks: np.ndarray) -> dict[str, float]:
    """Returns the mean rank, the mean reciprocal rank, and Hits@1, 3 and 10 as fractions.

    A tie has the mean of its best and worst rank, so two candidates tied for first rank 1.5 and
    miss Hits@1. For ranks 1, 1.5 and 4: MR 2.17, MRR 0.639, Hits@1 0.333, Hits@3 0.667.
    """
    hits = {f"hits@{k}": float(np.mean(ranks <= k)) for k in (1, 3, 10)}
    return {"mr": float(np.mean(ranks)), "mrr": float(np.mean(1 / ranks)), **hits}
