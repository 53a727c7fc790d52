"""The chance that a user rates an item at all, given their place among friends."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from kgcausal.base.arrays import Floats, Ints, column_sizes, row_sizes, slices
from kgcausal.debias.propensities import seen_or_not

_PRIOR_RATERS = 2.0  # shrinks the audience of an item that few have rated
_PAIRS_AT_ONCE = 1 << 14


class Exposure:
    """A logistic regression. The paper's has the user's terms alone, and so cannot correct which
    items were seen; `item_terms` adds popularity, the item's audience, and friends who rated it."""

    def __init__(
        self, rated: csr_array, friends: csr_array, confounder: Floats, item_terms: bool, seed: int
    ) -> None:
        self._rated, self._raters, self._friends = rated, rated.T.tocsr(), friends
        self._confounder, self._item_terms = confounder, item_terms
        self._totals, self._counts = self._raters @ confounder, column_sizes(rated)
        self.propensities = seen_or_not(rated, self._terms, seed)

    @property
    def audiences(self) -> Floats:
        """For each item, its raters' mean confounder."""
        return self._totals / (self._counts + _PRIOR_RATERS)[:, None]

    def affinity(self, users: Ints, items: Ints) -> Floats:
        """How near the user is to the item's other raters. A pair must not be its own evidence."""
        own, confounder = self._rated[users, items], self._confounder[users]
        others = self._totals[items] - own[:, None] * confounder
        return np.vecdot(confounder, others) / (self._counts[items] - own + _PRIOR_RATERS)

    def _terms(self, users: Ints, items: Ints) -> Floats:
        own = self._rated[users, items]
        terms = [self._confounder[users], np.log1p(row_sizes(self._rated)[users] - own)]
        if self._item_terms:
            friends = np.concatenate(
                [
                    (self._friends[users[chunk]] * self._raters[items[chunk]]).sum(axis=1)
                    for chunk in slices(len(users), _PAIRS_AT_ONCE)
                ]
            )
            terms += [
                np.log1p(self._counts[items] - own),
                self.affinity(users, items),
                np.log1p(friends),
            ]
        return np.column_stack(terms)
