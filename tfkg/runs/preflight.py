"""Matches the graph and the machine to a model's requirements.

TensorFlow is imported only on a machine with a GPU driver.
"""

import numpy as np

from tfkg.config import Recipe
from tfkg.errors import InputError
from tfkg.graph import Graph, concepts_from_types, restrict_to_concepts
from tfkg.memory import get_memory_limit, has_nvidia_driver

_GIB = 2**30
_BYTES_PER_FLOAT = 4


def prepare_graph(graph: Graph, recipe: Recipe) -> Graph:
    """Returns the graph with the inputs and the entities that the recipe requires.

    Raises:
        InputError: If the model requires descriptions and the graph has none.
    """
    inputs = recipe.model_spec.inputs
    if "descriptions" in inputs and graph.descriptions is None:
        raise InputError(f"The model {recipe.model} needs descriptions, and the graph has none.")
    if graph.concepts is None and ("concepts" in inputs or recipe.only_with_concepts):
        graph = concepts_from_types(graph)
    return restrict_to_concepts(graph) if recipe.only_with_concepts else graph


def check_memory(graph: Graph, recipe: Recipe, replicas: int) -> None:
    """Raises `InputError` if a lower bound on training memory exceeds the machine's or a GPU's."""
    weight_bytes = _estimate_weight_bytes(graph, recipe)
    step_bytes = _estimate_step_bytes(graph, recipe)
    gpu_limits = _get_gpu_memory_limits()[:replicas]
    # Each replica holds the weights, and building or saving them takes two more copies. With GPUs,
    # one of those is on the host, and the other is the best weights on the first GPU.
    if not gpu_limits:
        _check_limit((replicas + 2) * weight_bytes, step_bytes, get_memory_limit(), "this machine")
        return
    _check_limit(weight_bytes, 0, get_memory_limit(), "this machine")
    for index, limit in enumerate(gpu_limits):
        copy_count = 1 if index else 2
        _check_limit(copy_count * weight_bytes, step_bytes // replicas, limit, f"GPU {index}")


def _get_gpu_memory_limits() -> list[int]:
    if not has_nvidia_driver():
        return []
    from tfkg.layers import devices

    return devices.get_gpu_memory_limits()


def _check_limit(weight_bytes: int, step_bytes: int, limit_bytes: int, device_name: str) -> None:
    if weight_bytes + step_bytes > limit_bytes:
        raise InputError(
            f"Training needs at least {weight_bytes / _GIB:,.1f} GiB for weights and "
            f"{step_bytes / _GIB:,.1f} GiB for a step, and {device_name} has "
            f"{limit_bytes / _GIB:,.1f} GiB. "
            f"Lower {'dim' if weight_bytes > step_bytes else 'batch_size or negatives'}."
        )


def _estimate_weight_bytes(graph: Graph, recipe: Recipe) -> int:
    types = graph.types.of_slots if recipe.type_scope == "relation" else graph.types.of_entities
    return _BYTES_PER_FLOAT * recipe.model_spec.count_parameters(
        dim=recipe.dim,
        entity_count=len(graph.entities),
        relation_count=len(graph.relations),
        type_count=len(np.unique(types.indices)),
    )


def _estimate_step_bytes(graph: Graph, recipe: Recipe) -> int:
    """Counts the activations of one step, and their gradients."""
    sampling = recipe.sampling_method
    negative_count = sampling.count_negatives(recipe.negatives, len(graph.entities))
    floats_per_negative = recipe.dim if sampling.scope == "triple" else 2
    row_count = 2 if recipe.model_spec.is_diagonal else 2 + 2 * recipe.relation_negatives
    floats_per_triple = row_count * recipe.dim + negative_count * floats_per_negative
    return 2 * _BYTES_PER_FLOAT * min(recipe.batch_size, len(graph.train)) * floats_per_triple
