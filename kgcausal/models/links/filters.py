"""Links by one graph convolution, item to user to item, without training (as in GF-CF and RP3beta).

link(h, i) = count(h)^-a x (the sum over their common users of 1 / that user's rows) x count(i)^-b
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from kgcausal.base.arrays import Floats
from kgcausal.models.links.products import strongest

LINKS_PER_ITEM = 100
_PRUNED_AT = 0.25  # the b at which the strongest are picked, in the midst of those that are tried


class Filter:
    def __init__(self, left: csr_array, right: csr_array, counts: Floats, like: Tensor) -> None:
        """left @ right holds the sums, and `counts` are the items'."""
        self._counts = counts.clip(min=1e-6).astype(np.float32)
        self._links = strongest(left, right @ self._scales(_PRUNED_AT), LINKS_PER_ITEM, like)

    @classmethod
    def of_users(cls, rows: csr_array, user_weights: Floats, like: Tensor) -> Filter:
        shares = (user_weights / rows.sum(axis=1).clip(min=1)).astype(np.float32)
        return cls(rows.T.tocsr(), diags_array(shares) @ rows, rows.sum(axis=0), like)

    def _scales(self, power: float) -> diags_array:
        return diags_array(self._counts**-power)

    def __call__(self, source_power: float, target_power: float) -> csr_array:
        return self._scales(source_power) @ self._links @ self._scales(target_power - _PRUNED_AT)
