"""Any edit under linear propagation of any depth, as an exact low-rank update of its layers.

In the notation of models/backbone/propagation.py, an edit changes X and P only in the rows of the
nodes T that it touches. So with E the unit columns of T,

    Y'[k] = Y[k] + sum over m <= k of P^(k - m) E R[m],

where the small matrix R[m] is what layer m gets at T beyond what the old P would carry there.
Nodes are the users, then the items, then one of zeros that pads batches.
"""

from __future__ import annotations

import torch
from scipy.sparse import block_array, diags_array
from torch import Tensor
from torch.linalg import vecdot
from torch.nn.functional import pad

from kgcausal.graph import EdgeType
from kgcausal.graph.changes import NEW, OLD, SOURCE, TYPE
from kgcausal.models import Recommender
from kgcausal.models.backbone.propagation import total
from kgcausal.models.sparse import SparseOperator
from kgcausal.whatif.history_scorer import HistoryScorer, Movement
from kgcausal.whatif.ragged import positions, sent, slots_of
from kgcausal.whatif.scorer import Scorer, history_changes, in_chunks
from kgcausal.whatif.tables import Tables

MOST_CHANGES = 32  # past this many, a plain pass is cheaper
_CACHED_CELLS = 1 << 25


class Nodes:
    """The forward pass over all nodes, and the columns of P's powers that have been asked for."""

    def __init__(self, model: Recommender) -> None:
        forward = model.cached(Tables).forward
        histories = forward.histories
        items = forward.item_inputs
        self.propagation = forward.propagation
        self.first_item, count = histories.shape[0], sum(histories.shape) + 1
        if (users := forward.user_inputs) is None:
            users = items.new_zeros(self.first_item, items.shape[1])
        self.inputs = pad(torch.cat([users, items]), (0, 0, 0, 1))
        adjacency = block_array([[None, histories], [histories.T, None]], format="csr")
        adjacency.resize((count, count))
        degrees = adjacency.sum(axis=1, dtype=float)
        self.degrees = sent(degrees[:, None], items.device)
        self._step = SparseOperator(diags_array(1 / degrees.clip(min=1)) @ adjacency, items)
        self.layers = [self.propagation.first_layer(self.inputs, self.degrees)]
        for _ in range(self.propagation.layers):
            self.layers.append(self._step @ self.layers[-1])
        self.final = self.propagation.final(self.inputs, total(self.layers[1:]), self.degrees)
        # How far a node's vector moves for a unit that arrives in one of its layers.
        self.gains = self.propagation.final(None, torch.ones_like(self.degrees), self.degrees)[:, 0]
        room = _CACHED_CELLS // count // self.propagation.layers
        self.room = min(max(room, 2 * MOST_CHANGES + 1), count)
        self.powers = items.new_empty(self.room, self.propagation.layers, count)
        self._slots, self._used = sent(degrees, items.device).long().fill_(-1), 0

    def slots(self, nodes: Tensor) -> Tensor:
        """Where these distinct nodes are in `powers`, whose [slot, j] is the column P^(j + 1) e."""
        missing = nodes[self._slots[nodes] < 0]
        if self._used + len(missing) > self.room:
            self._slots, self._used, missing = self._slots.fill_(-1), 0, nodes
        if len(missing):
            new = self._used + positions(len(missing), nodes)
            columns = (positions(len(self._slots), nodes)[:, None] == missing).double()
            for power in range(self.propagation.layers):
                self.powers[new, power] = (columns := self._step @ columns).T
            self._slots[missing], self._used = new, self._used + len(missing)
        return self._slots[nodes]


