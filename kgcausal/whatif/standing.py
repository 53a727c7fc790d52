"""One user's scores before any edit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from kgcausal.arrays import Floats, Ints, slices
from kgcausal.models import Recommender
from kgcausal.models.ranking import CELLS_AT_ONCE, EMPTY, RESOLUTION, rounded, top_k
from kgcausal.whatif.plain import user_scores

_NEAR = 20  # this many items below the list are kept in order too


@dataclass(frozen=True, eq=False)
class Standing:
    user: int
    k: int
    scores: Floats  # minus infinity where the list leaves an item out
    leaders: Ints  # the list, then the items just below it

    @classmethod
    def of(cls, model: Recommender, users: Ints, k: int) -> Iterator[Standing]:
        for chunk in slices(len(users), CELLS_AT_ONCE // 4 // len(model.graph.items)):
            scores = user_scores(model, users[chunk])
            leaders = top_k(torch.from_numpy(scores), k + _NEAR).items
            for user, row, best in zip(users[chunk].tolist(), scores, leaders, strict=True):
                yield cls(user, k, row, best[best != EMPTY])

    @property
    def listed(self) -> Ints:
        return self.leaders[: self.k]

    @cached_property
    def keys(self) -> Floats:
        """The rounded scores, by which items are ordered."""
        return rounded(self.scores)

    @cached_property
    def spread(self) -> float:
        """A unit for score differences, so that they mean the same for any model."""
        return float(self.scores[np.isfinite(self.scores)].std()) + RESOLUTION

    def rank(self, item: int) -> int:
        return rank_among(self.keys, item, self.keys[item])


def rank_among(keys: Floats, item: int, key: float) -> int:
    """The item's rank if its rounded score were `key`. Ties go to the lower id."""
    return int(1 + np.count_nonzero(keys[:item] >= key) + np.count_nonzero(keys[item + 1 :] > key))
