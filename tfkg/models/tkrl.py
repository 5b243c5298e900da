"""TKRL (Xie et al. 2016)."""

import keras

from tfkg.models.transe import TransE
from tfkg.models.type_matrices import TypeMatrices


@keras.saving.register_keras_serializable(package="tfkg")
class TKRL(TypeMatrices, TransE):
    """`score = -|M_rh h + r - M_rt t|` (Eq. 2), with matrices built from hierarchical types.

    It takes the arguments of `TypeMatrices` and `TransE`. On a graph without types, it is TransE.
    """