class LowRankScorer(HistoryScorer):
    cost = 50
    _at_once = 1024

    def _by_width(self, ours: str, owners: Tensor, changes: Tensor) -> Tensor:
        """A fact reaches any number of items, so it takes a plain pass, as many changes do."""
        kinds = changes[..., TYPE]
        wide = (kinds == EdgeType.FACTS).any(dim=1) | (kinds[:, MOST_CHANGES:] >= 0).any(dim=1)
        nodes, changes_at_most = self.model.cached(Nodes), changes[~wide, :MOST_CHANGES]
        fitting = nodes.room // (2 * changes_at_most.shape[1] + 1)
        size = len(owners) if nodes.room == len(nodes.final) else fitting
        found = []
        if len(changes_at_most):
            found.append(in_chunks(getattr(super(), ours), size, owners[~wide], changes_at_most))
        if wide.any():
            found.append(getattr(Scorer(self.cases), ours)(owners[wide], changes[wide]))
        return torch.cat(found)[wide.argsort(stable=True).argsort()]

    def scores(self, owners: Tensor, changes: Tensor) -> Tensor:
        return self._by_width("scores", owners, changes)

    def _margins(self, owners: Tensor, changes: Tensor) -> Tensor:
        return self._by_width("_margins", owners, changes)

    def _footprint(self, nodes: Nodes, changes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The nodes that each candidate touches, their new inputs, and the edges' changes."""
        tables, network, nobody = self.tables, self.tables.network, len(nodes.final) - 1
        kinds = changes[..., TYPE]
        sources = changes[..., SOURCE]
        items, signs = history_changes(changes)
        is_row, of_item = kinds == EdgeType.INTERACTIONS, kinds == EdgeType.ITEM_ATTRIBUTES
        has_node = is_row | of_item | (kinds == EdgeType.USER_ATTRIBUTES)
        starts = (sources + nodes.first_item * of_item).where(has_node, nobody)
        ends = (items + nodes.first_item).where(is_row, nobody)
        touched = torch.cat([starts, ends], dim=1).sort(dim=1).values
        touched[:, 1:].masked_fill_(touched[:, 1:] == touched[:, :-1], nobody)
        touched = touched.sort(dim=1).values[:, : max(int((touched < nobody).sum(dim=1).max()), 1)]
        from_start = (touched[..., None] == starts[:, None]).double()
        from_end = (touched[..., None] == ends[:, None]).double()
        strengths = signs * is_row * tables.strengths(sources, items)
        edges, inputs = (from_start * strengths[:, None]) @ from_end.mT, nodes.inputs[touched]
        for kind, features in tables.features.items():
            if not (edited := kinds == kind).any():
                continue
            gone, come = (features[changes[..., end].where(edited, -1)] for end in (OLD, NEW))
            cells = (from_start * edited[:, None]).any(dim=2).nonzero().unbind(1)
            of_items = kind is EdgeType.ITEM_ATTRIBUTES
            own = touched[cells] - nodes.first_item * of_items
            sums = features.sums[own] + (from_start @ (come - gone))[cells]
            encode = network.item_inputs if of_items else network.user_inputs
            inputs[cells] = encode(tables.weights, sums, own)  # type: ignore[assignment]
        return touched, inputs, edges + edges.mT

    def _movement(self, owners: Tensor, changes: Tensor, items: Tensor, signs: Tensor) -> Movement:
        nodes = self.model.cached(Nodes)
        network = self.tables.network
        users = self.cases.users[owners]
        propagation, (touched, inputs, edges) = nodes.propagation, self._footprint(nodes, changes)
        distinct, places = touched.unique(return_inverse=True)
        slots, depth = nodes.slots(distinct), propagation.layers
        # P's powers between the touched nodes: [candidate, row, column, power]
        among = nodes.powers[slots[places][:, None], :, touched[..., None]]
        before = nodes.degrees[touched]
        degrees = before + edges.sum(dim=2, keepdim=True)

        layer = propagation.first_layer(inputs, degrees)
        surplus, aggregated = [layer - nodes.layers[0][touched]], torch.zeros_like(layer)
        for k in range(depth):
            carried = nodes.layers[k + 1][touched]
            for m in range(k + 1):
                carried.baddbmm_(among[..., k - m].contiguous(), surplus[m])
            sums = (before.clip(min=1) * carried).baddbmm_(edges, layer)
            layer = sums.mul_((degrees > 0) / degrees.clip(min=1))
            surplus.append(layer - carried)
            aggregated += layer
        vectors = propagation.final(inputs, aggregated, degrees)

        # Every other node n moves by its gain, times the sum of powers[t, j, n] * factors[t, j].
        factors = torch.stack(surplus[:depth], dim=2).cumsum(dim=2).flip(2)
        to_user = nodes.powers[slots[places], :, users[:, None]] * nodes.gains[users, None, None]
        moved = nodes.final[users] + (to_user.flatten(1)[:, None] @ factors.flatten(1, 2))[:, 0]
        rows, columns = (touched == users[:, None]).nonzero().unbind(1)
        moved[rows] = vectors[rows, columns]
        queries = self.forward.queries_of(moved, users)
        item_nodes, lengths = slice(nodes.first_item, -1), factors.norm(dim=3)

        def of_items(some: Tensor, columns: Tensor) -> Tensor:
            forward, query = self.forward, queries[some]
            found = query.new_zeros(len(some), len(columns))
            if network.items_aggregate_users:
                at = nodes.first_item + columns
                powers = nodes.powers[slots[:, None, None], positions(depth, at)[:, None], at]
                spread = (powers * nodes.gains[at])[places[some]].flatten(1, 2)
                found = self._spread(query, factors[some].flatten(1, 2), spread, columns)
            own = (touched[some] - nodes.first_item).clip(min=-1)
            at = slots_of(columns, self.width)[own]
            rows, cells = (at < len(columns)).nonzero().unbind(1)
            own, query = own[rows, cells], query[rows]
            old = vecdot(query, forward.keys[own]) + forward.bias[own]
            new = self.tables.matches(query, vectors[some[rows], cells], own)
            return found.index_put_((rows, at[rows, cells]), new - old)

        if not network.items_aggregate_users:
            return Movement(queries, of_items)
        # A key moves at most twice as far as its vector does, times its scale.
        longest = lengths.new_zeros(len(distinct), depth)
        cells = places.view(-1, 1).expand(-1, depth)
        longest.scatter_reduce_(0, cells, lengths.flatten(0, 1), "amax")
        reaches = (longest[:, None] @ nodes.powers[slots, :, item_nodes])[:, 0]
        reaches *= nodes.gains[item_nodes]
        furthest = torch.minimum(reaches.sum(dim=0), touched.shape[1] * reaches.amax(dim=0))
        scales = network.key_scale(self.forward.item_vectors.square().sum(dim=1))
        return Movement(queries, of_items, 2 * queries.norm(dim=1).max() * scales * furthest)

    def _spread(self, queries: Tensor, factors: Tensor, spread: Tensor, columns: Tensor) -> Tensor:
        """What moving by spread @ factors adds to these items' scores, without forming vectors."""
        vectors, network = self.forward.item_vectors[columns], self.tables.network
        dots, squares = queries @ vectors.T, vecdot(vectors, vectors)
        along = (2 * factors @ vectors.T).baddbmm_(factors @ factors.mT, spread)
        moved = dots + (queries[:, None] @ factors.mT @ spread)[:, 0]
        grown = squares + along.mul_(spread).sum(dim=1)
        return moved * network.key_scale(grown) - dots * network.key_scale(squares)
