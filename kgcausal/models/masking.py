"""How ranking models learn: hide half of each history, and predict it from the other half."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints, column_sizes, kept_entries, row_sizes
from kgcausal.models.parallel import own_share
from kgcausal.models.settings import BatchSettings
from kgcausal.models.sparse import take

_COLD_COUNT = 0.3  # an item without interactions is sampled as if it had this many


@dataclass(frozen=True)
class Masked:
    batch: Ints  # of users
    shown: csr_array  # the batch's rows, or everyone's
    hidden: csr_array

    def of_batch(self) -> Masked:
        return Masked(self.batch, self.shown[self.batch], self.hidden[self.batch])


class MaskedHistories:
    def __init__(self, rows: csr_array, user_weights: Floats, settings: BatchSettings) -> None:
        """An entry of `rows` says how much that row counts as a target."""
        self._rows, self.user_weights, self._settings = rows, user_weights, settings
        self._active = np.flatnonzero(row_sizes(rows))
        self._counts = column_sizes(rows) + _COLD_COUNT
        self.rng = np.random.default_rng(settings.seed)

    def draw(self, everyone: bool) -> Masked:
        """Unless items aggregate users, those outside the batch cannot affect it."""
        size = min(self._settings.batch_users, len(self._active))
        batch = np.sort(self.rng.choice(self._active, size, replace=False))
        rows = self._rows if everyone else self._rows[batch]
        hide = self.rng.random(rows.nnz, dtype=np.float32) < 0.5
        shown = kept_entries(rows, ~hide)
        shown.data[:] = 1
        hidden, own = kept_entries(rows, hide), own_share(size)
        if everyone or own == slice(None):
            return Masked(batch[own], shown, hidden)
        return Masked(batch[own], shown[own], hidden[own])

    def some_items(self) -> Ints | None:
        """Of a large catalogue. Targets outside go too, so a softmax needs no correction."""
        if len(self._counts) <= (most := self._settings.batch_items):
            return None
        draws = self.rng.exponential(size=len(self._counts)) / self._counts
        return np.sort(np.argpartition(draws, most)[:most])

    def loss(self, masked: Masked, queries: Tensor, keys: Tensor, bias: Tensor) -> Tensor:
        """Cross-entropy of a softmax over items, for a half with just its batch's rows."""
        shown, hidden = masked.shown, masked.hidden
        if (sample := self.some_items()) is not None:
            keys, bias = take(keys, sample), take(bias, sample)
            shown, hidden = shown[:, sample], hidden[:, sample]
        return softmax_loss(queries, keys, bias, shown, hidden, self.user_weights[masked.batch])


class _SoftmaxLoss(torch.autograd.Function):
    """Loss and gradient in one users x items buffer, where autograd would make five."""

    @staticmethod
    def forward(
        ctx: Any,
        users: Tensor,
        items: Tensor,
        bias: Tensor,
        shown: csr_array,
        hidden: csr_array,
        user_weights: Floats,
    ) -> Tensor:
        def cells(matrix: csr_array) -> tuple[Tensor, Tensor]:
            """Each entry's row, and its place in the flat buffer."""
            rows = np.arange(matrix.shape[0]).repeat(row_sizes(matrix))
            parts = torch.from_numpy(np.stack([rows, rows * matrix.shape[1] + matrix.indices]))
            return parts.to(bias.device).unbind()  # type: ignore[return-value]

        counts = torch.from_numpy(hidden.sum(axis=1)).to(users)
        sample_weights = torch.from_numpy(hidden.data).to(users)
        # Between every row and every user counting the same.
        weights = torch.from_numpy(user_weights).to(users) * counts.clip(min=1) ** -0.5
        weights /= (weights * counts).sum().clip(min=1)
        logits = torch.addmm(bias, users, items.T)
        flat = logits.view(-1).index_fill_(0, cells(shown)[1], torch.finfo(logits.dtype).min)
        probabilities = torch.softmax(logits, dim=1, out=logits)
        rows, places = cells(hidden)
        found = flat.take(places)
        loss = -(weights.take(rows) * sample_weights * found.clip(min=1e-30).log()).sum()

        flat.put_(places, found - sample_weights / counts.take(rows))
        shares = (weights * counts)[:, None]
        ctx.save_for_backward(
            shares * (probabilities @ items),
            probabilities.T @ (shares * users),
            (shares.T @ probabilities)[0],
        )
        return loss

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * saved for saved in ctx.saved_tensors), None, None, None


softmax_loss = _SoftmaxLoss.apply
