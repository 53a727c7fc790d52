"""A second way to train the paper's LightGCN, in few large steps from a spectral start.

Each step propagates over the whole graph anyway, so with many users this one learns far sooner than
hidden halves do. On small or dense data it overfits.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from kgcausal.arrays import Floats, column_sizes, row_sizes
from kgcausal.models.lightgcn.convolution import convolve
from kgcausal.models.lightgcn.settings import LightGCNSettings
from kgcausal.models.network import unit
from kgcausal.models.parallel import own_share
from kgcausal.models.sparse import SparseOperator, take

_TEMPERATURE = 0.1
_ROWS, _BLOCK = 65_536, 512  # in a step, and in a softmax
_POWER_ITERATIONS = 8
_NOISE = 0.01  # of the random start; it parts nodes that have the same neighbours


def spectral_start(rows: csr_array, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
    """Turn random vectors towards the graph's leading singular vectors, at the same lengths."""
    if min(rows.shape) <= items.shape[1]:
        return users, items
    left, right = (
        diags_array(n.clip(min=1) ** -0.5) for n in (row_sizes(rows), column_sizes(rows))
    )
    graph, basis = SparseOperator(left @ rows @ right, items), items
    for _ in range(_POWER_ITERATIONS):
        basis = torch.linalg.qr(graph.transposed @ (graph @ basis)).Q

    def turned(vectors: Tensor, towards: Tensor) -> Tensor:
        return unit(towards) * vectors.norm(dim=1, keepdim=True) + _NOISE * vectors

    return turned(users, graph @ basis), turned(items, basis)


class WholeGraphLoss:
    """A softmax of cosines, in which the other rows of a block are each row's negatives.

    Popular items are negatives more often, so cosines do not learn popularity. Serving is by dot
    product, where the vectors' lengths bring it back.
    """

    def __init__(
        self, rows: csr_array, user_weights: Floats, settings: LightGCNSettings, like: Tensor
    ) -> None:
        self._edges, (self._users, self._items) = SparseOperator(rows, like), rows.tocoo().coords
        self._user_weights = torch.from_numpy(user_weights).to(like)
        self._settings, self._rng = settings, np.random.default_rng(settings.seed)

    def __call__(self, weights: Mapping[str, Tensor]) -> Tensor:
        block = min(_BLOCK, count := len(self._users))
        blocks = self._rng.choice(count, (min(_ROWS, count) // block, block), replace=False)
        rows = blocks[own_share(len(blocks))].ravel()
        sides = convolve(self._edges, weights["user_ids"], weights["item_ids"], self._settings)
        queries, keys = (
            take(unit(side.final), ends[rows]).unflatten(0, (-1, block))
            for side, ends in zip(sides, (self._users, self._items), strict=True)
        )
        chances = (queries / _TEMPERATURE @ keys.mT).log_softmax(dim=2).diagonal(0, 1, 2)
        return -(take(self._user_weights, self._users[rows]) * chances.flatten()).mean()
