"""Predictions by label or name, as Arrow tables."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pyarrow as pa

from tfkg.artifacts.predictor import open_predictor
from tfkg.artifacts.run_directory import RunFolder
from tfkg.errors import InputError
from tfkg.files import StrPath
from tfkg.graph import Graph, read_triples
from tfkg.graph.io.tables import Source
from tfkg.graph.names import resolve_id, resolve_ids
from tfkg.graph.slots import HEAD, TAIL, encode_slot
from tfkg.inference.calibration import Calibration
from tfkg.prediction.options import (
    DEFAULT_K,
    MAX_MISSING_ROWS,
    CandidateSource,
    ListArguments,
    ListOptions,
    resolve_options,
)
from tfkg.prediction.query_tables import QueryTable

if TYPE_CHECKING:
    from tfkg.inference.conversion import ScorerLike
    from tfkg.prediction.lists import ListFinder
    from tfkg.prediction.type_completion import TypeCompleter

_logger = logging.getLogger(__name__)


class Predictor:
    """Returns the results of the SavedModel, best first. `.to_pandas()` gives a DataFrame.

    An entity, relation or type is given by its label, or by a unique name. Results have a
    `probability` if the model is calibrated. `ListArguments` documents the options of lists.

    Args:
        model: A trained model or a `Scorer`, or a function that loads one on the first query.
        graph: Gives the names, the type constraints and the known triples.
        calibration: The result of `tfkg.export.calibration.calibrate`.

    Example:
        predictor = Predictor.from_run("runs/example")
        predictor.tails("Eindhoven", "near", k=5).to_pylist()
    """

    def __init__(
        self,
        model: ScorerLike | Callable[[], ScorerLike],
        graph: Graph,
        calibration: Calibration | None = None,
    ) -> None:
        self._model, self.graph, self.calibration = model, graph, calibration or Calibration()

    @classmethod
    def from_run(cls, run_dir: StrPath) -> Predictor:
        """Opens a run directory. TensorFlow is imported only after a query's names are resolved."""
        run = RunFolder.open_trained(run_dir)
        graph, calibration = run.load_graph(), run.load_calibration()
        return cls(functools.partial(open_predictor, run, graph), graph, calibration)

    def tails(self, head: str, relation: str, **arguments: Unpack[ListArguments]) -> pa.Table:
        """Returns `label`, `name` and `score` of the best tails that would be new facts."""
        return self._list_entities(head, relation, TAIL, arguments)

    def heads(self, relation: str, tail: str, **arguments: Unpack[ListArguments]) -> pa.Table:
        """As `tails`, for heads."""
        return self._list_entities(tail, relation, HEAD, arguments)

    def relations(
        self,
        head: str,
        tail: str,
        *,
        k: int | None = None,
        keep_known: bool = False,
        min_probability: float | None = None,
    ) -> pa.Table:
        """As `tails`, for relations."""
        heads, tails = np.array([[self._find_entity(head)], [self._find_entity(tail)]], np.int32)
        options = self._resolve_options(k=k, keep_known=keep_known, min_probability=min_probability)
        return self._finder.list_relations(heads, tails, options)[1]

    def predict(
        self,
        queries: Source,
        *,
        reading_options: Mapping[str, Any] | None = None,
        **arguments: Unpack[ListArguments],
    ) -> pa.Table:
        """Answers any mix of head, relation and tail queries, and keeps their order.

        Args:
            queries: A file, a DataFrame or a list of triples, each with "?" in one column.
            reading_options: The keyword arguments of `read_triples`, such as `columns`.
            **arguments: `typed`, `candidates`, `entity_type` and `explain` do not affect a
                relation query.

        Returns:
            The columns `query`, which is the index of the input row, that row's `head`, `relation`
            and `tail`, `known`, `rank`, and those of `tails`. A query with an unknown or ambiguous
            part has one row, where `known` is false and the later columns are null.
        """
        tables = self.stream_predictions(queries, reading_options=reading_options, **arguments)
        return pa.concat_tables(tables)

    def stream_predictions(
        self,
        queries: Source,
        *,
        reading_options: Mapping[str, Any] | None = None,
        **arguments: Unpack[ListArguments],
    ) -> Iterator[pa.Table]:
        """Validates the arguments of `predict`, and returns its rows as consecutive tables."""
        options = self._resolve_options(**arguments)
        query_table = QueryTable(queries, self.graph, **reading_options or {})

        from tfkg.prediction.batches import answer_queries

        return answer_queries(self._finder, query_table, options)

    def similar(
        self,
        entity: str,
        *,
        k: int | None = None,
        candidates: CandidateSource | None = None,
        entity_type: str | None = None,
    ) -> pa.Table:
        """Returns the other entities whose embeddings are nearest. `score` is the cosine."""
        entity_id = self._find_entity(entity)
        options = self._resolve_options(k=k, candidates=candidates, entity_type=entity_type)
        return self._finder.list_similar(entity_id, options)

    def score(self, triples: Source, *, strict: bool = False, explain: bool = False) -> pa.Table:
        """Scores triples, and keeps their order.

        Args:
            triples: A file, a DataFrame or a list of triples.
            strict: Whether an unknown or ambiguous label raises `InputError`. Otherwise its row
                has `known` false and no score.
            explain: As for `tails`.
        """
        table = read_triples(triples, graph=self.graph)
        vocabularies = self.graph.entities, self.graph.relations, self.graph.entities
        ids = np.stack(list(map(resolve_ids, vocabularies, table.columns, strict=True)))
        known = (ids >= 0).all(axis=0)
        if strict and not known.all():
            row, column = np.argwhere(ids.T < 0)[0].tolist()
            kind = "relation" if column == 1 else "entity"
            resolve_id(vocabularies[column], table[column][row].as_py(), kind=kind)
        finder, (heads, relations, tails) = self._finder, np.maximum(ids, 0)
        scores = np.asarray(finder.engine.score_triples(heads, relations, tails))
        probabilities = np.asarray(finder.engine.compute_triple_probabilities(scores, relations))
        columns = dict(zip(table.column_names, table.columns, strict=True))
        for name, values in finder.get_score_columns(scores, probabilities).items():
            columns[name] = pa.array(values, mask=~(known & np.isfinite(scores)))
        slots = encode_slot(relations, TAIL)
        columns |= {"known": known, "in_graph": known & finder.is_known(heads, slots, tails)}
        if explain:
            columns |= finder.explain_answers(heads, slots, tails, mask=~known)
        return pa.table(columns)

    def missing(
        self,
        relation: str,
        *,
        k: int | None = None,
        min_probability: float | None = None,
        candidates: CandidateSource | None = None,
        entity_type: str | None = None,
        max_heads: int | None = None,
        explain: bool = False,
    ) -> pa.Table:
        """Returns the most probable new facts of `relation` that satisfy its types.

        Args:
            k: The most rows. By default 10, or with `min_probability`, `MAX_MISSING_ROWS`.
            candidates, entity_type: Restrict the tails, or the heads if they fit only those.
            max_heads: The most heads to search, the most promising first. By default all of them,
                unless that would take more than about half a minute on two cores.
        """
        relation_id = self._find_relation(relation)
        if max_heads is not None and max_heads < 1:
            raise InputError(f"`max_heads` must be positive. Received: {max_heads}")
        if k is None:
            k = DEFAULT_K if min_probability is None else MAX_MISSING_ROWS
        options = self._resolve_options(
            k=k,
            typed=True,
            candidates=candidates,
            entity_type=entity_type,
            min_probability=min_probability,
            explain=explain,
        )

        from tfkg.prediction.missing import list_missing_facts

        return list_missing_facts(self._finder, relation_id, options, max_heads=max_heads)

    def audit(self, *, k: int = DEFAULT_K, relation: str | None = None) -> pa.Table:
        """Returns the `k` most doubtful facts of all splits, or of one relation.

        Each is scored without itself, and has a likelier alternative and evidence. See
        `tfkg.prediction.audit.audit_facts` for the columns.
        """
        from tfkg.prediction.audit import audit_facts

        relation_id = None if relation is None else self._find_relation(relation)
        return audit_facts(self.graph, k=k, relation=relation_id)

    def types_of(self, entity: str, *, k: int = DEFAULT_K) -> pa.Table:
        """Returns `label`, `name`, `kind` and `probability` of missing types and concepts."""
        entity_id = self._find_entity(entity)
        return self._type_completer.predict_types(entity_id, k=k)

    def embeddings(self) -> np.ndarray:
        """Returns `[entities, dim]` vectors, in the order of `graph.entities.labels`."""
        entities = np.arange(len(self.graph.entities), dtype=np.int32)
        return np.asarray(self._finder.engine.scorer.embed_entities(entities))

    @functools.cached_property
    def _finder(self) -> ListFinder:
        from tfkg.inference.scorer import Scorer
        from tfkg.models import KnowledgeGraphModel
        from tfkg.prediction.lists import ListFinder

        model = self._model
        if not isinstance(model, KnowledgeGraphModel | Scorer):
            model = model()
        return ListFinder(model, self.graph, self.calibration)

    @functools.cached_property
    def _type_completer(self) -> TypeCompleter:
        from tfkg.prediction.type_completion import TypeCompleter

        return TypeCompleter(self.graph)

    def _list_entities(
        self, anchor: str, relation: str, side: int, arguments: ListArguments
    ) -> pa.Table:
        anchors = np.array([self._find_entity(anchor)], np.int32)
        slots = np.array([encode_slot(self._find_relation(relation), side)], np.int32)
        options = self._resolve_options(**arguments)
        table = self._finder.list_entities(anchors, slots, options)[1]
        if options.members is not None and options.reranks_all and not options.keep_known:
            known_count = self._finder.is_known(anchors, slots, options.members).sum()
            if known_count:
                _logger.info(
                    f"Left out {known_count:,} of the candidates as known facts. --keep_known (in "
                    "Python, keep_known=True) lists them too."
                )
        return table

    def _resolve_options(self, **arguments: Unpack[ListArguments]) -> ListOptions:
        if arguments.get("min_probability") is not None and not self.calibration.examples:
            raise InputError(
                "`min_probability` requires a calibrated model, and this one was trained without a "
                "validation split."
            )
        return resolve_options(self.graph, **arguments)

    def _find_entity(self, text: str) -> int:
        return resolve_id(self.graph.entities, text, kind="entity")

    def _find_relation(self, text: str) -> int:
        return resolve_id(self.graph.relations, text, kind="relation")
