"""Edits to the user's own history, where items do not hear users: only the user's vector moves."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from kgcausal.arrays import Floats, Ints, entries_of, slices
from kgcausal.graph.changes import NEW, NONE, OLD
from kgcausal.models import LightGCN
from kgcausal.models.lightgcn.convolution import final_vectors, normalised
from kgcausal.models.ranking import CELLS_AT_ONCE, rounded
from kgcausal.whatif.probe import CLOSE_CALL, Probe
from kgcausal.whatif.standing import Standing
from kgcausal.whatif.state import State


class HistoryProbe(Probe):
    cost = 20
    _at_once = 1024

    def __init__(self, model: LightGCN, standing: Standing, item: int) -> None:
        super().__init__(model, standing, item)
        self._state = state = model.cached(State)
        history = state.graph.train.of(standing.user)
        self._total, self._count = state.messages[history].sum(axis=0), len(history)
        self._query = state.query(standing.user)

    def _moves(self, batch: Ints) -> tuple[Floats, csr_array]:
        """How each candidate moves the user's query, and its signs for the items it names."""
        state = self._state
        items = np.maximum(batch[..., OLD], batch[..., NEW])
        signs = (batch[..., NEW] != NONE).astype(np.float64) - (batch[..., OLD] != NONE)
        counts = self._count + signs.sum(axis=1, keepdims=True)
        totals = self._total + np.einsum("cm,cmd->cd", signs, state.messages[items])
        heard = totals * (counts > 0) / counts.clip(min=1)
        vectors = final_vectors(np.zeros(()), heard, counts, state.settings)
        starts = np.arange(len(batch) + 1) * batch.shape[1]
        shape = (len(batch), len(state.items))
        named = csr_array((signs.ravel(), items.ravel().clip(min=0), starts), shape=shape)
        return state.scale * normalised(vectors, state.settings) - self._query, named

    def _scores_of(self, items: Ints, batch: Ints, moves: Floats, named: csr_array) -> Floats:
        state = self._state
        scores = moves @ state.item_keys[items].T
        scores += self.standing.scores[items]
        if state.links.nnz:
            distinct, places = np.unique(named.indices, return_inverse=True)
            compact = csr_array((named.data, places, named.indptr), (len(batch), len(distinct)))
            scores += compact @ state.links[distinct][:, items].toarray()
        for added in batch[..., NEW].T:
            if added.max() != NONE:
                scores[added[:, None] == items] = -np.inf
        return scores

    def _scores(self, batch: Ints) -> Floats:
        return self._scores_of(np.arange(len(self._state.items)), batch, *self._moves(batch))

    def _margins(self, batch: Ints) -> Floats:
        moves, named = self._moves(batch)
        leaders = self.standing.leaders[self.standing.leaders != self.item]
        scores = self._scores_of(np.append(leaders, self.item), batch, moves, named)
        own, bars = rounded(scores[:, -1]), self._bar(scores[:, :-1], leaders)
        # A rival matters only if it could pass the bar that the leaders alone already set.
        reach = self.standing.scores + self._most_gained(moves, named, batch.shape[1])
        reach[self.item] = -np.inf
        rivals = np.flatnonzero(reach > bars.min() - CLOSE_CALL)
        for chunk in slices(len(batch), CELLS_AT_ONCE // max(len(rivals), 1)):
            scores = self._scores_of(rivals, batch[chunk], moves[chunk], named[chunk])
            bars[chunk] = self._bar(scores, rivals)
        return own - bars

    def _most_gained(self, moves: Floats, named: csr_array, width: int) -> Floats:
        """For each item, a bound on what any of the candidates adds to its score."""
        links, gains = self._state.links, np.zeros(len(self._state.items))
        for sign in (-1, 1):
            entries = entries_of(links, np.unique(named.indices[named.data == sign]))[1]
            np.maximum.at(gains, links.indices[entries], sign * links.data[entries])
        return width * gains + np.sqrt(np.einsum("cd,cd->c", moves, moves).max())
