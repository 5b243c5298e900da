"""Features of names and descriptions, and the candidates that they propose."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import sparse

from tfkg.graph import Graph
from tfkg.layers.algebra import Tensor
from tfkg.reranking.adjacency import Adjacency, AnswerGroups
from tfkg.reranking.idf import IdfEncoder
from tfkg.reranking.profiles import ProfileUpdate, build_profiles
from tfkg.reranking.segments import (
    PADDING_ID,
    find_positions,
    gather_padded,
    get_row_indices,
    pack_pairs,
    select_top,
    sum_by_pair,
)
from tfkg.reranking.tables import (
    KeyedRows,
    PaddedRows,
    choose_width,
    match_rows,
    pad_rows,
    to_dense,
)
from tfkg.reranking.tokens import encode_text, vectorize_text

_NAME_WIDTH, _DESCRIPTION_WIDTH, _ANCHOR_WIDTH = 8, 48, 160
_PROFILE_WIDTH, _POSTING_WIDTH = 24, 24
_SEARCH_TOKEN_COUNT, _NEIGHBOR_COUNT, _VOTES_PER_NEIGHBOR = 24, 32, 3


class TextTables(NamedTuple):
    """TF-IDF rows, with the heaviest tokens first.

    Attributes:
        names, descriptions: By entity.
        documents: By entity, its name and more of its description. Only an anchor's is read.
        postings: By token, the entities in whose documents it weighs most.
        profiles: By (slot, anchor): the tokens that predict that anchor's answers.
        encoder: Maps tokens to columns. None in a file of format version 1.
    """

    names: PaddedRows
    descriptions: PaddedRows
    documents: PaddedRows
    postings: PaddedRows
    profiles: KeyedRows
    encoder: IdfEncoder | None


class TextProposals(NamedTuple):
    """Padded `[query_count, n]` ids, best first.

    Attributes:
        neighbors: The entities whose text is most like the anchor's.
        answers: The neighbors' known answers for the query's slot.
        votes: For each of those, the sum of its neighbors' similarities.
    """

    neighbors: Tensor
    answers: Tensor
    votes: Tensor

    def get_votes(self, candidates: Tensor) -> Tensor:
        """Returns the votes for `[query_count, n]` ids, which are 0 outside `answers`."""
        rows, ids = get_row_indices(candidates), tf.reshape(candidates, [-1])
        votes = tf.concat([[0.0], tf.reshape(self.votes, [-1])], 0)
        votes = tf.gather(votes, find_positions(self.answers, rows, ids) + 1)
        return tf.reshape(votes, tf.shape(candidates))


def build_text_tables(graph: Graph, groups: AnswerGroups) -> TextTables:
    """Returns NumPy tables, whose rows are empty if no two entities share a token."""
    names, descriptions, encoder = vectorize_text(graph)
    matrix = names + descriptions
    documents = pad_rows(matrix, choose_width(matrix, _ANCHOR_WIDTH))
    has_token = documents.to_matrix(matrix.shape[1]).sign()
    return TextTables(
        names=pad_rows(names, choose_width(names, _NAME_WIDTH)),
        descriptions=pad_rows(descriptions, choose_width(descriptions, _DESCRIPTION_WIDTH)),
        documents=documents,
        postings=pad_rows(matrix.T.tocsr(), _POSTING_WIDTH),
        profiles=build_profiles(groups, has_token, choose_width(matrix, _PROFILE_WIDTH)),
        encoder=encoder,
    )


def patch_text_tables(
    tables: TextTables, graph: Graph, entities: np.ndarray, profile_update: ProfileUpdate
) -> TextTables:
    """Returns NumPy tables with the text of the ids in `entities`, and with new profiles."""
    encoder = tables.encoder
    assert encoder is not None
    if len(entities):
        names, descriptions = encode_text(encoder, graph, entities)
        matrices = {"names": names, "descriptions": descriptions, "documents": names + descriptions}
        replacements = {}
        for name, matrix in matrices.items():
            rows = getattr(tables, name)
            replacements[name] = rows.replace_rows(entities, pad_rows(matrix, rows.width))
        columns, weights = tables.postings
        kept = PaddedRows(columns, np.where(np.isin(columns, entities), 0, weights))
        added = matrices["documents"].tocoo()
        postings = kept.to_matrix(len(graph.entities))
        postings += sparse.csr_array((added.data, (added.col, entities[added.row])), postings.shape)
        tables = tables._replace(**replacements, postings=pad_rows(postings, _POSTING_WIDTH))
    profiles = profile_update.update_profiles(
        tables.profiles, tables.documents, encoder.column_count
    )
    return tables._replace(profiles=profiles)


def propose_by_text(
    tables: TextTables, adjacency: Adjacency, anchors: Tensor, slots: Tensor
) -> TextProposals:
    """Searches the postings of each anchor's heaviest tokens."""
    query_count = tf.size(anchors)
    tokens, weights = (part[:, :_SEARCH_TOKEN_COUNT] for part in tables.documents.get_rows(anchors))
    postings = tables.postings.get_rows(tokens)
    is_other = tf.cast(postings.columns != anchors[:, None, None], tf.float32)
    neighbors, similarities = _select_by_sum(
        postings.columns, postings.weights * weights[..., None] * is_other, query_count
    )
    return collect_votes(adjacency, neighbors, similarities, slots)


