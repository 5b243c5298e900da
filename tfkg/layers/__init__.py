"""The maths of the models, as Keras layers that work in any Keras model."""

from tfkg.layers.concept_hyperplane import ConceptHyperplane
from tfkg.layers.constraints import UnitBall
from tfkg.layers.dot_score import DotScore
from tfkg.layers.hierarchy_encoder import HierarchyEncoder
from tfkg.layers.modulus_score import ModulusScore
from tfkg.layers.translation_score import TranslationScore

__all__ = [
    "ConceptHyperplane",
    "DotScore",
    "HierarchyEncoder",
    "ModulusScore",
    "TranslationScore",
    "UnitBall",
]
