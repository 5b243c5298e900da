"""Features of discrete attributes: an entity's types and concepts, or the slots that it anchors."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import sparse
from sklearn.preprocessing import normalize

from tfkg.inference.tensors import gather_rows
from tfkg.layers.algebra import Tensor
from tfkg.reranking.adjacency import AnswerGroups
from tfkg.reranking.idf import IdfEncoder, select_frequent_columns
from tfkg.reranking.profiles import ProfileUpdate, build_profiles, compute_lifts
from tfkg.reranking.segments import pack_pairs
from tfkg.reranking.tables import (
    MAX_TABLE_ENTRIES,
    KeyedRows,
    PaddedRows,
    choose_width,
    gather_columns,
    match_rows,
    pad_rows,
    to_dense,
)

_MAX_ATTRIBUTE_COUNT = 2**14
# An entity with more attributes keeps its rarest.
_MAX_WIDTH = 16
_PROFILE_WIDTH = 12
_CONDITION_WIDTH = 4


class AttributeTables(NamedTuple):
    """The tables behind `compute_attribute_features`.

    Attributes:
        rows: Each entity's attributes, rarest first, with IDF weights of unit length.
        lifts: From `compute_lifts`.
        profiles: By (slot, anchor): the attributes that predict that anchor's answers.
        conditionals: By (slot, attribute): those that predict the answers of anchors that have it.
        encoder: Maps attributes to columns. None in a file of format version 1.
    """

    rows: PaddedRows
    lifts: Tensor
    profiles: KeyedRows
    conditionals: KeyedRows
    encoder: IdfEncoder | None


def build_attribute_tables(
    has_attribute: sparse.csr_array, groups: AnswerGroups, slot_count: int
) -> AttributeTables:
    """Returns NumPy tables, whose rows are empty if no two entities share an attribute.

    Args:
        has_attribute: Boolean `[entities, attributes]`. The most frequent attributes are used.
    """
    entity_count, frequencies = has_attribute.shape[0], has_attribute.sum(axis=0)
    max_count = min(_MAX_ATTRIBUTE_COUNT, MAX_TABLE_ENTRIES // slot_count)
    columns = select_frequent_columns(frequencies, max_count)
    encoder = IdfEncoder(columns, np.log1p(entity_count / frequencies[columns]))
    weighted = encoder.encode(has_attribute, np.arange(has_attribute.shape[1]))
    rows = _pad_and_normalize(weighted, choose_width(weighted, _MAX_WIDTH))
    attributes = rows.to_matrix(encoder.column_count).sign()
    return AttributeTables(
        rows=rows,
        lifts=compute_lifts(groups, attributes, slot_count),
        profiles=build_profiles(groups, attributes, min(_PROFILE_WIDTH, 2 * rows.width)),
        conditionals=build_profiles(_group_by_attribute(groups, rows), attributes, 2 * _MAX_WIDTH),
        encoder=encoder,
    )


def patch_attribute_tables(
    tables: AttributeTables,
    entities: np.ndarray,
    has_attribute: sparse.csr_array,
    profile_update: ProfileUpdate,
) -> AttributeTables:
    """Returns NumPy tables with new rows and profiles. Lifts and conditionals are unchanged.

    Args:
        entities: The ids whose rows to replace or append.
        has_attribute: Boolean `[len(entities), attributes]`.
    """
    assert tables.encoder is not None
    weighted = tables.encoder.encode(has_attribute, np.arange(has_attribute.shape[1]))
    rows = tables.rows
    if len(entities):
        rows = rows.replace_rows(entities, _pad_and_normalize(weighted, rows.width))
    profiles = profile_update.update_profiles(tables.profiles, rows, tables.encoder.column_count)
    return tables._replace(rows=rows, profiles=profiles)


def compute_attribute_features(
    tables: AttributeTables, anchors: Tensor, slots: Tensor, candidates: Tensor
) -> list[Tensor]:
    """Describes `[query_count, n]` candidates of `[query_count]` queries."""
    attribute_count = tables.lifts.shape[1]
    anchor_rows, rows = tables.rows.get_rows(anchors), tables.rows.get_rows(candidates)
    mask, anchor_mask = tf.sign(rows.weights), tf.sign(anchor_rows.weights)
    counts = tf.reduce_sum(mask, axis=-1)
    lifts = gather_columns(gather_rows(tables.lifts, slots), rows.columns) * mask
    # Padding takes the first attribute's lift, which changes no maximum or minimum.
    padded_lifts = lifts + (1 - mask) * lifts[..., :1]

    conditions = pack_pairs(slots[:, None], anchor_rows.columns[:, :_CONDITION_WIDTH])
    conditionals = tables.conditionals.lookup(
        tf.where(anchor_mask[:, :_CONDITION_WIDTH] > 0, conditions, -1)
    )
    indicators = rows._replace(weights=mask)
    confidences = [
        *match_rows(to_dense(conditionals, attribute_count), indicators),
        *match_rows(
            to_dense(tables.profiles.lookup(pack_pairs(slots, anchors)), attribute_count),
            indicators,
        ),
        *match_rows(
            to_dense(anchor_rows._replace(weights=anchor_mask), attribute_count),
            tables.profiles.lookup(pack_pairs(slots[:, None] ^ 1, candidates)),
        ),
    ]
    return [
        tf.math.log1p(counts),
        tf.reduce_max(padded_lifts, axis=-1),
        tf.reduce_min(padded_lifts, axis=-1),
        tf.reduce_sum(lifts, axis=-1) / tf.maximum(counts, 1),
        *match_rows(to_dense(anchor_rows, attribute_count), rows),
        *(tf.math.log(confidence + 1e-3) for confidence in confidences),
    ]


def _pad_and_normalize(weighted: sparse.csr_array, width: int) -> PaddedRows:
    rows = pad_rows(weighted, width)
    return rows._replace(weights=normalize(rows.weights))


def _group_by_attribute(groups: AnswerGroups, rows: PaddedRows) -> AnswerGroups:
    """Merges the groups of a slot whose anchors share one of their rarest attributes."""
    indices, positions = np.nonzero(rows.weights[groups.anchors, :_CONDITION_WIDTH])
    attributes = rows.columns[groups.anchors[indices], positions]
    keys, merged = np.unique(
        (groups.slots[indices].astype(np.int64) << 32) + attributes, return_inverse=True
    )
    entries = np.ones(len(indices), np.float32), (merged, indices)
    answers = sparse.csr_array(entries, (len(keys), len(groups.slots))) @ groups.answers
    return AnswerGroups((keys >> 32).astype(np.int32), keys.astype(np.int32), answers)
