"""How much each interaction counts. All count 1, until an update fades a user's older ones."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.arrays import Floats, Ints
from kgcausal.models.sparse import sparse_weights, stored_matrix

_GRAIN = 2.0**-12  # on this grid sums are exact, so a history that is emptied has a degree of 0


class Strengths:
    """They are weights: under edits a pair keeps its strength, and any other pair has 1."""

    def __init__(self, weights: Mapping[str, Tensor], shape: tuple[int, int]) -> None:
        self._excess = stored_matrix(weights, "strength", shape)

    def weigh(self, interactions: csr_array) -> csr_array:
        return interactions + interactions * self._excess if self._excess.nnz else interactions

    def of(self, user: int, items: Ints) -> Floats:
        excess, row = self._excess, np.ones(self._excess.shape[1])
        span = slice(excess.indptr[user], excess.indptr[user + 1])
        row[excess.indices[span]] += excess.data[span]
        return row[items]


def strength_weights(weighted: csr_array) -> dict[str, Tensor]:
    excess = weighted.copy()
    excess.data = np.rint(excess.data / _GRAIN).clip(min=1) * _GRAIN - 1
    excess.eliminate_zeros()
    return sparse_weights("strength", excess)
