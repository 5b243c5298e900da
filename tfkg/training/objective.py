"""The loss of one batch of triples, for any model."""

from typing import NamedTuple

from keras import ops
from keras.tree import flatten, map_structure

from tfkg.graph.slots import TAIL
from tfkg.layers.algebra import Tensor
from tfkg.models.base import KnowledgeGraphModel, Projection, Representation, invert_slots
from tfkg.training.losses import MASKED_SCORE, SoftmaxLoss
from tfkg.training.triple_batch import EntityNegatives, RelationNegatives, TripleBatch


class _TripleSide(NamedTuple):
    """The `[chunks, n]` anchors or answers of a batch, with the slots that they fill."""

    ids: Tensor
    slots: Tensor
    rows: Representation
    project: Projection
    projected: Representation


class _Queries:
    """The queries from `source` for `target`, scored by `move` and the model's `comparison`."""

    def __init__(
        self, model: KnowledgeGraphModel, source: _TripleSide, target: _TripleSide
    ) -> None:
        self.source, self.target, self._comparison = source, target, model.comparison
        self._queries = model.move(source.projected, target.slots)

    def get_targets(self) -> Representation:
        """Returns the encoded candidates that answer the queries."""
        return self.target.projected

    def encode_candidates(self, rows: Representation) -> Representation:
        return self.target.project(rows)

    def score_pairs(self, candidates: Representation) -> Tensor:
        """Scores `[chunks, n, dim]` candidates, one per query, as `[chunks, n]`."""
        return self._comparison.paired(self._queries, candidates)

    def score_lists(self, candidates: Representation) -> Tensor:
        """Scores `[chunks, n, k, dim]` candidates, k per query, as `[chunks, n, k]`."""
        queries = map_structure(lambda part: part[:, :, None], self._queries)
        return self._comparison.paired(queries, candidates)

    def score_block(self, candidates: Representation) -> Tensor:
        """Scores `[chunks or 1, k, dim]` candidates for every query, as `[chunks, n, k]`."""
        return self._comparison.block(self._queries, candidates)


class _CustomScoreQueries(_Queries):
    """The queries of a model that overrides `score`, which is then given every pair."""

    def __init__(
        self, model: KnowledgeGraphModel, source: _TripleSide, target: _TripleSide
    ) -> None:
        self.source, self.target, self._model = source, target, model

    def get_targets(self) -> Representation:
        return self.target.rows

    def encode_candidates(self, rows: Representation) -> Representation:
        return rows

    def score_pairs(self, candidates: Representation) -> Tensor:
        return self._score(self.source.rows, candidates)

    def score_lists(self, candidates: Representation) -> Tensor:
        chunk_count, size = self.source.ids.shape
        count = flatten(candidates)[0].shape[2]

        def flatten_pairs(part: Tensor) -> Tensor:
            part = ops.broadcast_to(part, (chunk_count, size, count, *part.shape[3:]))
            return ops.reshape(part, (chunk_count, size * count, *part.shape[3:]))

        sources = map_structure(lambda part: flatten_pairs(part[:, :, None]), self.source.rows)
        scores = self._score(sources, map_structure(flatten_pairs, candidates))
        return ops.reshape(scores, (chunk_count, size, count))

    def score_block(self, candidates: Representation) -> Tensor:
        return self.score_lists(map_structure(lambda part: part[:, None], candidates))

    def _score(self, sources: Representation, candidates: Representation) -> Tensor:
        if self._model.reciprocal:
            return self._model.score(sources, self.target.slots, candidates)
        heads, tails = _order_head_and_tail(sources, self.target.slots, candidates)
        return self._model.score(heads, _get_tail_slots(self.target.slots), tails)


def compute_triple_losses(
    model: KnowledgeGraphModel, batch: TripleBatch, relation_weight: float
) -> Tensor:
    """Returns each triple's compiled loss over all its negatives, plus its regularization.

    Args:
        model: A model that was compiled with a loss of `tfkg.training.losses`.
        batch: The batch of one step.
        relation_weight: The weight of the loss over the relation negatives.

    Returns:
        A `[chunks, n]` tensor, which is 0 for padding.
    """
    anchors = _look_up_side(model, batch, batch.anchors, invert_slots(batch.slots))
    answers = _look_up_side(model, batch, batch.answers, batch.slots)
    step_rows = None
    if batch.step_entities is not None:
        step_rows = _look_up_rows(model, batch, batch.step_entities[None])

    losses = model.compute_entity_penalty(anchors.projected)
    losses += model.compute_entity_penalty(answers.projected)
    queries_class = _CustomScoreQueries if model.overrides_score else _Queries
    for source, target, negatives in (
        (anchors, answers, batch.answer_negatives),
        (answers, anchors, batch.anchor_negatives),
    ):
        if negatives is None:
            continue
        queries = queries_class(model, source, target)
        if target is answers or model.reciprocal:
            positive = queries.score_pairs(queries.get_targets())[..., None]
        if step_rows is None:
            scores = [_score_sampled_negatives(model, batch, queries, negatives)]
        else:
            scores = _score_batch_negatives(model, batch, queries, negatives, step_rows)
        if negatives.self_negative_mask is not None:
            # A translation leaves a query near its own entity, which random negatives rarely hit.
            self_scores = queries.score_pairs(queries.encode_candidates(source.rows))
            scores.append(_mask_scores(self_scores, negatives.self_negative_mask)[..., None])
        losses += model.loss.call(positive, _concatenate_scores(model, scores))
        losses += model.compute_regularization_loss(
            source.projected, target.slots, target.projected
        )
        if target is answers and batch.relation_negatives is not None:
            relation_scores = _score_relations(model, anchors, answers, batch.relation_negatives)
            losses += relation_weight * model.loss.call(positive, relation_scores)
    return ops.where(batch.mask, losses, 0.0)


