"""A fitted reranker as plain arrays, and its stored form. Nothing in the file is pickled."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from tfkg.errors import InputError
from tfkg.files import check_version, translate_read_errors, write_atomically
from tfkg.graph import Graph
from tfkg.graph.changes import GraphChanges, compute_changes, remap_entities
from tfkg.reranking.evidence import Evidence, patch_evidence, rebuild_evidence
from tfkg.reranking.features.sentences import SentenceTables
from tfkg.reranking.network import RerankingNetwork
from tfkg.reranking.sentences.encoder import SentenceEncoder

FORMAT_VERSION = 3

# Below this many triples, rebuilding the tables takes a few seconds.
_MIN_PATCHED_TRIPLE_COUNT = 200_000
# Patches leave graph-wide statistics as they are, so they cover at most this part of a graph.
_MAX_PATCHED_FRACTION = 0.01


@dataclass(frozen=True)
class Reranker:
    """What `fit_reranker` learns. `RerankedScorer` combines it with the first stage.

    Attributes:
        evidence: The rules and the feature tables, as NumPy arrays.
        weights: Those of the `RerankingNetwork`, by name.
        feature_groups: The groups that it was fitted with.
        logit_scale: Turns the first stage's scores into logits.
        held_out_triples: The `[n, 3]` validation triples that it was not fitted on.
        patched_count: The triples and entities that were patched in since the tables were built.
        reranked_relation_count: How many of a pair's best relations get their triple's new score.
        encoder_source, encoder_digest: Identify the `SentenceEncoder`, or are empty without one.
    """

    evidence: Evidence
    weights: dict[str, np.ndarray]
    feature_groups: tuple[str, ...]
    logit_scale: float
    held_out_triples: np.ndarray
    patched_count: int = 0
    reranked_relation_count: int = 0
    encoder_source: str = ""
    encoder_digest: str = ""

    def build_network(self) -> RerankingNetwork:
        """Returns the fitted network. A relation added since has zero weights of its own."""
        feature_count, units = self.weights["input_kernel"].shape
        network = RerankingNetwork(
            feature_count=feature_count, slot_count=self.evidence.codec.slot_count, units=units
        )
        for weight in network.weights:
            value = np.zeros(weight.shape, np.float32)
            value[: len(self.weights[weight.name])] = self.weights[weight.name]
            weight.assign(value)
        return network

    def update_graph(self, graph: Graph, previous_graph: Graph | None = None) -> Reranker:
        """Returns this reranker with the tables of `graph`. The rules and the network stay.

        Small additions to a large graph are patched in. Otherwise the tables are rebuilt, which
        leaves nothing of a retracted triple or a deleted entity in them.

        Args:
            graph: Has the relations of the reranker's graph, and may have more.
            previous_graph: The reranker's graph. It is required if entities have been deleted.
        """
        held_out_triples = self.held_out_triples
        changes = None if previous_graph is None else compute_changes(previous_graph, graph)
        sentences = self._update_sentences(graph, changes)
        if previous_graph is not None and changes is not None:
            count = self.patched_count + len(changes.added_triples)
            count += len(changes.redescribed_entities)
            if (
                len(graph.train) >= max(_MIN_PATCHED_TRIPLE_COUNT, count / _MAX_PATCHED_FRACTION)
                and not changes.has_removals
                and len(graph.relations) == len(previous_graph.relations)
                and len(graph.types) == len(previous_graph.types)
                and all(table.encoder for table in self.evidence.feature_tables.values())
            ):
                evidence = patch_evidence(self.evidence, graph, changes)
                evidence = evidence._replace(sentences=sentences)
                return replace(self, evidence=evidence, patched_count=count)
            held_out_triples = remap_entities(held_out_triples, changes.entity_ids)
        return replace(
            self,
            evidence=rebuild_evidence(self.evidence, graph)._replace(sentences=sentences),
            held_out_triples=held_out_triples[(held_out_triples >= 0).all(axis=1)],
            patched_count=0,
        )

    def _update_sentences(
        self, graph: Graph, changes: GraphChanges | None
    ) -> SentenceTables | None:
        """Returns the sentence tables of `graph`. The encoder is loaded only for new text."""
        if self.evidence.sentences is None:
            return None
        old_vectors, head = self.evidence.sentences
        vectors = np.zeros((len(graph.entities), old_vectors.shape[1]), np.float32)
        if changes is None:
            vectors[: len(old_vectors)] = old_vectors[: len(vectors)]
            entities = np.arange(len(old_vectors), len(vectors))
        else:
            is_kept = changes.entity_ids >= 0
            vectors[changes.entity_ids[is_kept]] = old_vectors[is_kept]
            entities = changes.redescribed_entities
        if len(entities):
            encoder = SentenceEncoder(self.encoder_source)
            if encoder.digest != self.encoder_digest:
                raise InputError(
                    f"The files of rerank_encoder={self.encoder_source} have changed since the "
                    "training, so new text cannot be encoded. Restore them, or train again."
                )
            vectors[entities] = encoder.encode_entities(graph, entities)
        return SentenceTables(vectors, head.add_slots(2 * len(graph.relations)))

    def save(self, path: Path) -> None:
        """Writes one `.npz` file, atomically."""
        settings = {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if field.name not in ("evidence", "weights", "held_out_triples")
        }
        arrays = dict(_flatten_tables(self.evidence, "evidence"))
        arrays |= {f"weights.{name}": weight for name, weight in self.weights.items()}
        with write_atomically(path) as temporary_path:
            np.savez(
                temporary_path,
                allow_pickle=False,
                format_version=FORMAT_VERSION,
                settings=json.dumps(settings),
                held_out_triples=self.held_out_triples,
                **arrays,
            )

    @classmethod
    def load(cls, path: Path) -> Reranker:
        """Reads what `save` wrote."""
        with translate_read_errors(path), path.open("rb") as file:
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
            check_version(path, int(arrays["format_version"]), FORMAT_VERSION)
            settings = json.loads(arrays["settings"].item())
            weight_keys = [key for key in arrays if key.startswith("weights.")]
            return cls(
                _restore_tables(Evidence, "evidence", arrays),
                {key.removeprefix("weights."): arrays[key] for key in weight_keys},
                tuple(settings.pop("feature_groups")),
                held_out_triples=arrays["held_out_triples"],
                **settings,
            )


def _flatten_tables(tables: Any, key: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the arrays of nested named tuples, by the path of their field names."""
    if hasattr(tables, "_fields"):
        for name, part in tables._asdict().items():
            yield from _flatten_tables(part, f"{key}.{name}")
    elif tables is not None:
        yield key, np.asarray(tables)


def _restore_tables(kind: Any, key: str, arrays: Mapping[str, np.ndarray]) -> Any:
    if get_origin(kind) is Union:
        is_stored = any(name.startswith(f"{key}.") for name in arrays)
        return _restore_tables(get_args(kind)[0], key, arrays) if is_stored else None
    if hasattr(kind, "_fields"):
        hints = get_type_hints(kind).items()
        return kind(*(_restore_tables(hint, f"{key}.{name}", arrays) for name, hint in hints))
    return tuple(arrays[key].tolist()) if get_origin(kind) is tuple else arrays[key]
