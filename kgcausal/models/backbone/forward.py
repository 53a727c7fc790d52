"""One forward pass of a backbone, with every step kept for the scorers of edits."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Ints
from kgcausal.graph import EdgeType
from kgcausal.models.backbone.links import add_links
from kgcausal.models.backbone.propagation import total
from kgcausal.models.backbone.timelines import Recency
from kgcausal.models.network import NEW_USER, Encoded, Index, Weights
from kgcausal.models.rules import GROUP_OF_USER, GROUP_SCALES
from kgcausal.models.sparse import SparseOperator, stored_matrix

if TYPE_CHECKING:
    from kgcausal.models.backbone.network import BackboneNetwork


class Forward(Encoded):
    def __init__(
        self,
        network: BackboneNetwork,
        weights: Weights,
        histories: csr_array,
        gates: Mapping[EdgeType, Tensor] | None = None,
    ) -> None:
        """`gates` of one change nothing. They are there to take the gradient of a deletion."""
        self.network, self.weights, self.histories = network, weights, histories
        self.propagation, everyone = network.propagation, slice(None)
        self.features = network.attribute_features(weights)
        self.features |= {kind: gate * self.features[kind] for kind, gate in (gates or {}).items()}
        self.sums = network.attribute_sums(self.features)
        sums = self.sums.get(EdgeType.USER_ATTRIBUTES), self.sums[EdgeType.ITEM_ATTRIBUTES]
        self.user_inputs = network.user_inputs(weights, sums[0], everyone)
        self.item_inputs = network.item_inputs(weights, sums[1], everyone)
        self.edges = edges = network.operator(histories, self.item_inputs)
        self.user_layers, self.item_layers = self.propagation(
            edges, self.user_inputs, self.item_inputs
        )
        messages = total(self.item_layers[:-1])  # what a user takes the mean of
        self.messages = torch.zeros_like(self.item_inputs) if messages is None else messages
        received, degrees = total(self.item_layers[1:]), edges.transposed.degrees
        self.item_vectors = self.propagation.final(self.item_inputs, received, degrees)
        self.keys, self.bias = network.item_terms(weights, self.item_vectors, everyone)

    @property
    def items_stay(self) -> bool:
        """Whether no item's vector or message depends on who interacted with it."""
        return not (self.network.items_aggregate_users or self.propagation.degree_power)

    @cached_property
    def recency(self) -> Recency:
        return Recency.of(self.weights)

    @cached_property
    def links(self) -> SparseOperator:
        return SparseOperator(stored_matrix(self.weights, "link", (len(self.bias),) * 2), self.bias)

    def totals(self, histories: csr_array) -> tuple[Tensor, Tensor]:
        """The sum of the messages along each history, and its degree."""
        edges = self.edges if histories is self.histories else SparseOperator(histories, self.bias)
        return edges @ self.messages, edges.degrees

    def vectors_given(self, users: Tensor, totals: Tensor, degrees: Tensor) -> Tensor:
        own = self.user_inputs
        if own is not None:
            own = own.index_select(0, users.clip(min=0)) * (users != NEW_USER)[:, None]
        return self.propagation.final(own, totals * ((degrees > 0) / degrees.clip(min=1)), degrees)

    def queries_of(self, vectors: Tensor, users: Index) -> Tensor:
        """A fix may weigh a group's matches differently against its links and biases."""
        queries, weights = self.network.queries(self.weights, vectors, users), self.weights
        if GROUP_SCALES not in weights:
            return queries
        return queries * weights[GROUP_SCALES][weights[GROUP_OF_USER][users], None]

    def queries_given(self, users: Tensor, totals: Tensor, degrees: Tensor) -> Tensor:
        return self.queries_of(self.vectors_given(users, totals, degrees), users)

    def user_vectors(self, users: Ints, histories: csr_array | None = None) -> Tensor:
        """With these histories, or else their own. The items' layers stay as they are."""
        totals = self.totals(self.histories[users] if histories is None else histories)
        return self.vectors_given(torch.tensor(users, device=self.bias.device), *totals)

    def queries(self, users: Ints, histories: csr_array | None = None) -> Tensor:
        return self.queries_of(self.user_vectors(users, histories), users)

    def scores(self, users: Ints, histories: csr_array) -> Tensor:
        return self.scores_given(self.queries(users, histories), histories)

    def scores_given(self, queries: Tensor, histories: csr_array) -> Tensor:
        return add_links(torch.addmm(self.bias, queries, self.keys.T), histories, self.links)

    def pair_scores(
        self, users: Ints, histories: csr_array, rows: Ints, items: np.ndarray
    ) -> Tensor:
        """scores(users, histories)[rows, items], without the other items."""
        linked = histories @ self.links.matrix
        linked.sort_indices()
        products = torch.linalg.vecdot(self.queries(users, histories)[rows], self.keys[items])
        return products + self.bias[items] + torch.from_numpy(linked[rows, items]).to(products)
