"""node2vec (Grover and Leskovec 2016) with p = q = 1: skip-gram on uniform random walks."""

from __future__ import annotations

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import logsigmoid

from kgcausal.base.arrays import Floats, Ints, row_sizes
from kgcausal.models.parameters import Draws, Parameters
from kgcausal.models.settings import Settings
from kgcausal.models.sparse import take
from kgcausal.models.trainer import train

_WINDOW, _NEGATIVES = 5, 5
_WALKS_A_STEP, _SHARED_NEGATIVES = 2048, 64
_VISITS, _FEWEST_STEPS = 40, 100  # walks from each node, in all


def walks_from(starts: Ints, links: csr_array, length: int, rng: np.random.Generator) -> Ints:
    """A row for each start, which is left out. `links` is symmetric, so no walk gets stuck."""
    sizes, steps = row_sizes(links), [starts]
    for _ in range(length):
        steps.append(links.indices[links.indptr[steps[-1]] + rng.integers(sizes[steps[-1]])])
    return np.column_stack(steps[1:])


def node2vec(links: csr_array, dim: int, seed: int, device: torch.device) -> Floats:
    """Centred unit vectors, and zeros for nodes without links."""
    rng, draw = np.random.default_rng(seed), Draws(seed)
    linked = np.flatnonzero(row_sizes(links))
    size = links.shape[0]

    def loss(parameters: Parameters) -> Tensor:
        weights, starts = parameters.weights(), rng.choice(linked, _WALKS_A_STEP)
        nodes = take(weights["nodes"], starts)
        near = take(weights["contexts"], walks_from(starts, links, _WINDOW, rng).ravel())
        far = take(weights["contexts"], rng.choice(links.indices, _SHARED_NEGATIVES))
        met = logsigmoid((nodes[:, None] * near.view(-1, _WINDOW, dim)).sum(dim=2)).mean()
        return -met - _NEGATIVES * logsigmoid(-nodes @ far.T).mean()

    start = Parameters({"nodes": draw(size, dim), "contexts": draw(size, dim)}).to(device)
    settings = Settings(learning_rate=0.05, weight_decay=0.1)
    steps = max(_VISITS * len(linked) // _WALKS_A_STEP, _FEWEST_STEPS)
    trained = train(start, loss, settings, steps=steps, description="Embedding friends")
    found = trained.network.settled()["nodes"].double().numpy()[linked]
    found -= found.mean(axis=0)
    vectors = np.zeros((size, dim))
    vectors[linked] = found / np.linalg.norm(found, axis=1, keepdims=True).clip(min=1e-12)
    return vectors
