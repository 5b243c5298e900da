"""Projects a sample of the entity embeddings to two dimensions."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tfkg.graph import Graph
from tfkg.graph.slots import count_degrees
from tfkg.inference.conversion import ScorerLike, to_scorer

_MAX_POINTS, _MIN_POINTS, _MAX_COLORS = 1000, 10, 9
_TSNE_ITERATIONS = 350


class EntityMap(NamedTuple):
    """`[n, 2]` points, and each one's index in `types`, or -1 for none of them."""

    points: np.ndarray
    type_indices: np.ndarray
    types: list[str]


def compute_entity_map(model: ScorerLike, graph: Graph) -> EntityMap | None:
    """Returns t-SNE of the normalized embeddings, or None if too few entities were trained."""
    from sklearn import manifold, preprocessing

    trained_ids = np.flatnonzero(count_degrees(graph.train, len(graph.entities)))
    ids = np.random.default_rng(0).permutation(trained_ids)[:_MAX_POINTS].astype(np.int32)
    vectors = preprocessing.normalize(np.asarray(to_scorer(model, graph).embed_entities(ids)))
    if len(ids) < _MIN_POINTS or vectors.shape[1] < 2 or not vectors.std(axis=0).any():
        return None
    tsne = manifold.TSNE(
        perplexity=min(25, len(ids) / 4), max_iter=_TSNE_ITERATIONS, angle=0.8, random_state=0
    )
    type_indices, types = _assign_colors(
        (graph.types.of_entities[ids] @ graph.types.compute_ancestor_closure()).tocsc()
    )
    return EntityMap(
        tsne.fit_transform(vectors), type_indices, graph.types.vocabulary.get_names(types)
    )


def _assign_colors(members: sparse.csc_array) -> tuple[np.ndarray, np.ndarray]:
    """Selects types by greedy set cover. Returns each entity's index among them, and their ids."""
    type_indices, sizes = np.full(members.shape[0], -1), members.sum(axis=0)
    selected_types: list[int] = []
    # A type that most entities have is uninformative, so narrower types take priority.
    priorities = np.where(sizes > members.shape[0] / 2, 0.01, 1) * (sizes < members.shape[0])
    priorities *= 1 - 1e-6 * sizes  # Breaks ties in favor of the narrower type.
    while (
        len(selected_types) < _MAX_COLORS
        and (gains := priorities * ((type_indices < 0) * 1.0 @ members)).any()
    ):
        selected_types.append(gains.argmax())
        type_indices[members[:, selected_types[-1:]].toarray()[:, 0] & (type_indices < 0)] = (
            len(selected_types) - 1
        )
    return type_indices, np.array(selected_types, np.int32)
