"""One plain full forward pass, and the scores that follow from it.

score(u, i) = similarity(H[u], H[i]) / temperature + bias[i] + sum of links[h, i] over u's history
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.arrays import Floats, Ints
from kgcausal.graph import KnowledgeGraph, Layer
from kgcausal.models.lightgcn.convolution import convolve, final_vectors, normalised
from kgcausal.models.lightgcn.inputs import Inputs
from kgcausal.models.lightgcn.links import add_links
from kgcausal.models.lightgcn.queries import Queries, filters_of
from kgcausal.models.lightgcn.settings import LightGCNSettings
from kgcausal.models.lightgcn.strengths import Strengths
from kgcausal.models.sparse import SparseOperator, stored_matrix


class Forward:
    def __init__(
        self, graph: KnowledgeGraph, settings: LightGCNSettings, weights: Mapping[str, Tensor]
    ) -> None:
        self.graph, self.settings, self.weights = graph, settings, weights
        self.inputs = Inputs(graph, settings, weights)
        self.strengths = Strengths(weights, graph.train.matrix.shape)
        self.histories = self.strengths.weigh(graph.train.matrix)
        edges = SparseOperator(self.histories, weights["item_ids"])
        self.users, self.items = convolve(
            edges, self.inputs.users(weights), self.inputs.items(weights), settings
        )
        self.scale = 1 / float(weights["temperature"])
        self.queries = Queries(settings, self.scale, filters_of(weights))
        self.bias = weights["item_bias"]
        self.links = stored_matrix(weights, "link", (len(graph.items), len(graph.items)))
        self._linking = SparseOperator(self.links, self.bias)
        self.item_keys = normalised(self.items.final, settings)

    def similarities(self, vectors: Tensor) -> Tensor:
        return self.queries(vectors) @ self.item_keys.T

    def offsets(self, histories: csr_array) -> Tensor:
        """The rest of the scores: bias and links."""
        return add_links(self.bias.repeat(histories.shape[0], 1), histories, self._linking)

    def _scores(self, vectors: Tensor, histories: csr_array) -> Tensor:
        scores = torch.addmm(self.bias, self.queries(vectors), self.item_keys.T)
        return add_links(scores, histories, self._linking)

    def score_users(self, users: Ints) -> Tensor:
        return self._scores(self.users.final[users], self.histories[users])

    def score_histories(self, histories: csr_array, users: Ints | None = None) -> Tensor:
        """For users who hear the items and are not heard by them: new ones, or these."""
        edges = SparseOperator(histories, self.bias)
        total = sum(edges @ layer for layer in self.items.layers[:-1] if layer is not None)
        heard = total / edges.degrees.clip(min=1)
        inputs = self.users.inputs
        own = torch.zeros_like(heard) if users is None or inputs is None else inputs[users]
        return self._scores(final_vectors(own, heard, edges.degrees, self.settings), histories)

    def score_pairs(self, users: Ints, items: Ints) -> Tensor:
        queries = self.queries(self.users.final[users])
        scores = (queries * self.item_keys[items]).sum(dim=1) + self.bias[items]
        distinct, rows = np.unique(users, return_inverse=True)
        linked = self.histories[distinct] @ self.links
        linked.sort_indices()
        return scores + torch.from_numpy(linked[rows, items]).to(scores)

    def attribute_gradients(self, users: Ints, slopes: csr_array) -> dict[Layer, Floats]:
        """The gradient of sum(slopes * these users' scores) for each attribute's presence."""
        reads = {
            Layer.ITEM_ATTRIBUTES: self.inputs.read,
            Layer.USER_ATTRIBUTES: self.inputs.read_of_users,
        }
        with torch.enable_grad():
            gates = {layer: self.bias.new_ones(len(read), 1) for layer, read in reads.items()}
            named = {f"{layer.field}_gates": gate.requires_grad_() for layer, gate in gates.items()}
            soft = Forward(self.graph, self.settings, {**self.weights, **named})
            queries = soft.queries(soft.users.final[users])
            (queries * (SparseOperator(slopes, self.bias) @ soft.item_keys)).sum().backward()
        gradients: dict[Layer, Floats] = {
            layer: np.zeros(len(self.graph.vocabulary(layer))) for layer in reads
        }
        for layer, gate in gates.items():
            if gate.grad is not None:
                gradients[layer][reads[layer]] = gate.grad[:, 0].cpu().numpy()
        return gradients
