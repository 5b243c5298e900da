"""A labelled graph in memory, and the readers that make one. Imports no TensorFlow."""

from tfkg.graph.build import build_graph
from tfkg.graph.concepts import concepts_from_types, link_concepts
from tfkg.graph.constraints import SlotConstraints, slot_constraints
from tfkg.graph.extension import extend_graph, read_additions
from tfkg.graph.graph import Classes, Concepts, Graph
from tfkg.graph.io.directory import read_graph, read_triples
from tfkg.graph.io.removals import apply_removals
from tfkg.graph.io.writing import write_graph
from tfkg.graph.restriction import restrict_to_concepts
from tfkg.graph.types import Types
from tfkg.graph.vocabulary import Vocabulary

__all__ = [
    "Classes",
    "Concepts",
    "Graph",
    "SlotConstraints",
    "Types",
    "Vocabulary",
    "apply_removals",
    "build_graph",
    "concepts_from_types",
    "extend_graph",
    "link_concepts",
    "read_additions",
    "read_graph",
    "read_triples",
    "restrict_to_concepts",
    "slot_constraints",
    "write_graph",
]
