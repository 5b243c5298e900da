"""Updates a trained run's graph, and exports its next version. Prints the SavedModel's path.

python -m tfkg.grow --run_dir=DIR [--additions=PATH] [--removals=PATH] [--dry_run]
python -m tfkg.grow --run_dir=DIR (--rollback | --rollback_to=VERSION)
python -m tfkg.grow --run_dir=DIR [--keep_versions=COUNT] [--write_graph=DIR]
"""

from pathlib import Path

from absl import flags

from tfkg import runs
from tfkg.cli import command, reading_flags, run_flags
from tfkg.errors import InputError
from tfkg.files import check_absent
from tfkg.graph import write_graph

ADDITIONS = flags.DEFINE_string(
    "additions", None, "New triples in a file, or a directory of triples, types and concepts."
)
REMOVALS = flags.DEFINE_string(
    "removals",
    None,
    "A file of facts to retract, a file with one entity to delete on each line, or a directory "
    "with the files triples and entities.",
)
DRY_RUN = flags.DEFINE_bool("dry_run", False, "Print what would change, and write nothing.")
RESOLVE_NAMES = flags.DEFINE_bool(
    "resolve_names", True, "Whether a cell of the additions that is no label may be a unique name."
)
FORCE = flags.DEFINE_bool(
    "force", False, "Accept new labels that resemble existing ones, and skip unknown removals."
)
ROLLBACK = flags.DEFINE_bool("rollback", False, "Undo the last update that is in effect.")
ROLLBACK_TO = flags.DEFINE_integer("rollback_to", None, "Restore this version.", lower_bound=1)
KEEP_VERSIONS = flags.DEFINE_integer(
    "keep_versions", None, "Delete all but this many versions and SavedModels.", lower_bound=1
)
WRITE_GRAPH = flags.DEFINE_string(
    "write_graph", None, "Write the run's current graph to this new graph directory."
)


def main() -> None:
    is_update = bool(ADDITIONS.value or REMOVALS.value)
    is_rollback = ROLLBACK.value or ROLLBACK_TO.value is not None
    if not (is_update or is_rollback or KEEP_VERSIONS.value or WRITE_GRAPH.value):
        raise InputError(
            "--additions=PATH is required, or else --removals, --rollback, --keep_versions or "
            "--write_graph."
        )
    if is_rollback and is_update:
        raise InputError("A rollback takes no --additions or --removals.")
    if DRY_RUN.value and (not is_update or WRITE_GRAPH.value):
        raise InputError("--dry_run requires --additions or --removals, and no --write_graph.")
    if WRITE_GRAPH.value:
        check_absent(Path(WRITE_GRAPH.value).expanduser())

    run_dir = run_flags.get_run_dir()
    if is_update:
        result = runs.grow(
            run_dir,
            ADDITIONS.value or None,
            removals=REMOVALS.value or None,
            dry_run=DRY_RUN.value,
            resolve_names=RESOLVE_NAMES.value,
            force=FORCE.value,
            **reading_flags.get_reading_options(),
        )
        print(result)
    elif is_rollback:
        print(runs.roll_back(run_dir, ROLLBACK_TO.value))
    if KEEP_VERSIONS.value and not DRY_RUN.value:
        runs.prune_versions(run_dir, KEEP_VERSIONS.value)
    if WRITE_GRAPH.value:
        write_graph(runs.RunFolder.open_trained(run_dir).load_graph(), WRITE_GRAPH.value)


if __name__ == "__main__":
    flags.adopt_module_key_flags(run_flags)
    flags.adopt_module_key_flags(reading_flags)
    command.run(main)
