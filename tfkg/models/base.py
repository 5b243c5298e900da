"""The base class of all models: a vocabulary, and one formula from ids to scores."""

import base64
import inspect
import io
from collections.abc import Callable
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import keras
import numpy as np
from keras import ops

from tfkg.errors import InputError
from tfkg.graph import Graph, Vocabulary
from tfkg.graph.slots import HEAD, TAIL
from tfkg.layers.algebra import Tensor
from tfkg.layers.devices import disable_tensor_float_32
from tfkg.layers.fast_forms import replace_stale_fast_form

FORMAT_VERSION = 1

# Triples on which head and tail queries are compared, and the tolerance relative to the scores.
_PROBE_TRIPLE_COUNT, _PROBE_TOLERANCE = 32, 2e-3

# The embeddings of some entities: a `[..., dim]` tensor, or a tuple of them.
type Representation = Any
type Projection = Callable[[Representation], Representation]


@runtime_checkable
class Trainer(Protocol):
    """Training data that provides its own compiled loop, as `tfkg.training.Batches` does."""

    def train(self, model: keras.Model, **options: Any) -> keras.callbacks.History: ...


class CustomLoopModel(keras.Model):
    """A Keras model whose `fit` also takes a `Trainer`. It ignores the global dtype policy."""

    def __init__(self, *, dtype: Any = "float32", **kwargs: Any) -> None:
        super().__init__(dtype=dtype, **kwargs)
        disable_tensor_float_32()

    def fit(self, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        """Trains on `tfkg.training.Batches`, or as any Keras model does on inputs with targets."""
        arguments = inspect.signature(super().fit).bind(*args, **kwargs).arguments
        x = arguments.pop("x", None)
        if isinstance(x, Trainer):
            return x.train(self, **arguments)
        if _lacks_targets(x, arguments.get("y")):
            raise InputError("Training needs negatives: pass `tfkg.training.Batches(graph)`.")
        return super().fit(x, **arguments)

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Evaluates on inputs with targets, as any Keras model does."""
        if _lacks_targets(x, y):
            raise InputError(
                "`model.evaluate` compares scores with targets `y`. To rank triples, which needs "
                "the graph, call `tfkg.evaluation.evaluate(model, graph)`."
            )
        return super().evaluate(x, y, *args, **kwargs)

    def get_base_model(self) -> keras.Model:
        """Returns the model that a training wrapper such as `StandIns` holds, or else `self`."""
        return self

    def refresh_caches(self) -> None:
        """Recomputes any table that derives from other weights. Call it after assigning those."""

    def remove_optimizer(self) -> None:
        """Removes the optimizer and the loss, so that a saved copy needs only `tfkg.models`."""
        self.compile(optimizer=None)
        self.compiled = False


class KnowledgeGraphModel(CustomLoopModel):
    """Scores triples. A higher score is better.

    A model defines `move` (the relation operator), `comparison` (the score function, a layer with
    `paired` and `block` forms) and optionally `projection` (a map of entities for each slot).
    These take representations in chunks, `[..., n, dim]`, with one slot per chunk, `[...]`; leading
    axes broadcast.

    `score_relations` and `projects_per_relation` are fast forms of `formula_methods`, and
    `projection_of_slot` and `has_linear_projection` are fast forms of `projection`. A subclass
    that overrides a formula gets a generic replacement for each fast form that it does not define.

    Args:
        graph: The graph whose labels and types the model keeps. Its triples are not kept.

    Call arguments:
        triples: `[..., 3]` ids of head, relation and tail. The result is `[...]`.
    """

    comparison: keras.layers.Layer
    # Whether a triple scores differently from its tail than from its head.
    reciprocal = False
    # Whether `projection` is linear in each part of a representation, so that serving may
    # precompute its matrix or apply its adjoint to the query.
    has_linear_projection: Any = True
    # Whether a training step calls `build_loss_terms`.
    encodes_per_step: ClassVar[bool] = False
    formula_methods: ClassVar[tuple[str, ...]] = ("score", "encode_query", "move")

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in ("score_relations", "projects_per_relation"):
            replace_stale_fast_form(cls, name, cls.formula_methods, vars(KnowledgeGraphModel)[name])
        replace_stale_fast_form(cls, "projection_of_slot", ["projection"], _DISTINCT_PROJECTIONS)
        replace_stale_fast_form(cls, "has_linear_projection", ["projection"], False)

    def __init__(self, graph: Graph, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.schema = graph.build_schema()
        self.built = True

    def call(self, triples: Tensor) -> Tensor:
        heads, relations, tails = ops.unstack(ops.cast(triples, "int32"), axis=-1)
        anchors, answers = self.lookup(heads[..., None]), self.lookup(tails[..., None])
        return self.score(anchors, 2 * relations + TAIL, answers)[..., 0]

    def lookup(self, entities: Tensor) -> Representation:
        """Returns the `[..., dim]` representations of `[...]` entity ids."""
        raise NotImplementedError

    def lookup_in_training(self, entities: Tensor, noise: Tensor) -> Representation:
        """As `lookup`, given a vector of the step's uniform random numbers."""
        return self.lookup(entities)

    def build_loss_terms(self, entities: Tensor) -> list[tuple[float, Any]]:
        """Returns weighted views of this model, whose losses a step on `[n]` entity ids sums."""
        return [(1.0, self)]

    def projection(self, slots: Tensor) -> Projection:
        """Returns the function that projects `[..., n, dim]` representations for `[...]` slots."""
        return lambda rows: rows

    def move(self, anchors: Representation, slots: Tensor) -> Representation:
        """Applies the relations of `[...]` slots to projected `[..., n, dim]` anchors."""
        raise NotImplementedError

    def get_embedding(self, rows: Representation) -> Tensor:
        """Returns one relation-independent `[..., dim]` vector for each representation."""
        return rows

    def compute_entity_penalty(self, projected: Representation) -> Tensor | float:
        """Returns the training loss term of each projected entity, with shape `[..., n]`."""
        return 0.0

    def compute_regularization_loss(
        self, anchors: Representation, slots: Tensor, answers: Representation
    ) -> Tensor | float:
        """Returns the `[..., n]` loss terms of queries, given projected anchors and answers."""
        return 0.0

    @property
    def overrides_score(self) -> bool:
        """Whether a subclass has replaced `score`, so that `comparison` alone does not give it."""
        return self._overrides_methods(KnowledgeGraphModel, "score", "encode_query")

    @property
    def overrides_call(self) -> bool:
        """Whether a subclass has replaced `call`, so that `score` alone does not give it."""
        return self._overrides_methods(KnowledgeGraphModel, "call")

    def supports_block_scoring(self) -> bool:
        """Returns whether `comparison.block` on encoded queries gives this model's scores.

        Unless the model is `reciprocal`, a head query must reproduce the triple's score. That
        depends on `move` and `comparison` together, so it is checked on random triples.
        """
        if self.overrides_score or self.overrides_call:
            return False
        if self.reciprocal:
            return True
        entity_count, relation_count = len(self.schema.entities), len(self.schema.relations)
        head_ids, relations, tail_ids = np.random.default_rng(0).integers(
            [[entity_count], [relation_count], [entity_count]],
            size=(3, _PROBE_TRIPLE_COUNT),
            dtype=np.int32,
        )
        anchors = self.lookup(np.append(head_ids, tail_ids)[:, None])
        answers = self.lookup(np.append(tail_ids, head_ids)[:, None])
        slots = ops.convert_to_tensor(np.append(2 * relations + TAIL, 2 * relations + HEAD))
        scores = np.asarray(self.score(anchors, slots, answers)).reshape(2, -1)
        tail_scores, head_scores = scores[:, np.isfinite(scores).all(axis=0)]
        tolerance = _PROBE_TOLERANCE * np.abs(tail_scores).max(initial=0)
        return bool(np.all(np.abs(tail_scores - head_scores) <= tolerance))

    def _overrides_methods(self, base: type, *names: str) -> bool:
        return any(getattr(type(self), name) is not getattr(base, name) for name in names)

    @property
    def projects(self) -> bool:
        """Whether slots have different projections."""
        return bool(self.projection_of_slot.any())

    @property
    def projects_per_relation(self) -> bool:
        """Whether `score_relations` calls `projection`, whose results a caller may reuse."""
        return self.projects

    @property
    def projection_of_slot(self) -> np.ndarray:
        """A projection id for each slot. Slots with equal ids have equal projections."""
        return np.zeros(2 * len(self.schema.relations), np.int32)

    def encode_query(self, anchors: Representation, slots: Tensor) -> Representation:
        """Returns the `[..., n, dim]` queries that `comparison` takes, for `[...]` slots."""
        return self.move(self.projection(invert_slots(slots))(anchors), slots)

    def score(self, anchors: Representation, slots: Tensor, answers: Representation) -> Tensor:
        """Scores each `[..., n, dim]` anchor with its own answer, giving `[..., n]`."""
        return self.comparison.paired(
            self.encode_query(anchors, slots), self.projection(slots)(answers)
        )

    def score_relations(
        self, anchors: Representation, slots: Tensor, answers: Representation
    ) -> Tensor:
        """Scores `[chunks, n]` pairs under `[chunks or 1, k]` slots, giving `[chunks, n, k]`."""
        anchors, answers = keras.tree.map_structure(lambda part: part[:, None], (anchors, answers))
        return ops.swapaxes(self.score(anchors, slots, answers), 1, 2)

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's arguments after the graph: `type(model)(graph, **model.options)`."""
        return {}

    def get_extended_options(self, graph: Graph) -> dict[str, Any]:
        """Returns `options` for a copy of this model on `graph`, an extension of its own graph."""
        return self.options

    def get_labeled_tables(self) -> list[tuple[keras.Variable, Vocabulary]]:
        """Returns each weight whose rows have labels, with the vocabulary of those labels."""
        vocabularies = {"entity_": self.schema.entities, "relation_": self.schema.relations}
        return [
            (weight, vocabulary)
            for weight in self.weights
            for prefix, vocabulary in vocabularies.items()
            if weight.name.startswith(prefix)
        ]

    def export(
        self,
        filepath: Any,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: Any = None,
        **kwargs: Any,
    ) -> None:
        """Keras's export, whose `serve` endpoint scores `[batch, 3]` int32 ids by default.

        For labels, top-k and probabilities, call `tfkg.export.saved_model.write_saved_model`.
        """
        signature = input_signature or [keras.InputSpec("int32", (None, 3), name="triples")]
        super().export(filepath, format, verbose, signature, **kwargs)

    def get_config(self) -> dict[str, Any]:
        # One string, because Keras walks a list of a million labels item by item.
        schema = io.BytesIO()
        self.schema.save(schema)
        return {
            "name": self.name,
            "trainable": self.trainable,
            "format_version": FORMAT_VERSION,
            "graph": base64.b64encode(schema.getbuffer()).decode(),
            **self.options,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        options = dict(config)
        if (version := options.pop("format_version")) > FORMAT_VERSION:
            raise InputError(f"This model has format version {version}. Upgrade tfkg to open it.")
        return cls(Graph.load(io.BytesIO(base64.b64decode(options.pop("graph")))), **options)


_DISTINCT_PROJECTIONS = property(
    lambda model: np.arange(2 * len(model.schema.relations), dtype=np.int32)
)


def _lacks_targets(x: Any, y: Any) -> bool:
    """Returns whether `y` is absent and `x`, unlike a dataset or generator, cannot hold it."""
    return y is None and (isinstance(x, Graph | Trainer | list) or hasattr(x, "__array__"))


def invert_slots(slots: Tensor) -> Tensor:
    """Returns the other slot of each slot's relation."""
    return ops.bitwise_xor(slots, ops.ones_like(slots))
