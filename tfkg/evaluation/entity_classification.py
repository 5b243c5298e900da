"""Predicts entities' classes from their vectors (KEC, section 4.3)."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from tfkg.errors import InputError
from tfkg.graph import Classes, Graph, Vocabulary
from tfkg.inference.conversion import ScorerLike, to_scorer

_L2_PENALTY = 1 / 0.03
# A type or concept with this Jaccard similarity to a class counts as that class.
_MIN_LEAK_JACCARD = 0.9


def classify_entities(
    model: ScorerLike,
    graph: Graph,
    *,
    used_types: bool = True,
    used_concepts: bool = True,
) -> dict[str, Any]:
    """Classifies the concatenation of each entity's vector and its concept or topic vector.

    Args:
        model: A model or a `Scorer`, with the vocabularies of `graph`.
        graph: A graph with entity classes.
        used_types, used_concepts: Whether training read the graph's types, and its concepts.

    Returns:
        The metrics of `classify_vectors`, and `classes_were_inputs`: true if a class was among the
        types, concepts or entities that the model was given, so that the labels leaked.
    """
    scorer = to_scorer(model, graph)
    classes = graph.classes
    if classes is None:
        raise InputError("The graph has no entity classes.")
    ids = np.concatenate([classes.train, classes.test])
    features = np.asarray(scorer.get_entity_features(ids))
    vectors = np.zeros((len(graph.entities), features.shape[1]), np.float32)
    vectors[ids] = features

    leaked = bool((graph.entities.get_ids(classes.vocabulary.labels) >= 0).any())
    if used_types:
        leaked |= _contains_class(
            classes, graph.types.vocabulary, graph.types.compute_inherited_types()
        )
    if used_concepts and graph.concepts is not None:
        leaked |= _contains_class(classes, graph.concepts.vocabulary, graph.concepts.counts)
    return {**classify_vectors(vectors, classes), "classes_were_inputs": leaked}


def classify_vectors(vectors: np.ndarray, classes: Classes) -> dict[str, Any]:
    """Fits one-vs-rest logistic regression on the training entities, and scores the test ones.

    Returns:
        `map_per_entity`, the mean over test entities of the average precision of their ranked
        classes, which is the papers' MAP; `map_per_class`, the mean over classes of that of their
        ranked entities; and `by_class`. Test entities without a class are `skipped`.
    """
    from sklearn import linear_model, metrics, preprocessing

    train_labels, test_labels = (
        classes.members[ids].toarray() for ids in (classes.train, classes.test)
    )
    scaler = preprocessing.StandardScaler()
    train = scaler.fit_transform(vectors[classes.train])
    test = scaler.transform(vectors[classes.test])

    def compute_logits(members: np.ndarray) -> np.ndarray:
        if members.all() or not members.any():
            return np.full(len(test), 1e9 if members.all() else -1e9)
        regression = linear_model.LogisticRegression(alpha=_L2_PENALTY, max_iter=1000)
        return regression.fit(train, members).decision_function(test)

    # Parallelism across classes is faster than within these small matrix products.
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        logits = np.stack(list(pool.map(compute_logits, train_labels.T)), axis=1)

    has_class = test_labels.any(axis=1)
    by_class = {
        label: float(metrics.average_precision_score(test_labels[:, i], logits[:, i]))
        for i, label in enumerate(classes.vocabulary.labels.to_pylist())
        if test_labels[:, i].any()
    }
    if not by_class:
        raise InputError("No test entity has a class, so there is nothing to classify.")
    per_entity = metrics.label_ranking_average_precision_score(
        sparse.csr_array(test_labels[has_class]), logits[has_class]
    )
    return {
        "map_per_entity": float(per_entity),
        "map_per_class": float(np.mean(list(by_class.values()))),
        "classified": int(has_class.sum()),
        "skipped": int((~has_class).sum()),
        "by_class": by_class,
    }


def _contains_class(classes: Classes, labels: Vocabulary, members: sparse.csr_array) -> bool:
    """Returns whether an input has the label of a class, or nearly its members."""
    if (labels.get_ids(classes.vocabulary.labels) >= 0).any():
        return True
    ids = np.concatenate([classes.train, classes.test])
    inputs, targets = ((matrix[ids] > 0).astype(np.int64) for matrix in (members, classes.members))
    intersections = (inputs.T @ targets).tocoo()
    union_sizes = (
        inputs.sum(axis=0)[intersections.row]
        + targets.sum(axis=0)[intersections.col]
        - intersections.data
    )
    return bool((intersections.data >= _MIN_LEAK_JACCARD * union_sizes).any())
