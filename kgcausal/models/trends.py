"""How much each item has been chosen lately, and the lists that follow from counts alone."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from kgcausal.base.arrays import Floats
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.times import TIME
from kgcausal.models.ranking import same_for_all
from kgcausal.models.validation import K, Validation

_SHARES, _USUAL_SHARE = 0.5 ** np.arange(1, 13), 1 / 16  # half-lives, of all rows
_SHORTEST = 20


class Trend:
    """Time is counted in rows, so that neither its unit, a quiet night nor a stray date matters."""

    def __init__(self, graph: KnowledgeGraph) -> None:
        self._rows = graph.train

    @cached_property
    def _ages(self) -> Floats:
        times = self._rows.data[TIME].astype("float64")
        return times.rank(ascending=False, method="min", na_option="top").to_numpy() - 1

    def fading(self, half_life: float) -> Floats:
        """For each pair: 1 if it is the latest, and half once so many more have been logged."""
        return 0.5 ** (self._ages / half_life)

    def counts(self, half_life: float) -> Floats:
        """Of each item's recent rows. A user who has many counts as their root, and not as many."""
        weights, users = self.fading(half_life), self._rows.sources
        damped = weights / np.sqrt(1 + np.bincount(users, weights))[users]
        counts = np.bincount(self._rows.targets, damped, self._rows.shape[1])
        return counts * (weights.sum() / damped.sum())

    def half_life(self, validation: Validation | None) -> float:
        """The one whose list does best."""
        if validation is None:
            return max(_USUAL_SHARE * len(self._rows), _SHORTEST)
        seen = validation.holdout.seen[validation.users]
        choices = np.unique((_SHARES * len(self._rows)).clip(min=_SHORTEST).round())[::-1].tolist()
        return max(
            choices, key=lambda h: validation.of_lists(same_for_all(self.counts(h), seen, K))
        )
