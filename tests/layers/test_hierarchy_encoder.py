"""HierarchyEncoder against Eq. 3 to 7, written out path by path."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfkg.layers import HierarchyEncoder

DIM, ETA = 3, 0.2


def build_encoder(parents, type_sets, **options):
    encoder = HierarchyEncoder(dim=DIM, parents=parents, type_sets=type_sets, eta=ETA, **options)
    offsets = np.random.default_rng(0).normal(0, 0.5, encoder.offsets.shape)
    encoder.offsets.assign(offsets)
    scaled = np.eye(DIM) + encoder.matrix_scale * offsets
    return encoder, dict(zip(encoder.sub_types, scaled, strict=False))


def compute_path_matrix(path, matrices, mode):
    if mode == "recursive":
        return functools.reduce(np.matmul, [matrices[c] for c in path])
    betas = [1.0]
    for _ in path[1:]:
        betas.append(betas[-1] * ETA / (1 - ETA))
    return sum(beta * matrices[c] for beta, c in zip(betas, path, strict=True)) / sum(betas)


@st.composite
def draw_forest(draw):
    size = draw(st.integers(1, 7))
    parents = [draw(st.lists(st.integers(0, i - 1), max_size=1)) if i else [] for i in range(size)]
    members = st.lists(st.integers(0, size - 1), max_size=3, unique=True)
    return parents, draw(st.lists(members, min_size=1, max_size=4))


@pytest.mark.parametrize("mode", ["weighted", "recursive"])
@settings(max_examples=25, deadline=None, derandomize=True)
@given(draw_forest(), st.sampled_from([None, 1, 2]), st.sampled_from([0, 250]))
def test_projection_matches_equations_on_any_forest(mode, forest, levels, extra_root_count):
    parents, type_sets = forest
    # With many types, matrices are gathered and not multiplied all at once.
    type_sets = type_sets + [[len(parents) + i] for i in range(extra_root_count)]
    parents = parents + [[]] * extra_root_count
    alphas = np.arange(1.0, len(parents) + 1)
    encoder, matrices = build_encoder(
        parents, type_sets, mode=mode, levels=levels, alphas=alphas, matrix_scale=0.7
    )

    def get_path(c):
        return [c, *(get_path(parents[c][0]) if parents[c] else [])]

    expected = np.array(
        [
            sum(
                alphas[c] * compute_path_matrix(get_path(c)[:levels], matrices, mode)
                for c in members
            )
            / alphas[members].sum()
            if members
            else np.eye(DIM)
            for members in type_sets
        ]
    )
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(len(type_sets), 70, DIM)).astype("float32")
    by_chunk = encoder(rows, np.arange(len(type_sets)))
    np.testing.assert_allclose(by_chunk, np.einsum("cij,cnj->cni", expected, rows), atol=1e-4)
    sets = rng.integers(len(type_sets), size=rows.shape[:2])
    by_vector = np.einsum("cnij,cnj->cni", expected[sets], rows)
    np.testing.assert_allclose(encoder.project_per_entity(rows, sets), by_vector, atol=1e-4)


def test_several_parents_share_their_level():
    parents = [[], [], [0], [1, 2]]
    encoder, m = build_encoder(parents, [[3]], mode="recursive")
    expected = m[3] @ ((m[1] + m[2]) / 2) @ ((m[0] + np.eye(DIM)) / 2)
    np.testing.assert_allclose(encoder.compute_matrices(np.array(0)), expected, atol=1e-5)

    encoder, m = build_encoder(parents, [[3]], mode="weighted")
    ratio = ETA / (1 - ETA)
    expected = (m[3] + ratio * (m[1] + m[2]) / 2 + ratio**2 * m[0] / 2) / (1 + ratio + ratio**2 / 2)
    np.testing.assert_allclose(encoder.compute_matrices(np.array(0)), expected, atol=1e-5)


def test_nested_diamonds_do_not_enumerate_paths():
    parents = [[], []] + [[i - i % 2 - 2, i - i % 2 - 1] for i in range(2, 120)]
    encoder = HierarchyEncoder(dim=2, parents=parents, type_sets=[[119]])
    np.testing.assert_allclose(encoder.compute_matrices(np.array(0)), np.eye(2))
    assert len(encoder.sub_types) == 119


def test_cycle_raises_error():
    with pytest.raises(ValueError, match="cycle above type 0"):
        HierarchyEncoder(dim=2, parents=[[1], [0]], type_sets=[[0]])
