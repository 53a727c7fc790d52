"""What LightGCN learns: hide half of each history, and predict it from the other half."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from kgcausal.arrays import Floats, Ints, column_sizes, kept_entries, row_sizes
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.lightgcn.convolution import convolve, normalised
from kgcausal.models.lightgcn.inputs import Inputs, Vocabulary
from kgcausal.models.lightgcn.settings import LightGCNSettings
from kgcausal.models.sparse import SparseOperator

TRAINING_TEMPERATURE = 0.08
_INITIAL_SPREAD = 0.1
_INITIAL_POPULARITY = 0.3
_COLD_COUNT = 0.3  # an item without interactions is sampled as if it had this many


class Network(nn.Module):
    """The trainable form of the weights."""

    scales: Tensor
    log_counts: Tensor

    def __init__(self, graph: KnowledgeGraph, settings: LightGCNSettings) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(settings.seed)

        def vectors(count: int) -> nn.Parameter:
            values = torch.randn(count, settings.dim, generator=generator, dtype=torch.float32)
            return nn.Parameter(_INITIAL_SPREAD * values)

        self.settings = settings
        self.vocabulary = Vocabulary.of(graph, settings)
        self.item_ids = vectors(len(graph.items))
        self.attributes = vectors(len(self.vocabulary.attributes))
        self.user_ids = vectors(len(graph.users) if settings.plain else 0)
        self.user_attributes = vectors(len(self.vocabulary.user_attributes))
        self.popularity = nn.Parameter(torch.tensor(_INITIAL_POPULARITY, dtype=torch.float32))
        log_counts = np.log1p(column_sizes(graph.train.matrix)) * (not settings.plain)
        self.register_buffer("log_counts", torch.from_numpy(log_counts).float())
        self.register_buffer("scales", torch.from_numpy(self.vocabulary.scales).float()[:, None])

    def weights(self) -> dict[str, Tensor]:
        settings = self.settings
        temperature = 1.0 if settings.plain else settings.temperature or TRAINING_TEMPERATURE
        return {
            "item_ids": settings.id_weight * self.item_ids,
            "attributes": self.scales * self.attributes,
            "user_ids": settings.id_weight * self.user_ids,
            "user_attributes": settings.id_weight * self.user_attributes,
            "item_bias": self.popularity * self.log_counts,
            "temperature": torch.tensor(temperature, dtype=torch.float32),
            "read_attributes": torch.from_numpy(self.vocabulary.attributes),
            "read_user_attributes": torch.from_numpy(self.vocabulary.user_attributes),
        }


class HiddenHalfLoss:
    """Cross-entropy of a softmax over items, for one random batch of users a call."""

    def __init__(self, graph: KnowledgeGraph, user_weights: Floats, network: Network) -> None:
        self._user_weights = user_weights
        self._settings = network.settings
        self._rows = graph.train.matrix
        self._active = np.flatnonzero(row_sizes(self._rows))
        self._counts = column_sizes(self._rows) + _COLD_COUNT
        self._inputs = Inputs(graph, self._settings, network.weights())
        self._rng = np.random.default_rng(self._settings.seed)

    def __call__(self, network: Network) -> Tensor:
        settings, weights = self._settings, network.weights()
        size = min(settings.batch_users, len(self._active))
        batch = np.sort(self._rng.choice(self._active, size, replace=False))
        # Unless items hear users, the other users cannot affect this batch.
        rows = self._rows if settings.items_hear_users else self._rows[batch]
        hide = self._rng.random(rows.nnz, dtype=np.float32) < 0.5
        shown, hidden = kept_entries(rows, ~hide), kept_entries(rows, hide)
        user_side, item_side = convolve(
            SparseOperator(shown, weights["item_ids"]),
            self._inputs.users(weights),
            self._inputs.items(weights),
            settings,
        )
        users, items, bias = user_side.final, item_side.final, weights["item_bias"]
        if settings.items_hear_users:
            users, shown, hidden = _take(users, batch), shown[batch], hidden[batch]
        if len(items) > settings.batch_items:
            # Targets outside the sample are dropped too, so the softmax needs no correction.
            draws = self._rng.exponential(size=len(items)) / self._counts
            sample = np.sort(np.argpartition(draws, settings.batch_items)[: settings.batch_items])
            items, bias = _take(items, sample), _take(bias, sample)
            shown, hidden = shown[:, sample], hidden[:, sample]
        queries = normalised(users, settings) / float(weights["temperature"])
        keys = normalised(items, settings)
        return _SoftmaxLoss.apply(queries, keys, bias, shown, hidden, self._user_weights[batch])


def _take(values: Tensor, rows: Ints) -> Tensor:
    """Unlike values[rows], this has a backward pass that repeats exactly."""
    return values.index_select(0, torch.from_numpy(rows).to(values.device))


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
            rows, columns = torch.from_numpy(np.stack(matrix.tocoo().coords)).long().to(bias.device)
            return rows, columns

        counts = torch.from_numpy(row_sizes(hidden)).to(users)
        # Between every row and every user counting the same.
        weights = torch.from_numpy(user_weights).to(users) * counts.clip(min=1) ** -0.5
        weights /= (weights * counts).sum().clip(min=1)
        logits = torch.addmm(bias, users, items.T)
        logits[cells(shown)] = torch.finfo(logits.dtype).min
        chances = torch.softmax(logits, dim=1, out=logits)
        rows, columns = cells(hidden)
        loss = -(weights[rows] * chances[rows, columns].clip(min=1e-30).log()).sum()
        chances[rows, columns] -= 1 / counts[rows]
        shares = (weights * counts)[:, None]
        ctx.save_for_backward(
            shares * (chances @ items), chances.T @ (shares * users), (shares.T @ chances)[0]
        )
        return loss

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * saved for saved in ctx.saved_tensors), None, None, None
