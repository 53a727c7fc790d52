"""Any edit to a LightGCN of any depth, as an exact low-rank update of its cached layers.

In the notation of models/lightgcn/convolution.py, an edit changes X and P only in the rows of
the nodes T that it touches. So with E the unit columns of T,

    Y'[k] = Y[k] + sum over m <= k of P^(k - m) E R[m],

where the small matrix R[m] is what layer m gets at T beyond what the old P would carry there.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import block_array, csr_array, diags_array
from torch import Tensor

from kgcausal.arrays import Floats, Ints, slices
from kgcausal.deadline import check_time
from kgcausal.models import LightGCN
from kgcausal.models.lightgcn.convolution import (
    final_vectors,
    first_layer,
    inverse_norm,
    normalised,
)
from kgcausal.models.ranking import CELLS_AT_ONCE, leave_out
from kgcausal.models.sparse import SparseOperator, dense
from kgcausal.whatif.footprint import Footprint
from kgcausal.whatif.plain import plain_scores
from kgcausal.whatif.state import State

MAX_TOUCHED = 64  # past this many nodes, a plain pass is cheaper
_CACHED_CELLS = 1 << 24


class LowRank:
    def __init__(self, model: LightGCN) -> None:
        self._model = model
        self.state, self._forward = model.cached(State), model.forward
        users, items, train = self._forward.users, self._forward.items, self._forward.histories
        self._inputs = self._stacked(users.inputs, items.inputs)
        self._layers = [
            self._stacked(*pair) for pair in zip(users.layers, items.layers, strict=True)
        ]
        self._final = self._stacked(users.final, items.final)
        self._item_nodes = slice(len(users.final), len(self._final) - 1)

        adjacency = block_array([[None, train], [train.T, None]], format="csr")
        adjacency.resize((len(self._final), len(self._final)))
        degrees = adjacency.sum(axis=1, dtype=np.float64)
        self._degrees = self._sent(degrees[:, None])
        step = (diags_array(1 / degrees.clip(min=1)) @ adjacency).tocsc()
        self._step = SparseOperator(step, self._final)
        self._columns: dict[int, Tensor] = {}

    def _sent(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._model.device)

    def _stacked(self, users: Tensor | None, items: Tensor | None) -> Tensor:
        """Users, then items, then one node of zeros that pads batches."""
        count, like = len(self._forward.users.final), self._forward.items.final
        nodes = like.new_zeros(count + len(like) + 1, like.shape[1])
        if users is not None:
            nodes[:count] = users
        if items is not None:
            nodes[count:-1] = items
        return nodes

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
            scores[narrow[chunk]] = (
                self._scores(user, [footprints[row] for row in narrow[chunk]]).cpu().numpy()
            )
        return scores

    def _powers(self, nodes: Ints) -> Tensor:
        """[n, j] is the column P^(j + 1) e of nodes[n]."""
        depth, size = self.state.settings.layers, len(self._final)
        if len(self._columns) * depth * size > _CACHED_CELLS:
            self._columns = {}
        known = self._columns
        if missing := [node for node in nodes.tolist() if node not in known]:
            powers = [dense(self._step.matrix[:, missing], self._final)]
            for _ in range(depth - 1):
                powers.append(self._step @ powers[-1])
            columns = torch.stack(powers).permute(2, 0, 1).contiguous()
            known.update(zip(missing, columns, strict=True))
        return torch.stack([known[node] for node in nodes.tolist()])

    def _padded(self, footprints: Sequence[Footprint]) -> tuple[Ints, Floats, Floats]:
        """The touched nodes, their inputs' shifts, and the changes to the edges among them."""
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
        return nodes, shifts, edges + edges.transpose(0, 2, 1)

    def _scores(self, user: int, footprints: Sequence[Footprint]) -> Tensor:
        settings, depth = self.state.settings, self.state.settings.layers
        padded = self._padded(footprints)
        distinct, places = np.unique(padded[0], return_inverse=True)
        nodes, shifts, edges, slots = map(self._sent, (*padded, places))
        inputs, powers = self._inputs[nodes] + shifts, self._powers(distinct)
        among = powers[slots[:, None, :], :, nodes[:, :, None]]  # [candidate, row, column, power]
        old_degrees = self._degrees[nodes]
        degrees = old_degrees + edges.sum(dim=2, keepdim=True)

        layer = first_layer(inputs, degrees, settings)
        surplus, heard = [layer - self._layers[0][nodes]], torch.zeros_like(layer)
        for k in range(depth):
            carried = self._layers[k + 1][nodes]
            carried += sum(among[..., k - m] @ surplus[m] for m in range(k + 1))
            layer = old_degrees.clip(min=1) * carried + edges @ layer
            layer *= (degrees > 0) / degrees.clip(min=1)
            surplus.append(layer - carried)
            heard += layer
        touched = final_vectors(inputs, heard, degrees, settings)

        # Every other node n moves by spread[:, :, n] @ factors.
        factors = torch.stack(surplus[:depth], dim=2).flatten(1, 2)
        totals = powers.cumsum(dim=1).flip(1)
        totals = final_vectors(totals.new_zeros(()), totals, self._degrees[:, 0], settings)
        spread = totals[:, :, self._item_nodes][slots].flatten(1, 2)
        to_user = totals[:, :, user][slots].view(len(nodes), 1, -1)
        vectors = self._final[user] + (to_user @ factors)[:, 0]
        rows, columns = torch.where(nodes == user)
        vectors[rows] = touched[rows, columns]

        queries = self._forward.queries(vectors)
        scores = self._similarities(queries, spread, factors)
        items = nodes - self._item_nodes.start
        rows, columns = torch.where((items >= 0) & (items < scores.shape[1]))
        keys = normalised(touched[rows, columns], settings)
        scores[rows, items[rows, columns]] = (queries[rows] * keys).sum(dim=1)
        return scores + self._offsets(user, footprints)

    def _similarities(self, queries: Tensor, spread: Tensor, factors: Tensor) -> Tensor:
        """Dot products and norms of the moved items, without forming their vectors."""
        items = self._forward.items.final
        dots = queries @ items.T + (queries[:, None] @ factors.mT @ spread)[:, 0]
        if self.state.settings.plain:
            return dots
        along = (2 * factors @ items.T).baddbmm_(factors @ factors.mT, spread)
        squares = self._squares + along.mul_(spread).sum(dim=1)
        return dots * inverse_norm(squares, self.state.settings)

    @cached_property
    def _squares(self) -> Tensor:
        return self._forward.items.final.square().sum(dim=1)

    def _offsets(self, user: int, footprints: Sequence[Footprint]) -> Tensor:
        """Bias and links, and minus infinity for the items that the list leaves out."""
        forward = self._forward
        own = [
            (row, item, sign)
            for row, footprint in enumerate(footprints)
            for (owner, item), sign in footprint.edges.items()
            if owner == user
        ]
        *places, signs = np.array(own).reshape(-1, 3).T
        rows, items = np.array(places, dtype=np.int64)
        changes = csr_array((signs, (rows, items)), shape=(len(footprints), len(forward.bias)))
        users = np.array([user])
        before = leave_out(
            forward.offsets(forward.histories[users]), forward.graph.seen.matrix, users
        )
        offsets = forward.offsets(changes).add_(before - forward.bias)
        offsets[rows, items] = -torch.inf
        return offsets
