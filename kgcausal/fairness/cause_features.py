"""What the lists and histories say, without gradients, of what removing an attribute would do."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array, diags_array

from kgcausal.base.arrays import Floats, Ints, column_sizes, row_sizes
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.ranking import EMPTY

DEPTH = 3  # times k: the list, and the items that would take its places
# The features that share a unit: along paths from the history, in the lists alone, and holders.
UNITS = (slice(0, 4), slice(4, 6), slice(6, 7))


class ListFeatures:
    """They follow the paths user -> history item -> attribute -> listed item."""

    def __init__(
        self, graph: KnowledgeGraph, users: Ints, items: Ints, k: int, attributes: Ints
    ) -> None:
        """`items` [user, place] go DEPTH times as deep as the lists."""
        self._items, self._real = items, items != EMPTY
        self._listed = self._real & (np.arange(items.shape[1]) < k)
        self._held = graph.item_attributes.matrix[:, attributes].astype(np.float64)
        rows = graph.train.matrix[users]
        self._shares = diags_array(1 / row_sizes(rows).clip(min=1)) @ rows @ self._held
        self._log_holders = np.log1p(column_sizes(self._held))
        self._slots = self._by_attribute(1.0 * self._listed)

    def _by_attribute(self, values: Floats) -> csr_array:
        """[user, attribute]: the sum of these values over the user's items that have it."""
        starts, shape = (
            np.arange(len(values) + 1) * values.shape[1],
            (len(values), self._held.shape[0]),
        )
        return (
            csr_array((values.ravel(), self._items.clip(min=0).ravel(), starts), shape) @ self._held
        )

    def __call__(self, contributions: Floats, churn_price: float) -> Floats:
        """[attribute, feature], from what each item adds to the disparity if it is listed.

        The first is an estimate by itself: what the attribute's listed items add, beyond those that
        would replace them, as far as each user's history has the attribute.
        """
        listed, waiting = self._listed, self._real & ~self._listed

        def beyond(own: np.ndarray, others: np.ndarray) -> Floats:
            means = (contributions * others).sum(axis=1) / others.sum(axis=1).clip(min=1)
            return (contributions - means[:, None]) * own

        leads = beyond(listed, waiting)
        inside, outside = self._by_attribute(leads), self._by_attribute(beyond(waiting, listed))
        churn = churn_price * (self._shares * self._slots).sum(axis=0) / len(leads)
        paths = [(self._shares * inside).sum(axis=0), (self._shares * outside).sum(axis=0)]
        paths += [leads.sum(axis=1) @ self._shares, churn]
        return np.column_stack([*paths, inside.sum(axis=0), outside.sum(axis=0), self._log_holders])
