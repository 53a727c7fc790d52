"""Random removals of as many history items, which a `taste` has to beat."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from kgcausal.explain.tastes import Tastes
from kgcausal.whatif.ragged import sent

LEVEL = 0.05
DRAWS = 39  # with the removal under test, 40: at most one of them may do as much


class RandomRemovals:
    """A user's draws are the same for every item of their list, so the model's answers are shared.

    For a model that reads order, places fall into spans (the latest 2, the 2 before, then 4, 8 and
    so on), and a draw takes as many from each span as the removal under test does.
    """

    def __init__(self, tastes: Tastes, seed: int, by_recency: bool, device: torch.device) -> None:
        width = tastes.items.shape[1]
        spans = np.log2(np.arange(width).clip(min=1)).astype(np.int64) * by_recency
        starts = np.flatnonzero(np.diff(spans, prepend=-1)).tolist()
        # [row, draw, place]: an item's turn to be removed, within its span
        turns = np.full((len(tastes.users), DRAWS, width), width, dtype=np.int32)
        for row, (user, length) in enumerate(zip(tastes.users, tastes.lengths, strict=True)):
            rng = np.random.default_rng([seed, user])
            for start, end in zip(starts, [*starts[1:], width], strict=True):
                if (size := min(end, length) - start) > 0:
                    ordered = np.broadcast_to(np.arange(size, dtype=np.int32), (DRAWS, size))
                    turns[row, :, start : start + size] = rng.permuted(ordered, axis=1)
        self._turns, self._spans = torch.from_numpy(turns).to(device), sent(spans, device)
        self._members = sent(np.equal.outer(spans, np.unique(spans)).astype(float), device)
        self._sizes = (tastes.items_sent >= 0).double() @ self._members

    def like(self, rows: Tensor, removed: Tensor, draws: slice) -> Tensor:
        """For removals [candidate, place] from these histories, [candidate, draw, place]."""
        quotas = (removed.double() @ self._members).int()[:, self._spans]
        return self._turns[:, draws][rows] < quotas[:, None]

    def least_p_values(self, rows: Tensor, removed: Tensor) -> Tensor:
        """The chance that a draw is the very removal. In a short history it is too high."""
        sizes, quotas = self._sizes[rows], removed.double() @ self._members
        ways = (sizes + 1).lgamma() - (quotas + 1).lgamma() - (sizes - quotas + 1).lgamma()
        return (-ways.sum(dim=1)).exp().round(decimals=12)
