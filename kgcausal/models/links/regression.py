"""Links by a ridge regression of each item on the others (EASE, Steck 2019), block by block."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array, vstack
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints
from kgcausal.models.links.blocks import Block
from kgcausal.models.links.products import dense_product, largest_in_rows, placed
from kgcausal.runtime.deadline import check_time

LINKS_PER_ITEM = 200


class Regression:
    def __init__(
        self, rows: csr_array, user_weights: Floats, blocks: Sequence[Block], like: Tensor
    ) -> None:
        self._by_item = (rows.T @ diags_array(np.sqrt(user_weights, dtype=np.float32))).tocsr()
        self._blocks, self._like = blocks, like

    def _gram(self, items: Ints) -> Tensor:
        some = self._by_item[items]
        return dense_product(some, some.T.tocsr(), self._like)

    @cached_property
    def _first_gram(self) -> Tensor:
        """It is kept for the next ridge. Those of all blocks would fill the memory."""
        return self._gram(self._blocks[0].items)

    def __call__(self, ridge: float) -> csr_array:
        width = self._by_item.shape[0]
        parts = [csr_array((0, width), dtype=np.float32)]
        for number, (items, own) in enumerate(self._blocks):
            check_time()
            system = self._gram(items) if number else self._first_gram.clone()
            system.diagonal().add_(ridge)
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(system)).T
            weights = inverse[:own] / -inverse.diagonal()
            parts.append(largest_in_rows(weights, LINKS_PER_ITEM, items, width))
        sources = [np.zeros(0, np.int32), *(items[:own] for items, own in self._blocks)]
        return placed(vstack(parts, format="csr"), np.concatenate(sources))
