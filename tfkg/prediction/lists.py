"""Runs an `InferenceEngine` on NumPy ids, and turns its lists into Arrow tables."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfkg.graph import Graph, Vocabulary
from tfkg.graph.slots import TAIL, encode_slot
from tfkg.inference.batching import map_batches
from tfkg.inference.calibration import Calibration
from tfkg.inference.conversion import ScorerLike
from tfkg.inference.engine import InferenceEngine, Predictions
from tfkg.inference.restriction import Restriction
from tfkg.layers.algebra import Tensor
from tfkg.prediction.explanations import EXPLANATION_FIELDS, build_explanation_columns
from tfkg.prediction.options import ListOptions

_IDS, _COUNT = tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)


class Entries(NamedTuple):
    """The entries of some lists as parallel vectors, each list's best first.

    Attributes:
        queries: The index of each entry's query.
        ranks: Its position in that list, from 1.
    """

    queries: np.ndarray
    ranks: np.ndarray
    ids: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray


class ListFinder:
    """Answers int32 arrays of queries. It traces the engine once per kind of options.

    Args:
        model, graph, calibration: As for `InferenceEngine`.
    """

    def __init__(self, model: ScorerLike, graph: Graph, calibration: Calibration) -> None:
        # Precomputed biases are faster only where a batch mixes relations.
        self.engine = engine = InferenceEngine(model, graph, calibration, max_cached=0)
        self.graph, self.calibration = graph, calibration
        self._functions: dict[tuple[bool, ...], Callable[..., Predictions]] = {}
        self._predict_relations = tf.function(
            lambda heads, tails, k, keep_known: engine.predict_relations(
                heads, tails, k, keep_known=tf.fill(tf.shape(heads), keep_known)
            ),
            input_signature=[_IDS, _IDS, _COUNT, tf.TensorSpec([], tf.bool)],
            autograph=False,
        )

    def find_entities(
        self,
        anchors: np.ndarray,
        slots: np.ndarray,
        options: ListOptions,
        *,
        logit_offset: float = 0.0,
    ) -> Entries:
        """Returns the entries of `InferenceEngine.predict_entities`."""
        members = np.empty(0, np.int32) if options.members is None else options.members
        k = min(options.k, len(self.graph.entities if options.members is None else members))
        if not k or not len(anchors):
            return create_empty_entries()
        predict = self._get_entity_function(options)
        # Some scorers project the entities once for all the queries of a batch that share a slot.
        return _collect_entries(
            lambda rows: predict(anchors[rows], slots[rows], k, members, logit_offset),
            np.argsort(slots, kind="stable"),
            options,
        )

    def list_entities(
        self, anchors: np.ndarray, slots: np.ndarray, options: ListOptions
    ) -> tuple[Entries, pa.Table]:
        """Returns the entries of entity queries, and a row of `get_schema` for each."""
        entries = self.find_entities(anchors, slots, options)
        triples = anchors[entries.queries], slots[entries.queries], entries.ids
        columns = self._build_columns(self.graph.entities, entries, triples, options)
        if options.explain:
            columns |= self.explain_answers(*triples, as_candidates=options.members is not None)
        return entries, pa.table(columns)

    def list_relations(
        self, heads: np.ndarray, tails: np.ndarray, options: ListOptions
    ) -> tuple[Entries, pa.Table]:
        """As `list_entities`, for relation queries. They have no explanation."""
        k, keep_known = min(options.k, len(self.graph.relations)), options.keep_known
        entries = _collect_entries(
            lambda rows: self._predict_relations(heads[rows], tails[rows], k, keep_known),
            np.arange(len(heads)),
            options,
        )
        triples = heads[entries.queries], encode_slot(entries.ids, TAIL), tails[entries.queries]
        return entries, pa.table(
            self._build_columns(self.graph.relations, entries, triples, options)
        )

    def list_similar(self, entity: int, options: ListOptions) -> pa.Table:
        """Returns `label`, `name` and `score` of the entities nearest to `entity`."""
        entities, restriction = self.graph.entities, None
        if options.members is not None:
            restriction = Restriction.from_members(options.members, len(entities), 1)
        k = min(options.k, len(entities))
        top_k = self.engine.find_similar(np.array([entity], np.int32), k, restriction)
        scores, ids = (np.asarray(part)[np.isfinite(top_k.scores)] for part in top_k)
        return pa.table(get_label_columns(entities, ids) | {"score": scores})

    def get_schema(self, options: ListOptions) -> pa.Schema:
        """Returns the columns of `list_entities`."""
        fields = dict.fromkeys(("label", "name"), pa.large_string())
        fields |= self.get_score_columns(pa.float32(), pa.float32())
        fields |= {"in_graph": pa.bool_()} if options.keep_known else {}
        return pa.schema(fields | (EXPLANATION_FIELDS if options.explain else {}))

    def get_score_columns(self, scores: Any, probabilities: Any) -> dict[str, Any]:
        """Returns the column `score`, and `probability` if the model is calibrated."""
        if not self.calibration.examples:
            return {"score": scores}
        return {"score": scores, "probability": probabilities}

    def explain_answers(
        self,
        anchors: np.ndarray,
        slots: np.ndarray | int,
        answers: np.ndarray,
        *,
        as_candidates: bool = False,
        mask: np.ndarray | None = None,
    ) -> dict[str, pa.Array]:
        """Returns the `build_explanation_columns` of ids that broadcast."""
        queries = np.array(np.broadcast_arrays(anchors, slots, answers), np.int32)
        explanation = self.engine.explain_answers(*queries, as_candidates=as_candidates)
        return build_explanation_columns(self.graph, queries[0], explanation, mask=mask)

    def is_known(self, anchors: np.ndarray, slots: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return np.asarray(self.engine.known_filter.is_known(anchors, slots, answers))

    def _build_columns(
        self,
        vocabulary: Vocabulary,
        entries: Entries,
        triples: tuple[np.ndarray, np.ndarray, np.ndarray],
        options: ListOptions,
    ) -> dict[str, Any]:
        columns = get_label_columns(vocabulary, entries.ids)
        columns |= self.get_score_columns(entries.scores, entries.probabilities)
        return columns | ({"in_graph": self.is_known(*triples)} if options.keep_known else {})

    def _get_entity_function(self, options: ListOptions) -> Callable[..., Predictions]:
        engine, is_restricted = self.engine, options.members is not None
        # Without a second stage, a scan gives the same scores as a list, and shares more work.
        is_list = options.reranks_all and engine.scorer.first_stage is not None
        key = keep_known, typed, _, _ = options.keep_known, options.typed, is_restricted, is_list

        def predict(
            anchors: Tensor, slots: Tensor, k: Tensor, members: Tensor, logit_offset: Tensor
        ) -> Predictions:
            count, entity_count = tf.size(anchors), len(self.graph.entities)
            flags = {"keep_known": keep_known, "typed": typed}
            arguments = {name: tf.fill([count], True) for name, is_set in flags.items() if is_set}
            if is_list:
                arguments["candidates"] = tf.tile(members[None], (count, 1))
            elif is_restricted:
                arguments["restriction"] = Restriction.from_members(members, entity_count, count)
            return engine.predict_entities(
                anchors, slots, k, logit_offset=logit_offset, **arguments
            )

        if key not in self._functions:
            if typed:
                _ = engine.type_filter  # Its variables must exist before tracing.
            signature = [_IDS, _IDS, _COUNT, _IDS, tf.TensorSpec([], tf.float32)]
            self._functions[key] = tf.function(predict, input_signature=signature, autograph=False)
        return self._functions[key]


def create_empty_entries() -> Entries:
    return Entries(*np.empty((3, 0), np.int32), *np.empty((2, 0), np.float32))


def concatenate_entries(parts: list[Entries]) -> Entries:
    return Entries(*map(np.concatenate, zip(*parts, strict=True)))


def get_label_columns(vocabulary: Vocabulary, ids: np.ndarray) -> dict[str, pa.Array]:
    return {"label": vocabulary.labels.take(ids), "name": vocabulary.names.take(ids)}


def _collect_entries(
    predict: Callable[[np.ndarray], Predictions], order: np.ndarray, options: ListOptions
) -> Entries:
    """Calls `predict` on batches of the query indices in `order`, and removes the padding."""

    def run_batch(rows: np.ndarray) -> Entries:
        scores, ids, probabilities = map(np.asarray, predict(rows))
        mask = np.isfinite(scores) & (probabilities >= (options.min_probability or 0))
        indices, columns = np.nonzero(mask)
        return Entries(rows[indices], columns + 1, ids[mask], scores[mask], probabilities[mask])

    return concatenate_entries(map_batches(run_batch, order))
