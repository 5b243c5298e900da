"""The probabilities of an entity's missing labels: its types, or else its concepts."""

import functools
from collections.abc import Callable

import numpy as np
from scipy import sparse, special
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.utils.extmath import randomized_svd

from tfkg.graph import Graph
from tfkg.graph.matrices import build_boolean_matrix, count_row_entries
from tfkg.graph.types import Types
from tfkg.prediction.edges import EdgeIndex, rank_within_runs
from tfkg.prediction.parallel import map_tasks, split_indices
from tfkg.prediction.type_completion.attributes import encode_attributes
from tfkg.prediction.type_completion.base_scores import BaseScorer, Entities, ReferenceSet

MAX_LABEL_COUNT, SHORTLIST_SIZE = 4096, 64
# The fraction of an entity's labels that the graph is assumed to lack, if it states any.
MISSING_FRACTION = 0.1
_MAX_REFERENCE_SIZE, _MAX_REFERENCE_LABELS, _MIN_MEMBER_COUNT = 24_000, 300_000, 3
_MAX_EXAMPLE_COUNT, _MAX_MASK_COUNT = 12_000, 4
_FOLD_COUNT, _BATCH_SIZE = 10, 512
_CONTEXT_DIM, _CATEGORY_COUNT, _ENSEMBLE_SIZE = 8, 128, 2
# Trees overfit fewer reference entities than this, so each model validates on every fifth fold.
_EARLY_STOPPING_SIZE, _VALIDATION_STRIDE, _MIN_CLASS_SIZE = 5000, 5, 20
# Easy negatives are sampled, unless there are so few that all fit within this count.
_MIN_SAMPLING_RATE, _EASY_NEGATIVE_COUNT = 0.05, 25_000

type _Classifier = Callable[[np.ndarray], np.ndarray]


