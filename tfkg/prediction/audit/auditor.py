"""A cross-fitted classifier that tells facts from corruptions by their patterns."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.graph.keys import SortedKeyIndex, deduplicate_keys, find_run_starts, hash_keys
from tfkg.graph.slots import compute_mean_answer_counts
from tfkg.prediction.audit.corruptions import corrupt_facts
from tfkg.prediction.audit.patterns import KEY_BITS, PatternMatcher
from tfkg.prediction.edges import NO_FACT, EdgeIndex, rank_within_runs
from tfkg.prediction.parallel import map_tasks, split_indices

BATCH_SIZE = 2048
_FOLD_COUNT = 5
_MAX_SAMPLED_FACTS, _MIN_CORRUPTION_RATIO, _MAX_CORRUPTION_RATIO = 40_000, 2, 6
_MIN_CLASS_SIZE = 10
# A pattern's counts start from this many examples at the base rate.
_PRIOR_WEIGHT = 4

# The sorted rows of some triples, and the keys of their distinct patterns of one kind.
type _Patterns = tuple[np.ndarray, np.ndarray]


class Auditor:
    """Scores a triple by the other facts of a graph. A lower score is more doubtful.

    A score is the log-likelihood ratio of "a fact" to "a corruption". Triples are hashed into
    folds. The pattern statistics and the classifier of a fold come from the other folds' examples.

    Attributes:
        answer_counts: `[relation_count, 2]`, the mean heads per tail and tails per head.

    Raises:
        InputError: The graph has too few facts, or too few triples that are not facts.
    """

    def __init__(self, graph: Graph, *, seed: int = 0) -> None:
        self.index = index = EdgeIndex(graph)
        self.matcher = PatternMatcher(graph, index)
        self._fact_keys = SortedKeyIndex(index.encode_triples(index.facts))
        sizes = len(graph.relations), len(graph.entities)
        self.answer_counts = compute_mean_answer_counts(index.facts, *sizes)
        fact_counts = np.bincount(index.facts[:, 1], minlength=sizes[0])
        self._relation_features = np.column_stack([self.answer_counts, fact_counts])

        triples, excluded, is_fact = self._sample_examples(np.random.default_rng(seed))
        folds = self.assign_folds(triples)
        for class_folds in folds[is_fact], folds[~is_fact]:
            if len(class_folds) - np.bincount(class_folds, minlength=1).max() < _MIN_CLASS_SIZE:
                raise InputError(
                    f"An audit learns from the graph's own facts and from triples that it lacks, "
                    f"and there are too few: {len(index.facts):,} facts of {sizes[1]:,} entities."
                )
        self._base_rate = is_fact.mean()
        batches = split_indices(len(triples), BATCH_SIZE)
        matched = map_tasks(
            lambda rows: self._match_distinct(triples[rows], excluded[rows]), batches, "Patterns"
        )
        self._count_patterns(batches, [matches for _, matches in matched], folds, is_fact)
        features = np.concatenate(
            [
                self._compute_features(*parts, folds[rows])
                for rows, parts in zip(batches, matched, strict=True)
            ]
        )

        def fit_classifier(fold: int) -> HistGradientBoostingClassifier:
            classifier = HistGradientBoostingClassifier(
                learning_rate=0.15,
                max_iter=80,
                l2_regularization=10,
                max_bins=63,
                early_stopping=False,
                random_state=seed,
            )
            return classifier.fit(features[folds != fold], is_fact[folds != fold])

        self._classifiers = map_tasks(fit_classifier, range(_FOLD_COUNT), "Fitting")

    def assign_folds(self, triples: np.ndarray) -> np.ndarray:
        """Returns the fold of each of `[n, 3]` triples."""
        return hash_keys(self.index.encode_triples(triples), 30) % _FOLD_COUNT

    def find_facts(self, triples: np.ndarray) -> np.ndarray:
        """Returns the index in `index.facts` of each of `[n, 3]` triples, or `NO_FACT`."""
        fact_ids, is_fact = self._fact_keys.search(self.index.encode_triples(triples))
        return np.where(is_fact, fact_ids, NO_FACT)

    def score_facts(self, fact_ids: np.ndarray) -> np.ndarray:
        """Scores each fact without itself, and shows a progress bar."""
        scores = map_tasks(
            lambda rows: self.score_triples(self.index.facts[fact_ids[rows]], fact_ids[rows]),
            split_indices(len(fact_ids), 4 * BATCH_SIZE),
            "Auditing",
        )
        return np.concatenate(scores)

    def score_triples(self, triples: np.ndarray, excluded: np.ndarray) -> np.ndarray:
        """Scores each of `[n, 3]` triples without its `excluded` fact, and in that fact's fold."""
        folds = self.assign_folds(self.index.facts[excluded])
        features = self._compute_features(*self._match_distinct(triples, excluded), folds)
        logits = np.empty(len(triples), np.float32)
        for fold in np.unique(folds):
            rows = folds == fold
            logits[rows] = self._classifiers[fold].decision_function(features[rows])
        return logits - np.float32(np.log(self._base_rate / (1 - self._base_rate)))

    def get_statistics(self, keys: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each pattern's log-likelihood ratio, and the sampled facts that have it."""
        indices, is_present = self._patterns.search(keys)
        cells = np.where(is_present, indices, -1), folds
        return self._log_ratios[cells], self._supports[cells]

    def _sample_examples(self, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Returns facts and corruptions, the fact that each excludes, and which are facts."""
        facts = self.index.facts
        # Taking the relations in turn covers the rare ones.
        shuffled = np.lexsort((random.random(len(facts)), facts[:, 1]))
        turns = rank_within_runs(facts[:, 1])
        fact_ids = np.sort(shuffled[np.argsort(turns, kind="stable")[:_MAX_SAMPLED_FACTS]])
        ratio = _MIN_CORRUPTION_RATIO * _MAX_SAMPLED_FACTS // max(len(fact_ids), 1)
        sources = np.repeat(fact_ids, min(ratio, _MAX_CORRUPTION_RATIO))
        corruptions = corrupt_facts(self.index, sources, random)
        # An error either replaces a fact, or is added beside it.
        sources = np.where(random.random(len(sources)) < 0.5, sources, NO_FACT)
        is_new = self.find_facts(corruptions) == NO_FACT
        triples = np.concatenate([facts[fact_ids], corruptions[is_new]])
        excluded = np.append(fact_ids, sources[is_new])
        return triples, excluded, np.arange(len(triples)) < len(fact_ids)

    def _match_distinct(
        self, triples: np.ndarray, excluded: np.ndarray
    ) -> tuple[np.ndarray, list[_Patterns]]:
        """Returns numeric features, and the distinct patterns of each kind."""
        counts, matches = self.matcher.match_triples(triples, excluded)
        packed = (deduplicate_keys(rows << KEY_BITS | keys) for rows, keys, *_ in matches.values())
        return np.hstack([counts, self._relation_features[triples[:, 1]]], dtype=np.float32), [
            ((keys >> KEY_BITS).astype(np.int32), keys & (1 << KEY_BITS) - 1) for keys in packed
        ]

    def _count_patterns(
        self,
        batches: list[np.ndarray],
        matches: list[list[_Patterns]],
        folds: np.ndarray,
        is_fact: np.ndarray,
    ) -> None:
        cells, cell_count = 2 * folds + is_fact, 2 * _FOLD_COUNT
        entries = np.concatenate(
            [
                keys * cell_count + cells[batch][rows]
                for batch, patterns in zip(batches, matches, strict=True)
                for rows, keys in patterns
            ]
        )
        entries, entry_counts = np.unique(entries, return_counts=True)
        keys, cells = np.divmod(entries, cell_count)
        is_start = find_run_starts(keys)
        self._patterns = SortedKeyIndex(keys[is_start])
        # The last row stays zero, for the patterns that no example has.
        counts = np.zeros((len(self._patterns.keys), _FOLD_COUNT, 2), np.float32)
        counts[np.cumsum(is_start) - 1, cells // 2, cells % 2] = entry_counts
        counts = counts.sum(axis=1, keepdims=True) - counts
        rates = np.array([1 - self._base_rate, self._base_rate], np.float32)
        self._log_ratios = np.diff(np.log(counts / rates + _PRIOR_WEIGHT))[..., 0]
        self._supports = counts[..., 1].astype(np.int32)

    def _compute_features(
        self, counts: np.ndarray, matches: list[_Patterns], folds: np.ndarray
    ) -> np.ndarray:
        """Appends the maximum, minimum and sum of each kind's log-likelihood ratios."""
        features = np.zeros((len(counts), len(matches), 3), np.float32)
        for kind, (rows, keys) in enumerate(matches):
            log_ratios, _ = self.get_statistics(keys, folds[rows])
            starts = np.flatnonzero(find_run_starts(rows))
            for column, reduction in enumerate([np.maximum, np.minimum, np.add]):
                features[rows[starts], kind, column] = reduction.reduceat(log_ratios, starts)
        total = features[..., -1].sum(axis=1, keepdims=True)
        return np.hstack([counts, features.reshape(len(counts), -1), total])
