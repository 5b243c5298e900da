"""Ranks each true head and tail among all entities."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfkg.evaluation.distribution import distribute_tasks
from tfkg.evaluation.rank_accumulator import RankAccumulator
from tfkg.evaluation.ties import compute_ranks, encode_comparisons
from tfkg.graph import Graph, slot_constraints
from tfkg.graph.index import AnswerIndex
from tfkg.graph.slots import build_both_queries
from tfkg.inference.batching import select_rows
from tfkg.inference.conversion import ScorerLike, to_scorer
from tfkg.layers.algebra import Tensor
from tfkg.layers.compilation import compile_function

# Few shapes to compile, and little padding in small groups.
_QUERY_BATCH_SIZES = (256, 64, 16)
_QUERIES_PER_TASK = 2048


class EntityRanks(NamedTuple):
    """Ranks as `[2, triples]`: heads, then tails. `tce` ranks put the slot's types first."""

    raw: np.ndarray
    filtered: np.ndarray
    raw_tce: np.ndarray
    filtered_tce: np.ndarray


class EntityRanker:
    """Counts the candidates that outscore each true answer, block by block and without sorting.

    A tie gets the mean of its best and worst rank. A NaN answer ranks last, and a NaN candidate
    outscores nothing.

    Args:
        model: A model, whose current weights each call reads, or a `Scorer`.
        graph: Gives the type constraints, from its training split.
        known: The `[n, 3]` triples that filtered ranks exclude. All splits by default.
        tce: If false, skips type constraints, and the `tce` ranks equal the plain ones.
        block_size: The most candidates scored at once, which bounds the memory.

    Call arguments:
        triples: `[n, 3]` ids of head, relation and tail. The result is an `EntityRanks`.
    """

    def __init__(
        self,
        model: ScorerLike,
        graph: Graph,
        *,
        known: np.ndarray | None = None,
        tce: bool = True,
        block_size: int | None = None,
    ) -> None:
        self._scorer = scorer = to_scorer(model, graph)
        self._entity_count = entity_count = len(graph.entities)
        self._known_triples = graph.known if known is None else known
        self._members, self._set_of_slot = None, np.zeros(2 * len(graph.relations), np.int32)
        if tce and graph.types.of_slots.nnz:
            constraints = slot_constraints(graph)
            self._members, self._set_of_slot = constraints.members, constraints.set_of_slot
        width = entity_count / math.ceil(entity_count / (block_size or scorer.ranking_block_size))
        self._tile_size = min(
            scorer.ranking_tile_size or entity_count + 8, 8 * math.ceil(width / 8)
        )
        self._width = self._tile_size * math.ceil(width / self._tile_size)
        trace = functools.partial(compile_function, jit=scorer.jit_compile_blocks)
        self._load_block = trace(self._load_candidates)
        self._score_block = trace(scorer.score_block)
        self._compare_block = {size: trace(self._score_and_compare) for size in _QUERY_BATCH_SIZES}

    def __call__(self, triples: np.ndarray) -> EntityRanks:
        queries = build_both_queries(triples)
        if self._members is None:
            counts = self._scorer.count_outranking_entities(queries, self._known_triples)
            if counts is not None:
                raw, filtered = compute_ranks(*counts).reshape(2, 2, -1)
                return EntityRanks(raw, filtered, raw, filtered)
        encoded = self._scorer.encode_query_array(queries)

        def rank_task(rows: np.ndarray) -> np.ndarray:
            return self._rank_queries(queries[rows], select_rows(encoded, rows))

        return EntityRanks(*self._run_tasks(rank_task, queries, len(EntityRanks._fields)))

    def find_hard_negatives(self, triples: np.ndarray) -> np.ndarray:
        """Returns `[2, n]` false heads and tails that score least above the true ones, or -1."""
        queries = build_both_queries(triples)
        encoded = self._scorer.encode_query_array(queries)
        answer_scores = self._scorer.score_query_array(queries)

        def search_task(rows: np.ndarray) -> np.ndarray:
            inputs = queries[rows], select_rows(encoded, rows), answer_scores[rows]
            return self._search_negatives(*inputs)[:, None]

        return self._run_tasks(search_task, queries, 1)[0].astype(np.int32)

    @functools.cached_property
    def _known(self) -> AnswerIndex:
        relation_count = len(self._scorer.relations)
        return AnswerIndex.for_entity_queries(
            self._known_triples, self._entity_count, relation_count
        )

    def _run_tasks(
        self, run_task: Callable[[np.ndarray], np.ndarray], queries: np.ndarray, column_count: int
    ) -> np.ndarray:
        """Returns the results of `run_task(rows)` as `[column_count, 2, triples]`."""
        _ = self._known  # Built once, before the threads read it.
        results = distribute_tasks(
            self._scorer.distribute_strategy,
            run_task,
            list(self._split_into_tasks(queries)),
            shape=(len(queries), column_count),
        )
        return results.T.reshape(column_count, 2, -1)

    def _split_into_tasks(self, queries: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the indices of queries whose candidates share a projection."""
        projections = self._scorer.projection_of_slot[queries[:, 1]]
        order = np.lexsort((queries[:, 1], queries[:, 2] // self._width, projections))
        for group in np.split(order, np.flatnonzero(np.diff(projections[order])) + 1):
            yield from np.split(group, range(_QUERIES_PER_TASK, len(group), _QUERIES_PER_TASK))

    def _rank_queries(self, queries: np.ndarray, encoded: Any) -> np.ndarray:
        anchors, slots, answers = queries.T
        batches = _split_into_batches(len(queries))
        answer_scores = np.zeros(len(queries), np.float32)

        def compare_batch(rows: np.ndarray, start: int, candidates: Any) -> np.ndarray:
            block = select_rows(encoded, rows), candidates, np.int32(start)
            codes, answer_scores[rows] = self._compare_block[len(rows)](
                *block, answers[rows], answer_scores[rows]
            )
            return _merge_tiles(codes)

        # An answer's score comes from the kernel that scores the candidates, so ties are exact.
        answer_starts = answers - answers % self._width
        for start in map(int, np.setdiff1d(answer_starts, [0])):
            candidates = self._load_block(np.int32(start), slots[:1])
            for rows in batches:
                if start in answer_starts[rows]:
                    compare_batch(rows, start, candidates)

        accumulator = RankAccumulator(self._members, self._set_of_slot[slots])
        for start in range(0, self._entity_count, self._width):
            stop = min(start + self._width, self._entity_count)
            candidates = self._load_block(np.int32(start), slots[:1])
            accumulator.start_block(start, stop, self._width)
            for rows in batches:
                unpadded = slice(rows[0], rows[-1] + 1)
                known = self._known.find_answers(anchors[unpadded], slots[unpadded], start, stop)
                codes = compare_batch(rows, start, candidates)
                accumulator.add_codes(unpadded, codes[: unpadded.stop - unpadded.start], known)
        is_known = self._known.contains(*queries.T)
        return accumulator.compute_ranks(answers, is_known, np.isnan(answer_scores))

    def _search_negatives(
        self, queries: np.ndarray, encoded: Any, answer_scores: np.ndarray
    ) -> np.ndarray:
        anchors, slots, _ = queries.T
        best_margins, negatives = np.full(len(queries), np.inf), np.full(len(queries), -1)
        for start in range(0, self._entity_count, self._width):
            stop = min(start + self._width, self._entity_count)
            candidates = self._load_block(np.int32(start), slots[:1])
            for rows in _split_into_batches(len(queries)):
                scores = self._score_block(select_rows(encoded, rows), candidates, np.int32(start))
                margins = _merge_tiles(scores)[:, : stop - start] - answer_scores[rows, None]
                margins[self._known.find_answers(anchors[rows], slots[rows], start, stop)] = 0
                margins[~(margins > 0)] = np.inf
                columns = margins.argmin(axis=1)
                min_margins = margins[np.arange(len(rows)), columns]
                is_closer = min_margins < best_margins[rows]
                best_margins[rows[is_closer]] = min_margins[is_closer]
                negatives[rows[is_closer]] = start + columns[is_closer]
        return negatives

    def _load_candidates(self, start: Tensor, slot: Tensor) -> Any:
        ids = tf.minimum(start + tf.range(self._width), self._entity_count - 1)
        return self._scorer.load_candidates(tf.reshape(ids, (-1, self._tile_size)), slot)

    def _score_and_compare(
        self, encoded: Any, candidates: Any, start: Tensor, answers: Tensor, answer_scores: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the comparison codes, and `answer_scores` updated for answers in the block."""
        scores, columns = self._scorer.score_block(encoded, candidates, start), answers - start
        clipped = tf.clip_by_value(columns, 0, self._width - 1)
        cells = clipped // self._tile_size, tf.range(answers.shape[0]), clipped % self._tile_size
        gathered = tf.gather_nd(scores, tf.stack(cells, axis=1))
        answer_scores = tf.where(columns == clipped, gathered, answer_scores)
        codes = encode_comparisons(scores, answer_scores, lambda mask: tf.cast(mask, tf.uint8))
        return codes, answer_scores


def _split_into_batches(query_count: int) -> list[np.ndarray]:
    """Covers `range(query_count)` with `_QUERY_BATCH_SIZES`. Padding repeats the last index."""
    batches, start = [], 0
    while start < query_count:
        sizes = (size for size in _QUERY_BATCH_SIZES if query_count - start > size // 2)
        size = next(sizes, _QUERY_BATCH_SIZES[-1])
        batches.append(np.minimum(np.arange(start, start + size), query_count - 1))
        start += size
    return batches


def _merge_tiles(tiles: Tensor) -> np.ndarray:
    return np.asarray(tiles).swapaxes(0, 1).reshape(tiles.shape[1], -1)
