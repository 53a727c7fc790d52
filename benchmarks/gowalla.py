"""The default model and the paper's LightGCN on Gowalla, beside PyG's. Give `cuda` for a GPU."""

import sys
import time

import numpy as np
import published
import torch
from common import timed
from torch_geometric.nn.models import LightGCN
from torch_geometric.utils import to_torch_csr_tensor

import kgcausal as kc

BATCH = 2048  # the paper's


def pyg_trainer(graph, device, sparse):
    """The model, its edges, and a function that takes one BPR step as the paper does."""
    users, nodes = len(graph.users), len(graph.users) + len(graph.items)
    pairs = torch.from_numpy(np.stack([graph.train.sources, graph.train.targets + users]))
    pairs = pairs.long().to(device)
    edges = torch.cat([pairs, pairs.flip(0)], dim=1)
    edges = to_torch_csr_tensor(edges, size=nodes) if sparse else edges
    model = LightGCN(nodes, 64, num_layers=3).to(device)
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)

    def step():
        liked = pairs[:, torch.randint(pairs.shape[1], (BATCH,), device=device)]
        others = torch.stack([liked[0], torch.randint(users, nodes, (BATCH,), device=device)])
        labels = torch.cat([liked, others], dim=1)
        loss = model.recommendation_loss(*model(edges, labels).chunk(2), node_id=labels.unique())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    return model, edges, step


def pyg_epoch(graph, device, steps=8):
    """From a few steps, with the faster of its two forms of edges."""
    times = []
    for sparse in (False, True):
        step = pyg_trainer(graph, device, sparse)[2]
        times.append(np.median([timed(step)[1] for _ in range(steps)]))
    return min(times) * len(graph.train) / BATCH, bool(np.argmin(times))


def pyg_until(graph, device, sparse, seconds):
    """Its Recall@20 after training for so long."""
    model, edges, step = pyg_trainer(graph, device, sparse)
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        step()
    users, items = (
        model.get_embedding(edges).detach().cpu().split([len(graph.users), len(graph.items)])
    )
    ids = {"user_ids": graph.users, "item_ids": graph.items}
    return kc.from_arrays(graph, user_vectors=users, item_vectors=items, **ids).evaluate(20)[
        "recall"
    ]


def main(device):
    graph = published.load("gowalla")
    for settings in ({}, {"plain": True, "whole_graph": True, "steps": 600}):
        model, seconds = timed(kc.LightGCN(device=device, **settings).fit, graph)
        recall, ndcg = (model.evaluate(20)[name] for name in ("recall", "ndcg"))
        print(f"{model!r}: Recall@20 {recall:.4f}, NDCG@20 {ndcg:.4f}, {seconds:.0f} s", flush=True)
    epoch, sparse = pyg_epoch(graph, device)
    print(f"PyG: {epoch:.1f} s an epoch")
    if device != "cpu":
        print(f"PyG after ten times as long: {pyg_until(graph, device, sparse, 10 * seconds):.4f}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "cpu")
