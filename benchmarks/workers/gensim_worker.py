"""The benchmark worker for gensim.

`Word2Vec` trains both directions of every pair in a window, so it cannot be given directed pairs.
`Doc2Vec(dm=0)` is gensim's skip-gram with negative sampling in one direction: a document's tag
predicts each of its words. So an input becomes a tag, and its contexts become words.
"""

import os
import random
import time
from pathlib import Path

import numpy as np
from gensim.models.doc2vec import Doc2Vec, TaggedDocument
from protocol import SKIPGRAM_EPOCHS, Metrics, run_worker_job

# Long documents save Python calls; short ones mix the inputs, as SGD needs.
MAX_DOCUMENT_LENGTH = 256


def build_documents(pairs: np.ndarray) -> list[TaggedDocument]:
    """Returns shuffled documents that hold each pair exactly once."""
    pairs = np.random.default_rng(0).permutation(pairs)
    pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
    words = np.arange(pairs.max() + 1).astype(str).astype(object)
    inputs, starts = np.unique(pairs[:, 0], return_index=True)
    documents = [
        TaggedDocument(contexts[start : start + MAX_DOCUMENT_LENGTH].tolist(), [tag])
        for tag, contexts in zip(
            inputs.tolist(), np.split(words[pairs[:, 1]], starts[1:]), strict=True
        )
        for start in range(0, len(contexts), MAX_DOCUMENT_LENGTH)
    ]
    random.Random(0).shuffle(documents)
    return documents


def measure_skipgram(data_dir: Path) -> Metrics:
    pairs = np.load(data_dir / "pairs.npy")
    documents = build_documents(pairs)
    model = Doc2Vec(
        dm=0, vector_size=100, negative=5, sample=0, min_count=1, workers=os.cpu_count(), seed=0
    )
    model.build_vocab(documents)
    start = time.perf_counter()
    model.train(documents, total_examples=len(documents), epochs=SKIPGRAM_EPOCHS)
    seconds = time.perf_counter() - start
    # An integer tag is its own row, but the last ids may be contexts only.
    missing_row_count = pairs.max() + 1 - len(model.dv.vectors)
    np.save(
        data_dir / "gensim_vectors.npy", np.pad(model.dv.vectors, [(0, missing_row_count), (0, 0)])
    )
    pair_count = model.corpus_total_words * SKIPGRAM_EPOCHS
    return {"rate": pair_count / seconds, "seconds": seconds, "pairs": model.corpus_total_words}


if __name__ == "__main__":
    run_worker_job({"skipgram": measure_skipgram}, package="gensim")
