"""The frequency baseline, which scores by counts in the training split."""

import numpy as np
import tensorflow as tf

from tfkg.graph import Graph
from tfkg.graph.index import SparseLookup
from tfkg.graph.matrices import count_row_entries
from tfkg.graph.slots import build_both_queries, count_answers
from tfkg.inference.relation_plan import MAX_SCORES_PER_TASK
from tfkg.inference.scorer import RelationPlan, Scorer
from tfkg.inference.sorted_index import TensorKeyIndex
from tfkg.inference.tensors import create_variable, gather_rows
from tfkg.layers.algebra import Tensor


class FrequencyBaseline(Scorer):
    """`score = log(1 + count(head, slot)) + log(1 + count(tail, slot))`.

    An entity's count is the number of training triples that have it in that slot of the relation.
    Relations are ranked by their number of training triples, whatever the entities.

    Args:
        graph: The graph whose training split is counted.
    """

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.entities, graph.relations)
        self._counts = count_answers(graph.train, len(graph.relations), len(graph.entities))
        self._get_counts = SparseLookup(self._counts)
        self._index = TensorKeyIndex.from_matrix(self._counts)
        cell_counts = np.append(self._counts.sorted_indices().data, 0)
        self._log_counts = create_variable(np.log1p(cell_counts, dtype=np.float32))
        relation_counts = np.bincount(graph.train[:, 1], minlength=len(graph.relations))
        self._relation_counts = relation_counts.astype(np.float32)

    def score_candidates(self, anchors: Tensor, slots: Tensor, candidates: Tensor) -> Tensor:
        def get_log_counts(rows: Tensor, entities: Tensor) -> Tensor:
            indices, is_present = self._index.find_pairs(rows[:, None], entities)
            return tf.where(is_present, gather_rows(self._log_counts, indices), 0.0)

        anchor_slots = tf.bitwise.bitwise_xor(slots, 1)
        return get_log_counts(anchor_slots, anchors[:, None]) + get_log_counts(slots, candidates)

    def score_relations(self, heads: Tensor, tails: Tensor) -> Tensor:
        return tf.tile(self._relation_counts[None], (tf.size(heads), 1))

    def score_query_array(self, queries: np.ndarray) -> np.ndarray:
        anchors, slots, answers = queries.T
        counts = self._get_counts(slots ^ 1, anchors), self._get_counts(slots, answers)
        return np.log1p(counts).sum(axis=0)

    def plan_relation_scoring(self, heads: np.ndarray, tails: np.ndarray) -> RelationPlan:
        counts = self._relation_counts
        size = max(1, MAX_SCORES_PER_TASK // len(counts))
        tasks = np.split(np.arange(len(heads)), range(size, len(heads), size))
        return RelationPlan(tasks, lambda rows: np.broadcast_to(counts, (len(rows), len(counts))))

    def count_outranking_entities(
        self, queries: np.ndarray, known: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        slots, cells = queries[:, 1], self._counts.tocoo()
        answer_counts = self._get_counts(slots, queries[:, 2])
        raw = _count_greater_and_equal(cells.row, cells.data, slots, answer_counts)
        unseen_counts = len(self.entities) - count_row_entries(self._counts)[slots]
        raw[1] += (answer_counts == 0) * unseen_counts - 1

        query_keys, excluded = self._encode_keys(queries), build_both_queries(known)
        excluded = excluded[np.isin(self._encode_keys(excluded), query_keys)]
        entity_count = len(self.entities)
        keys = np.unique(self._encode_keys(excluded) * entity_count + excluded[:, 2])
        groups, entities = np.divmod(keys, entity_count)
        counts = self._get_counts(groups // entity_count, entities)
        filtered = raw - _count_greater_and_equal(groups, counts, query_keys, answer_counts)
        # A known answer's tie with itself has been subtracted twice.
        filtered[1] += np.isin(query_keys * entity_count + queries[:, 2], keys)
        greater_counts, tie_counts = np.stack([raw, filtered], axis=1)
        return greater_counts, tie_counts

    def _encode_keys(self, queries: np.ndarray) -> np.ndarray:
        return queries[:, 1].astype(np.int64) * len(self.entities) + queries[:, 0]


def _count_greater_and_equal(
    groups: np.ndarray, values: np.ndarray, query_groups: np.ndarray, query_values: np.ndarray
) -> np.ndarray:
    """Returns `[2, queries]`: how many values of each query's group exceed and equal its own."""
    # Complex numbers sort by their real part, then by the imaginary one.
    keys, query_keys = np.sort(groups + 1j * values), query_groups + 1j * query_values
    begins, ends = (np.searchsorted(keys, query_keys, side) for side in ("left", "right"))
    return np.stack([np.searchsorted(keys, query_groups + 0.5) - ends, ends - begins])
