"""The model registry: all that the pipeline knows about a model without importing its class."""

import pkgutil
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tfkg.errors import InputError

# The arguments of `tfkg.models.vectors.VectorModel`, which every model's constructor receives.
_COMMON_OPTIONS = ("dim", "initial_scale", "unit_ball", "seed")
_STAGE_OPTIONS = {
    "pretrain": ("pretrain_epochs", "pretrain_learning_rate"),
    "concepts": (
        "concept_epochs",
        "concept_learning_rate",
        "concept_contexts",
        "concepts_per_entity",
    ),
    "topics": ("topic_weight",),
    "encoder": (),
}
_SIDE_INPUTS = ("types", "concepts", "descriptions")


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """A registry entry.

    Attributes:
        name: The value of `--model`. It also names the checkpoint file and the log directory.
        model_class: The class, or its `"module:Class"` path, which is imported on first use.
        inputs: The side information that the model reads: `"types"` (optional), `"concepts"`
            (which fall back to types) and `"descriptions"` (required).
        options: The fields of `Recipe` that the constructor takes as keywords, beyond `dim`,
            `initial_scale`, `unit_ball` and `seed`.
        defaults: The model's values for fields of `Recipe`, where the general ones do not suit.
        stages: What precedes the main training. `"pretrain"` initializes the model from a TransE if
            `pretrain_epochs` is set, and `"encoder"` then fits a text encoder to those vectors.
            `"concepts"` and `"topics"` fill its `entity_semantics`.
        parts: The models that an ensemble trains one by one. Its constructor takes them as `parts`.
        is_bilinear: Whether the score is an inner product. `choose_recipe` then adapts the
            hyperparameters to the graph.
        is_diagonal: Whether a relation acts elementwise on unprojected vectors, so that negative
            relations cost one matrix product.
        is_complex: Whether vectors are complex, which requires an even `dim`.
        needs_even_dim: Whether real vectors require one too.
        takes_features: Whether the model can be trained with `stand_ins`.
        vectors_per_entity: For the memory estimate: rows of size `dim` per entity.
        matrices_per_relation: For the memory estimate: `[dim, dim]` matrices per relation.
        count_shared_parameters: For the memory estimate: maps `dim` to the number of other weights.
        ranking_cost: The cost of scoring a candidate, relative to TransE. It sizes validation.
    """

    name: str
    model_class: type | str
    inputs: Collection[str] = ()
    options: Collection[str] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    stages: Collection[str] = ()
    parts: tuple[str, ...] = ()
    is_bilinear: bool = False
    is_diagonal: bool = False
    is_complex: bool = False
    needs_even_dim: bool = False
    takes_features: bool = True
    vectors_per_entity: int = 1
    matrices_per_relation: int = 0
    count_shared_parameters: Callable[[int], int] = lambda dim: 0
    ranking_cost: int = 1

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", self.name) or self.name in _STAGE_OPTIONS:
            raise InputError(
                "`name` must consist of lowercase letters, digits and underscores, and differ "
                f"from the stages {', '.join(_STAGE_OPTIONS)}. Received: name={self.name!r}"
            )
        for attribute, choices in (("inputs", _SIDE_INPUTS), ("stages", _STAGE_OPTIONS)):
            if not set(values := getattr(self, attribute)) <= set(choices):
                raise InputError(
                    f"`{attribute}` must be a collection of {', '.join(choices)}. "
                    f"Received: {attribute}={values!r}"
                )

    @property
    def constructor_options(self) -> tuple[str, ...]:
        """The fields of `Recipe` that the constructor receives."""
        return (*_COMMON_OPTIONS, *self.options)

    @property
    def accepted_options(self) -> set[str]:
        """The fields of `Recipe` that the constructor, the stages or the parts read."""
        return set(self.constructor_options).union(
            *(_STAGE_OPTIONS[stage] for stage in self.stages),
            *(get_model_spec(part).accepted_options for part in self.parts),
        )

    def load_class(self) -> type:
        """Returns the model's class. This imports TensorFlow."""
        if isinstance(self.model_class, str):
            return pkgutil.resolve_name(self.model_class)
        return self.model_class

    def count_parameters(
        self, *, dim: int, entity_count: int, relation_count: int, type_count: int
    ) -> int:
        """Estimates the number of weights. A typed model has a matrix per type."""
        vector_count = self.vectors_per_entity * entity_count + relation_count
        matrix_count = self.matrices_per_relation * relation_count
        matrix_count += type_count if "types" in self.inputs else 0
        return dim * (vector_count + dim * matrix_count) + self.count_shared_parameters(dim)


_SPECS: dict[str, ModelSpec] = {}


def register_model(spec: ModelSpec) -> ModelSpec:
    """Makes `spec.name` a valid `model`, and returns `spec`.

    A name can be registered again, as a notebook cell that runs twice does, unless it is built in.
    """
    if spec.name in _BUILT_IN_NAMES:
        raise InputError(f"The model name {spec.name!r} is built in. Choose another `name`.")
    _SPECS[spec.name] = spec
    return spec


def get_model_spec(name: str) -> ModelSpec:
    """Returns the entry of a model, or raises an `InputError` that says how to register it."""
    if name not in _SPECS:
        raise InputError(
            f"The model {name!r} is not registered. The registered models are {', '.join(_SPECS)}. "
            "For a custom model, import the module that calls `register_model` first, or pass "
            "--model_module=MODULE to the command."
        )
    return _SPECS[name]


def get_model_specs() -> list[ModelSpec]:
    """Returns all entries, in the order of registration."""
    return list(_SPECS.values())


