"""Pretrained sentence vectors: the encoder and its cache, the head, and a reranker with them."""

import numpy as np
import pyarrow as pa
import pytest
import tokenizers
from onnx import TensorProto, helper, numpy_helper, save_model

from tfkg import runs
from tfkg.errors import InputError
from tfkg.evaluation import EntityRanker
from tfkg.graph import apply_removals, extend_graph
from tfkg.graph.slots import TAIL
from tfkg.reranking.fitting import fit_reranker
from tfkg.reranking.reranker import Reranker
from tfkg.reranking.sentences.encoder import SentenceEncoder

WORDS = ["[PAD]", "[UNK]", *(f"city{index}" for index in range(30))]


def write_encoder(directory, seed=0):
    """Writes a model whose token states are rows of a table, and returns that table."""
    table = np.random.default_rng(seed).normal(size=(len(WORDS), 24)).astype(np.float32)
    table[1] *= 0.05
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "encoder",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, ["texts", "tokens", 24])],
        [numpy_helper.from_array(table, "table")],
    )
    (directory / "onnx").mkdir(exist_ok=True)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    save_model(model, directory / "onnx/model.onnx")
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(directory / "tokenizer.json"))
    return table


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_vector_is_the_normalized_mean_of_token_states_and_is_cached(tmp_path, monkeypatch):
    table, encoder = write_encoder(tmp_path), SentenceEncoder(str(tmp_path))
    texts = ["city1 city2 city2", "city0", "city1 city2 city2", "other"]
    expected = np.stack([table[ids].mean(axis=0) for ids in ([3, 4, 4], [2], [3, 4, 4], [1])])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(encoder.encode_texts(pa.array(texts[:2])), expected[:2], atol=1e-3)

    encoded_texts, run_model = [], encoder._run_model
    monkeypatch.setattr(
        encoder,
        "_run_model",
        lambda texts, bar: encoded_texts.extend(texts) or run_model(texts, bar),
    )
    np.testing.assert_allclose(encoder.encode_texts(pa.array(texts)), expected, atol=1e-3)
    assert encoded_texts == ["other"]

    write_encoder(tmp_path, seed=1)
    other_vectors = SentenceEncoder(str(tmp_path)).encode_texts(pa.array(texts))
    assert not np.allclose(other_vectors, expected, atol=0.1)


def test_a_directory_without_a_model_is_refused_before_training(company_graph, tmp_path):
    with pytest.raises(InputError, match=r"onnx/model\.onnx and tokenizer\.json"):
        runs.train(company_graph, {"rerank_encoder": str(tmp_path)}, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_sentence_vectors_find_answers_and_follow_updates(first_stage, company_graph, tmp_path):
    write_encoder(tmp_path)
    graph, encoder = company_graph, SentenceEncoder(str(tmp_path))
    reranker, scorer = fit_reranker(first_stage, graph, feature_groups=(), encoder=encoder)
    triples = graph.test[graph.test[:, 1] == graph.relations.get_ids(["likes"])[0]]
    assert np.mean(1 / EntityRanker(scorer, graph, tce=False)(triples).filtered[TAIL]) > 0.9

    reranker.save(tmp_path / "reranker.npz")
    reranker = Reranker.load(tmp_path / "reranker.npz")
    updated_graph = extend_graph(
        graph,
        triples=[("person1", "visited", "city2")],
        descriptions=[("Ada", "Fond of city7."), ("person5", "Fond of city8.")],
    )
    updated_graph = apply_removals(updated_graph, ["person2"])
    vectors, head = reranker.update_graph(updated_graph, graph).evidence.sentences
    all_entities = np.arange(len(updated_graph.entities))
    np.testing.assert_array_equal(vectors, encoder.encode_entities(updated_graph, all_entities))
    assert len(head.slot_gains) == 2 * len(updated_graph.relations)

    write_encoder(tmp_path, seed=1)
    with pytest.raises(InputError, match="have changed since the training"):
        reranker.update_graph(updated_graph, graph)


@pytest.mark.slow
def test_a_hub_model_puts_paraphrases_together():
    texts = pa.array(["a dog barks", "the puppy is yapping", "income tax law"])
    vectors = SentenceEncoder("Xenova/all-MiniLM-L6-v2").encode_texts(texts)
    assert vectors[0] @ vectors[1] > 0.4 > 0.2 > vectors[0] @ vectors[2]
