"""Holds out validation and test triples, by a hash of their labels.

Each triple has a 64-bit priority. Mirrored triples share theirs, and triples of equal priority form
a group, which is never divided. Test takes groups in ascending order and validation in descending
order, so a change to the graph moves only the last groups of each split.
"""

import hashlib
from collections.abc import Iterator

import numpy as np

from tfkg.errors import InputError
from tfkg.graph.keys import find_run_starts
from tfkg.graph.label_cover import find_label_cover
from tfkg.graph.mirrors import find_mirror_pairs
from tfkg.graph.notes import Notes, increment_counter
from tfkg.graph.vocabulary import Vocabulary, get_string_buffers

_HASH_BATCH_SIZE = 1 << 15
_BYTE_MASKS = np.array([256**byte_count - 1 for byte_count in range(9)], np.uint64)
# A split stays below its size once this many removable groups were too large to complete it.
_MAX_OVERSIZED_GROUPS = 100


def compute_default_holdout_size(triple_count: int, entity_count: int) -> int:
    """Returns a tenth of `triple_count`, capped to bound the cost of ranking all entities."""
    max_size = min(max(2_000_000_000 // entity_count, 1_000), 10_000)
    return min(max(triple_count // 10, 1), max_size)


def hold_out_splits(
    triples: np.ndarray,
    entities: Vocabulary,
    relations: Vocabulary,
    *,
    split_names: list[str],
    size: int,
    seed: int,
    notes: Notes,
) -> dict[str, np.ndarray]:
    """Splits triples, leaving every entity and relation in train.

    Args:
        triples: `[n, 3]` distinct triples.
        entities: The labels of the entity ids.
        relations: The labels of the relation ids, sorted.
        split_names: "valid", "test" or both.
        size: The number of triples to hold out for each of `split_names`.
        seed: Seeds the hash.
        notes: Receives the number of held-out triples if the graph is too sparse for `size`.

    Returns:
        "train", in input order, and each of `split_names`, in pseudorandom order.

    Raises:
        InputError: `split_names` has "test" and no triple can be held out.
    """
    if not size:
        return {"train": triples} | dict.fromkeys(split_names, triples[:0])
    priorities = _compute_priorities(triples, entities, relations, seed)
    selector = _GroupSelector(triples, len(entities), len(relations))
    rows = {
        name: selector.select_rows(priorities if name == "test" else ~priorities, size)
        for name in sorted(split_names)
    }
    if selector.is_exhausted:
        selector = _GroupSelector(triples, len(entities), len(relations))
        requested_count = size * len(split_names)
        held_out_rows = selector.select_rows(selector.defer_cover(priorities), requested_count)
        if not len(held_out_rows) and "test" in split_names:
            raise InputError(
                f"The graph is too sparse to split: none of its {len(triples):,} triples can be "
                "held out, with its mirror if it has one, while its entities and relation remain "
                "in train. Add triples, or provide train and test files."
            )
        if len(held_out_rows) < requested_count:
            reason = f"too sparse to hold out {requested_count:,} triples; could hold out"
            increment_counter(notes, reason, len(held_out_rows))
        rows = _divide_rows(held_out_rows, priorities, split_names)
    splits = {name: triples[indices] for name, indices in rows.items()}
    return {"train": triples.compress(selector.is_in_train, axis=0)} | splits


def _compute_priorities(
    triples: np.ndarray, entities: Vocabulary, relations: Vocabulary, seed: int
) -> np.ndarray:
    entity_hashes = _hash_labels(entities, f"entity {seed}")
    relation_hashes = _hash_labels(relations, f"relation {seed}")
    group_relations = _find_group_relations(triples)
    priorities = np.empty(len(triples), np.uint64)
    for start in range(0, len(triples), _HASH_BATCH_SIZE):
        batch = slice(start, start + _HASH_BATCH_SIZE)
        # The sum is commutative, so (a, r, b) and (b, r, a) get the same priority.
        sums = entity_hashes.take(triples[batch, 0]) + entity_hashes.take(triples[batch, 2])
        priorities[batch] = _mix_bits(sums + relation_hashes.take(group_relations[batch]))
    return priorities


def _find_group_relations(triples: np.ndarray) -> np.ndarray:
    """Returns the lowest relation id among each triple and, transitively, its mirrors."""
    first, second = find_mirror_pairs(triples)
    group_relations = triples[:, 1].copy()
    while (differs := group_relations[first] != group_relations[second]).any():
        rows, mirror_rows = first[differs], second[differs]
        np.minimum.at(group_relations, rows, group_relations[mirror_rows])
        np.minimum.at(group_relations, mirror_rows, group_relations[rows])
    return group_relations


def _hash_labels(vocabulary: Vocabulary, salt: str) -> np.ndarray:
    """Returns a uint64 per label. It is the same on every platform and in every release."""
    key = np.uint64(int.from_bytes(hashlib.sha256(salt.encode()).digest()[:8]))
    hashes = np.empty(len(vocabulary), np.uint64)
    for start in range(0, len(vocabulary), _HASH_BATCH_SIZE):
        batch = slice(start, start + _HASH_BATCH_SIZE)
        hashes[batch] = _hash_strings(*get_string_buffers(vocabulary.labels[batch]), key)
    return hashes


def _hash_strings(offsets: np.ndarray, data: np.ndarray, key: np.uint64) -> np.ndarray:
    """Mixes each string's length, then its little-endian 8-byte words, into `key`."""
    words = np.ndarray(len(data) + 1, "<u8", np.append(data, np.zeros(8, np.uint8)), strides=(1,))
    positions, lengths = offsets[:-1], np.diff(offsets)
    hashes = _mix_bits(lengths.view(np.uint64) ^ key)
    indices = np.arange(len(hashes))
    while len(indices):
        masked_words = words[positions] & _BYTE_MASKS.take(lengths, mode="clip")
        hashes[indices] = _mix_bits(hashes[indices] ^ masked_words)
        is_longer = lengths > 8
        indices, positions = indices[is_longer], positions[is_longer] + 8
        lengths = lengths[is_longer] - 8
    return hashes


def _mix_bits(values: np.ndarray) -> np.ndarray:
    """Applies SplitMix64's finalizer, a bijection of uint64, in place."""
    for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        values ^= values >> shift
        values *= multiplier
    values ^= values >> 31
    return values


class _GroupSelector:
    """Removes groups from train greedily, skipping those with a label's last training triple.

    Attributes:
        is_in_train: `[n]`, whether each triple is still in train.
        is_exhausted: Whether a selection was short because no further group is removable.
    """

    def __init__(self, triples: np.ndarray, entity_count: int, relation_count: int) -> None:
        self._triples = triples
        # Entities and relations share one id space, in which the relations come last.
        self._label_offsets = np.array([0, entity_count, 0])
        head, relation, tail = triples.T
        self._label_counts = np.concatenate(
            [
                np.bincount(head, minlength=entity_count)
                + np.bincount(tail, minlength=entity_count),
                np.bincount(relation, minlength=relation_count),
            ]
        )
        self.is_in_train = np.ones(len(triples), bool)
        self.is_exhausted = False

    def select_rows(self, priorities: np.ndarray, size: int) -> np.ndarray:
        """Removes and returns up to `size` rows, by ascending priority."""
        selected_rows, remaining_count = [], size
        first_oversized_rows, oversized_count = None, 0
        for rows in self._iterate_windows(priorities, size):
            rows = rows[self._find_removable_rows(rows, find_run_starts(priorities[rows]))]
            group_sizes = _count_group_rows(find_run_starts(priorities[rows]))
            is_selected = _fill_quota(group_sizes, remaining_count)
            selected_rows.append(self._remove_rows(rows[np.repeat(is_selected, group_sizes)]))
            remaining_count -= len(selected_rows[-1])
            oversized_count += int(np.count_nonzero(~is_selected))
            if first_oversized_rows is None and len(rows):
                first_oversized_rows = rows[: group_sizes[0]]
            if not remaining_count or oversized_count >= _MAX_OVERSIZED_GROUPS:
                break
        if remaining_count == size and first_oversized_rows is not None:
            return self._remove_rows(first_oversized_rows)  # Better than an empty split.
        self.is_exhausted |= remaining_count > 0 and not oversized_count
        return np.concatenate(selected_rows)

    def defer_cover(self, priorities: np.ndarray) -> np.ndarray:
        """Returns priorities that put a small label cover last, so that more rows are removable."""
        groups = np.unique(priorities, return_inverse=True)[1]
        is_in_cover = find_label_cover(self._triples + self._label_offsets, groups)
        return priorities >> 1 | is_in_cover.astype(np.uint64) << 63

    def _iterate_windows(self, priorities: np.ndarray, size: int) -> Iterator[np.ndarray]:
        """Yields the training rows by ascending priority, sorting only a window at a time."""
        low, width = 0, (2**64 // len(priorities)) * (size + size // 8 + 256)
        while low < 2**64:
            high = min(low + width, 2**64)
            rows = np.flatnonzero(priorities <= high - 1)
            rows = rows[(priorities[rows] >= low) & self.is_in_train[rows]]
            yield rows[np.argsort(priorities[rows], kind="stable")]
            low, width = high, high

    def _find_removable_rows(self, rows: np.ndarray, is_group_start: np.ndarray) -> np.ndarray:
        """Returns a mask of the rows that removing the groups one by one would accept."""
        labels = (self._triples[rows] + self._label_offsets).ravel()
        row_groups = np.cumsum(is_group_start) - 1
        # Only a label whose training triples are all among `rows` can run out.
        is_contended = np.bincount(labels)[labels] == self._label_counts[labels]
        groups = np.repeat(row_groups, 3)[is_contended]
        distinct_labels, labels = np.unique(labels[is_contended], return_inverse=True)
        last_groups = np.zeros(len(distinct_labels), np.int64)
        np.maximum.at(last_groups, labels, groups)
        is_earlier = groups < last_groups[labels]
        # A label's last group stays in train unless an earlier one does. Each group depends only
        # on earlier groups, so the iteration converges.
        is_kept = np.zeros(len(rows), bool)
        while True:
            is_covered = np.zeros(len(distinct_labels), bool)
            is_covered[labels[is_earlier & is_kept[groups]]] = True
            was_kept, is_kept = is_kept, np.zeros(len(rows), bool)
            is_kept[last_groups[~is_covered]] = True
            if np.array_equal(is_kept, was_kept):
                return ~is_kept[row_groups]

    def _remove_rows(self, rows: np.ndarray) -> np.ndarray:
        self.is_in_train[rows] = False
        np.subtract.at(self._label_counts, (self._triples[rows] + self._label_offsets).ravel(), 1)
        return rows


def _count_group_rows(is_group_start: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(is_group_start), append=len(is_group_start))


def _fill_quota(group_sizes: np.ndarray, quota: int) -> np.ndarray:
    """Returns a mask of the groups that first-fit packing puts into `quota` rows."""
    is_selected = np.cumsum(group_sizes) <= quota
    quota -= group_sizes[is_selected].sum()
    while len(fitting := np.flatnonzero(~is_selected & (group_sizes <= quota))):
        is_selected[fitting[0]] = True
        quota -= group_sizes[fitting[0]]
    return is_selected


def _divide_rows(
    rows: np.ndarray, priorities: np.ndarray, split_names: list[str]
) -> dict[str, np.ndarray]:
    """Divides `rows` evenly among the splits, by whole groups, the lowest priorities to test."""
    if len(split_names) == 1:
        return {split_names[0]: rows}
    rows = rows[np.argsort(priorities[rows], kind="stable")]
    group_starts = np.flatnonzero(find_run_starts(priorities[rows]))
    test_count = group_starts[2 * group_starts >= len(rows)].min(initial=len(rows))
    return {"test": rows[:test_count], "valid": rows[test_count:]}
