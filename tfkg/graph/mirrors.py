"""Mirrored triples: (a, r, b) and (b, s, a), where s is r or an inverse of r.

Two relations count as inverses if at least `MIN_INVERSE_FRACTION` of the triples of either one are
stored reversed under the other. A model can answer a triple from its mirror alone.
"""

import numpy as np
from scipy import sparse

from tfkg.graph.index import SparseLookup
from tfkg.graph.keys import encode_keys, expand_ranges, hash_keys

MIN_INVERSE_FRACTION = 0.25
# Bounds the cross product of the triples from a to b with those from b to a.
MAX_COMBINATIONS_PER_PAIR = 4096


def find_mirror_pairs(
    triples: np.ndarray, reference_count: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Finds the pairs of triples that mirror each other.

    Args:
        triples: `[n, 3]` distinct triples.
        reference_count: Inverse relations are detected in `triples[:reference_count]`.

    Returns:
        Two arrays of row indices, with an entry per pair.
    """
    first, second = _join_reversed_rows(triples)
    relations = triples[:, 1]
    first_relations, second_relations = relations[first], relations[second]
    is_mirror = first_relations == second_relations
    if is_mirror.all():
        return first, second

    reference_count = len(triples) if reference_count is None else reference_count
    triple_counts = np.bincount(relations[:reference_count], minlength=relations.max() + 1)
    is_reference = np.maximum(first, second) < reference_count
    pair_counts = sparse.csr_array(
        (is_reference.astype(np.int64), (first_relations, second_relations)),
        shape=(len(triple_counts),) * 2,
    )
    reversed_counts = SparseLookup(pair_counts + pair_counts.T)(first_relations, second_relations)
    smaller_counts = np.minimum(triple_counts[first_relations], triple_counts[second_relations])
    is_mirror |= reversed_counts >= MIN_INVERSE_FRACTION * np.maximum(smaller_counts, 1)
    return first[is_mirror], second[is_mirror]


def find_mirrored_triples(triples: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Tells which held-out triples have a mirror in train.

    Args:
        triples: `[n, 3]` distinct triples that are not in `train`.
        train: `[m, 3]` distinct triples, in which inverse relations are detected.

    Returns:
        A boolean array of shape `[n]`.
    """
    first, second = find_mirror_pairs(np.concatenate([train, triples]), len(train))
    is_mirrored = np.zeros(len(train) + len(triples), bool)
    is_mirrored[first[second < len(train)]] = is_mirrored[second[first < len(train)]] = True
    return is_mirrored[len(train) :]


def _join_reversed_rows(triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the row indices of each pair (a, r, b) and (b, s, a) with a < b, by a merge join."""
    head, _, tail = triples.T
    # A key is a hash of the entity pair, the direction bit, then the row index. Sorting such keys
    # is several times faster than `np.argsort`.
    row_bits = len(triples).bit_length()
    keys = hash_keys(
        encode_keys((np.minimum(head, tail), np.maximum(head, tail)), (2**31, 2**31)), 62 - row_bits
    )
    keys <<= 1
    keys |= head > tail
    keys <<= row_bits
    keys |= np.arange(len(keys))
    keys.sort()
    directed_pairs = keys >> row_bits
    middles = np.flatnonzero(directed_pairs[:-1] ^ directed_pairs[1:] == 1) + 1
    starts = np.searchsorted(directed_pairs, directed_pairs[middles - 1])
    stops = np.searchsorted(directed_pairs, directed_pairs[middles], side="right")
    is_within_limit = (middles - starts) * (stops - middles) <= MAX_COMBINATIONS_PER_PAIR
    pair_indices, forward = expand_ranges(starts, np.where(is_within_limit, middles, starts))
    forward_indices, backward = expand_ranges(middles[pair_indices], stops[pair_indices])
    row_mask = (1 << row_bits) - 1
    first, second = keys[forward[forward_indices]] & row_mask, keys[backward] & row_mask
    is_reversed = (head[first] == tail[second]) & (tail[first] == head[second])  # Hash collisions.
    return first[is_reversed], second[is_reversed]
