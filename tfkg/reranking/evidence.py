"""Everything that the reranker knows about a graph: tables made from its training split."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfkg.errors import InputError
from tfkg.graph import Graph
from tfkg.graph.changes import GraphChanges
from tfkg.graph.matrices import build_boolean_matrix
from tfkg.graph.slots import build_both_queries
from tfkg.inference.tensors import create_variable
from tfkg.layers.algebra import Tensor
from tfkg.reranking.adjacency import (
    Adjacency,
    AnswerGroups,
    build_adjacency,
    group_answers,
    patch_adjacency,
)
from tfkg.reranking.features.attributes import (
    AttributeTables,
    build_attribute_tables,
    patch_attribute_tables,
)
from tfkg.reranking.features.counts import compute_slot_statistics
from tfkg.reranking.features.sentences import SentenceTables
from tfkg.reranking.features.text import TextTables, build_text_tables, patch_text_tables
from tfkg.reranking.mining import mine_rules
from tfkg.reranking.profiles import ProfileUpdate
from tfkg.reranking.rules import RuleCodec, Rules, get_max_hop_count

# Paths for each length. A sparse graph has few short paths, and needs longer ones.
_DENSE_BUDGETS, _SPARSE_BUDGETS = (384, 1536, 1536), (192, 512, 768, 768)
_MAX_SPARSE_DEGREE = 12
# The sampled anchors have about this many edges in all.
_MINED_EDGE_COUNT = 400_000
_MIN_ANCHOR_COUNT, _MAX_ANCHOR_COUNT = 6000, 40_000
_TABLE_OF_GROUP = {"counts": "relations", "types": "types", "text": "text"}


class Evidence(NamedTuple):
    """The tables behind the features, as NumPy arrays or as variables.

    Attributes:
        budgets: The paths that a query expands, for each length from 1.
        slot_statistics: From `compute_slot_statistics`.
        relations: Tables whose attributes are the slots that an entity anchors.
        types: Tables whose attributes are its types, their ancestors and its concepts.
        text: Like `relations` and `types`, None where the graph has none or it is not used.
        sentences: None without a sentence encoder. The functions of this module leave it None.
    """

    budgets: tuple[int, ...]
    adjacency: Adjacency
    rules: Rules
    slot_statistics: Tensor
    relations: AttributeTables | None
    types: AttributeTables | None
    text: TextTables | None
    sentences: SentenceTables | None = None

    @property
    def codec(self) -> RuleCodec:
        return RuleCodec(self.slot_statistics.shape[0], len(self.budgets))

    @property
    def feature_tables(self) -> dict[str, Any]:
        """Those of `relations`, `types` and `text` that are not None, by field name."""
        tables = {name: getattr(self, name) for name in _TABLE_OF_GROUP.values()}
        return {name: table for name, table in tables.items() if table is not None}


def build_evidence(
    graph: Graph, feature_groups: Collection[str], *, effort: float = 1.0, seed: int = 0
) -> Evidence:
    """Mines rules and builds the NumPy tables of `feature_groups`, from `graph.train` alone.

    Args:
        effort: Scales the number of anchors that rules are mined from.
    """
    slot_count, groups = 2 * len(graph.relations), group_answers(graph)
    adjacency = build_adjacency(groups)
    mean_degree = len(adjacency.edge_slots) / np.count_nonzero(adjacency.level_counts[:, -1])
    max_budgets = _SPARSE_BUDGETS if mean_degree < _MAX_SPARSE_DEGREE else _DENSE_BUDGETS
    budgets = max_budgets[: get_max_hop_count(slot_count)]
    anchor_count = np.clip(_MINED_EDGE_COUNT / mean_degree, _MIN_ANCHOR_COUNT, _MAX_ANCHOR_COUNT)
    rules = mine_rules(
        to_variables(adjacency),
        groups,
        budgets,
        RuleCodec(slot_count, len(budgets)),
        anchor_count=math.ceil(effort * anchor_count) if "paths" in feature_groups else 1,
        seed=seed,
    )
    table_names = [name for group, name in _TABLE_OF_GROUP.items() if group in feature_groups]
    evidence = _assemble_evidence(graph, table_names, groups, adjacency, budgets, rules)
    empty_tables: dict[str, Any] = {
        name: None for name, table in evidence.feature_tables.items() if not table.encoder.keys.size
    }
    return evidence._replace(**empty_tables)


def rebuild_evidence(evidence: Evidence, graph: Graph) -> Evidence:
    """Builds the tables again for a graph with other triples or entities, or more relations.

    The rules stay as they are, and so does the set of features.
    """
    slot_count, groups = 2 * len(graph.relations), group_answers(graph)
    if get_max_hop_count(slot_count) < len(evidence.budgets):
        raise InputError(
            f"The reranker's rules cannot be extended to {len(graph.relations):,} relations. "
            "Train on the larger graph with --warm_start."
        )
    rules = RuleCodec(slot_count, len(evidence.budgets)).convert_rules(
        evidence.rules, evidence.codec
    )
    return _assemble_evidence(
        graph, evidence.feature_tables, groups, build_adjacency(groups), evidence.budgets, rules
    )


def patch_evidence(evidence: Evidence, graph: Graph, changes: GraphChanges) -> Evidence:
    """Rebuilds only the edges, rows and profiles that `changes` affect.

    The set of attributes and tokens, their IDF weights, the lifts and the conditionals stay.

    Args:
        graph: Has the same relations and types as the graph of `evidence`.
        changes: Has no removals.
    """
    slot_count, entities = evidence.codec.slot_count, changes.redescribed_entities
    added_anchors, added_slots, _ = build_both_queries(changes.added_triples).T
    # Including the redescribed entities gives a row to a new entity that has no triple.
    anchors = np.union1d(added_anchors, entities)
    groups = group_answers(graph, anchors)
    adjacency = patch_adjacency(evidence.adjacency, graph, groups)
    is_changed = np.isin(groups.keys, (added_slots.astype(np.int64) << 32) + added_anchors)
    profile_update = ProfileUpdate(
        groups.select_groups(np.flatnonzero(is_changed)), adjacency.find_slot_answers(slot_count)
    )
    relations, types, text = evidence.relations, evidence.types, evidence.text
    if relations is not None:
        indices = np.searchsorted(anchors, groups.anchors)
        has_slot = build_boolean_matrix(indices, groups.slots, (len(anchors), slot_count))
        relations = patch_attribute_tables(relations, anchors, has_slot, profile_update)
    if types is not None:
        features = graph.build_feature_matrix()[entities]
        types = patch_attribute_tables(types, entities, features, profile_update)
    if text is not None:
        text = patch_text_tables(text, graph, entities, profile_update)
    statistics = compute_slot_statistics(adjacency, slot_count)
    return Evidence(evidence.budgets, adjacency, evidence.rules, statistics, relations, types, text)


def to_variables[Tables](tables: Tables) -> Tables:
    """Replaces each NumPy array of nested tables by a variable, as TensorFlow ops need."""
    return tf.nest.map_structure(
        lambda part: create_variable(part) if isinstance(part, np.ndarray) else part, tables
    )


def _assemble_evidence(
    graph: Graph,
    table_names: Collection[str],
    groups: AnswerGroups,
    adjacency: Adjacency,
    budgets: tuple[int, ...],
    rules: Rules,
) -> Evidence:
    slot_count = 2 * len(graph.relations)
    relations = types = text = None
    if "relations" in table_names:
        shape = len(graph.entities), slot_count
        has_slot = build_boolean_matrix(groups.anchors, groups.slots, shape)
        relations = build_attribute_tables(has_slot, groups, slot_count)
    if "types" in table_names:
        types = build_attribute_tables(graph.build_feature_matrix(), groups, slot_count)
    if "text" in table_names:
        text = build_text_tables(graph, groups)
    statistics = compute_slot_statistics(adjacency, slot_count)
    return Evidence(budgets, adjacency, rules, statistics, relations, types, text)
