"""Links by a ridge regression of each item on the others (EASE, Steck 2019), block by block."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints
from kgcausal.models.links.blocks import Block, links_of
from kgcausal.models.links.products import dense_product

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
        def weights(block: Block) -> Tensor:
            is_first = block is self._blocks[0]
            system = self._first_gram.clone() if is_first else self._gram(block.items)
            system.diagonal().add_(ridge)
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(system)).T
            return inverse[: block.own] / -inverse.diagonal()

        return links_of(self._blocks, weights, LINKS_PER_ITEM, self._by_item.shape[0])
