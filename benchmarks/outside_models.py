"""implicit's ALS, EASE and a small transformer, through the public adapters.

Each is a function from a graph and a seed to a model, so that `quality` can train it again.
"""

from functools import cache

import numpy as np
import torch
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_array, csr_matrix
from threadpoolctl import threadpool_limits
from torch import nn

import kgcausal as kc


def tuned(fit, graph, choices):
    """With the choice that does best on the valid rows."""
    best = max(choices, key=lambda one: fit(graph, 0, *one).evaluate(split="valid")["ndcg"])
    return lambda graph, seed: fit(graph, seed, *best)


def als(graph, seed, ridge, alpha):
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(64, ridge, alpha, random_state=seed, use_gpu=False)
        model.fit(csr_matrix(graph.to_scipy()), show_progress=False)
    return kc.from_implicit(model, graph)


def as_matrix(graph):
    positions = {item: place for place, item in enumerate(graph.items)}

    def convert(histories):
        columns = [positions[item] for history in histories for item in history]
        starts = np.cumsum([0, *map(len, histories)])
        ones = np.ones(len(columns), np.float32)
        return csr_array((ones, columns, starts), (len(histories), len(positions)))

    return convert


def ease(graph, seed, ridge):
    """Steck 2019. It ranks the items with two rows or more, which keeps lastfm's matrix small."""
    clicks, convert = graph.to_scipy(), as_matrix(graph)
    kept = np.flatnonzero(clicks.sum(axis=0) >= 2)
    gram = torch.from_numpy((clicks[:, kept].T @ clicks[:, kept]).toarray())
    gram.diagonal().add_(ridge)
    weights = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    weights = (weights / -weights.diagonal()).fill_diagonal_(0).contiguous().numpy()

    def score(histories):
        scores = np.full((len(histories), clicks.shape[1]), -np.inf, np.float32)
        scores[:, kept] = convert(histories)[:, kept] @ weights
        return scores

    return kc.from_function(score, graph)


class Transformer(nn.Module):
    """SASRec-style: one causal layer over the last 30 items."""

    length, dim = 30, 48

    def __init__(self, items):
        super().__init__()
        self.items = nn.Embedding(items + 1, self.dim, padding_idx=items)
        self.places = nn.Parameter(torch.zeros(self.length, self.dim))
        self.layer = nn.TransformerEncoderLayer(self.dim, 1, self.dim, 0.1, batch_first=True)
        nn.init.normal_(self.items.weight[:-1], std=0.05)

    def forward(self, rows):
        mask = nn.Transformer.generate_square_subsequent_mask(self.length)
        return self.layer(self.dim**0.5 * self.items(rows) + self.places, mask, is_causal=True)


def sequential(graph, seed, steps=600):
    torch.manual_seed(seed)
    rng, log, count = np.random.default_rng(seed), graph.train.log, len(graph.items)
    network, length = Transformer(count), Transformer.length
    optimiser = torch.optim.Adam(network.parameters(), 0.005)
    for _ in range(steps):
        ends = rng.integers(len(log), size=64)
        rows = ends[:, None] - np.arange(length, -1, -1)
        own = rows >= log.starts[log.sources[ends], None]
        windows = torch.from_numpy(np.where(own, log.targets[rows.clip(min=0)], count)).long()
        real = windows[:, :-1] < count
        drawn = torch.cat([windows[:, 1:][real], torch.randint(count, [256])])
        items, targets = drawn.unique(return_inverse=True)
        logits = network(windows[:, :-1])[real] @ network.items(items).T
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, targets[: len(logits)]).backward()
        optimiser.step()
    positions, _ = {item: place for place, item in enumerate(graph.items)}, network.eval()

    def score(histories):
        latest = ([positions[item] for item in history[-length:]] for history in histories)
        rows = torch.tensor([[count] * (length - len(row)) + row for row in latest])
        return network(rows)[:, -1] @ network.items.weight[:-1].T

    return kc.from_function(score, graph)


@cache
def trainers(graph):
    ridge = len(graph.train) ** 0.5
    return {
        "ALS": tuned(als, graph, [(ridge, alpha) for alpha in (1, 4) for ridge in (3, 10, 30)]),
        "EASE": tuned(ease, graph, [(ridge * factor,) for factor in (0.5, 1, 2)]),
        "sequential": sequential,
    }
