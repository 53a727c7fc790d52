"""A disparity as the search for causes sees it: a number to cut, and who might be behind it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy import stats
from scipy.sparse import csr_array, diags_array

from kgcausal.base.arrays import Bools, Floats, Ints, row_sizes
from kgcausal.fairness.item_groups import ItemGroups
from kgcausal.fairness.user_groups import UserGroups
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.metrics.exposure import disparity
from kgcausal.metrics.gaps import adjusted_for
from kgcausal.models.holdout import Holdout
from kgcausal.models.validation import clearly_above

_CLEARLY = 2.0  # standard errors, by which a group must gain
_FEWEST_USERS, _MOST_COMPARED = 1000, 10_000


class Disparity(ABC):
    seen: csr_array  # what the lists leave out
    users: Ints  # whose lists it is measured on
    churn_price: ClassVar[float] = 0.0
    _search_cells: ClassVar[int] = 1 << 22

    def search_users(self, items: int) -> int:
        """How many users the search needs to tell candidates apart."""
        return max(self._search_cells // items, _FEWEST_USERS)

    def raises_the_worst(self, before: Ints, after: Ints) -> bool | None:
        """From all users' lists: whether the worst served group of users clearly gains."""
        return None

    def foreseen(self, lists: Ints, moves: csr_array, factors: Sequence[float]) -> Floats | None:
        """[move, factor]: the gain if items' shares of the slots changed by so many times a row of
        `moves`. None if it matters whose slots they are."""
        return None

    @abstractmethod
    def measure(self, users: Ints, lists: Ints) -> float: ...

    @abstractmethod
    def contributions(self, users: Ints, lists: Ints, items: Ints) -> Floats:
        """What each of a user's `items` would add to the disparity if it were in their list."""

    @abstractmethod
    def association(self, graph: KnowledgeGraph, edge_type: EdgeType, lists: Ints) -> Floats:
        """For each attribute, the p-value of its being spread evenly over the two sides of the gap.

        NaN for those that define the groups.
        """


class ExposureDisparity(Disparity):
    # Removing any common attribute scrambles the lists, which by itself spreads the slots a little.
    churn_price = 0.03

    def __init__(self, groups: ItemGroups, graph: KnowledgeGraph) -> None:
        self.groups, self.seen, self.users = groups, graph.excluded.matrix, graph.users.select(None)

    def measure(self, users: Ints, lists: Ints) -> float:
        return disparity(self.groups.slot_shares(lists), self.groups.target)

    def foreseen(self, lists: Ints, moves: csr_array, factors: Sequence[float]) -> Floats:
        cells = (moves @ self.groups.membership).tocoo()
        excess = (self.groups.slot_shares(lists) - self.groups.target)[cells.col]
        gains = (np.abs(excess) - np.abs(excess + factor * cells.data) for factor in factors)
        return np.column_stack([np.bincount(cells.row, one / 2, cells.shape[0]) for one in gains])

    def _favour(self, lists: Ints) -> Floats:
        """For each item, +1 if its groups get more than their target and -1 if less."""
        return self.groups.membership @ np.sign(self.groups.slot_shares(lists) - self.groups.target)

    def contributions(self, users: Ints, lists: Ints, items: Ints) -> Floats:
        return self._favour(lists)[items] / (2 * len(users))

    def association(self, graph: KnowledgeGraph, edge_type: EdgeType, lists: Ints) -> Floats:
        if edge_type is EdgeType.USER_ATTRIBUTES:
            return np.zeros(len(graph.user_vocabulary))  # items' groups do not divide the users
        p_values = _uneven(graph.item_attributes.matrix, self._favour(lists) > 0)
        if self.groups.name in graph.attributes.relations:
            p_values[graph.attributes.of_relation(self.groups.name)] = np.nan
        return p_values


class QualityGap(Disparity):
    """The best group's NDCG minus the worst's, among some of the groups and users."""

    _search_cells = 1 << 25  # a gap is a small difference of noisy means

    def __init__(self, groups: UserGroups, holdout: Holdout, users: Ints, k: int) -> None:
        self.groups, self.seen, self.users = groups, holdout.seen, users
        self._holdout, self._k = holdout, k

    def _extremes(self, users: Ints, lists: Ints) -> tuple[float, Bools, Bools]:
        present, codes = np.unique(self.groups.of_user[users], return_inverse=True)
        ndcg = self._holdout.quality(users, lists, self._k)["ndcg"]
        means = np.bincount(codes, ndcg, len(present)) / np.bincount(codes)
        return float(np.ptp(means)), codes == means.argmax(), codes == means.argmin()

    def measure(self, users: Ints, lists: Ints) -> float:
        return self._extremes(users, lists)[0]

    def of_the_worst(self, before: Ints, lists: Ints) -> Floats:
        """From all users' lists: the NDCG of each member of the group that was served worst."""
        users = self.users[self._extremes(self.users, before[self.users])[2]]
        return self._holdout.quality(users, lists[users], self._k)["ndcg"]

    def raises_the_worst(self, before: Ints, after: Ints) -> bool | None:
        return clearly_above(
            self.of_the_worst(before, after), self.of_the_worst(before, before), _CLEARLY
        )

    def contributions(self, users: Ints, lists: Ints, items: Ints) -> Floats:
        _, best, worst = self._extremes(users, lists)
        return self._holdout.hits(users, items) * (best / best.sum() - worst / worst.sum())[:, None]

    def association(self, graph: KnowledgeGraph, edge_type: EdgeType, lists: Ints) -> Floats:
        _, best, worst = self._extremes(self.users, lists)
        if edge_type is EdgeType.USER_ATTRIBUTES:
            either = best | worst
            p_values = _uneven(graph.user_attributes.matrix[self.users[either]], best[either])
            for column in self.groups.columns:
                p_values[graph.user_vocabulary.of_relation(column)] = np.nan
            return p_values
        sides = np.flatnonzero(best | worst)
        sides = np.random.default_rng(0).permutation(sides)[:_MOST_COMPARED]
        rows = graph.train.matrix[self.users[sides]]
        lengths = row_sizes(rows).clip(min=1)
        shares = diags_array(1 / lengths) @ rows @ graph.item_attributes.matrix
        # Short histories hold more of what is popular, so only what length leaves is compared.
        contrast = adjusted_for(1.0 * best[sides], np.zeros(len(sides), np.int64), np.log(lengths))
        contrast -= contrast.mean()
        mean, weights = shares.mean(axis=0), contrast**2
        variances = (
            weights @ (shares * shares) - 2 * mean * (weights @ shares) + mean**2 * weights.sum()
        )
        return 2 * stats.norm.sf(np.abs(contrast @ shares) / np.sqrt(variances.clip(min=1e-12)))


def _uneven(held: csr_array, side: Bools) -> Floats:
    """A two-sided binomial test of each column's holders being on the side as often as all rows."""
    sizes, hits = np.ones(len(side)) @ held, side.astype(np.float64) @ held
    tails = stats.binom.cdf(hits, sizes, side.mean()), stats.binom.sf(hits - 1, sizes, side.mean())
    return (2 * np.minimum(*tails)).clip(max=1)
