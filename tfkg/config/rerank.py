"""The options of the reranking stage."""

from dataclasses import dataclass

from tfkg.config.options import define_number, define_option
from tfkg.errors import InputError

RERANK_FEATURES = ("paths", "direct_links", "counts", "types", "text")
# With fewer validation triples, a reranker can be neither fitted nor checked.
MIN_VALIDATION_TRIPLES = 200


@dataclass(frozen=True, kw_only=True)
class RerankConfig:
    """The second ranking stage."""

    rerank: bool = define_option(
        False,
        "Rerank the model's best candidates by path rules, counts, types and text. It is on where "
        "--model is absent.",
    )
    rerank_features: str = define_option(
        ",".join(RERANK_FEATURES),
        "The feature groups that the reranker reads besides the embedding's. Without "
        "direct_links, paths of one triple are left out.",
    )
    rerank_queries: int = define_number(
        20_000,
        "The most queries to fit the reranker on. Fewer also mine rules from fewer entities.",
        minimum=MIN_VALIDATION_TRIPLES,
    )
    rerank_encoder: str = define_option(
        "",
        "A pretrained sentence encoder for names and descriptions: a directory or a Hugging Face "
        "repository with onnx/model.onnx and tokenizer.json, such as Xenova/all-MiniLM-L6-v2.",
    )

    @property
    def feature_groups(self) -> tuple[str, ...]:
        """The names in `rerank_features`."""
        return tuple(name.strip() for name in self.rerank_features.split(",") if name.strip())

    def validate_rerank_options(self) -> None:
        """Raises `InputError` for an unknown feature group, or for options that have no effect."""
        if not set(self.feature_groups) <= set(RERANK_FEATURES):
            raise InputError(
                f"rerank_features must list some of {', '.join(RERANK_FEATURES)}, separated by "
                f"commas. Received: rerank_features={self.rerank_features!r}"
            )
        for name in ("rerank_features", "rerank_queries", "rerank_encoder"):
            if not self.rerank and getattr(self, name) != getattr(RerankConfig, name):
                raise InputError(
                    f"{name} requires --rerank. Received: {name}={getattr(self, name)}"
                )
