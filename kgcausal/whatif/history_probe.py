"""Edits to the user's own history, where items do not hear users: only the user's vector moves."""

from __future__ import annotations

import numpy as np

from kgcausal.arrays import Floats, Ints, entries_of, slices
from kgcausal.graph.changes import NEW, NONE, OLD
from kgcausal.models import LightGCN
from kgcausal.models.lightgcn.convolution import final_vectors
from kgcausal.models.ranking import CELLS_AT_ONCE, rounded
from kgcausal.whatif.probe import CLOSE_CALL, Probe
from kgcausal.whatif.standing import Standing
from kgcausal.whatif.state import State


class HistoryProbe(Probe):
    cost = 20
    _at_once = 2048

    def __init__(self, model: LightGCN, standing: Standing, item: int) -> None:
        super().__init__(model, standing, item)
        self._state = state = model.cached(State)
        history = state.graph.train.of(standing.user)
        self._strengths = state.forward.strengths.of(standing.user, np.arange(len(state.items)))
        own = self._strengths[history]
        self._total, self._count = own @ state.messages[history], own.sum()

    def _moves(self, named: Ints, signs: Floats) -> Floats:
        """How each candidate moves the user's query."""
        state = self._state
        counts = self._count + signs.sum(axis=1, keepdims=True)
        totals = self._total + np.einsum("cm,cmd->cd", signs, state.messages[named])
        heard = totals * (counts > 0) / counts.clip(min=1)
        vectors = final_vectors(np.zeros(()), heard, counts, state.settings)
        return state.queries(vectors) - state.query(self.standing.user)

    def _scores_of(self, items: Ints, named: Ints, signs: Floats, moves: Floats) -> Floats:
        scores = moves @ self._state.item_keys[items].T
        scores += self.standing.scores[items]
        sources, places = np.unique(named.clip(min=0), return_inverse=True)
        links = self._links_between(sources, items)
        for step in range(named.shape[1]):
            scores += signs[:, step, None] * links[places[:, step]]
            if (added := signs[:, step, None] > 0).any():
                scores[added & (named[:, step, None] == items)] = -np.inf
        return scores

    def _links_between(self, sources: Ints, targets: Ints) -> Floats:
        """A dense block of the links, read from whichever side has fewer items."""
        state, flip = self._state, len(targets) < len(sources)
        links, rows, columns = (
            (state.links_in, targets, sources) if flip else (state.links, sources, targets)
        )
        places = np.full(len(state.items), len(columns))
        places[columns] = np.arange(len(columns))
        block = np.zeros((len(rows), len(columns) + 1))
        owners, entries = entries_of(links, rows)
        block[owners, places[links.indices[entries]]] = links.data[entries]
        return block[:, :-1].T if flip else block[:, :-1]

    def _scores(self, batch: Ints) -> Floats:
        named, signs = self._named(batch)
        items = np.arange(len(self._state.items))
        return self._scores_of(items, named, signs, self._moves(named, signs))

    def _margins(self, batch: Ints) -> Floats:
        named, signs = self._named(batch)
        moves = self._moves(named, signs)
        leaders = self.standing.leaders[self.standing.leaders != self.item]
        scores = self._scores_of(np.append(leaders, self.item), named, signs, moves)
        own, bars = rounded(scores[:, -1]), self._bar(scores[:, :-1], leaders)
        # Any other rival matters only if it could pass the bar that the leaders already set.
        most, least = self._state.link_extremes
        added, removed = ((sign * signs).clip(min=0).sum(axis=1).max(initial=0) for sign in (1, -1))
        reach = self.standing.scores + added * most - removed * least
        reach[self.item] = -np.inf
        floors = bars - np.sqrt(np.vecdot(moves, moves)) - CLOSE_CALL
        others = np.delete(reach, leaders).max(initial=-np.inf)
        unsure = np.flatnonzero(floors < others)
        rivals = np.flatnonzero(reach > floors.min(initial=np.inf))
        for chunk in slices(len(unsure), CELLS_AT_ONCE // max(len(rivals), 1)):
            rows = unsure[chunk]
            scores = self._scores_of(rivals, named[rows], signs[rows], moves[rows])
            bars[rows] = self._bar(scores, rivals)
        return own - bars

    def _named(self, batch: Ints) -> tuple[Ints, Floats]:
        """The item that each change names, and the strength that it adds or takes, if any."""
        signs = (batch[..., NEW] != NONE).astype(np.float64) - (batch[..., OLD] != NONE)
        named = np.maximum(batch[..., OLD], batch[..., NEW])
        return named, signs * self._strengths[named]
