"""Resolves labels and names to ids, and suggests close matches."""

import difflib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfkg.errors import InputError
from tfkg.graph.vocabulary import Vocabulary, to_string_array

_MAX_CHOICES = 20
_MAX_SUGGESTIONS = 5
_MIN_SIMILARITY = 0.6
_SHORTLIST_SIZE = 1000
_MAX_BIGRAMS = 12
_MAX_TEXT_LENGTH = 200


def resolve_ids(vocabulary: Vocabulary, texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Returns the id of each text as a label, or else as a unique name, or else -1."""
    texts = to_string_array(texts)
    ids = vocabulary.get_ids(texts).copy()
    if len(unresolved := np.flatnonzero(ids < 0)):
        requested_names = texts.take(unresolved)
        named_ids = np.flatnonzero(pc.is_in(vocabulary.names, requested_names))
        names = vocabulary.names.take(named_ids)
        first_indices = pc.index_in(names, names).to_numpy()
        is_unique = np.bincount(first_indices, minlength=len(names)) == 1
        indices = pc.index_in(requested_names, names.filter(is_unique)).fill_null(-1).to_numpy()
        ids[unresolved] = np.append(named_ids[is_unique], -1)[indices]
    return ids


def resolve_id(vocabulary: Vocabulary, text: str, *, kind: str) -> int:
    """Returns the id of `text` as a label, or else as a unique name.

    Args:
        vocabulary: The labels and names to search.
        text: A label or a name.
        kind: "entity" or "relation", for the error message.

    Raises:
        InputError: `text` is ambiguous or unknown. The message lists the closest labels.
    """
    text = text.encode(errors="replace").decode()  # A shell may pass bytes that are not UTF-8.
    # For one text, a linear scan is faster than hashing all labels.
    if (label_id := vocabulary.labels.index(text).as_py()) >= 0:
        return label_id
    if len(named_ids := np.flatnonzero(pc.equal(vocabulary.names, text))) == 1:
        return int(named_ids[0])
    if len(named_ids):
        choices = format_choices(vocabulary, named_ids)
        raise InputError(f"The {kind} name {text!r} is ambiguous. Give one of its labels:{choices}")
    text = text[:_MAX_TEXT_LENGTH]
    matches = _find_close_matches(vocabulary, text.strip().lower())
    suggestions = f" Did you mean:{format_choices(vocabulary, matches)}" if len(matches) else ""
    raise InputError(f"No {kind} has the label or name {text!r}.{suggestions}")


def _find_close_matches(vocabulary: Vocabulary, text: str) -> np.ndarray:
    similarities: dict[int, float] = {}
    for strings in [vocabulary.labels, vocabulary.names]:
        lowercase = pc.utf8_lower(strings)
        ids = _build_shortlist(lowercase, text)
        for label_id, candidate in zip(ids, lowercase.take(ids).to_pylist(), strict=True):
            ratio = difflib.SequenceMatcher(None, candidate[:_MAX_TEXT_LENGTH], text).ratio()
            # Boosts substrings, so that "nationality" matches "/people/person/nationality".
            ratio = 0.7 + 0.3 * ratio if text and text in candidate else ratio
            similarities[label_id] = max(ratio, similarities.get(label_id, 0))
    matches = [label_id for label_id, ratio in similarities.items() if ratio >= _MIN_SIMILARITY]
    matches.sort(key=lambda label_id: -similarities[label_id])
    return np.array(matches[:_MAX_SUGGESTIONS], np.int64)


def _build_shortlist(strings: pa.Array, text: str) -> np.ndarray:
    """Returns the indices of the strings that share most bigrams with `text`. difflib is slow."""
    bigrams = [text[start : start + 2] for start in range(len(text) - 1)]
    scores = -np.abs(pc.utf8_length(strings).to_numpy() - len(text)) / _MAX_TEXT_LENGTH
    for substring in [text, *bigrams[:: len(bigrams) // _MAX_BIGRAMS + 1]]:
        scores += np.asarray(pc.match_substring(strings, substring))
    indices = np.argpartition(-scores, min(_SHORTLIST_SIZE, len(scores) - 1))
    return np.sort(indices[:_SHORTLIST_SIZE])


def format_choices(vocabulary: Vocabulary, ids: np.ndarray) -> str:
    """Returns a line for the label and name of each of the first `ids`, for an error message."""
    shown = vocabulary.select_ids(ids[:_MAX_CHOICES])
    lines = [
        f"\n  {label!r}" + (f" named {name!r}" if name != label else "")
        for label, name in zip(shown.labels.to_pylist(), shown.names.to_pylist(), strict=True)
    ]
    return "".join(lines) + f"\n  and {len(ids) - len(shown):,} more" * (len(ids) > len(shown))
