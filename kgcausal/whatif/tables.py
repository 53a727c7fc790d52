"""A backbone's forward pass, laid out on its device for the lookups that edits make."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from kgcausal.base.arrays import without
from kgcausal.graph import EdgeType
from kgcausal.graph.changes import NEW, OLD
from kgcausal.models import Recommender
from kgcausal.models.backbone.encoders import counted
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.backbone.strengths import excess_strengths
from kgcausal.models.sparse import SparseOperator
from kgcausal.whatif.ragged import Rows, sent


class Features:
    """Attributes' features, by position in the graph. Unread attributes and NONE have zeros."""

    def __init__(self, forward: Forward, edge_type: EdgeType) -> None:
        read, graph = forward.network.features_of[edge_type], forward.network.graph
        self.table = pad(forward.features[edge_type], (0, 0, 0, 1))
        self.sums = forward.sums[edge_type]
        rows = np.full(len(graph.vocabulary(edge_type)) + 1, len(read))
        rows[read] = np.arange(len(read))
        self.rows = sent(rows, self.table.device)

    def __getitem__(self, attributes: Tensor) -> Tensor:
        return self.table[self.rows[attributes]]

    def after(self, sources: Tensor, changes: Tensor) -> Tensor:
        """The sums of these nodes, each under a row of changes to its own attributes."""
        removed = embedding_bag(self.rows[changes[..., OLD]], self.table, mode="sum")
        sums = self.sums[sources] - removed
        if changes[..., NEW].max() < 0:
            return sums
        return sums + embedding_bag(self.rows[changes[..., NEW]], self.table, mode="sum")


class Tables:
    def __init__(self, model: Recommender) -> None:
        forward = model.structure
        assert isinstance(forward, Forward)
        self.forward, self.network, self.weights = forward, forward.network, forward.weights
        self.features = {edge_type: Features(forward, edge_type) for edge_type in forward.features}
        self.attributes, self.device = self.features[EdgeType.ITEM_ATTRIBUTES], model.device
        # What an item's vector has besides its own input.
        self._rest = forward.item_vectors - forward.propagation.scale * forward.item_inputs

    def item_vectors(self, sums: Tensor, items: Tensor) -> Tensor:
        """With these sums of attributes. It is exact under one layer, where nothing comes back."""
        inputs = self.network.item_inputs(self.weights, sums, items)
        return self._rest[items].add(inputs, alpha=self.forward.propagation.scale)

    def matches(self, queries: Tensor, vectors: Tensor, items: Tensor) -> Tensor:
        """The scores, but for the links."""
        keys, bias = self.network.item_terms(self.weights, vectors, items)
        return torch.linalg.vecdot(queries, keys) + bias

    @cached_property
    def messages(self) -> Tensor:
        """With a last row of zeros, for NONE."""
        return pad(self.forward.messages, (0, 0, 0, 1))

    @cached_property
    def counted_messages(self) -> Tensor:
        return counted(self.forward.messages)

    @cached_property
    def negative_links(self) -> SparseOperator:
        """Their sizes."""
        return SparseOperator((-self.forward.links.matrix).maximum(0), self.forward.bias)

    @cached_property
    def links(self) -> tuple[Rows, Rows]:
        """By source, and by target."""
        links = self.forward.links.matrix
        return Rows(links, self.device), Rows(links.T.tocsr(), self.device)

    @cached_property
    def link_extremes(self) -> tuple[Tensor, Tensor]:
        """The largest and the smallest link into each item, zero included."""
        links = self.forward.links.matrix
        most, least = links.max(axis=0).toarray(), links.min(axis=0).toarray()
        return sent(most, self.device), sent(least, self.device)

    @cached_property
    def longest_key(self) -> Tensor:
        return self.forward.keys.norm(dim=1).max()

    @cached_property
    def _excess(self) -> tuple[Tensor, Tensor] | None:
        """For the pairs that have a strength other than 1, or would have if they were added."""
        histories = self.forward.histories
        rows = self.network.graph.train.matrix
        excess = without(excess_strengths(self.weights, rows.shape), rows) + (histories - rows)
        if not excess.nnz:
            return None
        excess = excess.sorted_indices().tocoo()
        pairs = excess.row.astype(np.int64) * excess.shape[1] + excess.col
        values = np.append(excess.data, 0.0)
        return sent(np.append(pairs, 2**62), self.device), sent(values, self.device)

    def strengths(self, users: Tensor, items: Tensor) -> Tensor | float:
        if self._excess is None:
            return 1.0
        (known, excess), pairs = self._excess, users * len(self.forward.keys) + items
        places = torch.searchsorted(known, pairs)
        return 1 + excess[places] * (known[places] == pairs)
