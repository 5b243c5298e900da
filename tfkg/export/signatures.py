"""The SavedModel's signatures: labels or names in, both out, the batch always first."""

import functools
from typing import Any

import tensorflow as tf

from tfkg.export.label_table import LabelTable
from tfkg.graph import Graph
from tfkg.graph.slots import HEAD, TAIL
from tfkg.inference.engine import InferenceEngine, Predictions
from tfkg.inference.restriction import Restriction
from tfkg.inference.sorted_index import TensorKeyIndex
from tfkg.inference.tensors import gather_rows
from tfkg.inference.top_k import TopK
from tfkg.layers.algebra import Tensor
from tfkg.prediction.query_tables import PLACEHOLDER

MAX_K = 10_000
# The limit of a request's rows times its width.
MAX_ENTRIES = 2**20
# JSON has no infinity. Padding scores below every prediction, and fits a float32 when printed.
PADDING_SCORE = -1e30

_DTYPES = {"k": tf.int32, "candidate_count": tf.int32, "keep_known": tf.bool, "typed": tf.bool}

type Outputs = dict[str, Tensor]


class Signatures:
    """Wraps an `InferenceEngine` in functions that take and return labels."""

    def __init__(self, engine: InferenceEngine, graph: Graph) -> None:
        self._engine = engine
        engine.build_tables()
        self.entities, self.relations = LabelTable(graph.entities), LabelTable(graph.relations)
        self._has_types = bool(len(graph.types))
        if self._has_types:
            self._types = LabelTable(graph.types.vocabulary)
            members = graph.types.compute_inherited_types().T.tocsr()
            self._type_members = TensorKeyIndex.from_matrix(members)
        # Heads and tails share a trace.
        self._predict = tf.function(self._predict_entities, autograph=False)

    def trace_functions(self) -> dict[str, Any]:
        """Returns a concrete function for each signature's name."""
        tails, heads = (functools.partial(self._predict_side, side) for side in (TAIL, HEAD))
        methods: dict[str, tuple[Any, str]] = {
            "score": (self._score_triples, "head relation tail"),
            "explain": (self._explain_triples, "head relation tail"),
            "predict_tails": (tails, "head relation k"),
            "predict_heads": (heads, "tail relation k"),
            "predict_relations": (self._predict_relations, "head tail k"),
            "predict_tails_with_options": (tails, "head relation k keep_known typed"),
            "predict_heads_with_options": (heads, "tail relation k keep_known typed"),
            "predict_relations_with_options": (self._predict_relations, "head tail k keep_known"),
            "rank_candidates": (
                self._rank_candidates,
                "head relation tail candidates candidate_count keep_known",
            ),
            "embed": (self._embed_entities, "entity"),
            "similar": (self._find_similar, "entity k"),
        }
        if self._has_types:
            methods["predict_by_type"] = (
                self._predict_by_type,
                "head relation tail type k keep_known",
            )
        functions = {
            name: _trace_signature(method, inputs.split())
            for name, (method, inputs) in methods.items()
        }
        return functions | {
            tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: functions["predict_tails"]
        }

    def _score_triples(self, head: Tensor, relation: Tensor, tail: Tensor) -> Outputs:
        known, heads, relations, tails = _broadcast_ids(
            self.entities.get_ids(head),
            self.relations.get_ids(relation),
            self.entities.get_ids(tail),
        )
        scores = self._engine.score_triples(heads, relations, tails)
        mask = known & tf.math.is_finite(scores)
        return {
            "score": tf.where(mask, scores, PADDING_SCORE),
            "probability": tf.where(
                mask, self._engine.compute_triple_probabilities(scores, relations), 0.0
            ),
            "known": known,
        }

    def _explain_triples(self, head: Tensor, relation: Tensor, tail: Tensor) -> Outputs:
        tables = self.entities, self.relations, self.entities
        known, heads, relations, tails = _broadcast_ids(
            *map(LabelTable.get_ids, tables, (head, relation, tail), strict=True)
        )
        explanation = self._engine.explain_answers(heads, 2 * relations + TAIL, tails)
        triples = tf.where(known[:, None, None, None], explanation.triples, -1)
        columns = [
            tf.where(ids < 0, table.size, ids)
            for table, ids in zip(tables, tf.unstack(triples, axis=-1), strict=True)
        ]
        labels, names = zip(
            *(
                gather_rows((table.labels, table.names), ids)
                for table, ids in zip(tables, columns, strict=True)
            ),
            strict=True,
        )
        return {
            "path_labels": tf.stack(labels, axis=-1),
            "path_names": tf.stack(names, axis=-1),
            "path_lengths": tf.reduce_sum(tf.cast(triples[..., 0] >= 0, tf.int32), axis=-1),
            "confidences": tf.where(known[:, None], explanation.confidences, 0.0),
            "supports": tf.where(known[:, None], explanation.supports, 0),
            "contributions": tf.where(known[:, None], explanation.contributions, 0.0),
            "reranked": known & explanation.is_reranked,
            "known": known,
        }

    def _predict_side(self, side: int, *inputs: Tensor) -> Outputs:
        return self._predict(tf.constant(side), *inputs)

    def _predict_entities(
        self,
        side: Tensor,
        anchor: Tensor,
        relation: Tensor,
        k: Tensor,
        keep_known: Tensor | None = None,
        typed: Tensor | None = None,
    ) -> Outputs:
        known, anchors, relations = _broadcast_ids(
            self.entities.get_ids(anchor), self.relations.get_ids(relation)
        )
        top_k = self._engine.predict_entities(
            anchors,
            2 * relations + side,
            _compute_width(self.entities, k, known),
            keep_known=None if keep_known is None else keep_known & known,
            typed=None if typed is None else typed & known,
        )
        return _format_lists(self.entities, top_k, k, known)

    def _rank_candidates(
        self,
        head: Tensor,
        relation: Tensor,
        tail: Tensor,
        candidates: Tensor,
        candidate_count: Tensor,
        keep_known: Tensor,
    ) -> Outputs:
        known, anchors, slots = self._parse_queries(head, relation, tail)
        width = _check_size(tf.maximum(1, tf.shape(candidates)[1]), known)
        ids = self.entities.get_ids(candidates)
        ids = tf.pad(ids, [[0, 0], [0, width - tf.shape(ids)[1]]], constant_values=-1)
        is_given = tf.range(width) < tf.where(known, candidate_count, 0)[:, None]
        top_k = self._engine.predict_entities(
            anchors,
            slots,
            width,
            keep_known=keep_known & known,
            candidates=tf.where(is_given, ids, -1),
        )
        return _format_lists(self.entities, top_k, width, known)

    def _predict_by_type(
        self,
        head: Tensor,
        relation: Tensor,
        tail: Tensor,
        entity_type: Tensor,
        k: Tensor,
        keep_known: Tensor,
    ) -> Outputs:
        known, anchors, slots, types = self._parse_queries(
            head, relation, tail, self._types.get_ids(entity_type)
        )
        top_k = self._engine.predict_entities(
            anchors,
            slots,
            _compute_width(self.entities, k, known),
            keep_known=keep_known & known,
            restriction=Restriction(self._type_members, types),
        )
        return _format_lists(self.entities, top_k, k, known)

    def _parse_queries(
        self, head: Tensor, relation: Tensor, tail: Tensor, *other_ids: Tensor
    ) -> list[Tensor]:
        """Returns `_broadcast_ids` of anchors, slots and `other_ids`. One end is a placeholder."""
        is_tail_query = tail == PLACEHOLDER
        anchors = self.entities.get_ids(tf.where(is_tail_query, head, tail))
        anchors = tf.where(is_tail_query != (head == PLACEHOLDER), anchors, -1)
        # The slot of an unknown relation is negative too.
        slots = 2 * self.relations.get_ids(relation) + tf.where(is_tail_query, TAIL, HEAD)
        return _broadcast_ids(anchors, slots, *other_ids)

    def _predict_relations(
        self, head: Tensor, tail: Tensor, k: Tensor, keep_known: Tensor | None = None
    ) -> Outputs:
        known, heads, tails = _broadcast_ids(
            self.entities.get_ids(head), self.entities.get_ids(tail)
        )
        width = _compute_width(self.relations, k, known)
        top_k = self._engine.predict_relations(heads, tails, width, keep_known=keep_known)
        return _format_lists(self.relations, top_k, k, known)

    def _embed_entities(self, entity: Tensor) -> Outputs:
        known, entities = _broadcast_ids(self.entities.get_ids(entity))
        vectors = tf.where(known[:, None], self._engine.scorer.embed_entities(entities), 0.0)
        return {"embedding": vectors, "known": known}

    def _find_similar(self, entity: Tensor, k: Tensor) -> Outputs:
        known, entities = _broadcast_ids(self.entities.get_ids(entity))
        top_k = self._engine.find_similar(entities, _compute_width(self.entities, k, known))
        return _format_lists(self.entities, top_k, k, known)


