"""The jobs, their peers and their targets. `workers/protocol.py` defines what each measures."""

from typing import NamedTuple


class Job(NamedTuple):
    """One row of the comparison.

    Attributes:
        target: The target ratio of tfkg's rate to the fastest peer's.
        follow_up: A job for tfkg's worker after the peers. Its metrics are merged into tfkg's.
    """

    graph: str
    unit: str
    peers: tuple[str, ...]
    target: float
    follow_up: str | None = None


JOBS = {
    "train_tkrl": Job("fb15k", "triples/s", ("pykeen",), 4),
    "train_transe_l1": Job("fb15k", "triples/s", ("ampligraph", "pykeen", "torchkge"), 3),
    "train_transe_l2": Job("fb15k", "triples/s", ("biggraph",), 3),
    "rank_transe_l2": Job("fb15k", "triples/s", ("biggraph",), 3),
    "rank_tkrl": Job("fb15k", "triples/s", ("torchkge",), 5),
    "skipgram": Job("fb15k", "pairs/s", ("gensim",), 2, follow_up="skipgram_quality"),
    "predict_transe_1": Job("fb15k", "queries/s", ("pykeen",), 2),
    "predict_transe_256": Job("fb15k", "queries/s", ("pykeen",), 2),
    "predict_tkrl_1": Job("fb15k", "queries/s", ("pykeen",), 2),
    "predict_tkrl_256": Job("fb15k", "queries/s", ("pykeen",), 2),
    "read_split": Job("human_genes", "triples/s", ("pykeen",), 2),
    "train_large": Job("human_genes", "triples/s", ("biggraph",), 2),
}
