"""How much each interaction counts. All count 1, until an update fades a user's older ones.

Strengths are weights: under edits a pair keeps its strength, and any other pair has 1.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats
from kgcausal.models.network import Weights
from kgcausal.models.sparse import sparse_weights, stored_matrix

_GRAIN = 2.0**-12  # on this grid sums are exact, so a history that is emptied has a degree of 0


def excess_strengths(weights: Weights, shape: tuple[int, int]) -> csr_array:
    """Each pair's strength, less 1."""
    return stored_matrix(weights, "strength", shape)


def weighted(interactions: csr_array, weights: Weights) -> csr_array:
    if "strength_values" not in weights:
        return interactions
    return interactions + interactions * excess_strengths(weights, interactions.shape)


def on_grid(strengths: Floats) -> Floats:
    return np.rint(strengths / _GRAIN).clip(min=1) * _GRAIN


def strength_weights(strengths: csr_array) -> dict[str, Tensor]:
    excess = strengths.copy()
    excess.data = on_grid(excess.data) - 1
    excess.eliminate_zeros()
    return sparse_weights("strength", excess)
