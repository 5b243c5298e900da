"""The contract of every registered model, and of a custom one, from training through export."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops
from scipy import stats

from tfkg import models
from tfkg.config import ModelSpec, get_model_spec, get_model_specs
from tfkg.errors import InputError
from tfkg.evaluation import EntityRanker, rank_relations, score_triples
from tfkg.export.saved_model import write_saved_model
from tfkg.graph import extend_graph
from tfkg.graph.slots import HEAD, TAIL
from tfkg.inference.calibration import Calibration
from tfkg.inference.conversion import to_scorer
from tfkg.layers.score_function import ScoreFunction
from tfkg.models import TKRL, TransE, TransH, TransR
from tfkg.models.transfer import transfer_weights
from tfkg.models.vectors import VectorModel
from tfkg.training import Batches, RowAdagrad, SoftmaxLoss
from tfkg.training.fold_in import fold_in


class LogDistanceScore(ScoreFunction):
    def paired(self, queries, candidates):
        return -ops.sum(ops.log1p(ops.square(queries - candidates)), axis=-1)


@keras.saving.register_keras_serializable(package="test_contract")
class CustomModel(VectorModel):
    """Defines only formulas, with a nonlinear projection, so that every fast form is generic."""

    def __init__(self, graph, **kwargs):
        super().__init__(graph, **kwargs)
        self.relation_vectors = self.add_vectors("relation_vectors", len(graph.relations))
        self.relation_biases = self.add_vectors("relation_biases", len(graph.relations))
        self.comparison = LogDistanceScore()

    def projection(self, slots):
        biases = ops.take(self.relation_biases, slots // 2, axis=0)[..., None, :]
        return lambda vectors: ops.tanh(vectors + biases)

    def move(self, anchors, slots):
        translations = ops.take(self.relation_vectors, slots // 2, axis=0)
        signs = ops.cast(2 * (slots % 2) - 1, "float32")
        return anchors + (signs[..., None] * translations)[..., None, :]


SPECS = [*get_model_specs(), ModelSpec(name="custom", model_class=CustomModel)]
# Non-default options, spread over the models. tests/export/test_engine.py covers other norms.
OPTIONS = {
    "transe": {"norm": "l1", "unit_ball": True},
    "transr": {"norm": "squared_l2", "length_penalty": 0.1},
    "kec": {"norm": "squared_l2"},
    "ssp": {"norm": "l1", "words": 3},
    "typed_kec": {"train_semantics": True, "encoder": "recursive"},
    "complex": {"n3": 0.001},
    "rescal": {"n3": 0.001},
    "rotate": {"norm": "l1"},
    "typed_complex": {"reciprocal": True},
    "typed_distmult": {"type_scope": "entity"},
    "typed_rescal": {"encoder": "recursive"},
    "se": {"matrix_scale": 0.5, "unit_ball": True},
    "sme_linear": {"unit_ball": True},
    "dkrl": {"description_length": 6, "length_penalty": 0.1},
    "jointly": {"description_length": 5},
}

# Training and export take seconds for each model. `make test` covers one of each family.
REPRESENTATIVE_NAMES = {"tkrl", "kec", "complex", "dkrl", "custom"}


def mark_slow(specs):
    return [
        pytest.param(
            spec,
            id=spec.name,
            marks=() if spec.name in REPRESENTATIVE_NAMES else pytest.mark.slow,
        )
        for spec in specs
    ]


def build_model(spec, graph):
    if spec.parts:
        parts = [get_model_spec(name).load_class()(graph, dim=8) for name in spec.parts]
        return spec.load_class()(graph, parts=parts)
    return spec.load_class()(graph, dim=12, **OPTIONS.get(spec.name, {}))


@pytest.fixture(scope="module", params=SPECS, ids=lambda spec: spec.name)
def spec(request):
    return request.param


@pytest.fixture(scope="module")
def model(spec, graph, randomize_weights):
    model = randomize_weights(build_model(spec, graph))
    for part in getattr(model, "parts", [model]):
        part.refresh_caches()
    return model


@pytest.fixture(scope="module")
def scores(model, score_all_triples):
    return score_all_triples(model)


@pytest.fixture(scope="module")
def head_scores(model, scores):
    """The scores of head queries, which differ from the triples' only in a reciprocal model."""
    if not model.reciprocal:
        return scores
    h, r, t = np.indices(scores.shape, np.int32).reshape(3, -1)
    actual = (
        to_scorer(model)
        .score_query_array(np.stack([t, 2 * r + HEAD, h], axis=1))
        .reshape(scores.shape)
    )
    assert not np.allclose(actual, scores, atol=0.01)
    return actual


def test_every_model_class_is_registered():
    registered = {spec.load_class().__name__ for spec in get_model_specs()}
    assert registered == set(models.__all__) - {"KnowledgeGraphModel"}


