"""Edits to the item's own attributes, under one layer: no score moves but the item's."""

from __future__ import annotations

import numpy as np

from kgcausal.arrays import Bools, Floats, Ints
from kgcausal.graph.changes import NEW, NONE, OLD
from kgcausal.models import LightGCN
from kgcausal.models.lightgcn.convolution import SOFTENING, inverse_norm
from kgcausal.models.lightgcn.inputs import pooled
from kgcausal.models.ranking import rounded
from kgcausal.whatif.probe import CLOSE_CALL, Outcome, Probe
from kgcausal.whatif.standing import Standing, rank_among
from kgcausal.whatif.state import State
from kgcausal.whatif.subsets import subsets_above


class ItemProbe(Probe):
    """Vectors here are twice the final ones: one layer's mean halves the input."""

    cost = 1
    _at_once = 1024

    def __init__(self, model: LightGCN, standing: Standing, item: int) -> None:
        super().__init__(model, standing, item)
        self._state = state = model.cached(State)
        self._query = state.query(standing.user)
        self._sum, self._rest = state.item_parts(item)
        self._offset = standing.scores[item] - self._query @ state.item_keys[item]
        # No rival moves, so one of them is the bar for every candidate.
        k = standing.k
        self._rival = rival = int(
            standing.leaders[k if item in standing.listed.tolist() else k - 1]
        )
        self._threshold = standing.keys[rival] + self._nudge(rival)
        self._products: tuple[Ints, Ints, Floats, Floats] | None = None

    def _margins_given(self, dots: Floats, squares: Floats) -> Floats:
        lead = self._offset - self._threshold
        return lead + dots * inverse_norm(squares / 4, self._state.settings) / 2

    def _margins(self, batch: Ints) -> Floats:
        table = self._state.attributes
        sums = self._sum - table.sum(batch[..., OLD])
        if np.count_nonzero(batch[..., NEW] != NONE):
            sums += table.sum(batch[..., NEW])
        vectors = self._rest + pooled(sums[:, :-1], sums[:, -1:])
        return self._margins_given(vectors @ self._query, np.vecdot(vectors, vectors))

    def outcome(self, changes: Ints, margin: float) -> Outcome:
        key = rounded(self._threshold + margin)
        return Outcome(rank_among(self.standing.keys, self.item, float(key)), self._rival)

    def suspect_swaps(self, olds: Ints, news: Ints) -> Bools:
        """All pairs from one matrix product, where scoring them would form a vector for each."""
        table = self._state.attributes
        # All the attributes that the model does not read are alike.
        _, firsts, places = np.unique(table.rows[news], return_index=True, return_inverse=True)
        news = news[firsts]
        kept, added = self._sum - table.sum(olds[:, None]), table[news]
        shares = pooled(np.ones(()), kept[:, -1:] + table.counted[news])
        kept = kept[:, :-1]

        def along(vector: Floats) -> Floats:
            return shares * ((kept @ vector)[:, None] + added @ vector)

        squares = np.vecdot(kept, kept)[:, None] + 2 * kept @ added.T + np.vecdot(added, added)
        squares = self._rest @ self._rest + 2 * along(self._rest) + shares**2 * squares
        dots = self._rest @ self._query + along(self._query)
        return (self._margins_given(dots, squares) < CLOSE_CALL)[:, places]

    def suspects(self, removals: Ints, size: int, limit: int) -> Ints | None:
        """Rule subsets out by a bound that is a sum over their members.

        Removing the subset S leaves the vector h = b - a * (sum of z over S), with a and b fixed
        by the size of S. The item leaves only if query . h < bar * |h|, and for any r > 0,
        |h| <= (|h|^2 + r^2) / 2r. In |h|^2, each member's products with the other members are at
        most its largest products with any others.
        """
        if size == 1:
            return super().suspects(removals, size, limit)
        places, own, largest = self._products_of(removals)
        if size > len(places):
            return np.empty((0, size), dtype=np.int64)
        a: float = max(float(self._sum[-1]) - size, 1) ** -0.5
        b = self._rest + a * self._sum[:-1]
        dots = a * own[0]
        growth = a * (a * (largest[size - 1] - 2 * own[2]) - 2 * own[1])
        square = b @ b + 4 * SOFTENING
        # The bound is tightest where r is the length of the likeliest suspect.
        r = max(square + growth[dots.argsort()[-size:]].sum(), square / 16) ** 0.5
        weight = max(self._threshold + CLOSE_CALL - self._offset, 0) / (2 * r)
        need = b @ self._query - weight * (square + r * r) - CLOSE_CALL
        subsets = subsets_above(dots + weight * growth, need, size, limit)
        return None if subsets is None else places[subsets]

    def _products_of(self, removals: Ints) -> tuple[Ints, Floats, Floats]:
        """Of the removals that the model reads: their places; their vectors' products with the
        query, the rest and the total; and in row m, their squares plus m largest other products."""
        if self._products is None or self._products[0] is not removals:
            places = np.flatnonzero(self._state.attributes.counted[removals[:, OLD]])
            vectors = self._state.attributes[removals[places, OLD]]
            gram = vectors @ vectors.T
            squares = gram.diagonal().copy()
            np.fill_diagonal(gram, np.inf)
            gram = np.sort(gram, axis=0)[::-1]
            gram[:1] = squares
            own = np.array([self._query, self._rest, self._sum[:-1]]) @ vectors.T
            self._products = removals, places, own, gram.cumsum(axis=0)
        return self._products[1:]
