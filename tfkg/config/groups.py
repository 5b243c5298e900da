"""The options of a run, in typed groups. Each field is a flag and a key of `run.json`."""

import math
from dataclasses import dataclass

from tfkg.config.options import define_choice, define_number, define_option
from tfkg.config.registry import ModelSpec, get_model_spec
from tfkg.config.sampling import SAMPLING_METHODS, SamplingMethod

# The fields of `LossConfig` that each loss reads.
LOSS_OPTIONS = {
    "self_adversarial": ("margin", "score_scale", "adversarial_temperature"),
    "softmax": ("score_scale",),
    "margin": ("margin",),
}


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """The model, its size and its regularizers."""

    model: str = define_option("tkrl", "The model.")
    dim: int = define_number(100, "The embedding size.", minimum=1)
    norm: str = define_choice("l2", ("l1", "l2", "squared_l2"), "The distance.", per_model=True)
    initial_scale: float = define_number(0.1, "The expected norm of an initial vector.", above=0)
    unit_ball: bool = define_option(False, "Clip entity and relation vectors to norm 1.")
    length_penalty: float = define_number(
        0.0, "The weight of the penalty on projected vectors with a norm above 1.", per_model=True
    )
    n3: float = define_number(0.0, "The weight of the N3 regularizer.", per_model=True)
    reciprocal: bool = define_option(
        False, "Learn separate (reciprocal) relation vectors for head queries.", per_model=True
    )
    stand_ins: float = define_number(
        0.0,
        "Adds type and concept embeddings with ID dropout: their prior weight, in triples. "
        "0 disables them.",
    )

    @property
    def model_spec(self) -> ModelSpec:
        """The registry entry of `model`."""
        return get_model_spec(self.model)


@dataclass(frozen=True, kw_only=True)
class ProjectionConfig:
    """The projection matrices of the typed models and TransR."""

    encoder: str = define_choice(
        "weighted", ("weighted", "recursive"), "TKRL's WHE or RHE.", per_model=True
    )
    type_scope: str = define_choice(
        "relation",
        ("relation", "entity"),
        "Project by the relation's domain and range types (Eq. 4) or the entity's types (Eq. 3).",
        per_model=True,
    )
    eta: float = define_number(
        0.1, "The decay of WHE's level weights.", above=0, below=0.5, per_model=True
    )
    type_levels: int = define_number(
        0, "How many hierarchy levels to use, from the type upward; 0 for all.", per_model=True
    )
    matrix_scale: float = define_number(
        0.1,
        "Scales the learned offset of each matrix from the identity, or SME's shared weights.",
        above=0,
        per_model=True,
    )


@dataclass(frozen=True, kw_only=True)
class SemanticsConfig:
    """The concept and topic embeddings of KEC and SSP."""

    balance: float = define_number(0.3, "The hyperplane weight, lambda.", below=1, per_model=True)
    train_semantics: bool = define_option(
        False, "Fine-tune the concept or topic embeddings.", per_model=True
    )
    concept_epochs: int = define_number(
        5, "Epochs of the concept skip-gram.", minimum=1, per_model=True
    )
    concept_learning_rate: float = define_number(
        0.2, "The initial learning rate of the concept skip-gram.", above=0, per_model=True
    )
    concept_contexts: int = define_number(
        10, "Context entities per concept.", minimum=1, per_model=True
    )
    concepts_per_entity: int = define_number(
        15, "How many of an entity's most frequent concepts to use.", minimum=1, per_model=True
    )
    topic_weight: float = define_number(
        0.0, "SSP's mu: 0 for SSP(Std.), above 0 for SSP(Joint.).", per_model=True
    )
    only_with_concepts: bool = define_option(False, "Keep only the entities that have concepts.")


@dataclass(frozen=True, kw_only=True)
class BatchConfig:
    """Batching and negative sampling. Each field is a keyword of `tfkg.training.Batches`."""

    sampling: str = define_choice(
        "shared",
        SAMPLING_METHODS,
        "Negatives shared by a chunk (shared), shared by a step plus in-batch negatives (pooled), "
        "1vsAll with a full softmax (all), or drawn per triple for one side (unif, bern).",
    )
    negatives: int = define_number(64, "Negative entities per triple and side.", minimum=1)
    relation_negatives: int = define_number(0, "Negative relations per triple.")
    relation_weight: float = define_number(1.0, "The weight of the relation loss.", above=0)
    fitting_relations: float = define_number(
        0.0,
        "The fraction of hard negative relations, drawn from those of the triple's entities.",
        below=1,
    )
    stc: float = define_number(0.0, "The k of the soft type constraint; 0 disables it.")
    filter_known: bool | None = define_option(
        None, "Exclude training triples from the negatives. Default: on for unif and bern."
    )
    own_anchor: bool = define_option(False, "Add the query's own entity as a self-negative.")
    batch_size: int = define_number(1200, "Triples per step, over all replicas.", minimum=1)
    chunk_size: int = define_number(32, "Triples that share a relation within a step.", minimum=1)
    seed: int = define_number(0, "Seeds the initial weights and the sampling.")

    @property
    def sampling_method(self) -> SamplingMethod:
        """The properties of `sampling`."""
        return SAMPLING_METHODS[self.sampling]


@dataclass(frozen=True, kw_only=True)
class LossConfig:
    """The loss function."""

    loss: str = define_choice("self_adversarial", LOSS_OPTIONS, "The loss function.")
    margin: float = define_number(6.0, "The margin of the self-adversarial and margin losses.")
    score_scale: float = define_number(
        15.0, "Multiplies scores, except in the margin loss.", above=0
    )
    adversarial_temperature: float = define_number(
        1.0, "The self-adversarial loss's alpha: higher values weight hard negatives more."
    )


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig:
    """The optimizer and its learning rate schedule."""

    optimizer: str = define_choice("adagrad", ("adagrad", "sgd"), "The row-sparse optimizer.")
    learning_rate: float = define_number(0.1, "The initial learning rate.", above=0, below=math.inf)
    adagrad_epsilon: float = define_number(1e-3, "Added to Adagrad's accumulators.", above=0)
    adagrad_memory: float = define_number(
        1.0, "The decay (rho) of Adagrad's accumulators, at most 1.", above=0
    )
    schedule: str = define_choice(
        "linear", ("linear", "halving", "constant"), "The learning rate schedule."
    )
    final_learning_rate: float = define_number(0.0001, "The last rate of the linear schedule.")
    halving_epochs: int = define_number(2000, "The period of the halving schedule.", minimum=1)
    epochs: int = define_number(30, "Epochs of the main training stage.", minimum=1)


@dataclass(frozen=True, kw_only=True)
class StageConfig:
    """Pre-training, early stopping and refitting."""

    pretrain_epochs: int = define_number(
        0, "Epochs of a TransE that initializes the model.", per_model=True
    )
    pretrain_learning_rate: float = define_number(
        0.1, "The initial learning rate of pre-training.", above=0, per_model=True
    )
    patience: int = define_number(
        8, "Stop after this many validations without improvement; 0 disables early stopping."
    )
    keep_last: bool = define_option(False, "Train all epochs and keep the last weights.")
    refit: bool = define_option(False, "After evaluating, retrain on all splits and export that.")