def test_the_model_keeps_its_fast_forms(spec, model):
    assert model.supports_block_scoring()
    assert model.has_linear_projection == (spec.name not in ("custom", "jointly"))


def test_all_scoring_paths_agree(model, scores, head_scores, graph):
    ids = np.arange(len(graph.entities), dtype=np.int32)
    all_entities, anchors = model.lookup(ids[None]), model.lookup(np.tile(ids, (5, 1)))
    for side in (HEAD, TAIL):
        slots = 2 * np.arange(len(graph.relations), dtype=np.int32) + side
        block = model.comparison.block(
            model.encode_query(anchors, slots), model.projection(slots)(all_entities)
        )
        expected = scores.transpose(1, 0, 2) if side == TAIL else head_scores.transpose(1, 2, 0)
        np.testing.assert_allclose(block, expected, rtol=2e-3, atol=2e-3)
    # Heads and tails include equal pairs, whose concept hyperplane vanishes.
    tails = model.lookup(np.tile(ids[:, None], (1, len(ids))))
    slots = 2 * np.arange(len(graph.relations), dtype=np.int32)[None] + TAIL
    by_relation = model.score_relations(model.lookup(np.tile(ids, (len(ids), 1))), slots, tails)
    np.testing.assert_allclose(by_relation, scores.transpose(2, 0, 1), rtol=2e-3, atol=2e-3)
    np.testing.assert_allclose(
        score_triples(model, graph.train), scores[*graph.train.T], rtol=1e-4, atol=1e-5
    )


def test_ranks_follow_the_scores(model, scores, head_scores, graph):
    h, r, t = graph.test.T
    raw = EntityRanker(model, graph)(graph.test).raw
    for actual, candidate_scores, answers in [
        (raw[HEAD], head_scores[:, r, t].T, h),
        (raw[TAIL], scores[h, r], t),
        (rank_relations(model, graph, graph.test).raw, scores[h, :, t], r),
    ]:
        expected = stats.rankdata(-candidate_scores, axis=1)[np.arange(len(h)), answers]
        np.testing.assert_array_equal(actual, expected)


def test_a_keras_file_holds_the_weights_and_the_labels(model, graph, tmp_path):
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.schema.entities.labels == graph.entities.labels
    np.testing.assert_array_equal(loaded(graph.train), model(graph.train))


@pytest.mark.parametrize("spec", mark_slow(SPECS), indirect=True)
def test_the_saved_model_serves_the_scores(model, scores, head_scores, graph, tmp_path):
    path = write_saved_model(model, graph, tmp_path, calibration=Calibration())
    loaded, (h, r, t) = tf.saved_model.load(str(path)), graph.test.T
    inputs = {
        "head": graph.entities.get_labels(h),
        "relation": graph.relations.get_labels(r),
        "tail": graph.entities.get_labels(t),
        "entity": graph.entities.get_labels(h),
        "k": [5] * len(h),
        "keep_known": [True] * len(h),
        "typed": [False] * len(h),
    }

    def call_signature(name):
        function = loaded.signatures[name]
        keys = function.structured_input_signature[1]
        return function(**{key: tf.constant(inputs[key]) for key in keys})

    vectors = np.asarray(model.get_embedding(model.lookup(np.arange(len(scores)))))
    unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = unit_vectors @ unit_vectors.T
    np.fill_diagonal(cosines, -np.inf)
    tolerance = {"rtol": 1e-3, "atol": 1e-3}
    np.testing.assert_allclose(call_signature("score")["score"], scores[h, r, t], **tolerance)
    np.testing.assert_allclose(call_signature("embed")["embedding"], vectors[h], **tolerance)
    for name, vocabulary, expected in [
        ("predict_tails_with_options", graph.entities, scores[h, r]),
        ("predict_heads_with_options", graph.entities, head_scores[:, r, t].T),
        ("predict_relations_with_options", graph.relations, scores[h, :, t]),
        ("similar", graph.entities, cosines[h]),
    ]:
        lists = call_signature(name)
        ids = np.stack(
            [vocabulary.get_ids(map(bytes.decode, row)) for row in lists["labels"].numpy()]
        )
        for expected_scores in -np.sort(-expected)[:, :5], np.take_along_axis(expected, ids, 1):
            np.testing.assert_allclose(lists["scores"], expected_scores, **tolerance)


# An ensemble is never fitted as a whole.
@pytest.mark.parametrize("trained_spec", mark_slow(s for s in SPECS if not s.parts))
def test_training_ranks_held_out_tails_first(trained_spec, graph, score_all_triples):
    model = build_model(trained_spec, graph)
    model.compile(optimizer=RowAdagrad(0.1), loss=SoftmaxLoss(scale=4))
    # A text model's step compiles several times faster with negatives of one kind.
    options = {"sampling": "unif"} if model.encodes_per_step else {"relation_negatives": 1}
    batches = Batches(graph, batch_size=100, negatives=16, **options)
    model.fit(batches, epochs=30, verbose=0)
    # In the other relations, a head's type and town determine its tails.
    h, r, t = graph.test[graph.test[:, 1] != graph.relations.get_ids(["beside"])[0]].T
    scores = score_all_triples(model).copy()
    answer_scores = scores[h, r, t]
    scores[*graph.known.T] = -np.inf
    ranks = 1 + (scores[h, r] >= answer_scores[:, None]).sum(axis=1)
    assert np.mean(1 / ranks) > 0.5  # 0.06 by chance.


