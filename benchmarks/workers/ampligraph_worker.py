"""The benchmark worker for AmpliGraph."""

from pathlib import Path

import tensorflow as tf
from ampligraph.latent_features import ScoringBasedEmbeddingModel
from inputs import read_ids, sample_triples
from protocol import BATCH, Metrics, Stopwatch, run_worker_job


def measure_training(data_dir: Path) -> Metrics:
    train = read_ids(data_dir).train
    # Whole batches only, since the callback is not told their size.
    train = sample_triples(train, len(train) // BATCH * BATCH)
    model = ScoringBasedEmbeddingModel(eta=1, k=100, scoring_type="TransE", seed=0)
    model.compile(optimizer=tf.keras.optimizers.legacy.SGD(0.001), loss="pairwise")
    losses = []

    def record_batch(_: int, logs: dict[str, float]) -> None:
        losses.append(float(logs["loss"]) / BATCH)
        stopwatch.record_items(BATCH)

    with Stopwatch() as stopwatch:
        callback = tf.keras.callbacks.LambdaCallback(on_batch_end=record_batch)
        model.fit(train, batch_size=BATCH, epochs=1000, callbacks=[callback], verbose=False)
    return stopwatch.get_metrics() | {"first_loss": losses[0], "last_loss": losses[-1]}


if __name__ == "__main__":
    run_worker_job({"train_transe_l1": measure_training}, package="ampligraph")
