"""SSP (Xiao et al. 2017)."""

from typing import Any

import keras
from keras import ops

from tfkg.graph import Graph
from tfkg.layers.algebra import Tensor, dot
from tfkg.models.kec import KEC


@keras.saving.register_keras_serializable(package="tfkg")
class SSP(KEC):
    """KEC's score with the normal `s_h + s_t`, where `s` is the topic vector of a description.

    SSP(Std.) keeps `entity_semantics` as assigned. SSP(Joint.) has `words` above 0: it trains them
    along with `word_topics`, on `tfkg.training.topics.JointBatches`.

    Args:
        words: The size of the descriptions' vocabulary, for SSP(Joint.).
        **kwargs: As for `KEC`.
    """

    composition = "sum"
    semantics_constraint = keras.constraints.NonNeg()

    def __init__(self, graph: Graph, *, words: int = 0, **kwargs: Any) -> None:
        super().__init__(graph, **(kwargs | {"train_semantics": True} if words else kwargs))
        self.words = words
        if words:
            self.word_topics = self.add_weight(
                name="word_topics",
                shape=(words, self.dim),
                initializer="zeros",
                constraint=self.semantics_constraint,
            )

    def predict_word_counts(self, entities: Tensor, words: Tensor) -> Tensor:
        """Returns `s.w`: the predicted count of each word in its entity's description."""
        topics = ops.take(self.entity_semantics, entities, axis=0)
        return dot(topics, ops.take(self.word_topics, words, axis=0))

    @property
    def options(self) -> dict[str, Any]:
        return {**super().options, "words": self.words}
