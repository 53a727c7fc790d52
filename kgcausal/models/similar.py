"""Which items are alike."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array, hstack
from torch import Tensor

from kgcausal.base.arrays import Ints, column_sizes, slices
from kgcausal.models.network import unit
from kgcausal.models.ranking import CELLS_AT_ONCE, Lists, top_k

if TYPE_CHECKING:
    from kgcausal.models.recommender import Recommender

_OF_ATTRIBUTES = 0.4


class Similarity:
    """A weighted mean of two cosines: of the model's vectors, or else of the items' users; and of
    their attributes, weighted by rarity. The first alone mixes up what is merely had together."""

    def __init__(self, model: Recommender) -> None:
        graph, product, held = model.graph, model.dot_product, model.graph.item_attributes.matrix
        self._vectors = None if product is None else unit(product.keys).cpu()
        self._width, holders = len(graph.items), column_sizes(held)
        rarity = np.log(self._width / holders.clip(min=1)) * (holders > 1)
        self._share = _OF_ATTRIBUTES * bool(rarity.any())
        sides = [_unit_rows(held @ diags_array(rarity)) * self._share**0.5]
        if product is None:
            sides.append(_unit_rows(graph.train.reverse) * (1 - self._share) ** 0.5)
        self._rows = hstack(sides, format="csr")
        self._columns = self._rows.T.tocsr()

    def _cosines(self, items: Ints) -> Tensor:
        cosines = torch.from_numpy((self._rows[items] @ self._columns).toarray())
        if self._vectors is not None:
            cosines += (1 - self._share) * self._vectors[items] @ self._vectors.T
        return cosines

    def nearest(self, items: Ints, k: int, barred: np.ndarray | None = None) -> Lists:
        """Those with a cosine above zero, but for the item itself."""
        parts = [top_k(torch.zeros(0, self._width), k)]
        for chunk in slices(len(items), CELLS_AT_ONCE // self._width):
            cosines = self._cosines(items[chunk])
            cosines.scatter_(1, torch.tensor(items[chunk, None]), 0)
            left_out = (cosines <= 0) | torch.from_numpy(
                np.array(False) if barred is None else barred
            )
            parts.append(top_k(cosines.masked_fill_(left_out, -torch.inf), k))
        return Lists(*map(np.concatenate, zip(*parts, strict=True)))


def _unit_rows(matrix: csr_array) -> csr_array:
    matrix = matrix.astype(np.float64)
    return diags_array(1 / np.sqrt((matrix * matrix).sum(axis=1)).clip(min=1e-12)) @ matrix
