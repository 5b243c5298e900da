"""Refits a finished run's reranker with several sets of feature groups, and prints their test MRRs.

python -m benchmarks.ablation --run_dir=DIR [--features=paths,counts ...]
"""

import numpy as np
from absl import flags

from tfkg.artifacts.run_directory import RunFolder
from tfkg.cli import command, run_flags

FEATURES = flags.DEFINE_multi_string(
    "features",
    [
        "counts",
        "counts,paths,direct_links",
        "counts,paths,direct_links,types",
        "counts,paths,direct_links,types,text",
        "counts,paths,types,text",
    ],
    "A value of --rerank_features to measure.",
)


def main() -> None:
    from tfkg.evaluation import EntityRanker
    from tfkg.inference.conversion import ScorerLike
    from tfkg.reranking.fitting import fit_reranker

    run = RunFolder.open_trained(run_flags.get_run_dir())
    graph, model = run.load_graph(), run.load_model(held_out=True)
    is_seen = np.isin(graph.test[:, ::2], graph.train[:, ::2]).all(axis=1)

    def print_row(name: str, scorer: ScorerLike) -> None:
        reciprocal_ranks = 1 / EntityRanker(scorer, graph, tce=False)(graph.test).filtered
        mrr, seen_mrr = reciprocal_ranks.mean(), reciprocal_ranks[:, is_seen].mean()
        print(f"{name:40} {mrr:.4f} {seen_mrr:.4f}", flush=True)

    print(f"{'Features':40} MRR    On entities that train has")
    print_row("none", model)
    for features in FEATURES.value:
        _, scorer = fit_reranker(model, graph, feature_groups=features.split(","))
        print_row(features, scorer)


if __name__ == "__main__":
    flags.adopt_module_key_flags(run_flags)
    command.run(main)
