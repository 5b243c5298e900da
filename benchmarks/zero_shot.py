"""DKRL's zero-shot protocol: adds FB20K's entities to a run on FB15K, by their text alone.

python -m benchmarks.zero_shot --run_dir=FB15K_RUN [--sample_size=N] [--manual_dir=DIR]
"""

import numpy as np
from absl import flags

from benchmarks.growth import (
    SAMPLE_SIZE,
    RunState,
    build_side_tables,
    decode_triples,
    encode_triples,
)
from tfkg.cli import command, run_flags, source_flags
from tfkg.datasets import load_graph
from tfkg.graph.slots import HEAD, TAIL


def main() -> None:
    from tfkg.evaluation import EntityRanker

    state = RunState.load(run_flags.get_run_dir())
    graph = load_graph(
        "fb20k", data_dir=source_flags.DATA_DIR.value, manual_dir=source_flags.MANUAL_DIR.value
    )
    new_entities = np.flatnonzero(state.graph.entities.get_ids(graph.entities.labels) < 0)
    tables = build_side_tables(graph, new_entities)
    state = state.add_tables(
        entity_names=tables["entity_names"], descriptions=tables["descriptions"]
    )
    known, test = (
        encode_triples(state.graph, decode_triples(graph, triples))
        for triples in (graph.known, graph.test)
    )
    test = np.random.default_rng(0).permutation(test)[: SAMPLE_SIZE.value]
    is_new = state.graph.trained_entity_count <= test[:, ::2].T
    print(f"{len(test):,} test triples, among {len(state.graph.entities):,} entities")
    for scorer in state.build_scorers():
        ranks = EntityRanker(scorer, state.graph, known=known, tce=False)(test).filtered
        ranks = ranks[[HEAD, TAIL]]
        print(
            f"{'Reranked' if scorer.first_stage else 'Embedding'}: MRR {np.mean(1 / ranks):.3f}, "
            f"Hits@10 {np.mean(ranks <= 10):.1%}; {np.mean(ranks[~is_new] <= 10):.1%} where the "
            f"answer is a trained entity, and {np.mean(ranks[is_new] <= 10):.1%} where it is new",
            flush=True,
        )


if __name__ == "__main__":
    flags.adopt_module_key_flags(run_flags)
    command.run(main)
