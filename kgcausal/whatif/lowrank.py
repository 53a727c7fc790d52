"""Any edit to a LightGCN of any depth, as an exact low-rank update of its cached layers.

In the notation of models/lightgcn/convolution.py, an edit changes X and P only in the rows of
the nodes T that it touches. So with E the unit columns of T,

    Y'[k] = Y[k] + sum over m <= k of P^(k - m) E R[m],

where the small matrix R[m] is what layer m gets at T beyond what the old P would carry there.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import block_array, csr_array, diags_array

from kgcausal.arrays import Floats, Ints, slices
from kgcausal.deadline import check_time
from kgcausal.models import LightGCN
from kgcausal.models.lightgcn.convolution import (
    final_vectors,
    first_layer,
    inverse_norm,
    normalised,
)
from kgcausal.models.ranking import CELLS_AT_ONCE
from kgcausal.whatif.footprint import Footprint
from kgcausal.whatif.plain import plain_scores
from kgcausal.whatif.state import State

MAX_TOUCHED = 64  # past this many nodes, a plain pass is cheaper
_CACHED_CELLS = 1 << 24


class LowRank:
    def __init__(self, model: LightGCN) -> None:
        self._model = model
        self.state = state = model.cached(State)
        users, items, train = state.forward.users, state.forward.items, state.forward.histories
        self._inputs = state.stacked(users.inputs, items.inputs)
        self._layers = [
            state.stacked(*pair) for pair in zip(users.layers, items.layers, strict=True)
        ]
        self._final = state.stacked(users.final, items.final)
        self._item_nodes = slice(len(state.users), len(self._final) - 1)
        adjacency = block_array([[None, train], [train.T, None]], format="csr")
        adjacency.resize((len(self._final), len(self._final)))
        self._degrees = adjacency.sum(axis=1, dtype=np.float64)[:, None]
        self._step = (diags_array(1 / self._degrees[:, 0].clip(min=1)) @ adjacency).tocsc()
        self._columns: dict[int, Floats] = {}

    def scores(self, user: int, batch: Ints) -> Floats:
        """One user's scores under each candidate, with minus infinity for items left out."""
        footprints = [Footprint.of(self.state, changes) for changes in batch]
        touched = np.array([len(footprint.nodes) for footprint in footprints], dtype=np.int64)
        scores = np.empty((len(batch), len(self.state.items)))
        wide = touched > MAX_TOUCHED
        scores[wide] = plain_scores(self._model, user, batch[wide])
        narrow = np.flatnonzero(~wide)
        cells = len(self._final) * touched[narrow].max(initial=1) * self.state.settings.layers
        for chunk in slices(len(narrow), CELLS_AT_ONCE // cells):
            check_time()
            scores[narrow[chunk]] = self._scores(user, [footprints[row] for row in narrow[chunk]])
        return scores

    def _powers(self, nodes: Ints) -> Floats:
        """[n, j] is the column P^(j + 1) e of nodes[n]."""
        depth, size = self.state.settings.layers, len(self._final)
        if len(self._columns) * depth * size > _CACHED_CELLS:
            self._columns = {}
        known = self._columns
        if missing := [node for node in nodes.tolist() if node not in known]:
            powers = [self._step[:, missing].toarray()]
            for _ in range(depth - 1):
                powers.append(self._step @ powers[-1])
            known.update(zip(missing, np.stack(powers).transpose(2, 0, 1).copy(), strict=True))
        return np.stack([known[node] for node in nodes.tolist()])

    def _padded(self, footprints: Sequence[Footprint]) -> tuple[Ints, Floats, Floats]:
        """The touched nodes, their new inputs, and the changes to the edges among them."""
        width = max(1, *(len(footprint.nodes) for footprint in footprints))
        nodes = np.full((len(footprints), width), len(self._final) - 1)
        shifts = np.zeros((*nodes.shape, self.state.settings.dim))
        edges = np.zeros((*nodes.shape, width))
        for row, footprint in enumerate(footprints):
            place = {node: column for column, node in enumerate(footprint.nodes)}
            nodes[row, : len(place)] = footprint.nodes
            for node, shift in footprint.shifts.items():
                shifts[row, place[node]] = shift
            for (user, item), sign in footprint.edges.items():
                edges[row, place[user], place[self._item_nodes.start + item]] = sign
        return nodes, self._inputs[nodes] + shifts, edges + edges.transpose(0, 2, 1)

    def _scores(self, user: int, footprints: Sequence[Footprint]) -> Floats:
        state, depth = self.state, self.state.settings.layers
        nodes, inputs, edges = self._padded(footprints)
        distinct, slots = np.unique(nodes, return_inverse=True)
        powers = self._powers(distinct)
        among = powers[slots[:, None, :], :, nodes[:, :, None]]  # [candidate, row, column, power]

        old_degrees = self._degrees[nodes]
        degrees = old_degrees + edges.sum(axis=2, keepdims=True)
        layer = first_layer(inputs, degrees, state.settings)
        surplus, heard = [layer - self._layers[0][nodes]], np.zeros_like(layer)
        for k in range(depth):
            carried = self._layers[k + 1][nodes]
            carried += sum(among[..., k - m] @ surplus[m] for m in range(k + 1))
            layer = (
                (old_degrees.clip(min=1) * carried + edges @ layer)
                * (degrees > 0)
                / degrees.clip(min=1)
            )
            surplus.append(layer - carried)
            heard += layer
        touched = final_vectors(inputs, heard, degrees, state.settings)

        # Every other node n moves by spread[:, :, n] @ factors.
        factors = np.stack(surplus[:depth], axis=2).reshape(len(nodes), -1, state.settings.dim)
        totals = powers.cumsum(axis=1)[:, ::-1]
        totals = final_vectors(np.zeros(()), totals, self._degrees[:, 0], state.settings)
        spread = totals[:, :, self._item_nodes][slots].reshape(*factors.shape[:2], -1)
        to_user = totals[:, :, user][slots].reshape(len(nodes), 1, -1)
        vectors = self._final[user] + (to_user @ factors)[:, 0]
        rows, columns = np.nonzero(nodes == user)
        vectors[rows] = touched[rows, columns]

        queries = state.queries(vectors)
        scores = self._similarities(queries, spread, factors)
        items = nodes - self._item_nodes.start
        rows, columns = np.nonzero((items >= 0) & (items < len(state.items)))
        keys = normalised(touched[rows, columns], state.settings)
        scores[rows, items[rows, columns]] = (queries[rows] * keys).sum(axis=1)
        return scores + self._offsets(user, footprints)

    def _similarities(self, queries: Floats, spread: Floats, factors: Floats) -> Floats:
        """Dot products and norms of the moved items, without forming their vectors."""
        items = self.state.items
        dots = queries @ items.T + (queries[:, None] @ factors.transpose(0, 2, 1) @ spread)[:, 0]
        if self.state.settings.plain:
            return dots
        along = (factors.reshape(-1, items.shape[1]) @ (2 * items.T)).reshape(spread.shape)
        along += factors @ factors.transpose(0, 2, 1) @ spread
        squares = np.einsum("id,id->i", items, items) + np.einsum("cri,cri->ci", along, spread)
        return dots * inverse_norm(squares, self.state.settings)

    def _offsets(self, user: int, footprints: Sequence[Footprint]) -> Floats:
        """Bias and links, and minus infinity for the items that the list leaves out."""
        state = self.state
        own = [
            (row, item, sign)
            for row, footprint in enumerate(footprints)
            for (owner, item), sign in footprint.edges.items()
            if owner == user
        ]
        *places, signs = np.array(own).reshape(-1, 3).T
        rows, items = np.array(places, dtype=np.int64)
        changes = csr_array((signs, (rows, items)), shape=(len(footprints), len(state.items)))
        offsets = (changes @ state.links).toarray()
        offsets += state.bias + (state.forward.histories[[user]] @ state.links).toarray()
        offsets[:, state.graph.seen.of(user)] = -np.inf
        offsets[rows, items] = -np.inf
        return offsets