def _broadcast_ids(*ids: Tensor) -> list[Tensor]:
    """Returns which rows are known, then the ids, broadcast. Unknown rows get id 0."""
    known = functools.reduce(tf.minimum, ids) >= 0
    return [known, *(tf.where(known, each, 0) for each in ids)]


def _compute_width(table: LabelTable, k: Tensor, known: Tensor) -> Tensor:
    """Returns the number of columns that the known rows of a batch need."""
    max_k = tf.reduce_max(tf.where(known, k, 0))
    return _check_size(tf.clip_by_value(max_k, 1, min(table.size, MAX_K)), known)


def _check_size(width: Tensor, known: Tensor) -> Tensor:
    """Returns `width`, or fails the request before any search if it exceeds `MAX_ENTRIES`."""
    message = (
        "The number of queries times the largest k, or times the number of candidates, must be at "
        f"most {MAX_ENTRIES}. Split the request. Received (queries, k):"
    )
    row_count = tf.size(known)
    # `tf.debugging.Assert` would trace a conditional.
    is_valid = row_count <= MAX_ENTRIES // width
    with tf.control_dependencies(
        [tf.raw_ops.Assert(condition=is_valid, data=[message, row_count, width])]
    ):
        return tf.identity(width)


def _format_lists(
    table: LabelTable, top_k: TopK | Predictions, k: Tensor, known: Tensor
) -> Outputs:
    """Returns each row's first `k` predictions, followed by padding."""
    is_requested = tf.range(tf.shape(top_k.ids)[1]) < tf.where(known, k, 0)[:, None]
    mask = is_requested & tf.math.is_finite(top_k.scores)
    ids = tf.where(mask, top_k.ids, table.size)
    outputs = {
        "labels": gather_rows(table.labels, ids),
        "names": gather_rows(table.names, ids),
        "scores": tf.where(mask, top_k.scores, PADDING_SCORE),
        "count": tf.reduce_sum(tf.cast(mask, tf.int32), axis=1),
        "known": known,
    }
    if isinstance(top_k, Predictions):
        outputs["probabilities"] = tf.where(mask, top_k.probabilities, 0.0)
    return outputs


def _trace_signature(method: Any, inputs: list[str]) -> Any:
    specs = [
        tf.TensorSpec([None] * (1 + (name == "candidates")), _DTYPES.get(name, tf.string), name)
        for name in inputs
    ]
    function = tf.function(lambda *tensors: method(*tensors), autograph=False)
    return function.get_concrete_function(*specs)
