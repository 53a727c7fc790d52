"""Explain a heterogeneous GraphSAGE link predictor that is written in plain PyG."""

import torch
from torch_geometric.nn import HeteroConv, SAGEConv
from torch_geometric.transforms import ToUndirected

import kgcausal as kc

# Any HeteroData will do. This one has the node types user, item and value.
data = ToUndirected()(kc.datasets.simulate_films(users=150, items=120).graph.to_pyg())


class GraphSage(torch.nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.inputs = torch.nn.ModuleDict(
            {kind: torch.nn.Embedding(data[kind].num_nodes, width) for kind in data.node_types}
        )
        self.layers = torch.nn.ModuleList(
            HeteroConv({edge: SAGEConv(width, width) for edge in data.edge_types}) for _ in range(2)
        )

    def forward(self, data):
        x = {kind: 0.1 * self.inputs[kind](data[kind].node_id) for kind in data.node_types}
        x = {kind: h.relu() for kind, h in self.layers[0](x, data.edge_index_dict).items()}
        return self.layers[1](x, data.edge_index_dict)


torch.manual_seed(0)
sage = GraphSage()
optimiser = torch.optim.Adam(sage.parameters(), lr=0.02)
users, items = data["user", "interacts", "item"].edge_index
for _ in range(50):
    optimiser.zero_grad()
    vectors = sage(data)
    scores = vectors["user"] @ vectors["item"].T
    (-scores.log_softmax(dim=1)[users, items].mean()).backward()
    optimiser.step()

# All that kgcausal adds:
model = kc.wrap(sage, data, interaction=("user", "interacts", "item"))
why = kc.Explainer(model).explain("7", item := model.recommend("7")["item"][8])
print(why.summary, why.text, sep="\n")
print("Still in the list:", item in set(model.what_if(why.edits).recommend("7")["item"]))
