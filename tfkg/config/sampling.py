"""The negative sampling methods, as properties that other code can test."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class SamplingMethod:
    """How a value of `--sampling` draws negatives.

    Attributes:
        scope: What shares one set of negatives: a `"triple"`, a `"chunk"` or a whole `"step"`.
        uses_all_entities: Whether every entity is a negative (1vsAll), whatever `negatives` is.
        pretraining_method: The method of the TransE pre-training stage, where it differs.
    """

    scope: Literal["triple", "chunk", "step"]
    uses_all_entities: bool = False
    pretraining_method: str | None = None

    @property
    def supports_constraints(self) -> bool:
        """Whether negatives can depend on the triple, as `stc` and `filter_known` require."""
        return self.scope != "step"

    def count_negatives(self, requested_count: int, entity_count: int) -> int:
        """Returns how many negative entities each query is scored against."""
        return entity_count if self.uses_all_entities else requested_count


SAMPLING_METHODS = {
    "shared": SamplingMethod("chunk"),
    "pooled": SamplingMethod("step"),
    "all": SamplingMethod("step", uses_all_entities=True),
    "unif": SamplingMethod("triple"),
    # TKRL's authors pre-train with "unif" in either case.
    "bern": SamplingMethod("triple", pretraining_method="unif"),
}
