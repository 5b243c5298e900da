"""Predicts with a trained run. Entities and relations are given by label or by name.

python -m tfkg.predict --run_dir=DIR --head=H --relation=R     the best tails
python -m tfkg.predict --run_dir=DIR --relation=R --tail=T     the best heads
python -m tfkg.predict --run_dir=DIR --head=H --tail=T         the best relations
python -m tfkg.predict --run_dir=DIR --queries=FILE            each row's best answers
"""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from absl import flags

from tfkg.cli import command, query_flags, reading_flags, run_flags
from tfkg.cli.query_flags import Mode
from tfkg.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from tfkg.prediction import Predictor
    from tfkg.prediction.formats import Tables

FORMAT = flags.DEFINE_enum(
    "format", "table", ["table", "tsv", "json"], "The format of standard output."
)
OUTPUT_FILE = flags.DEFINE_string(
    "output_file",
    None,
    "Writes the results to this new file instead: .xlsx for spreadsheets, .parquet, .tsv or .json.",
)
flags.adopt_module_key_flags(query_flags)
flags.adopt_module_key_flags(run_flags)
flags.adopt_module_key_flags(reading_flags)

_logger = logging.getLogger(__name__)


def main() -> None:
    run_dir, mode = run_flags.get_run_dir(), query_flags.get_mode()
    arguments = query_flags.get_arguments(mode)
    _validate_output_flags(mode)

    from tfkg.prediction import Predictor, write_projector
    from tfkg.prediction.table_files import validate_output_path

    if OUTPUT_FILE.value is not None:
        validate_output_path(OUTPUT_FILE.value)
    predictor = Predictor.from_run(run_dir)
    if mode is Mode.EMBEDDINGS:
        directory = query_flags.get_value(mode)
        write_projector(directory, predictor.embeddings(), predictor.graph.entities)
        _logger.info(f"Wrote the embeddings. Open them with: tensorboard --logdir={directory}")
    else:
        _write_results(_run_query(predictor, mode, arguments))


def _validate_output_flags(mode: Mode) -> None:
    if OUTPUT_FILE.value is None:
        return
    if mode is Mode.EMBEDDINGS:
        raise InputError("--output_file does not apply to --embeddings, which writes its own.")
    if FORMAT.value != "table" and not OUTPUT_FILE.value.lower().endswith(f".{FORMAT.value}"):
        raise InputError(
            f"--format={FORMAT.value} conflicts with --output_file={OUTPUT_FILE.value}, whose "
            "suffix sets the format. Remove --format."
        )


def _run_query(predictor: Predictor, mode: Mode, arguments: dict[str, Any]) -> Tables:
    head, relation, tail = (
        flag.value or "" for flag in (query_flags.HEAD, query_flags.RELATION, query_flags.TAIL)
    )
    explain = query_flags.EXPLAIN.value
    match mode:
        case Mode.ENTITIES if head:
            return predictor.tails(head, relation, **arguments)
        case Mode.ENTITIES:
            return predictor.heads(relation, tail, **arguments)
        case Mode.RELATIONS:
            return predictor.relations(head, tail, **arguments)
        case Mode.TRIPLE:
            return predictor.score([(head, relation, tail)], strict=True, explain=explain)
        case Mode.QUERIES:
            arguments["reading_options"] = reading_flags.get_reading_options()
            return predictor.stream_predictions(query_flags.get_value(mode), **arguments)
        case Mode.SIMILAR:
            return predictor.similar(query_flags.get_value(mode), **arguments)
        case Mode.MISSING:
            arguments.pop("typed", None)  # Missing facts always satisfy the types.
            return predictor.missing(query_flags.get_value(mode), **arguments)
        case Mode.AUDIT:
            arguments.pop("explain", None)  # An audit always has evidence.
            return predictor.audit(relation=relation or None, **arguments)
        case Mode.TYPES_OF:
            return predictor.types_of(query_flags.get_value(mode), **arguments)
        case _:
            return _score_file(predictor, explain=explain)


def _score_file(predictor: Predictor, *, explain: bool) -> pa.Table:
    from tfkg.graph import read_triples

    options = reading_flags.get_reading_options()
    triples = read_triples(query_flags.TRIPLES.value, graph=predictor.graph, **options)
    table = predictor.score(triples, explain=explain)
    if unknown_count := table["score"].null_count:
        _logger.info(f"{unknown_count:,} of {len(table):,} rows have an unknown or ambiguous part.")
    return table


def _write_results(results: Tables) -> None:
    from tfkg.prediction.formats import FORMATS, iterate_tables
    from tfkg.prediction.table_files import write_table

    row_count = 0

    def count_rows(table: pa.Table) -> pa.Table:
        nonlocal row_count
        row_count += len(table)
        return table

    tables = map(count_rows, iterate_tables(results))
    if OUTPUT_FILE.value is not None:
        write_table(tables, OUTPUT_FILE.value)
        _logger.info(f"Wrote {row_count:,} rows to {OUTPUT_FILE.value}")
    else:
        with _ignore_broken_pipe():
            sys.stdout.writelines(f"{line}\n" for line in FORMATS[FORMAT.value](tables))
    if not row_count:
        _logger.info("No results: every candidate is filtered out.")


@contextlib.contextmanager
def _ignore_broken_pipe() -> Iterator[None]:
    """Suppresses the error of a pipe that its reader, such as `head`, has closed."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    command.run(main)
