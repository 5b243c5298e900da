"""RotatE (Sun et al. 2019)."""

from typing import Any

import keras

from tfkg.graph import Graph
from tfkg.layers import ModulusScore, TranslationScore, complex_numbers
from tfkg.layers.algebra import Tensor
from tfkg.models.complex import ComplEx
from tfkg.models.type_matrices import TypeMatrices


@keras.saving.register_keras_serializable(package="tfkg")
class RotatE(ComplEx):
    """`score = -|h r - t|` for complex vectors, where every element of `r` has modulus 1.

    Args:
        norm: `"l1"` is the paper's sum of moduli. `"l2"` and `"squared_l2"` are matrix products,
            and far faster.
        **kwargs: As for `ComplEx`.
    """

    def __init__(
        self, graph: Graph, *, norm: str = "l2", initial_scale: float = 0.1, **kwargs: Any
    ) -> None:
        super().__init__(graph, initial_scale=initial_scale, **kwargs)
        self.norm = norm
        self.comparison = ModulusScore() if norm == "l1" else TranslationScore(norm=norm)

    def get_relations(self, slots: Tensor) -> Tensor:
        return complex_numbers.normalize_moduli(super().get_relations(slots))

    @property
    def options(self) -> dict[str, Any]:
        return {**super().options, "norm": self.norm}


@keras.saving.register_keras_serializable(package="tfkg")
class TypedRotatE(TypeMatrices, RotatE):
    """RotatE between entities under TKRL's projection. It takes the arguments of both."""
