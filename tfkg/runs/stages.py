"""The training stages of an embedding model. Each resumes from its own checkpoint."""

import logging
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfkg.artifacts.checkpoint import Checkpoint
from tfkg.artifacts.run_directory import RunFolder
from tfkg.config import Recipe
from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.models import KnowledgeGraphModel
from tfkg.models.skip_gram import SkipGram
from tfkg.models.transfer import transfer_weights
from tfkg.models.vectors import VectorModel
from tfkg.runs import building
from tfkg.runs.validation import plan_validation
from tfkg.training import Batches, BatchSource, concepts, topics
from tfkg.training.description_batches import DescriptionBatches
from tfkg.training.keep_best import DivergedError, EarlyStoppingState, KeepBest
from tfkg.training.strategies import check_replicas_equal
from tfkg.training.validation import ValidationMrr

logger = logging.getLogger(__name__)

_ENCODER_RECIPE = Recipe(
    epochs=8, optimizer="adagrad", learning_rate=0.01, adagrad_memory=0.97, adagrad_epsilon=1e-8
)


class StageRunner:
    """Runs the stages that a model's registry entry lists, and then its main training.

    Args:
        run: Holds the checkpoints and the TensorBoard logs.
        strategy: The distribution strategy to train under.
        is_chief: Whether this process writes to `run`.
        warm_start_model: A trained model that initializes new ones, matching rows by label.
        log_level: The level of the progress messages. Progress bars show if it is enabled.

    Attributes:
        stage_metrics: By stage name, the entries of `"stages"` in `metrics.json`.
    """

    def __init__(
        self,
        run: RunFolder,
        strategy: tf.distribute.Strategy,
        *,
        is_chief: bool = True,
        warm_start_model: KnowledgeGraphModel | None = None,
        log_level: int = logging.INFO,
    ) -> None:
        self.run, self.is_chief = run, is_chief
        self._strategy, self._warm_start_model = strategy, warm_start_model
        self._log_level = log_level
        self.stage_metrics: dict[str, dict[str, Any]] = {}

    def train_model(
        self, graph: Graph, recipe: Recipe, *, refit: bool = False
    ) -> KnowledgeGraphModel:
        """Returns the trained model.

        Args:
            refit: Train new weights up to the epoch that an earlier call without it kept.
        """
        spec = recipe.model_spec
        if spec.parts:
            part_recipes = map(recipe.switch_model, spec.parts)
            parts = [self.train_model(graph, part, refit=refit) for part in part_recipes]
            with self._strategy.scope():
                return spec.load_class()(graph, parts=parts)

        prefix = f"refit{recipe.epochs}_" if refit else ""
        epochs = self.stage_metrics[spec.name]["kept_epoch"] if refit else recipe.epochs
        stage_name, start_time = prefix + spec.name, time.perf_counter()
        if "topics" in spec.stages:
            model, batches = self._build_topic_model(graph, recipe, stage_name)
        else:
            model, batches = self._build_model(graph, recipe)
        setup_seconds = time.perf_counter() - start_time
        if self._warm_start_model is not None:
            transfer_weights(self._warm_start_model, model, skip=("entity_semantics",))
        elif recipe.pretrain_epochs:
            transfer_weights(self._pretrain_transe(graph, recipe, f"{prefix}pretrain"), model)
            if "encoder" in spec.stages:
                descriptions = DescriptionBatches(graph, seed=recipe.seed)
                self._fit_stage(
                    f"{prefix}encoder", model, descriptions, _ENCODER_RECIPE, KeepBest()
                )
        if "concepts" in spec.stages:
            model.entity_semantics.assign(self._embed_concepts(graph, recipe, f"{prefix}concepts"))

        with self._strategy.scope():
            training_model = building.build_training_model(model, graph, recipe)
        early_stopping, validation_size = self._build_early_stopping(training_model, graph, recipe)
        try:
            self._fit_stage(
                stage_name,
                training_model,
                batches,
                recipe,
                early_stopping,
                epochs=epochs,
                setup_seconds=setup_seconds,
            )
        except DivergedError as error:
            if self.is_chief:
                building.finalize_model(training_model).save(self.run.last_good_model_path)
            raise DivergedError(f"{error} They are in {self.run.last_good_model_path}.") from None
        self.stage_metrics[stage_name]["validated_on"] = validation_size
        return building.finalize_model(training_model)

    def _build_model(self, graph: Graph, recipe: Recipe) -> tuple[VectorModel, Batches]:
        with self._strategy.scope():
            model = building.build_model(graph, recipe)
        return model, Batches(graph, **building.get_batch_options(recipe))

    def _build_topic_model(
        self, graph: Graph, recipe: Recipe, stage_name: str
    ) -> tuple[VectorModel, Batches]:
        word_counts, is_joint = topics.count_words(graph), recipe.topic_weight > 0
        vocabulary_size = word_counts.shape[1] if is_joint else 0
        with self._strategy.scope():
            model = building.build_model(graph, recipe, words=vocabulary_size)
        if not self._get_checkpoint_path(stage_name).exists():
            self._log_progress("Finding topics in the descriptions.")
            entity_topics, word_topics = topics.factorize_counts(
                word_counts, recipe.dim, seed=recipe.seed
            )
            has_topics = entity_topics.sum(axis=1) > 0
            model.entity_semantics.assign(
                concepts.impute_from_neighbors(entity_topics, has_topics, graph.train)
            )
            if is_joint:
                model.word_topics.assign(word_topics)
        options = building.get_batch_options(recipe)
        if is_joint:
            options |= {"counts": word_counts, "weight": recipe.topic_weight}
        return model, (topics.JointBatches if is_joint else Batches)(graph, **options)

    def _pretrain_transe(
        self, graph: Graph, recipe: Recipe, stage_name: str
    ) -> KnowledgeGraphModel:
        """Trains a TransE without type constraints, as TKRL's authors do."""
        recipe = recipe.switch_model(
            "transe",
            epochs=recipe.pretrain_epochs,
            learning_rate=recipe.pretrain_learning_rate,
            sampling=recipe.sampling_method.pretraining_method or recipe.sampling,
            stc=0.0,
            length_penalty=0.0,
        )
        model, batches = self._build_model(graph, recipe)
        self._fit_stage(stage_name, model, batches, recipe, KeepBest())
        return model

    def _embed_concepts(self, graph: Graph, recipe: Recipe, stage_name: str) -> np.ndarray:
        """Returns `[entity_count, dim]` concept embeddings, from the skip-gram of KEC's Eq. 1-4."""
        batches = concepts.ConceptBatches(
            graph,
            contexts=recipe.concept_contexts,
            concepts_per_entity=recipe.concepts_per_entity,
            seed=recipe.seed,
        )
        assert graph.concepts is not None
        entity_count, concept_count = graph.concepts.counts.shape
        with self._strategy.scope():
            model = SkipGram(
                entity_count=entity_count,
                concept_count=concept_count,
                dim=recipe.dim,
                seed=recipe.seed,
            )
        skip_gram_recipe = Recipe(
            epochs=recipe.concept_epochs,
            learning_rate=recipe.concept_learning_rate,
            optimizer="adagrad",
            schedule="linear",
            final_learning_rate=0.0,
        )
        self._fit_stage(stage_name, model, batches, skip_gram_recipe, KeepBest())
        return concepts.impute_from_neighbors(
            model.input_vectors.numpy()[:entity_count], batches.embedded, graph.train
        )

    def _build_early_stopping(
        self, model: KnowledgeGraphModel, graph: Graph, recipe: Recipe
    ) -> tuple[KeepBest, int]:
        """Returns the early stopping callback, and the number of triples that it validates on."""
        plan = plan_validation(model, graph, recipe)
        if not plan.epochs:
            if len(graph.valid):
                self._log_progress(
                    "No validation during training: it would take over a tenth of the time."
                )
            return KeepBest(), 0
        if len(plan.triples) < len(graph.valid):
            self._log_progress(
                f"Validating {len(plan.epochs)} times, on a seeded sample of "
                f"{len(plan.triples):,} of the {len(graph.valid):,} validation triples."
            )
        early_stopping = KeepBest(
            ValidationMrr(model, graph, plan.triples),
            epochs=plan.epochs,
            patience=recipe.patience,
            keep_last=recipe.keep_last,
        )
        return early_stopping, len(plan.triples)

    def _fit_stage(
        self,
        stage_name: str,
        model: keras.Model,
        batches: BatchSource,
        recipe: Recipe,
        early_stopping: KeepBest,
        *,
        epochs: int | None = None,
        setup_seconds: float = 0.0,
    ) -> None:
        epochs = epochs or recipe.epochs
        with self._strategy.scope():
            building.compile_model(model, recipe, batches.steps_per_epoch)
        checkpoint = Checkpoint(
            self._get_checkpoint_path(stage_name),
            early_stopping,
            examples_per_execution=batches.examples / batches.executions_per_epoch,
            is_chief=self.is_chief,
        )
        checkpoint.restore_state(model)
        progress, initial_epoch = checkpoint.progress, checkpoint.progress.epoch
        if not check_replicas_equal(self._strategy, initial_epoch):
            raise InputError(
                "The workers read different checkpoints. They must share the run directory."
            )
        progress.seconds += setup_seconds
        if epochs > progress.planned:
            early_stopping.standing.misses = 0
        if initial_epoch < epochs and not early_stopping.should_stop:
            if initial_epoch:
                self._log_progress(f"Resuming {stage_name} after epoch {initial_epoch}.")
            callbacks = [early_stopping, checkpoint]
            if self.is_chief:
                log_dir = self.run.log_dir / stage_name
                callbacks.append(keras.callbacks.TensorBoard(log_dir, write_graph=False))
            model.fit(
                batches,
                epochs=epochs,
                initial_epoch=initial_epoch,
                callbacks=callbacks,
                verbose=logger.isEnabledFor(self._log_level),
            )
        else:
            early_stopping.set_model(model)
            early_stopping.restore()
        best = early_stopping.standing
        if summary := _describe_early_stopping(best, progress.epoch, epochs, recipe.patience):
            self._log_progress(summary)
        model.remove_optimizer()
        self.stage_metrics[stage_name] = {
            "seconds": progress.seconds,
            "per_second": progress.steady_examples / progress.steady_seconds,
            "resumed_from_epoch": initial_epoch,
            "epochs": progress.epoch,
            "planned_epochs": epochs,
            "stopped_early": progress.epoch < epochs,
            "summary": summary,
            "kept_epoch": best.epoch,
            "valid_mrr": best.mrr,
            "history": progress.history,
        }

    def _get_checkpoint_path(self, stage_name: str) -> Path:
        return self.run.checkpoint_dir / f"{stage_name}.npz"

    def _log_progress(self, message: str) -> None:
        logger.log(self._log_level, message)


def _describe_early_stopping(
    best: EarlyStoppingState, last_epoch: int, planned_epochs: int, patience: int
) -> str:
    """Returns when and why a stage ended with earlier weights than planned, or else `""`."""
    sentences = []
    if last_epoch < planned_epochs:
        sentences.append(
            f"Stopped early, after epoch {last_epoch} of {planned_epochs}: the validation MRR did "
            f"not improve within --patience={patience} validations. --patience=0 trains all epochs."
        )
    if best.epoch < planned_epochs and best.mrr is not None:
        sentences.append(
            f"Keeping the weights of epoch {best.epoch}, the best on validation "
            f"(MRR {best.mrr:.3f})."
        )
    return " ".join(sentences)
