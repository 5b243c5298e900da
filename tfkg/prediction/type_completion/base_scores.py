"""The first stage of type completion: ridge regression, nearest neighbors and association rules."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from tfkg.graph.keys import SortedKeyIndex
from tfkg.prediction.parallel import map_tasks

# The dimensions of each view in an entity's vector, and their norm.
_VIEWS = {
    "relations": (320, 1.0),
    "neighbors": (128, 0.6),
    "neighbor_labels": (96, 0.6),
    "text": (192, 0.7),
    "definition": (192, 0.7),
}
_MAX_ATTRIBUTE_COUNT = 2**15
_RIDGE_PENALTY = 2.0
_NEIGHBOR_COUNT, _SIMILARITY_EXPONENT = 30, 6
_RULE_SMOOTHING, _MIN_CONFIDENCE = 2, 0.02
# The sum of confidences to this power orders labels nearly as their maximum does.
_CONFIDENCE_EXPONENT = 8


class Entities(NamedTuple):
    """Encoded entities: `[n, dim]` vectors, and binary attributes for each view."""

    vectors: np.ndarray
    attributes: list[sparse.csr_array]

    def select_rows(self, rows: np.ndarray) -> Entities:
        return Entities(self.vectors[rows], [part[rows] for part in self.attributes])


class _View(NamedTuple):
    """The attributes that reference entities share, their IDF, and the SVD of their TF-IDF."""

    columns: np.ndarray
    weights: np.ndarray
    components: np.ndarray


class ReferenceSet:
    """The labeled entities that the first stage learns from, and their sufficient statistics.

    Args:
        attributes: Their result of `encode_attributes`.
        labels: Their boolean `[n, label_count]` labels.
    """

    def __init__(self, attributes: dict[str, sparse.csr_array], labels: sparse.csr_array) -> None:
        views = map_tasks(lambda name: _fit_view(attributes[name], *_VIEWS[name]), [*_VIEWS], "SVD")
        self._views = dict(zip(_VIEWS, views, strict=True))
        self.labels = labels.astype(np.float32)
        self.entities = self.encode_entities(attributes)
        self.directions = normalize(self.entities.vectors)
        self.gram = self.entities.vectors.T @ self.entities.vectors
        self.moments = self.labels.T @ self.entities.vectors
        # An entity's known labels are a further view, for rules alone.
        self.premises = [*self.entities.attributes, self.labels]
        self.counts = [(part.T @ self.labels).tocsr() for part in self.premises]

    def encode_entities(self, attributes: dict[str, sparse.csr_array]) -> Entities:
        """Encodes the result of `encode_attributes`. A vector starts with a constant 1."""
        vectors, binary = [np.ones((attributes["text"].shape[0], 1), np.float32)], []
        for name, view in self._views.items():
            matrix = _select_columns(attributes[name], view.columns)
            vectors.append(_apply_weights(matrix, view.weights) @ view.components)
            binary.append(matrix)
        return Entities(np.hstack(vectors), binary)


class BaseScorer:
    """Scores every label for an entity in several ways, without the labels of `excluded_rows`.

    Args:
        reference: The entities to learn from.
        excluded_rows: Indices of `reference`.
    """

    def __init__(self, reference: ReferenceSet, excluded_rows: np.ndarray) -> None:
        self._reference, self._excluded_rows = reference, excluded_rows
        vectors, labels = reference.entities.vectors[excluded_rows], reference.labels[excluded_rows]
        gram = reference.gram - vectors.T @ vectors
        gram[np.diag_indices_from(gram)] += _RIDGE_PENALTY
        moments = reference.moments - labels.T @ vectors
        self._weights = linalg.cho_solve(linalg.cho_factor(gram), moments.T)
        self._rules = []
        for premises, counts in zip(reference.premises, reference.counts, strict=True):
            excluded = premises[excluded_rows]
            totals = premises.sum(axis=0) - excluded.sum(axis=0) + _RULE_SMOOTHING
            confidences = sparse.diags_array(1 / totals) @ (counts - excluded.T @ labels)
            confidences.data[confidences.data < _MIN_CONFIDENCE] = 0
            confidences.eliminate_zeros()
            self._rules.append((confidences, confidences.power(_CONFIDENCE_EXPONENT)))

    def score_labels(self, entities: Entities, known: sparse.csr_array) -> list[np.ndarray]:
        """Returns `[n, label_count]` arrays, given boolean `[n, label_count]` known labels.

        They are the ridge regression's scores, the nearest neighbors' votes, and for each view the
        mean and a soft maximum of the confidences of the rules "attribute implies label".
        """
        scores = [entities.vectors @ self._weights, self._compute_votes(entities.vectors)]
        views = [*entities.attributes, known]
        for premises, (confidences, powers) in zip(views, self._rules, strict=True):
            counts = np.maximum(premises.sum(axis=1, dtype=np.float32), 1)[:, None]
            scores += [(premises @ confidences).toarray() / counts, (premises @ powers).toarray()]
        return scores

    def _compute_votes(self, vectors: np.ndarray) -> np.ndarray:
        similarities = vectors[:, 1:] @ self._reference.directions[:, 1:].T
        similarities[:, self._excluded_rows] = 0
        count = min(_NEIGHBOR_COUNT, similarities.shape[1])
        neighbors = np.argpartition(similarities, -count, axis=1)[:, -count:]
        weights = np.take_along_axis(similarities, neighbors, 1).clip(0) ** _SIMILARITY_EXPONENT
        entries = weights.ravel(), neighbors.ravel(), np.arange(len(vectors) + 1) * count
        votes = normalize(sparse.csr_array(entries, similarities.shape), "l1")
        return (votes @ self._reference.labels).toarray()


def _fit_view(matrix: sparse.csr_array, dim: int, norm: float) -> _View:
    columns, frequencies = np.unique(matrix.indices, return_counts=True)
    kept = np.argsort(-frequencies, kind="stable")[:_MAX_ATTRIBUTE_COUNT]
    kept = np.sort(kept[frequencies[kept] > 1])
    weights = (1 + np.log(matrix.shape[0] / frequencies[kept])).astype(np.float32)
    if len(kept) <= dim:
        return _View(columns[kept], weights, norm * np.eye(len(kept), dtype=np.float32))
    *_, components = randomized_svd(
        _apply_weights(_select_columns(matrix, columns[kept]), weights),
        dim,
        n_oversamples=0,
        n_iter=1,
        power_iteration_normalizer="none",
        random_state=0,
    )
    return _View(columns[kept], weights, np.ascontiguousarray(norm * components.T))


def _select_columns(matrix: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    """Returns `matrix[:, columns]` for sorted columns. SciPy's cost would grow with its width."""
    indices, is_kept = SortedKeyIndex(columns).search(matrix.indices)
    indptr = np.append(0, np.cumsum(is_kept))[matrix.indptr]
    entries = matrix.data[is_kept], indices[is_kept], indptr
    return sparse.csr_array(entries, (matrix.shape[0], len(columns)))


def _apply_weights(matrix: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    """Returns TF-IDF rows of unit length."""
    return normalize(matrix @ sparse.diags_array(weights)) if len(weights) else matrix
