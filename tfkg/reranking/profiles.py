"""Profiles: the attributes (types, relations or words) that predict the members of a set."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tfkg.graph.keys import MAX_KEY
from tfkg.graph.matrices import build_boolean_matrix, count_row_entries
from tfkg.reranking.adjacency import AnswerGroups
from tfkg.reranking.tables import MAX_TABLE_ENTRIES, KeyedRows, PaddedRows, pad_rows

_SMOOTHING = 5
_MAX_DENSE_TOTALS = 2**22
_LIFT_SMOOTHING = 3


class ProfileUpdate(NamedTuple):
    """The groups that have gained an answer, and the `slot_answers` of `build_profiles`."""

    groups: AnswerGroups
    slot_answers: sparse.csr_array

    def update_profiles(
        self, profiles: KeyedRows, rows: PaddedRows, column_count: int
    ) -> KeyedRows:
        """Returns `profiles` with those of `groups` rebuilt from the entities' attribute `rows`."""
        if not len(self.groups.slots):
            return profiles
        attributes, width = rows.to_matrix(column_count), profiles.rows.width
        attributes.data[:] = 1
        return profiles.merge_rows(
            build_profiles(self.groups, attributes, width, self.slot_answers)
        )


def build_profiles(
    groups: AnswerGroups,
    attributes: sparse.csr_array,
    width: int,
    slot_answers: sparse.csr_array | None = None,
) -> KeyedRows:
    """Returns, for each group, the attributes that best tell its answers from its slot's others.

    An attribute's weight is the confidence of a rule with a constant: the fraction of the slot's
    answers with that attribute that are the group's. Within `MAX_TABLE_ENTRIES`, the largest
    groups get a profile.

    Args:
        attributes: float32 `[entities, attributes]`, 0 or 1.
        slot_answers: float32 `[slots, entities]`, 1 for each answer of a slot. By default, those
            in `groups`.
    """
    slot_count = int(groups.slots.max(initial=0)) + 1
    if slot_answers is None:
        group_count = len(groups.slots)
        groups_of_slots = build_boolean_matrix(
            groups.slots, np.arange(group_count), (slot_count, group_count)
        )
        slot_answers = groups_of_slots @ groups.answers
        slot_answers.data[:] = 1
    sizes = groups.sizes
    priors = sizes / (count_row_entries(slot_answers)[groups.slots] + _SMOOTHING)
    kept = np.sort(np.argsort(-sizes, kind="stable")[: MAX_TABLE_ENTRIES // width])

    blocks = []
    step = max(1, _MAX_DENSE_TOTALS // attributes.shape[1])
    for start in range(0, slot_count, step):
        rows = kept[slice(*np.searchsorted(groups.slots[kept], [start, start + step]))]
        totals = (slot_answers[start : start + step] @ attributes).toarray()
        profile = groups.answers[rows] @ attributes
        counts, entry_rows = profile.data, np.repeat(rows, count_row_entries(profile))
        profile.data = counts / (
            totals[groups.slots[entry_rows] - start, profile.indices] + _SMOOTHING
        )
        information = counts * np.log(np.maximum(profile.data / priors[entry_rows], 1))
        blocks.append(pad_rows(profile, width, priorities=information))
    blocks.append(pad_rows(sparse.csr_array((1, 1), dtype=np.float32), width))
    profiles = PaddedRows(*map(np.concatenate, zip(*blocks, strict=True)))
    return KeyedRows(np.append(groups.keys[kept], MAX_KEY), profiles)


def compute_lifts(
    groups: AnswerGroups, attributes: sparse.csr_array, slot_count: int
) -> np.ndarray:
    """Returns `[slots, attributes]`: the log of how much an attribute favors answering a slot."""
    entity_count = attributes.shape[0]
    ones = np.ones(len(groups.slots), np.float32)
    fills = sparse.csr_array((ones, (groups.slots ^ 1, groups.anchors)), (slot_count, entity_count))
    base_rates = (count_row_entries(fills)[:, None] + 1) / (entity_count + 1)
    rates = (fills @ attributes).toarray() + _LIFT_SMOOTHING * base_rates
    rates /= attributes.sum(axis=0) + _LIFT_SMOOTHING
    return np.log(rates / base_rates).astype(np.float32)