def find_model_names(predicate: Callable[[ModelSpec], bool]) -> list[str]:
    """Returns the names of the models whose entry satisfies `predicate`."""
    return [name for name, spec in _SPECS.items() if predicate(spec)]


def _add_type_matrices(spec: ModelSpec, name: str, class_name: str) -> ModelSpec:
    """Returns the entry of `spec`'s model combined with `TypeMatrices`."""
    return replace(
        spec,
        name=name,
        model_class=f"tfkg.models:{class_name}",
        inputs=(*spec.inputs, "types"),
        options=(*spec.options, "encoder", "type_scope", "eta", "type_levels", "matrix_scale"),
        is_diagonal=False,
    )


_TRANSE = ModelSpec(
    name="transe",
    model_class="tfkg.models:TransE",
    options=("norm", "length_penalty"),
    stages=("pretrain",),
)
_KEC = ModelSpec(
    name="kec",
    model_class="tfkg.models:KEC",
    inputs=("concepts",),
    options=(*_TRANSE.options, "balance", "train_semantics"),
    stages=("pretrain", "concepts"),
    vectors_per_entity=2,
    ranking_cost=2,
)
_DISTMULT = ModelSpec(
    name="distmult",
    model_class="tfkg.models:DistMult",
    options=("n3", "reciprocal"),
    defaults={
        "initial_scale": 1.0,
        "n3": 0.03,
        "sampling": "pooled",
        "negatives": 128,
        "loss": "softmax",
        "score_scale": 1.0,
        "learning_rate": 0.3,
        "adagrad_epsilon": 1e-6,
        "adagrad_memory": 0.97,
        "batch_size": 500,
        "chunk_size": 16,
    },
    is_bilinear=True,
    is_diagonal=True,
)
_COMPLEX = replace(_DISTMULT, name="complex", model_class="tfkg.models:ComplEx", is_complex=True)
_RESCAL = replace(
    _DISTMULT,
    name="rescal",
    model_class="tfkg.models:RESCAL",
    is_diagonal=False,
    matrices_per_relation=1,
)
_ROTATE = ModelSpec(
    name="rotate",
    model_class="tfkg.models:RotatE",
    options=("norm", "n3", "reciprocal"),
    is_complex=True,
)
_BIAFFINE_DEFAULTS = {"initial_scale": 1.0, "margin": 0.0, "score_scale": 1.0}
_SME_LINEAR = ModelSpec(
    name="sme_linear",
    model_class="tfkg.models:SMELinear",
    options=("matrix_scale",),
    defaults=_BIAFFINE_DEFAULTS,
    count_shared_parameters=lambda dim: 4 * dim**2,
)
_DKRL = replace(
    _TRANSE,
    name="dkrl",
    model_class="tfkg.models:DKRL",
    inputs=("descriptions",),
    stages=(*_TRANSE.stages, "encoder"),
    takes_features=False,
    vectors_per_entity=2,
)
_BUILT_IN_SPECS = (
    _TRANSE,
    replace(_TRANSE, name="transh", model_class="tfkg.models:TransH"),
    replace(
        _TRANSE,
        name="transr",
        model_class="tfkg.models:TransR",
        options=(*_TRANSE.options, "matrix_scale"),
        matrices_per_relation=1,
    ),
    _add_type_matrices(_TRANSE, "tkrl", "TKRL"),
    _KEC,
    replace(
        _KEC,
        name="ssp",
        model_class="tfkg.models:SSP",
        inputs=("descriptions",),
        stages=("pretrain", "topics"),
    ),
    _add_type_matrices(_KEC, "typed_kec", "TypedKEC"),
    ModelSpec(
        name="kec_con",
        model_class="tfkg.models:Concatenation",
        inputs=("concepts", "descriptions"),
        parts=("kec", "ssp"),
        vectors_per_entity=4,
    ),
    _COMPLEX,
    _DISTMULT,
    _RESCAL,
    _add_type_matrices(_COMPLEX, "typed_complex", "TypedComplEx"),
    _add_type_matrices(_DISTMULT, "typed_distmult", "TypedDistMult"),
    _add_type_matrices(_RESCAL, "typed_rescal", "TypedRESCAL"),
    _ROTATE,
    _add_type_matrices(_ROTATE, "typed_rotate", "TypedRotatE"),
    ModelSpec(
        name="se",
        model_class="tfkg.models:SE",
        options=("norm", "matrix_scale"),
        matrices_per_relation=2,
    ),
    _SME_LINEAR,
    replace(
        _SME_LINEAR,
        name="sme_bilinear",
        model_class="tfkg.models:SMEBilinear",
        count_shared_parameters=lambda dim: 2 * dim**3,
    ),
    ModelSpec(
        name="lfm",
        model_class="tfkg.models:LFM",
        defaults=_BIAFFINE_DEFAULTS | {"score_scale": 15.0},
        count_shared_parameters=lambda dim: 8 * dim**2,
    ),
    _DKRL,
    replace(_DKRL, name="dkrl_cbow", model_class="tfkg.models:BagOfWordsDKRL"),
    ModelSpec(
        name="dkrl_transe",
        model_class="tfkg.models:DKRLWithTransE",
        inputs=("descriptions",),
        parts=("transe", "dkrl"),
        takes_features=False,
        vectors_per_entity=3,
    ),
    replace(
        _DKRL,
        name="jointly",
        model_class="tfkg.models:Jointly",
        needs_even_dim=True,
        # The cache has a state and an attention key for each of 32 words.
        vectors_per_entity=42,
        ranking_cost=8,
    ),
)
_BUILT_IN_NAMES = frozenset(spec.name for spec in _BUILT_IN_SPECS)
_SPECS.update({spec.name: spec for spec in _BUILT_IN_SPECS})
