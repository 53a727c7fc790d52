"""Models in PyG's terms, so that PyG's explainers can be run beside ours."""

import numpy as np
import torch
from torch_geometric.nn import SimpleConv
from torch_geometric.nn.models import LightGCN


class SameModel(torch.nn.Module):
    """kgcausal's default model for one user and one item, on the subgraph that its score needs.

    Nodes are attributes, then items, then the user. The first `len(self.pairs)` edges are the
    explained item's attributes.
    """

    def __init__(self, model, user, item):
        super().__init__()
        graph, weights = model.graph, model.weights
        read = weights["read_attributes"].numpy()
        items = graph.items.positions([item, *graph.history(user)])
        held = graph.item_attributes.matrix[items][:, read].tocoo()
        used, sources = np.unique(held.col, return_inverse=True)
        self.pairs = [graph.attributes[read[a]] for a in held.col[held.row == 0]]
        self.item, history = len(used), len(used) + np.arange(1, len(items))
        edges = [
            np.concatenate([sources, history]),
            np.concatenate([len(used) + held.row, np.full(len(history), len(used) + len(items))]),
        ]
        norms = np.bincount(held.row)[held.row] ** -0.5
        self.edge_index = torch.from_numpy(np.stack(edges))
        self.first = torch.from_numpy(np.append(norms, np.zeros(len(history)))).float()
        self.second = (self.first == 0).float() / len(history)
        user_row = torch.zeros(1, model.settings.dim)
        self.x = torch.cat([weights["attributes"][used], weights["item_ids"][items], user_row])
        self.temperature, self.conv = float(weights["temperature"]), SimpleConv()

    def forward(self, x, edge_index):
        """The part of the score that attributes can change."""
        items = x + self.conv(x, edge_index, self.first)
        user = self.conv(items, edge_index, self.second)[-1]
        return (torch.cosine_similarity(user, items[self.item], dim=0) / self.temperature).view(
            1, 1
        )


class PygLightGCN(torch.nn.Module):
    """PyG's own LightGCN on the training graph. It is only timed, so it is not trained."""

    def __init__(self, graph):
        super().__init__()
        users, items = graph.train.sources, graph.train.targets + len(graph.users)
        pairs = torch.from_numpy(np.stack([users, items])).long()
        self.edge_index = torch.cat([pairs, pairs.flip(0)], dim=1)
        self.model = LightGCN(len(graph.users) + len(graph.items), 64, num_layers=3)
        self.pair = pairs[:, :1]

    def forward(self, x, edge_index):
        return self.model(edge_index, self.pair).view(1, 1)
