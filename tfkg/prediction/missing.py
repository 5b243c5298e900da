"""Finds a relation's most probable missing facts, by listing the tails of its possible heads."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import special
from tqdm import tqdm

from tfkg.errors import InputError
from tfkg.graph.slots import HEAD, TAIL, encode_slot
from tfkg.inference.batching import select_rows
from tfkg.prediction.head_search import compute_head_features, search_promising_heads
from tfkg.prediction.lists import Entries, ListFinder, concatenate_entries, create_empty_entries
from tfkg.prediction.options import ListOptions

MAX_PAIRS = 10**12

# By default the search scores about this many pairs, where reranking a query counts as many.
_DEFAULT_PAIR_COUNT, _PAIRS_PER_RERANKING = 2_500_000_000, 150_000
_MIN_DEFAULT_HEAD_COUNT = 2000
_HEAD_BATCH_SIZE = 1024
_MAX_LOGIT = 15
_INITIAL_WIDTH, _WIDTH_FACTOR = 10, 8
_MAX_ENTRIES_PER_CALL = 2**22

_logger = logging.getLogger(__name__)


def list_missing_facts(
    finder: ListFinder, relation: int, options: ListOptions, *, max_heads: int | None = None
) -> pa.Table:
    """Returns the table of `Predictor.missing`, which documents the arguments."""
    entities, slot = finder.graph.entities, encode_slot(relation, TAIL)
    heads, options = _restrict_heads(finder, relation, options)
    head_count = min(len(heads), max_heads or _get_default_head_count(finder, slot))
    if head_count * len(entities) > MAX_PAIRS:
        raise InputError(
            f"The relation has {head_count:,} heads to search, each to be scored against "
            f"{len(entities):,} tails. The limit is {MAX_PAIRS:,} pairs: lower --max_heads, or "
            "give the relation narrower types."
        )
    ranking = _Ranking(finder, relation, options)
    with tqdm(total=head_count, unit="heads", delay=2, disable=None, leave=False) as bar:

        def search_heads(batch: np.ndarray) -> np.ndarray:
            values = []
            for part in np.split(batch, range(_HEAD_BATCH_SIZE, len(batch), _HEAD_BATCH_SIZE)):
                values.append(ranking.add_heads(part))
                bar.update(len(part))
            return np.concatenate(values)

        if head_count < len(heads):
            features = compute_head_features(finder.engine, heads, slot)
            search_promising_heads(search_heads, heads, features, head_count)
        else:
            search_heads(heads)
    if head_count < len(heads):
        _logger.warning(
            f"Searched {head_count:,} of the {len(heads):,} possible heads, the most promising "
            f"first. --max_heads={len(heads)} (in Python, max_heads) searches them all."
        )
    best = ranking.compute_best_entries()
    columns: dict[str, pa.Array] = {}
    for side, ids in ("head", best.queries), ("tail", best.ids):
        columns |= {side: entities.labels.take(ids), f"{side}_name": entities.names.take(ids)}
    columns |= finder.get_score_columns(best.scores, best.probabilities)
    if options.explain:
        is_restricted = options.members is not None
        columns |= finder.explain_answers(best.queries, slot, best.ids, as_candidates=is_restricted)
    return pa.table(columns)


class _Ranking:
    """The best `options.k` entries of the heads added so far. `Entries.queries` holds the heads."""

    def __init__(self, finder: ListFinder, relation: int, options: ListOptions) -> None:
        self._finder, self._slot, self._options = finder, encode_slot(relation, TAIL), options
        self._width = min(_INITIAL_WIDTH, options.k)
        self._best = create_empty_entries()
        self._logit_offset = 0.0
        if (calibration := finder.calibration.entity_lists) is not None:
            label = finder.graph.relations.labels[relation].as_py()
            self._logit_offset = calibration.scan_offsets.get(label, 0.0)

    def add_heads(self, heads: np.ndarray) -> np.ndarray:
        """Merges the first tails of `heads`, and returns a finite value of each head's best one."""
        options = replace(self._options, k=self._width, min_probability=None)
        entries = self._finder.find_entities(
            heads, np.full_like(heads, self._slot), options, logit_offset=self._logit_offset
        )
        is_first = entries.ranks == 1
        best_values = entries.scores[is_first]
        if self._finder.calibration.examples:
            logits = special.logit(entries.probabilities[is_first])
            best_values = np.clip(logits, -_MAX_LOGIT, _MAX_LOGIT)
        values = np.full(len(heads), best_values.min(initial=0))
        values[entries.queries[is_first]] = best_values
        entries = entries._replace(queries=heads[entries.queries])
        is_kept = entries.probabilities >= (self._options.min_probability or 0)
        merged = concatenate_entries([self._best, select_rows(entries, is_kept)])
        order = np.lexsort((merged.queries, -merged.scores, -merged.probabilities))
        self._best = select_rows(merged, order[: self._options.k])
        return values

    def compute_best_entries(self) -> Entries:
        """Widens the list of each head whose last tail is among the best, and returns those."""
        while self._width < self._options.k:
            heads = self._best.queries[self._best.ranks == self._width]
            if not len(heads):
                break
            self._best = select_rows(self._best, ~np.isin(self._best.queries, heads))
            self._width = min(_WIDTH_FACTOR * self._width, self._options.k)
            batch_size = max(1, _MAX_ENTRIES_PER_CALL // self._width)
            for start in range(0, len(heads), batch_size):
                self.add_heads(heads[start : start + batch_size])
        return self._best


def _get_default_head_count(finder: ListFinder, slot: int) -> int:
    if finder.engine.scorer.first_stage is None:
        pair_count = len(finder.engine.type_filter.get_members(slot))
    else:
        pair_count = len(finder.graph.entities) + _PAIRS_PER_RERANKING
    return max(_MIN_DEFAULT_HEAD_COUNT, _DEFAULT_PAIR_COUNT // max(pair_count, 1))


def _restrict_heads(
    finder: ListFinder, relation: int, options: ListOptions
) -> tuple[np.ndarray, ListOptions]:
    """Returns the possible heads. `options.members` moves to them if no member can be a tail."""
    heads, tails = (
        finder.engine.type_filter.get_members(encode_slot(relation, side)).astype(np.int32)
        for side in (HEAD, TAIL)
    )
    if options.members is None or np.isin(options.members, tails).any():
        return heads, options
    _logger.info(
        "None of the given entities fits the relation's tails, so they restrict its heads."
    )
    return np.intersect1d(heads, options.members), replace(options, members=None, reranks_all=False)
