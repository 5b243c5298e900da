"""Answers a table of queries block by block, in memory that does not grow with the table."""

import logging
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from tfkg.graph.slots import HEAD, TAIL, encode_slot
from tfkg.prediction.lists import ListFinder
from tfkg.prediction.options import ListOptions
from tfkg.prediction.query_tables import RELATION_COLUMN, TAIL_COLUMN, QueryBlock, QueryTable

_MAX_QUERIES_PER_BLOCK, _MAX_ROWS_PER_BLOCK = 1024, 2**17

_logger = logging.getLogger(__name__)


def answer_queries(
    finder: ListFinder, queries: QueryTable, options: ListOptions
) -> Iterator[pa.Table]:
    """Yields the rows of `Predictor.predict`, in at least one table. All have one schema."""
    fields = {"query": pa.int64(), **dict.fromkeys(("head", "relation", "tail"), pa.large_string())}
    fields |= {"known": pa.bool_(), "rank": pa.int32()}
    schema = pa.schema([*pa.schema(fields), *finder.get_schema(options)])
    if not queries.row_count:
        yield schema.empty_table()
    k = min(options.k, len(finder.graph.entities))
    block_size = int(np.clip(_MAX_ROWS_PER_BLOCK // k, 1, _MAX_QUERIES_PER_BLOCK))
    unknown_count = 0
    with tqdm(total=queries.row_count, unit="queries", delay=2, disable=None, leave=False) as bar:
        for block in queries.iter_blocks(block_size):
            parts = [schema.empty_table(), *_answer_block(finder, block, options)]
            yield pa.concat_tables(parts, promote_options="default").sort_by("query")
            unknown_count += len(block.rows) - pc.sum(block.rows["known"]).as_py()
            bar.update(len(block.rows))
    if unknown_count:
        _logger.warning(
            f"{unknown_count:,} of {queries.row_count:,} queries have an unknown or ambiguous "
            "part. Each has one row, with `known` false."
        )


def _answer_block(
    finder: ListFinder, block: QueryBlock, options: ListOptions
) -> Iterator[pa.Table]:
    """Yields the rows of the unknown queries, of the entity queries and of the relation queries."""
    heads, relations, tails = block.ids.T
    is_known, is_tail_query = block.rows["known"].to_numpy(), block.targets == TAIL_COLUMN
    anchors = np.where(is_tail_query, heads, tails)
    slots = encode_slot(relations, np.where(is_tail_query, TAIL, HEAD)).astype(np.int32)
    yield block.rows.filter(~is_known)
    for is_selected, list_answers, columns in [
        (block.targets != RELATION_COLUMN, finder.list_entities, (anchors, slots)),
        (block.targets == RELATION_COLUMN, finder.list_relations, (heads, tails)),
    ]:
        if len(indices := np.flatnonzero(is_known & is_selected)):
            entries, answers = list_answers(columns[0][indices], columns[1][indices], options)
            rows = block.rows.take(indices[entries.queries])
            rows = rows.append_column("rank", pa.array(entries.ranks, pa.int32()))
            yield pa.table(rows.columns + answers.columns, rows.column_names + answers.column_names)
