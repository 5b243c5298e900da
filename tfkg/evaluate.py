"""Evaluates a trained run, or compares it with another. It does not modify the run directory.

python -m tfkg.evaluate --run_dir=DIR [--against=DIR | --report=FILE] [--relations=A,B] [--json]
                        [--split=test|valid | --triples=FILE | --candidate_sets=FILE]

For a directory that tfkg.train wrote with --seeds, it gives means and standard deviations.
"""

import json
from typing import Any

from absl import flags

from tfkg import runs
from tfkg.cli import command, metrics_table, reading_flags, run_flags
from tfkg.errors import InputError
from tfkg.runs.evaluation import get_result_key
from tfkg.runs.seeds import evaluate_seeds, find_seed_runs

SPLIT = flags.DEFINE_enum("split", "test", ("test", "valid"), "The triples to rank.")
TRIPLES = flags.DEFINE_string(
    "triples", None, "A file of triples to rank instead of a split, as labels or names."
)
CANDIDATE_SETS = flags.DEFINE_string(
    "candidate_sets",
    None,
    "A .npz or Parquet file of triples with negatives to rank them against, in OGB's format: head, "
    "relation, tail, head_neg and tail_neg.",
)
RELATIONS = flags.DEFINE_list(
    "relations", None, "Ranks only these relations. Enclose one that has a comma in double quotes."
)
AS_JSON = flags.DEFINE_bool("json", False, "Print all metrics as JSON, not a table.")
AGAINST = flags.DEFINE_string("against", None, "Another run on the same splits, to compare with.")
REPORT = flags.DEFINE_string("report", None, "A new HTML file to write the report to.")


def main() -> None:
    run_dir = run_flags.get_run_dir()
    key = get_result_key(SPLIT.value, TRIPLES.value, CANDIDATE_SETS.value)
    arguments: dict[str, Any] = {
        "split": SPLIT.value,
        "triples": TRIPLES.value,
        "relations": RELATIONS.value,
    }
    arguments |= reading_flags.get_reading_options()
    single_run_arguments: dict[str, Any] = {
        "report": REPORT.value,
        "candidate_sets": CANDIDATE_SETS.value,
    }
    if AGAINST.value:
        for name in filter(single_run_arguments.get, single_run_arguments):
            raise InputError(f"--{name} covers one run: pass either --against or --{name}.")
        result = runs.compare_runs(run_dir, AGAINST.value, **arguments)
        table = metrics_table.format_comparison(result, key)
    elif find_seed_runs(run_dir):
        result = evaluate_seeds(run_dir, **arguments, **single_run_arguments)
        table = metrics_table.format_seed_summary(result, key)
    else:
        result = runs.evaluate_run(run_dir, **arguments, **single_run_arguments)
        table = metrics_table.format_metrics(result, key)
    print(json.dumps(result, indent=2) if AS_JSON.value else table)


if __name__ == "__main__":
    flags.adopt_module_key_flags(run_flags)
    flags.adopt_module_key_flags(reading_flags)
    command.run(main)
