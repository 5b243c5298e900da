"""The distributions of the entities and relations that corrupt a training triple."""

import numpy as np

from tfkg.graph import Graph, slot_constraints
from tfkg.graph.index import AnswerIndex
from tfkg.graph.matrices import build_boolean_matrix, count_row_entries
from tfkg.graph.slots import TAIL, build_both_queries, compute_mean_answer_counts
from tfkg.training.triple_batch import TripleBatch

# A sample that still forms a known triple after this many retries is masked.
_MAX_RETRIES = 4


class EntitySampler:
    """Samples entities uniformly or under the soft type constraint. Reads the training split only.

    Args:
        graph: The graph whose entities are sampled.
        stc: The k of TKRL's soft type constraint (Eq. 10): an entity of the slot's type is
            `k + 1` times as likely as any other.
        first_entity: The lowest entity id to sample.
    """

    def __init__(self, graph: Graph, *, stc: float = 0, first_entity: int = 0) -> None:
        if stc < 0:
            raise ValueError(f"`stc` must not be negative. Received: {stc}")
        self._stc, self._first_entity = stc, first_entity
        self._entity_count = len(graph.entities) - first_entity
        if stc:
            constraints = slot_constraints(graph)
            self._members = constraints.members[:, first_entity:]
            self._set_of_slot = constraints.set_of_slot

    def sample_entities(self, rng: np.random.Generator, slots: np.ndarray) -> np.ndarray:
        """Returns one entity id for each of `slots`, in the same shape."""
        ids = rng.integers(self._entity_count, size=slots.shape, dtype=np.int32)
        if not self._stc:
            return self._first_entity + ids
        members, sets = self._members, self._set_of_slot[slots]
        sizes = count_row_entries(members)
        # Eq. 10 is a mixture: all entities with weight |E|, the type's members with weight k |E_c|.
        typed_probability = self._stc * sizes / (self._entity_count + self._stc * sizes)
        is_typed = rng.random(slots.shape) < typed_probability[sets]
        sets = sets[is_typed]
        ids[is_typed] = members.indices[members.indptr[sets] + rng.integers(sizes[sets])]
        return self._first_entity + ids

    def sample_filtered_entities(
        self, rng: np.random.Generator, anchors: np.ndarray, slots: np.ndarray, known: AnswerIndex
    ) -> tuple[np.ndarray, np.ndarray]:
        """Samples an entity for each query, rejecting the answers in `known`.

        Returns:
            The entity ids, and a mask that is False where every retry gave a known answer. Both
            have the shape of `anchors` and `slots`.
        """
        ids = self.sample_entities(rng, slots)
        is_known = known.contains(anchors, slots, ids)
        for _ in range(_MAX_RETRIES):
            rejected = np.unravel_index(np.flatnonzero(is_known), is_known.shape)
            ids[rejected] = self.sample_entities(rng, slots[rejected])
            is_known[rejected] = known.contains(anchors[rejected], slots[rejected], ids[rejected])
        return ids, ~is_known


class OversamplingEntitySampler(EntitySampler):
    """An `EntitySampler` that takes `fraction` of its samples from ids of `first_id` or more."""

    def __init__(self, graph: Graph, *, stc: float, first_id: int, fraction: float) -> None:
        super().__init__(graph, stc=stc)
        self._subset_sampler = EntitySampler(graph, stc=stc, first_entity=first_id)
        self._fraction = fraction

    def sample_entities(self, rng: np.random.Generator, slots: np.ndarray) -> np.ndarray:
        ids = super().sample_entities(rng, slots)
        is_replaced = rng.random(slots.shape) < self._fraction
        if is_replaced.any():
            ids[is_replaced] = self._subset_sampler.sample_entities(rng, slots[is_replaced])
        return ids


class HardRelationSampler:
    """Samples relations in which a triple's head or tail occurs on the same side in training.

    Few relations can be confused with the true one, and most of those are of this kind.
    """

    def __init__(self, graph: Graph) -> None:
        _, slots, entities = build_both_queries(graph.train).T
        shape = 2 * len(graph.entities), len(graph.relations)
        matrix = build_boolean_matrix(2 * entities + slots % 2, slots // 2, shape)
        self._relations, self._starts = matrix.indices, matrix.indptr
        self._sizes = count_row_entries(matrix)

    def sample_slots(self, rng: np.random.Generator, batch: TripleBatch, count: int) -> np.ndarray:
        """Returns `[..., chunks, count]` slots, each for a random entity of its chunk."""
        sides, shape = batch.slots[..., None] % 2, (*batch.slots.shape, count)
        triples = rng.integers(np.maximum(batch.mask.sum(axis=-1, keepdims=True), 1), size=shape)
        answers = np.take_along_axis(batch.answers, triples, axis=-1)
        anchors = np.take_along_axis(batch.anchors, triples, axis=-1)
        rows = np.where(rng.random(shape) < 0.5, 2 * answers + sides, 2 * anchors + 1 - sides)
        indices = self._starts[rows] + (rng.random(shape) * self._sizes[rows]).astype(int)
        return (2 * self._relations.take(indices, mode="clip") + sides).astype(np.int32)


def sample_other_slots(
    rng: np.random.Generator, slots: np.ndarray, count: int, relation_count: int
) -> np.ndarray:
    """Returns `[..., count]` slots on the side of each of `slots`, of uniform other relations."""
    shifts = rng.integers(1, relation_count, size=(*slots.shape, count), dtype=np.int32)
    return (slots[..., None] + 2 * shifts) % (2 * relation_count)


def compute_head_probabilities(graph: Graph) -> np.ndarray:
    """Returns each relation's probability of a head negative, `tph / (tph + hpt)` (Wang 2014)."""
    answers = compute_mean_answer_counts(graph.train, len(graph.relations), len(graph.entities))
    return answers[:, TAIL] / answers.sum(axis=1)
