"""What stands between any model's scores and its lists: the bonuses of fixes, and the filter.

Neither depends on an edge of the graph, so under edits they add the same to a user's scores.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Ints
from kgcausal.graph.list_filter import ListFilter

BONUSES = "bonuses"  # [item]
GROUP_BONUSES = "group_bonuses"  # [group of users, item]
GROUP_SCALES = "group_scales"  # [group of users]: of their queries, which the backbone applies
GROUP_OF_USER = "group_of_user"  # with a last entry for a new user


def without_bonuses(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    names = (BONUSES, GROUP_BONUSES, GROUP_SCALES, GROUP_OF_USER)
    return {name: values for name, values in weights.items() if name not in names}


class Rules:
    def __init__(
        self, weights: Mapping[str, Tensor], list_filter: ListFilter, device: torch.device
    ) -> None:
        self._filter, self._device = list_filter, device
        self._groups = weights[GROUP_OF_USER].numpy() if GROUP_OF_USER in weights else None
        parts = [weights[name].double() for name in (BONUSES, GROUP_BONUSES) if name in weights]
        self._bonuses = torch.atleast_2d(sum(parts[1:], parts[0])).to(device) if parts else None

    @property
    def largest_bonus(self) -> float:
        return 0.0 if self._bonuses is None else float(self._bonuses.abs().max())

    def _rows(self, users: Ints) -> Tensor:
        rows = users[:1] * 0 if self._groups is None else self._groups[users]
        return torch.tensor(rows, device=self._device)

    def bonuses(self, users: Ints) -> Tensor | float:
        """[user, item], or less that broadcasts to it."""
        return 0.0 if self._bonuses is None else self._bonuses[self._rows(users)]

    def pair_bonuses(self, users: Ints, items: Ints) -> Tensor | float:
        """For arrays that broadcast to each other."""
        if self._bonuses is None:
            return 0.0
        return self._bonuses[self._rows(users), torch.tensor(items, device=self._device)]

    def on_columns(self, scores: Tensor, users: Ints, items: Ints) -> Tensor:
        """For scores of just these items."""
        scores += self.pair_bonuses(users[:, None], items)
        if not self._filter:
            return scores
        barred = self._filter.bars(users.repeat(len(items)), np.tile(items, len(users)))
        return scores.masked_fill_(
            torch.from_numpy(barred).to(self._device).view_as(scores), -torch.inf
        )

    def __call__(self, scores: Tensor, users: Ints) -> Tensor:
        """In place. A barred item gets minus infinity."""
        if self._bonuses is not None:
            scores += self.bonuses(users)
        if self._filter:
            barred = torch.from_numpy(self._filter.barred(users)).to(scores.device)
            scores.masked_fill_(barred, -torch.inf)
        return scores
