"""Tunes a recipe on the validation split, and writes the best as a flagfile for tfkg.train.

python -m tfkg.search (--dataset=NAME | --graph=PATH) --output=FILE [--trials=N] [flags to fix]
"""

import logging

from absl import flags

from tfkg import runs
from tfkg.cli import command, graph_source, reading_flags, recipe_flags, source_flags
from tfkg.errors import InputError

logger = logging.getLogger(__name__)

OUTPUT = flags.DEFINE_string("output", None, "The flagfile to write. Required.")
TRIALS = flags.DEFINE_integer("trials", 20, "How many recipes to train.", lower_bound=1)


def main() -> None:
    overrides = recipe_flags.get_overrides()
    if not OUTPUT.value:
        raise InputError("--output=FILE is required.")
    graph, graph_flags = graph_source.load_graph()
    logger.info(graph.summary())
    _, mrr = runs.search(
        graph, OUTPUT.value, trials=TRIALS.value, source_flags=graph_flags, **overrides
    )
    print(f"{OUTPUT.value} holds the best recipe, with validation MRR {mrr:.4f}.")


if __name__ == "__main__":
    for module in (source_flags, graph_source, reading_flags, recipe_flags):
        flags.adopt_module_key_flags(module)
    command.run(main)
