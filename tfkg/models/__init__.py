"""Link predictors: small compositions of layers. Importing this lets Keras load saved ones."""

from tfkg.models.base import KnowledgeGraphModel
from tfkg.models.complex import ComplEx, TypedComplEx
from tfkg.models.concatenation import Concatenation
from tfkg.models.distmult import DistMult, TypedDistMult
from tfkg.models.dkrl import DKRL, BagOfWordsDKRL, DKRLWithTransE
from tfkg.models.jointly import Jointly
from tfkg.models.kec import KEC, TypedKEC
from tfkg.models.lfm import LFM
from tfkg.models.rescal import RESCAL, TypedRESCAL
from tfkg.models.rotate import RotatE, TypedRotatE
from tfkg.models.se import SE
from tfkg.models.sme import SMEBilinear, SMELinear
from tfkg.models.ssp import SSP
from tfkg.models.tkrl import TKRL
from tfkg.models.transe import TransE
from tfkg.models.transh import TransH
from tfkg.models.transr import TransR

__all__ = [
    "DKRL",
    "KEC",
    "LFM",
    "RESCAL",
    "SE",
    "SSP",
    "TKRL",
    "BagOfWordsDKRL",
    "ComplEx",
    "Concatenation",
    "DKRLWithTransE",
    "DistMult",
    "Jointly",
    "KnowledgeGraphModel",
    "RotatE",
    "SMEBilinear",
    "SMELinear",
    "TransE",
    "TransH",
    "TransR",
    "TypedComplEx",
    "TypedDistMult",
    "TypedKEC",
    "TypedRESCAL",
    "TypedRotatE",
]
