"""Prepares a dataset, or reads your own graph, and prints its summary.

python -m tfkg.datasets NAME [--data_dir=DIR] [--manual_dir=DIR]
python -m tfkg.datasets --graph=PATH
"""

from absl import flags

from tfkg.cli import command, reading_flags, source_flags
from tfkg.cli.source_flags import DATA_DIR, GRAPH, MANUAL_DIR
from tfkg.datasets import NAMES, load_graph
from tfkg.errors import InputError


def main(name: str | None = None) -> None:
    if name is not None and GRAPH.value is None:
        reading_flags.check_unused()
        graph = load_graph(name, data_dir=DATA_DIR.value, manual_dir=MANUAL_DIR.value)
    elif name is None and GRAPH.value is not None:
        from tfkg.graph import read_graph

        graph = read_graph(GRAPH.value, **reading_flags.get_reading_options())
    else:
        raise InputError(f"Give either --graph=PATH or one dataset of: {', '.join(NAMES)}.")
    print(graph.summary())


if __name__ == "__main__":
    flags.adopt_module_key_flags(source_flags)
    flags.adopt_module_key_flags(reading_flags)
    command.run(main, max_arguments=1)