def collect_votes(
    adjacency: Adjacency, neighbors: Tensor, similarities: Tensor, slots: Tensor
) -> TextProposals:
    """Lets `[query_count, n]` neighbors vote for their answers, with their squared similarity."""
    answers = adjacency.get_answers(neighbors, slots[:, None], _VOTES_PER_NEIGHBOR)
    votes = tf.where(answers == PADDING_ID, 0.0, tf.square(similarities)[..., None])
    return TextProposals(neighbors, *_select_by_sum(tf.maximum(answers, 0), votes, tf.size(slots)))


def compute_text_features(
    tables: TextTables,
    proposals: TextProposals,
    anchors: Tensor,
    slots: Tensor,
    candidates: Tensor,
) -> list[Tensor]:
    """Describes `[query_count, n]` candidates of `[query_count]` queries."""
    token_count = tables.postings.columns.shape[0]
    name, document = (
        to_dense(rows.get_rows(anchors), token_count) for rows in (tables.names, tables.documents)
    )
    anchor_profile = to_dense(tables.profiles.lookup(pack_pairs(slots, anchors)), token_count)
    profiles = tables.profiles.lookup(pack_pairs(slots[:, None] ^ 1, candidates))
    names, descriptions = (
        tables.names.get_rows(candidates),
        tables.descriptions.get_rows(candidates),
    )
    anchor_tokens = tables.documents.get_rows(anchors)
    has_token = to_dense(
        anchor_tokens._replace(weights=tf.sign(anchor_tokens.weights)), token_count
    )
    matches = [
        *(
            match
            for dense in (name, document, anchor_profile)
            for match in match_rows(dense, names)
        ),
        *(
            match
            for dense in (name, document, anchor_profile)
            for match in match_rows(dense, descriptions)
        ),
        *match_rows(has_token, profiles),
        # The fraction of the candidate's name that the anchor's text mentions.
        match_rows(has_token, names._replace(weights=tf.square(names.weights)))[0],
        proposals.get_votes(candidates),
    ]
    return [tf.sqrt(match) for match in matches]


def _select_by_sum(entities: Tensor, weights: Tensor, query_count: Tensor) -> tuple[Tensor, Tensor]:
    queries, entities, sums = sum_by_pair(
        get_row_indices(entities), tf.reshape(entities, [-1]), tf.reshape(weights, [-1])
    )
    indices, sums = select_top(queries, sums, query_count, _NEIGHBOR_COUNT)
    return gather_padded(entities, indices), sums
