"""Writes a job's data directory: `python -m benchmarks.prepare GRAPH DATA_DIR`.

It runs in a separate process because on Linux a child's peak memory starts from its parent's.
"""

import os
import shutil
from pathlib import Path

import numpy as np

from tfkg.cli import command
from tfkg.datasets import load_graph
from tfkg.errors import InputError
from tfkg.graph import Graph, read_graph

SPLITS = ("train", "valid", "test")


def write_fb15k(directory: Path) -> Graph:
    graph = load_graph("fb15k", manual_dir=os.environ.get("TFKG_MANUAL_DIR"))
    vocabularies = (graph.entities, graph.relations, graph.entities)
    for split in SPLITS:
        columns = zip(vocabularies, getattr(graph, split).T, strict=True)
        rows = zip(*(vocabulary.get_labels(ids) for vocabulary, ids in columns), strict=True)
        text = "".join("\t".join(row) + "\n" for row in rows)
        (directory / f"{split}.tsv").write_text(text, encoding="utf-8")
    return graph


def write_human_genes(directory: Path) -> Graph:
    if "TFKG_GRAPHS_DIR" not in os.environ:
        raise InputError("Pass --graphs_dir, a directory that holds human_genes/triples.tsv.gz.")
    source = Path(os.environ["TFKG_GRAPHS_DIR"], "human_genes", "triples.tsv.gz")
    return read_graph(shutil.copyfile(source, directory / source.name))


GRAPH_WRITERS = {"fb15k": write_fb15k, "human_genes": write_human_genes}


def main(name: str, data_dir: str) -> None:
    graph = GRAPH_WRITERS[name](Path(data_dir))
    np.savez(
        Path(data_dir, "ids.npz"),
        entities=len(graph.entities),
        relations=len(graph.relations),
        **{split: getattr(graph, split) for split in SPLITS},
    )


if __name__ == "__main__":
    command.run(main, max_arguments=2)
