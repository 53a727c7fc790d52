"""What the lists and histories say, without gradients, of what removing an attribute would do."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array, diags_array

from kgcausal.base.arrays import Bools, Floats, Ints, row_sizes
from kgcausal.fairness.disparities import Disparity
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.ranking import EMPTY

DEPTH = 3  # times k: the list, and the items that would take its places
# The features that share a unit: along paths from the history, and in the lists alone.
UNITS = (slice(0, 1), slice(1, 2), slice(2, 3), slice(3, 5), slice(5, 7))
_RESPONSES = (2.0, 4.0, 8.0)  # how strongly a model follows a history is for the sampler to learn


class ListFeatures:
    """They follow the paths user -> history item -> attribute -> listed item."""

    def __init__(
        self, graph: KnowledgeGraph, users: Ints, items: Ints, k: int, attributes: Ints
    ) -> None:
        """`items` [user, place] go DEPTH times as deep as the lists."""
        self._users, self._items, self._lists = users, items, items[:, :k]
        self._listed = (items != EMPTY) & (np.arange(items.shape[1]) < k)
        self._waiting = (items != EMPTY) & ~self._listed
        self._held = graph.item_attributes.matrix[:, attributes].astype(np.float64)
        rows = graph.train.matrix[users]
        self._shares = diags_array(1 / row_sizes(rows).clip(min=1)) @ rows @ self._held
        # As far as a history has the attribute, its listed items give way to the waiting ones.
        listed, slots = self._by_item(1.0 * self._listed), max(int(self._listed.sum()), 1)
        waiting = self._by_item(
            self._waiting / self._waiting.sum(axis=1, keepdims=True).clip(min=1)
        )
        lost = self._shares * (listed @ self._held)
        self._moves = (
            csr_array(lost.T @ waiting - ((listed.T @ self._shares) * self._held).T) / slots
        )
        self._churn = lost.sum(axis=0) / slots

    def _by_item(self, values: Floats) -> csr_array:
        starts = np.arange(len(values) + 1) * values.shape[1]
        cells = values.ravel(), self._items.clip(min=0).ravel(), starts
        return csr_array(cells, (len(values), self._held.shape[0]))

    def __call__(self, disparity: Disparity) -> tuple[Floats, Floats]:
        """For each attribute, a first-order estimate of its removal's gain; and its features."""
        contributions = disparity.contributions(self._users, self._lists, self._items)

        def beyond(own: Bools, others: Bools) -> csr_array:
            """[user, attribute]: what its items among one part add, over those of the other."""
            means = (contributions * others).sum(axis=1) / others.sum(axis=1).clip(min=1)
            return self._by_item((contributions - means[:, None]) * own) @ self._held

        sides = beyond(self._listed, self._waiting), beyond(self._waiting, self._listed)
        paths = [(self._shares * side).sum(axis=0) for side in sides]
        foreseen = disparity.foreseen(self._lists, self._moves, _RESPONSES)
        if foreseen is None:
            foreseen = np.outer(paths[0], _RESPONSES)
        foreseen = foreseen - disparity.churn_price * np.outer(self._churn, _RESPONSES)
        return paths[0], np.column_stack([foreseen, *paths, *(side.sum(axis=0) for side in sides)])