def _look_up_rows(model: KnowledgeGraphModel, batch: TripleBatch, ids: Tensor) -> Representation:
    return model.lookup(ids) if batch.noise is None else model.lookup_in_training(ids, batch.noise)


def _look_up_side(
    model: KnowledgeGraphModel, batch: TripleBatch, ids: Tensor, slots: Tensor
) -> _TripleSide:
    rows, project = _look_up_rows(model, batch, ids), model.projection(slots)
    return _TripleSide(ids, slots, rows, project, project(rows))


def _score_sampled_negatives(
    model: KnowledgeGraphModel, batch: TripleBatch, queries: _Queries, negatives: EntityNegatives
) -> Tensor:
    """Scores the negatives of each chunk or of each triple, as `[chunks, n, k]`."""
    is_shared = negatives.triple_ids is None
    ids = negatives.chunk_ids if is_shared else negatives.triple_ids
    rows = _look_up_rows(model, batch, ops.reshape(ids, (ids.shape[0], -1)))
    candidates = queries.encode_candidates(rows)
    if is_shared:
        scores, ids = queries.score_block(candidates), ids[:, None]
    else:
        scores = queries.score_lists(
            map_structure(lambda part: ops.reshape(part, (*ids.shape, -1)), candidates)
        )
    mask = ids != queries.target.ids[..., None] if negatives.mask is None else negatives.mask
    return _mask_scores(scores, mask)


def _score_batch_negatives(
    model: KnowledgeGraphModel,
    batch: TripleBatch,
    queries: _Queries,
    negatives: EntityNegatives,
    step_rows: Representation,
) -> list[Tensor]:
    """Scores the step's shared entities and, in a sampled softmax, the in-batch negatives."""
    targets = queries.target.ids

    def score_candidates(
        ids: Tensor, candidates: Representation, correction: Tensor, mask: Tensor = True
    ) -> Tensor:
        scores = queries.score_block(candidates)
        if correction is not None and isinstance(model.loss, SoftmaxLoss):
            scores += correction[:, None] / model.loss.scale
        return _mask_scores(scores, (ids != targets[..., None]) & mask)

    candidates = queries.encode_candidates(step_rows)
    scores = [score_candidates(batch.step_entities, candidates, negatives.log_q_correction)]
    if (correction := negatives.in_batch_log_q_correction) is not None:
        scores.append(
            score_candidates(
                targets[:, None], queries.get_targets(), correction, batch.mask[:, None]
            )
        )
    return scores


def _score_relations(
    model: KnowledgeGraphModel,
    anchors: _TripleSide,
    answers: _TripleSide,
    negatives: RelationNegatives,
) -> Tensor:
    """Scores the triples under the relation negatives, as `[chunks, n, k]`."""
    if negatives.step_slots is None:
        slots, mask = negatives.chunk_slots, True if negatives.mask is None else negatives.mask
    else:
        slots = negatives.step_slots[None]
        mask = (slots != answers.slots[:, None])[:, None]
    sources, targets = anchors.rows, answers.rows
    if model.overrides_score and not model.reciprocal:
        sources, targets = _order_head_and_tail(sources, answers.slots, targets)
        slots = _get_tail_slots(slots)
    if slots.shape[-1] == 1:  # XLA is several times slower on an axis of size 1.
        scores = model.score(sources, slots[:, 0], targets)[..., None]
    else:
        scores = model.score_relations(sources, slots, targets)
    return _mask_scores(scores, mask)


def _order_head_and_tail(
    sources: Representation, slots: Tensor, targets: Representation
) -> tuple[Representation, Representation]:
    """Returns `(heads, tails)`: an overridden `score` may be valid for tail queries only."""

    def select_by_side(for_tail_query: Tensor, for_head_query: Tensor) -> Tensor:
        is_tail_query = ops.equal(slots % 2, TAIL)[(..., *[None] * (len(for_tail_query.shape) - 1))]
        return ops.where(is_tail_query, for_tail_query, for_head_query)

    return map_structure(select_by_side, sources, targets), map_structure(
        select_by_side, targets, sources
    )


def _get_tail_slots(slots: Tensor) -> Tensor:
    return slots // 2 * 2 + TAIL


def _concatenate_scores(model: KnowledgeGraphModel, scores: list[Tensor]) -> Tensor:
    if len(scores) > 1 and isinstance(model.loss, SoftmaxLoss):
        # Reducing each part first avoids a copy of all scores.
        scores = [model.loss.reduce_logsumexp(part) for part in scores]
    return ops.concatenate(scores, axis=-1)


def _mask_scores(scores: Tensor, mask: Tensor) -> Tensor:
    return ops.where(mask, scores, MASKED_SCORE)