class LabelModel:
    """Shortlists labels by `BaseScorer`, and turns its scores into probabilities by boosted trees.

    The trees learn to recover labels that were hidden from the reference entities: all of them,
    for an entity without labels, and `MISSING_FRACTION` of them for the others. The first stage is
    cross-fitted, so it never reads a label of the entity that it scores.

    Args:
        graph: Gives the text.
        index: The graph's edges.
        types: The labels to predict, as `Types`. Some entities must have one.
        seed: Seeds the samples.
    """

    def __init__(self, graph: Graph, index: EdgeIndex, types: Types, *, seed: int = 0) -> None:
        self._graph, self._index, self._seed = graph, index, seed
        closure = types.compute_ancestor_closure()
        inherited = types.of_entities @ closure
        sizes = inherited.count_nonzero(axis=0)
        order = np.argsort(-sizes, kind="stable")
        is_kept = closure[order[: min(MAX_LABEL_COUNT, np.count_nonzero(sizes))]].sum(axis=0) > 0
        self._label_ids = kept = order[is_kept[order]]
        self._label_count, self._frequencies = len(types), sizes[kept].astype(np.float32)
        self._closure, self._parents = closure[kept][:, kept], types.parents[kept][:, kept]
        self._labels = inherited[:, kept].sorted_indices()

        self._reference_ids = _sample_reference(self._labels, np.random.default_rng(seed))
        self._folds = np.full(len(graph.entities), _FOLD_COUNT, np.int8)
        self._folds[self._reference_ids] = np.arange(len(self._reference_ids)) % _FOLD_COUNT
        attributes = encode_attributes(graph, index, self._labels, self._reference_ids)
        self._reference = ReferenceSet(attributes, self._labels[self._reference_ids])
        self._context_basis = randomized_svd(self._reference.labels, _CONTEXT_DIM, random_state=0)[
            2
        ]
        self._get_base_scorer = functools.cache(self._fit_base_scorer)
        self._get_classifier = functools.cache(self._fit_classifier)

    def compute_probabilities(self, entities: np.ndarray) -> sparse.csr_array:
        """Returns `[n, len(types)]`, with entries for the shortlisted labels and their ancestors.

        A label that the graph states or implies has none. A parent is at least as probable as its
        child.
        """
        known, folds = self._labels[entities], self._folds[entities]
        groups = 2 * folds + (count_row_entries(known) > 0)
        parts, positions = [], []
        for group in np.unique(groups).tolist():
            members = np.flatnonzero(groups == group)
            scorer, classify_cells = (
                self._get_base_scorer(group // 2),
                self._get_classifier(group % 2),
            )
            for batch in split_indices(len(members), _BATCH_SIZE):
                rows = members[batch]
                attributes = encode_attributes(
                    self._graph, self._index, self._labels, entities[rows]
                )
                encoded = self._reference.encode_entities(attributes)
                cells, features = self._describe_shortlists(scorer, encoded, known[rows])
                probabilities = self._propagate_upward(cells, classify_cells(features), len(rows))
                probabilities[known[rows].nonzero()] = 0
                parts.append(sparse.csr_array(probabilities))
                positions.append(rows)
        matrix = sparse.vstack(parts, format="csr")[np.argsort(np.concatenate(positions))]
        entries = matrix.data, self._label_ids[matrix.indices], matrix.indptr
        return sparse.csr_array(entries, (len(entities), self._label_count))

    def _propagate_upward(
        self, cells: tuple[np.ndarray, np.ndarray], probabilities: np.ndarray, row_count: int
    ) -> np.ndarray:
        """Returns `[row_count, labels]`: the maximum over each label and its descendants."""
        maxima = np.zeros((row_count, len(self._label_ids)), np.float32)
        indices, ancestors = self._closure[cells[1]].nonzero()
        np.maximum.at(maxima, (cells[0][indices], ancestors), probabilities[indices])
        return maxima

    def _fit_base_scorer(self, fold: int) -> BaseScorer:
        return BaseScorer(self._reference, np.flatnonzero(self._folds[self._reference_ids] == fold))

    def _describe_shortlists(
        self, scorer: BaseScorer, entities: Entities, known: sparse.csr_array
    ) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        """Returns the rows and labels of the best unknown labels, and their features.

        The first feature is the label as a category, and the second is the first stage's score.
        """
        scores = scorer.score_labels(entities, known)
        combined = (scores[0] + scores[1] + functools.reduce(np.maximum, scores[2::2])) / 3
        combined[known.nonzero()] = -np.inf
        labels = np.argsort(-combined, axis=1)[:, :SHORTLIST_SIZE]
        rows, ranks = np.nonzero(np.isfinite(np.take_along_axis(combined, labels, axis=1)))
        cells = rows, labels[rows, ranks]
        most_specific = known > known @ self._parents
        refines_known = (most_specific @ self._closure.T).toarray()
        context = np.column_stack(
            [
                scores[0] @ self._context_basis.T,
                combined.max(axis=1).clip(0),
                *map(count_row_entries, [*entities.attributes, known]),
            ]
        )
        features = [
            np.minimum(cells[1], _CATEGORY_COUNT),
            *(part[cells] for part in [combined, *scores, refines_known]),
            self._frequencies[cells[1]],
            ranks,
            *context[rows].T,
        ]
        return cells, np.stack(features, axis=1, dtype=np.float32)

    def _hide_labels(
        self, labels: sparse.csr_array, random: np.random.Generator
    ) -> sparse.csr_array:
        """Hides some of the most specific labels. Half of those leave their parents known."""
        rows, leaves = (labels > labels @ self._parents).nonzero()
        draws = random.random(len(rows)) / MISSING_FRACTION
        kept, generalized = (
            build_boolean_matrix(rows[mask], leaves[mask], labels.shape)
            for mask in (draws > 1, draws < 0.5)
        )
        return (kept + generalized @ self._parents) @ self._closure

    def _create_examples(self, fold: int, has_labels: bool) -> list[tuple[np.ndarray, np.ndarray]]:
        """Returns the features and targets of one fold's entities, by batch."""
        random, scorer = np.random.default_rng([self._seed, fold]), self._fit_base_scorer(fold)
        entity_count = min(len(self._reference_ids), _MAX_EXAMPLE_COUNT)
        mask_count = min(_MAX_EXAMPLE_COUNT // entity_count, _MAX_MASK_COUNT) if has_labels else 1
        members = np.tile(np.arange(fold, entity_count, _FOLD_COUNT), mask_count)
        examples = []
        for batch in split_indices(len(members), _BATCH_SIZE):
            rows = members[batch]
            labels = self._labels[self._reference_ids[rows]]
            known = sparse.csr_array(labels.shape, dtype=bool)
            if has_labels:
                known = self._hide_labels(labels, random)
            entities = self._reference.entities.select_rows(rows)
            cells, features = self._describe_shortlists(scorer, entities, known)
            targets = labels.toarray()[cells]
            is_kept = targets | (
                random.random(len(targets)) < self._compute_sampling_rates(features)
            )
            is_kept &= (count_row_entries(known) > 0)[cells[0]] == has_labels
            examples.append((features[is_kept], targets[is_kept]))
        return examples

    def _fit_classifier(self, has_labels: bool) -> _Classifier:
        """Returns a function from features to probabilities."""
        folds = range(min(_FOLD_COUNT, len(self._reference_ids)))
        by_fold = map_tasks(lambda fold: self._create_examples(fold, has_labels), folds, "Examples")
        batches = [
            (features, targets, np.full(len(targets), fold))
            for fold, examples in enumerate(by_fold)
            for features, targets in examples
        ]
        features, targets, example_folds = map(np.concatenate, zip(*batches, strict=True))
        if targets.all() or not targets.any():
            # The rule of succession, which the first stage's score varies by a factor of two.
            rate = (targets.sum() + 1) / (len(targets) + 2)
            return lambda features: rate * (1 + features[:, 1].clip(0, 1)) / 2

        def fit_trees(member: int) -> HistGradientBoostingClassifier:
            is_held_out = example_folds % _VALIDATION_STRIDE == member
            stops_early = bool(
                len(self._reference_ids) < _EARLY_STOPPING_SIZE
                and is_held_out.any()
                and np.bincount(targets[~is_held_out], minlength=2).min() >= _MIN_CLASS_SIZE
            )
            classifier = HistGradientBoostingClassifier(
                max_iter=100,
                min_samples_leaf=int(np.clip(len(targets) // 20, 2, 20)),
                l2_regularization=10,
                max_features=0.3,
                categorical_features=[0],
                early_stopping=stops_early,
                n_iter_no_change=3,
                tol=1e-3 * targets.mean(),
                random_state=self._seed + member,
            )
            if not stops_early:
                return classifier.fit(features, targets)
            validation = {"X_val": features[is_held_out], "y_val": targets[is_held_out]}
            return classifier.fit(features[~is_held_out], targets[~is_held_out], **validation)

        ensemble = map_tasks(fit_trees, range(_ENSEMBLE_SIZE), "Fitting")

        def classify_cells(features: np.ndarray) -> np.ndarray:
            if not len(features):
                return np.empty(0)
            logits = np.mean([trees.decision_function(features) for trees in ensemble], axis=0)
            return special.expit(logits + np.log(self._compute_sampling_rates(features)))

        return classify_cells

    def _compute_sampling_rates(self, features: np.ndarray) -> np.ndarray:
        """Returns the rates at which negatives are kept. Their logarithm corrects the logit."""
        cell_count = len(self._reference_ids) * min(len(self._label_ids), SHORTLIST_SIZE)
        min_rate = max(_MIN_SAMPLING_RATE, _EASY_NEGATIVE_COUNT / cell_count)
        return np.minimum(np.maximum(3 * features[:, 1], min_rate), 1)


def _sample_reference(labels: sparse.csr_array, random: np.random.Generator) -> np.ndarray:
    """Returns labeled entities: a uniform sample, then members of each label, then any others."""
    entities = random.permutation(np.flatnonzero(count_row_entries(labels)))
    label_ids, positions = labels[entities].T.tocsr().nonzero()
    is_early = np.arange(len(entities)) < _MAX_EXAMPLE_COUNT
    is_early[positions[rank_within_runs(label_ids) < _MIN_MEMBER_COUNT]] = True
    entities = entities[np.argsort(~is_early, kind="stable")[:_MAX_REFERENCE_SIZE]]
    return entities[np.cumsum(count_row_entries(labels)[entities]) <= _MAX_REFERENCE_LABELS]