@pytest.fixture
def eager_fold_in(monkeypatch):
    """The training test compiles each model's step, so a fold-in runs its few steps eagerly."""
    monkeypatch.setattr("tfkg.training.fold_in._MIN_STEPS", 1)
    tf.config.run_functions_eagerly(True)
    yield functools.partial(fold_in, loss=SoftmaxLoss(), negatives=8, epochs=2)
    tf.config.run_functions_eagerly(False)


def test_fold_in_preserves_existing_scores(model, scores, graph, score_all_triples, eager_fold_in):
    extended_graph = extend_graph(
        graph,
        triples=[("new", "wrote", "e2"), ("e1", "likes", "new"), ("e0", "wrote", "e78")],
        entity_types=[
            ("new", "/life/person/poet"),
            ("typed only", "/art/film"),
            ("e5", "/art/book"),
        ],
        type_parents=[("/famous", "/life")],
    )
    extended_scores = score_all_triples(eager_fold_in(model, extended_graph))
    assert np.isfinite(extended_scores).all()
    assert extended_scores.shape == (82, 6, 82)
    np.testing.assert_allclose(extended_scores[:80, :5, :80], scores, rtol=1e-5, atol=1e-5)


def test_equations(graph, randomize_weights):
    """Each model's score for one triple, from its weights."""
    h, r, t = triple = graph.train[graph.train[:, 1] == graph.relations.get_ids(["wrote"])[0]][0]

    def check_score(model, head_matrix, tail_matrix=None):
        e, translation = model.entity_vectors.numpy(), model.relation_vectors.numpy()[r]
        residual = (
            head_matrix @ e[h]
            + translation
            - (head_matrix if tail_matrix is None else tail_matrix) @ e[t]
        )
        assert float(model(triple[None])[0]) == pytest.approx(-np.linalg.norm(residual), rel=1e-4)

    identity = np.eye(4)
    check_score(randomize_weights(TransE(graph, dim=4)), identity)
    model = randomize_weights(TransH(graph, dim=4))
    w = model.relation_normals.numpy()[r]
    check_score(model, identity - np.outer(w, w) / (w @ w))
    model = randomize_weights(TransR(graph, dim=4, matrix_scale=1))
    check_score(model, identity + model.relation_offsets.numpy()[r])
    model = randomize_weights(TKRL(graph, dim=4, matrix_scale=1, levels=2))
    labels = graph.types.vocabulary.get_labels(np.array(model.encoder.sub_types))
    m = dict(zip(labels, identity + model.encoder.offsets.numpy(), strict=True))
    author, book = m["/life/person/author"], m["/art/book"]
    check_score(model, 0.9 * author + 0.1 * m["/life/person"], 0.9 * book + 0.1 * m["/art"])


def test_multiplicative_equations(graph, randomize_weights):
    h, r, t = triple = graph.train[0]

    def check_score(model_class, formula, **options):
        model = randomize_weights(model_class(graph, dim=4, **options))
        e, w = model.entity_vectors.numpy(), model.relation_vectors.numpy()
        if isinstance(model, models.ComplEx):
            e, w = (table[:, :2] + 1j * table[:, 2:] for table in (e, w))
        assert float(model(triple[None])[0]) == pytest.approx(formula(e[h], w[r], e[t]), rel=1e-4)

    check_score(models.DistMult, lambda h, r, t: np.sum(h * r * t))
    check_score(models.RESCAL, lambda h, r, t: t @ (r / 2) @ h)
    check_score(models.ComplEx, lambda h, r, t: np.sum(h * r * t.conj()).real)
    check_score(models.ComplEx, lambda h, r, t: np.sum(h * r * t.conj()).real, reciprocal=True)
    check_score(models.RotatE, lambda h, r, t: -np.linalg.norm(h * r / abs(r) - t))
    check_score(models.RotatE, lambda h, r, t: -abs(h * r / abs(r) - t).sum(), norm="l1")


def test_entities_transfer_between_vector_and_matrix_relations(graph, randomize_weights):
    source, target = randomize_weights(models.ComplEx(graph, dim=4)), models.RESCAL(graph, dim=4)
    transfer_weights(source, target)
    np.testing.assert_array_equal(target.entity_vectors, source.entity_vectors)


def test_a_newer_model_format_is_refused(graph):
    config = TransE(graph, dim=2).get_config() | {"format_version": 99}
    with pytest.raises(InputError, match="format version 99"):
        TransE.from_config(config)
