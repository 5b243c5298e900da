"""The flags that choose the graph to train on."""

from pathlib import Path
from typing import Any

from absl import flags

from tfkg import datasets
from tfkg.cli import command, reading_flags
from tfkg.cli.source_flags import DATA_DIR, GRAPH, MANUAL_DIR
from tfkg.errors import InputError
from tfkg.graph import Graph, link_concepts, read_graph

_HEARST = "hearst"

# The flags.cfg of a run on --graph has an empty --dataset.
DATASET = flags.DEFINE_enum(
    "dataset", None, [*datasets.NAMES, ""], "A benchmark, or the bundled example."
)
CONCEPTS = flags.DEFINE_string(
    "concepts",
    None,
    f"A file of concept, instance, count; or {_HEARST!r} to download the Hearst counts (CC BY-NC).",
)
ENTITY_CLASSES = flags.DEFINE_string(
    "entity_classes", None, "With --graph: a file of entity, class for entity classification."
)
HELD_OUT = flags.DEFINE_integer(
    "held_out", None, "With --graph: the triples to hold out for each missing split.", lower_bound=0
)
SPLIT_SEED = flags.DEFINE_integer(
    "split_seed", None, "With --graph: seeds the held-out split. Default: 0.", lower_bound=0
)


def load_graph() -> tuple[Graph, dict[str, str]]:
    """Returns the graph, and the flags that reload it from any working directory."""
    dataset, path = _get_source()
    concepts = None if CONCEPTS.value in ("", _HEARST) else CONCEPTS.value
    for flag, file in ((CONCEPTS, concepts), (ENTITY_CLASSES, ENTITY_CLASSES.value)):
        if file and not Path(file).expanduser().exists():
            raise InputError(f"--{flag.name}: {file} does not exist.")
    directories: dict[str, Any] = {"data_dir": DATA_DIR.value, "manual_dir": MANUAL_DIR.value}
    reading_options = reading_flags.get_reading_options()

    if path and Path(path).suffix != ".npz":
        graph = read_graph(
            path,
            concepts=concepts,
            entity_classes=ENTITY_CLASSES.value,
            held_out=HELD_OUT.value,
            seed=SPLIT_SEED.value or 0,
            **reading_options,
        )
    else:
        for file_flag in (ENTITY_CLASSES, HELD_OUT, SPLIT_SEED):
            if file_flag.value is not None:
                raise InputError(f"--{file_flag.name} requires a --graph of text files.")
        reading_flags.check_unused(has_side_table=bool(concepts))
        graph = datasets.load_graph(dataset, **directories) if dataset else Graph.load(path)
        if concepts:
            graph = link_concepts(graph, concepts, **reading_options)
    if CONCEPTS.value == _HEARST:
        graph = link_concepts(graph, datasets.hearst_counts(**directories))

    paths = {
        "graph": path,
        "concepts": concepts,
        "entity_classes": ENTITY_CLASSES.value,
        **directories,
    }
    source_flags = {
        "dataset": dataset,
        **{f.name: f.value for f in (CONCEPTS, HELD_OUT, SPLIT_SEED)},
        **reading_flags.get_flag_values(),
    }
    source_flags |= {
        name: str(Path(value).expanduser().resolve()) for name, value in paths.items() if value
    }
    return graph, {name: str(value) for name, value in source_flags.items() if value is not None}


def _get_source() -> tuple[str, str]:
    """Returns --dataset and --graph, one of them empty. The command line overrides a flagfile."""
    dataset, path = DATASET.value or "", GRAPH.value or ""
    explicit_names = {"dataset", "graph"}.intersection(command.get_command_line_flag_names())
    if dataset and path and len(explicit_names) == 1:
        return ("", path) if "graph" in explicit_names else (dataset, "")
    if bool(dataset) == bool(path):
        raise InputError(f"Give either --graph=PATH or --dataset={'|'.join(datasets.NAMES)}.")
    return dataset, path
