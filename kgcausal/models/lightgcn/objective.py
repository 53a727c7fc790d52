"""LightGCN's trainable weights, and its loss on hidden halves of histories."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from kgcausal.arrays import Floats, column_sizes
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.halves import Halves
from kgcausal.models.lightgcn.convolution import convolve, normalised
from kgcausal.models.lightgcn.inputs import Inputs, Vocabulary
from kgcausal.models.lightgcn.settings import LightGCNSettings
from kgcausal.models.lightgcn.whole_graph import WholeGraphLoss, spectral_start
from kgcausal.models.parameters import Draws
from kgcausal.models.sparse import SparseOperator, take

_TEMPERATURE, _TEMPERATURE_OF_IDS = 0.08, 0.2  # id vectors alone would overfit at the first
_INITIAL_POPULARITY = 0.3


def training_temperature(settings: LightGCNSettings, attributes: Tensor) -> float:
    usual = _TEMPERATURE if len(attributes) else _TEMPERATURE_OF_IDS
    return 1.0 if settings.plain else settings.temperature or usual


class Network(nn.Module):
    """The trainable form of the weights."""

    scales: Tensor
    log_counts: Tensor

    def __init__(self, graph: KnowledgeGraph, settings: LightGCNSettings) -> None:
        super().__init__()
        draw = Draws(settings.seed)

        def vectors(count: int) -> nn.Parameter:
            return nn.Parameter(draw(count, settings.dim))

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

    def start_on(self, graph: KnowledgeGraph, device: torch.device) -> Self:
        self.to(device)
        if self.settings.whole_graph:
            vectors = self.user_ids.data, self.item_ids.data
            self.user_ids.data, self.item_ids.data = spectral_start(graph.train.matrix, *vectors)
        return self

    def weights(self) -> dict[str, Tensor]:
        settings = self.settings
        temperature = training_temperature(settings, self.attributes)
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


def loss_for(
    graph: KnowledgeGraph, user_weights: Floats, network: Network
) -> Callable[[Network], Tensor]:
    if not network.settings.whole_graph:
        return HiddenHalfLoss(graph, user_weights, network)
    loss = WholeGraphLoss(graph.train.matrix, user_weights, network.settings, network.item_ids.data)
    return lambda network: loss(network.weights())


class HiddenHalfLoss:
    """For one random batch of users a call."""

    def __init__(self, graph: KnowledgeGraph, user_weights: Floats, network: Network) -> None:
        self._settings = network.settings
        self._halves = Halves(graph.train.matrix, user_weights, self._settings)
        self._inputs = Inputs(graph, self._settings, network.weights())

    def __call__(self, network: Network) -> Tensor:
        settings, weights = self._settings, network.weights()
        half = self._halves.draw(settings.items_hear_users)
        user_side, item_side = convolve(
            SparseOperator(half.shown, weights["item_ids"]),
            self._inputs.users(weights),
            self._inputs.items(weights),
            settings,
        )
        users = user_side.final
        if settings.items_hear_users:
            users, half = take(users, half.batch), half.of_batch()
        queries = normalised(users, settings) / float(weights["temperature"])
        keys = normalised(item_side.final, settings)
        return self._halves.loss(half, queries, keys, weights["item_bias"])
