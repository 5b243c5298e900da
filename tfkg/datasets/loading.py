"""Datasets by name. Slow imports are deferred until the arguments are validated."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tfkg.errors import InputError
from tfkg.files import StrPath

if TYPE_CHECKING:
    import pyarrow as pa

    from tfkg.graph import Graph

BENCHMARKS = ("fb15k", "fb15k_plus", "fb15k_237", "fb20k", "wn18", "wn18rr", "codex_s")
NAMES = ("example", *BENCHMARKS)


def load_graph(
    name: str,
    *,
    data_dir: StrPath | None = None,
    manual_dir: StrPath | None = None,
    concepts: Literal["hearst"] | None = None,
) -> Graph:
    """Returns a dataset as a graph. A benchmark is downloaded and prepared on first use.

    Args:
        name: One of `NAMES`.
        data_dir: The directory of prepared datasets. TFDS's default if None.
        manual_dir: A directory whose files are verified and used instead of downloads.
        concepts: "hearst" links the entities, by name, to the concepts of `hearst_counts`.
    """
    if name not in NAMES:
        raise InputError(f"Unknown dataset {name!r}. Choose from: {', '.join(NAMES)}.")
    if concepts not in (None, "hearst"):
        raise InputError(f"`concepts` must be 'hearst' or None. Received: concepts={concepts!r}.")
    _check_manual_dir(manual_dir)

    import tfkg.graph

    if name == "example":
        graph = tfkg.graph.read_graph(Path(__file__).with_name("example"))
    else:
        from tfkg.datasets.builders import BUILDERS

        graph = BUILDERS[name](data_dir=data_dir).load_graph(manual_dir=manual_dir)
    if concepts is None:
        return graph
    return tfkg.graph.link_concepts(graph, hearst_counts(data_dir=data_dir, manual_dir=manual_dir))


def hearst_counts(
    *, data_dir: StrPath | None = None, manual_dir: StrPath | None = None
) -> pa.Table:
    """Returns the isA counts of Roller et al. (2018) as (concept, instance, count) rows.

    They are downloaded on first use. Their license, CC BY-NC 4.0, forbids commercial use.

    Args:
        data_dir: As for `load_graph`.
        manual_dir: As for `load_graph`.
    """
    _check_manual_dir(manual_dir)

    from tfkg.datasets.builders import HearstCounts

    return HearstCounts(data_dir=data_dir).load_table(manual_dir=manual_dir)


def _check_manual_dir(manual_dir: StrPath | None) -> None:
    if manual_dir is not None and not Path(manual_dir).expanduser().is_dir():
        raise InputError(f"`manual_dir` {os.fspath(manual_dir)!r} does not exist.")
