"""One training step as dense tensors, from which a method writes its loss in a line or two."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints
from kgcausal.graph import Edges
from kgcausal.models.masking import Masked, MaskedHistories
from kgcausal.models.sparse import dense, take


class Step:
    """A batch of users and a sample of items. Their hidden interactions are the `positives`."""

    def __init__(self, masked: Masked, masking: MaskedHistories, like: Tensor) -> None:
        sample, self._rng, self._like = masking.some_items(), masking.rng, like
        self.users, self.histories = masked.batch, masked.shown
        self.items: Ints = np.arange(masked.shown.shape[1]) if sample is None else sample
        self._shown, hidden = (
            m if sample is None else m[:, sample] for m in (masked.shown, masked.hidden)
        )
        self.rows, self.columns = hidden.tocoo().coords
        weights = masking.user_weights[self.users]
        self._shares = self.tensor(weights[self.rows] / max(weights[self.rows].sum(), 1e-30))

    def tensor(self, values: Floats) -> Tensor:
        return torch.tensor(values).to(self._like)

    def of_items(self, values: Tensor) -> Tensor:
        return take(values, self.items)

    def at(self, scores: Tensor, rows: Ints | None = None, columns: Ints | None = None) -> Tensor:
        """Cells of users x items; by default those of the positives."""
        rows = self.rows if rows is None else rows
        columns = self.columns if columns is None else columns
        cells = rows.astype(np.int64) * scores.shape[1] + columns
        return take(scores.flatten(), cells.ravel()).view(cells.shape)

    def entries(self, edges: Edges) -> Ints:
        """The positives' places among these edges, to look up their columns."""
        keys = edges.sources.astype(np.int64) * edges.matrix.shape[1] + edges.targets
        own = (
            self.users[self.rows].astype(np.int64) * edges.matrix.shape[1]
            + self.items[self.columns]
        )
        return np.searchsorted(keys, own)

    def mean(self, losses: Tensor) -> Tensor:
        """Over the positives."""
        return (self._shares * losses).sum()

    def negatives(self, count: int) -> Ints:
        """Columns drawn uniformly, so many for each positive."""
        return self._rng.integers(len(self.items), size=(len(self.rows), count))

    @cached_property
    def open(self) -> Tensor:
        """0 where the user's shown history has the item, else 1."""
        return 1 - dense(self._shown, self._like)

    def softmax_loss(
        self, scores: Tensor, biases: Tensor | None = None, kinds: Ints | None = None
    ) -> Tensor:
        """Each positive meets the row of `biases` that its kind, such as its period, names."""
        if biases is None or kinds is None:
            biases, kinds = scores.new_zeros(1, scores.shape[1]), np.zeros_like(self.rows)
        top = biases.detach().amax(dim=1, keepdim=True)
        totals = (scores.exp() * self.open) @ (biases - top).exp().T
        own = self.at(scores) + self.at(biases - top, kinds)
        return self.mean(self.at(totals, columns=kinds).clip(min=1e-30).log() - own)
