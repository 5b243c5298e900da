"""A small set of triples that contains every label: what a sparse graph must keep in train."""

import heapq
from collections import Counter, defaultdict

import numpy as np


def find_label_cover(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Chooses few groups of rows that together contain every label.

    This is the Karp-Sipser heuristic for an edge cover, which is optimal on forests.

    Args:
        labels: `[n, 3]` non-negative ids.
        groups: `[n]` group ids below `n`. A group is chosen as a whole.

    Returns:
        A boolean array of shape `[n]`, true for the rows of the chosen groups.
    """
    label_count, cell_groups = labels.max() + 1, np.repeat(groups, 3)
    min_groups, max_groups = np.full(label_count, len(groups)), np.full(label_count, -1)
    np.minimum.at(min_groups, labels.ravel(), cell_groups)
    np.maximum.at(max_groups, labels.ravel(), cell_groups)
    is_chosen = np.zeros(len(groups), bool)
    is_chosen[min_groups[min_groups == max_groups]] = True  # A label's only group.
    is_covered = np.zeros(label_count, bool)
    is_covered[labels[is_chosen[groups]]] = True
    rows, columns = np.nonzero(~is_covered[labels])
    is_chosen[_choose_groups(groups[rows].tolist(), labels[rows, columns].tolist())] = True
    return is_chosen[groups]


def _choose_groups(groups: list[int], labels: list[int]) -> list[int]:
    """Covers the (group, label) pairs, starting with the labels that share the fewest groups."""
    uncovered_labels: dict[int, set[int]] = defaultdict(set)
    groups_by_label: dict[int, list[int]] = defaultdict(list)
    for group, label in sorted(set(zip(groups, labels, strict=True))):
        uncovered_labels[group].add(label)
        groups_by_label[label].append(group)
    shared_counts = Counter(
        label for members in uncovered_labels.values() if len(members) > 1 for label in members
    )
    queue = sorted((shared_counts[label], label) for label in groups_by_label)
    chosen_groups = []
    while queue:
        if (label := heapq.heappop(queue)[1]) not in groups_by_label:
            continue
        chosen_groups.append(max(groups_by_label[label], key=lambda g: len(uncovered_labels[g])))
        for covered_label in sorted(uncovered_labels[chosen_groups[-1]]):
            for group in groups_by_label.pop(covered_label):
                uncovered_labels[group].remove(covered_label)
                if len(uncovered_labels[group]) == 1:
                    (last_label,) = uncovered_labels[group]
                    shared_counts[last_label] -= 1
                    heapq.heappush(queue, (shared_counts[last_label], last_label))
    return chosen_groups
