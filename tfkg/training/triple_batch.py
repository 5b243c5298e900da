"""The structure of a batch of training triples. Shapes are for `chunks` chunks of `n` triples."""

from typing import NamedTuple

from keras import ops

from tfkg.layers.algebra import Tensor
from tfkg.training.batch_layout import PerChunk, PerStep, PerTriple, Sharded


class EntityNegatives(NamedTuple):
    """The negatives that replace one side of the triples.

    Without `triple_ids` or `chunk_ids`, the negatives are `TripleBatch.step_entities`.

    Attributes:
        triple_ids: `[chunks, n, k]` entity ids that each triple has to itself.
        chunk_ids: `[chunks, k]` entity ids that a chunk shares.
        mask: `[chunks, n, k]`, False for a known triple. If None, only the positive is masked.
        log_q_correction: `[chunks, k]` terms to add to the logits of `step_entities`.
        in_batch_log_q_correction: `[chunks, n]` terms to add to the logits of the chunk's own
            targets. If None, those are not used as negatives.
        self_negative_mask: `[chunks, n]`, True where the query's own entity is a negative.
    """

    triple_ids: PerTriple = None
    chunk_ids: PerChunk = None
    mask: PerTriple = None
    log_q_correction: PerChunk = None
    in_batch_log_q_correction: PerTriple = None
    self_negative_mask: PerTriple = None


class RelationNegatives(NamedTuple):
    """The negatives that replace the relation of the triples.

    Attributes:
        chunk_slots: `[chunks, k]` slots that a chunk shares.
        step_slots: `[k]` slots that the step shares, as an alternative to `chunk_slots`.
        mask: `[chunks, n, k]`, False where one of `chunk_slots` forms a known triple.
    """

    chunk_slots: PerChunk = None
    step_slots: PerStep = None
    mask: PerTriple = None


class WordCounts(NamedTuple):
    """`[chunks, m]` entries of the entity-word count matrix. Padding has a count of 0."""

    entities: Sharded
    words: Sharded
    counts: Sharded


class TripleBatch(NamedTuple):
    """Training triples as queries `(anchor, slot)` with their answers, and their negatives.

    Attributes:
        slots: `[chunks]` directed relation ids, `2 * relation + side`.
        anchors, answers: `[chunks, n]` entity ids.
        mask: `[chunks, n]`, False for padding.
        noise: Uniform random numbers for `lookup_in_training`. If None, `lookup` is used.
        step_entities: `[k]` entity ids that the whole step shares as negatives.
        answer_negatives: The negatives that replace `answers`.
        anchor_negatives: The negatives that replace `anchors`, if both sides are corrupted.
        relation_negatives: The negatives that replace `slots`, if any.
        word_counts: The targets of SSP(Joint.)'s topic loss.
    """

    slots: PerChunk
    anchors: PerTriple
    answers: PerTriple
    mask: PerTriple
    noise: PerStep = None
    step_entities: PerStep = None
    answer_negatives: EntityNegatives | None = None
    anchor_negatives: EntityNegatives | None = None
    relation_negatives: RelationNegatives | None = None
    word_counts: WordCounts | None = None

    def collect_entities(self) -> Tensor:
        """Returns a vector of all entity ids in the batch of one step, with repetitions."""
        parts = [self.anchors, self.answers, self.step_entities]
        for negatives in filter(None, (self.answer_negatives, self.anchor_negatives)):
            parts += [negatives.triple_ids, negatives.chunk_ids]
        return ops.concatenate([ops.reshape(part, (-1,)) for part in parts if part is not None])
