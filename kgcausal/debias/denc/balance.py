"""The Wasserstein distance between rated pairs' vectors and those of any pairs."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from kgcausal.models.network import Weights
from kgcausal.models.ratings.rows import Rows
from kgcausal.models.sparse import take

_PAIRS, _ITERATIONS, _BLUR = 128, 10, 0.1


def wasserstein(
    one: Tensor, other: Tensor, blur: float = _BLUR, iterations: int = _ITERATIONS
) -> Tensor:
    """W1 between two clouds of equally many points, by Sinkhorn's scaling of a fixed plan."""
    squares = one.square().sum(dim=1)[:, None] + other.square().sum(dim=1) - 2 * one @ other.T
    costs = squares.clip(min=1e-12).sqrt()
    with torch.no_grad():
        plan = -costs / (blur * costs.mean())
        for _ in range(iterations):
            plan = plan.log_softmax(dim=0).log_softmax(dim=1)
    return (plan.exp() * costs).sum() / len(one)


def imbalance(weights: Weights, rows: Rows, rng: np.random.Generator) -> Tensor:
    users = weights["users"]
    items = weights["items"]
    rated = rows[rng.integers(len(rows), size=_PAIRS)]
    anyone, anything = (take(side, rng.integers(len(side), size=_PAIRS)) for side in (users, items))
    seen = torch.cat([take(users, rated.users), take(items, rated.items)], dim=1)
    return wasserstein(seen, torch.cat([anyone, anything], dim=1))
