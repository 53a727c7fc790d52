"""Two ways to take a sensitive attribute out of the user vectors. Both add a filter to the model.

A filter needs no label when it is applied, so it covers new users and edited histories too.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from kgcausal.base.arrays import Ints, column_sizes
from kgcausal.models import LightGCN
from kgcausal.models.backbone.filters import Filter, with_filter
from kgcausal.models.settings import Settings
from kgcausal.models.trainer import train

_HIDDEN = 64
_STEPS, _ADVERSARY_STEPS, _BATCH = 300, 4, 512
_SETTINGS = Settings(learning_rate=0.003, weight_decay=0.0)
_MAX_PRESSURE = 0.2  # the adversary's weight in the loss at strength 1


def _whitening(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The matrix that gives the vectors unit covariance, and its inverse."""
    variances, axes = torch.linalg.eigh(vectors.T.cov().view(vectors.shape[1], -1))
    kept = variances > 1e-9 * variances.max()
    roots, axes = variances[kept].sqrt(), axes[:, kept]
    return axes / roots, (axes * roots).T


def erased(model: LightGCN, users: Ints, labels: Ints, strength: float) -> LightGCN:
    """Least-squares erasure (LEACE, Belrose et al. 2023): the smallest affine change that gives
    all groups one mean, after which no linear classifier beats a constant on these users."""
    vectors = torch.from_numpy(model.user_vectors()[users])
    mean, dim = vectors.mean(dim=0), vectors.shape[1]
    whiten, restore = _whitening(vectors)
    members = nn.functional.one_hot(torch.from_numpy(labels)).to(vectors)
    directions, sizes, _ = torch.linalg.svd(
        ((vectors - mean) @ whiten).T @ members, full_matrices=False
    )
    directions = directions[:, sizes > 1e-6 * sizes.max()]
    linear = -strength * whiten @ directions @ directions.T @ restore
    nothing = (torch.zeros(dim, 0), torch.zeros(0), torch.zeros(0, dim))
    return model.with_weights(with_filter(model.weights, Filter(-mean @ linear, linear, *nothing)))


class _Perceptron(nn.Module):
    """A filter that starts as the identity, or with `outputs` a classifier of the same shape."""

    def __init__(self, dim: int, outputs: int, generator: torch.Generator) -> None:
        super().__init__()
        self.inner = nn.Parameter(torch.randn(dim, _HIDDEN, generator=generator) / dim**0.5)
        self.inner_shift = nn.Parameter(torch.zeros(_HIDDEN))
        self.outer = nn.Parameter(torch.zeros(_HIDDEN, outputs))
        self.linear = nn.Parameter(torch.zeros(dim, outputs))
        self.shift = nn.Parameter(torch.zeros(outputs))

    def forward(self, white: Tensor) -> Tensor:
        hidden = torch.relu(white @ self.inner + self.inner_shift)
        return self.shift + white @ self.linear + hidden @ self.outer


def adversarially_filtered(
    model: LightGCN, users: Ints, labels: Ints, strength: float, seed: int
) -> LightGCN:
    """After Li et al. 2021: a filter learns to keep the scores while a classifier, trained beside
    it, learns to read the attribute from its output.

    Alone it fools only that classifier, and a fresh one reads the attribute as before. So it
    stands between two linear erasures, and works on what those cannot reach.
    """
    model = erased(model, users, labels, 1)
    generator = torch.Generator().manual_seed(seed)
    vectors, classes = torch.from_numpy(model.user_vectors()[users]), torch.from_numpy(labels)
    mean = vectors.mean(dim=0)
    whiten, restore = _whitening(vectors)
    white = ((vectors - mean) @ whiten).float()
    # A change to a vector costs what it does to the scores, with items weighted by popularity.
    keys = model.forward.keys.cpu().numpy()
    spread = np.cov(keys.T, aweights=column_sizes(model.graph.train.matrix) + 1e-9)
    metric = (restore @ torch.from_numpy(np.atleast_2d(spread)) @ restore.T).float()
    metric /= metric.trace()
    balance = 1 / torch.bincount(classes).float()
    adversary = _Perceptron(white.shape[1], len(balance), generator)
    optimiser = torch.optim.Adam(
        adversary.parameters(), 3 * _SETTINGS.learning_rate, weight_decay=1e-3
    )

    def loss(network: _Perceptron) -> Tensor:
        for _ in range(_ADVERSARY_STEPS):
            batch = torch.randint(len(white), (_BATCH,), generator=generator)
            logits = adversary((white[batch] + network(white[batch])).detach())
            optimiser.zero_grad()
            nn.functional.cross_entropy(logits, classes[batch], balance).backward()
            optimiser.step()
        batch = torch.randint(len(white), (4 * _BATCH,), generator=generator)
        change = network(white[batch])
        # Against even odds, not against the label: that gradient survives a confident adversary.
        read = -adversary(white[batch] + change).log_softmax(dim=1).mean()
        return ((change @ metric) * change).sum(dim=1).mean() + _MAX_PRESSURE * strength * read

    start = _Perceptron(white.shape[1], white.shape[1], generator)
    trained = train(start, loss, _SETTINGS, steps=_STEPS, description="Filtering").network.double()
    inner, linear = whiten @ trained.inner, whiten @ trained.linear @ restore
    shift, inner_shift = trained.shift @ restore - mean @ linear, trained.inner_shift - mean @ inner
    last = Filter(shift, linear, inner, inner_shift, trained.outer @ restore)
    return erased(model.with_weights(with_filter(model.weights, last)), users, labels, 1)
