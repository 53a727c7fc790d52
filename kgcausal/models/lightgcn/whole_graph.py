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
from kgcausal.models.halves import softmax_loss
from kgcausal.models.lightgcn.convolution import convolve
from kgcausal.models.lightgcn.settings import LightGCNSettings
from kgcausal.models.network import unit
from kgcausal.models.parallel import own_share
from kgcausal.models.sparse import SparseOperator, take

_TEMPERATURE = 0.1
_ITEMS, _USERS = 2048, 32_768  # in a step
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
    """All rows of a uniform sample of items. Sampled by popularity, the tail is hardly learnt."""

    def __init__(
        self, rows: csr_array, user_weights: Floats, settings: LightGCNSettings, like: Tensor
    ) -> None:
        self._edges, self._by_item = SparseOperator(rows, like), rows.tocsc()
        self._counts, self._user_weights = column_sizes(rows), user_weights
        self._settings, self._rng = settings, np.random.default_rng(settings.seed)

    def __call__(self, weights: Mapping[str, Tensor]) -> Tensor:
        settings, rng = self._settings, self._rng
        items = np.sort(rng.permutation(len(self._counts))[:_ITEMS])
        targets = self._by_item[:, items].tocsr()
        users = rng.permutation(np.flatnonzero(row_sizes(targets)))[:_USERS]
        users = np.sort(users[own_share(len(users))])
        sides = convolve(self._edges, weights["user_ids"], weights["item_ids"], settings)
        queries, keys = unit(take(sides[0].final, users)), unit(take(sides[1].final, items))
        # Serving is by dot product, where the vectors' lengths stand in for this bias.
        bias, targets = torch.from_numpy(np.log(self._counts[items] + 0.3)).to(keys), targets[users]
        every_row_alike = self._user_weights[users] * np.sqrt(row_sizes(targets))
        nothing = csr_array(targets.shape)
        return softmax_loss(queries / _TEMPERATURE, keys, bias, nothing, targets, every_row_alike)
