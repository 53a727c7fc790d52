"""Ranking models that are one small network: they say how to start it and how to run it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.arrays import Floats, Ints, one_row
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.halves import Halves
from kgcausal.models.parameters import Parameters
from kgcausal.models.recommender import Recommender, Tensors
from kgcausal.models.settings import BatchSettings
from kgcausal.models.trainer import Trained, train
from kgcausal.models.validation import UNTUNED_STEPS, Validation, tuning_graph

NEW_USER = -1
Weights = Mapping[str, Tensor]


@dataclass(frozen=True)
class Encoded:
    """A score is the product of a user's query and an item's key, plus the item's bias."""

    queries: Callable[[Ints, csr_array], Tensor]  # of users, or NEW_USER, with these histories
    keys: Tensor
    bias: Tensor

    def scores(self, users: Ints, histories: csr_array) -> Tensor:
        return torch.addmm(self.bias, self.queries(users, histories), self.keys.T)

    def plus(self, other: Encoded, share: float) -> Encoded:
        """Scores that are these plus a share of the other's."""
        return Encoded(
            lambda *who: torch.cat([self.queries(*who), share * other.queries(*who)], dim=1),
            torch.cat([self.keys, other.keys], dim=1),
            self.bias + share * other.bias,
        )


class Network(ABC):
    """Made once for a graph, and run with any weights of the same vocabulary."""

    items_hear_users: ClassVar[bool] = False

    def __init__(self, graph: KnowledgeGraph, settings: Any, weights: Weights) -> None:
        self.graph, self.settings = graph, settings

    @classmethod
    @abstractmethod
    def start(cls, graph: KnowledgeGraph, settings: Any) -> Parameters: ...

    @abstractmethod
    def __call__(
        self, weights: Weights, edges: csr_array, rng: np.random.Generator | None = None
    ) -> Encoded:
        """`edges` are all users' interactions, if items hear users. Training passes an `rng`."""

    def loss(self, weights: Weights, halves: Halves) -> Tensor:
        half = halves.draw(self.items_hear_users)
        encoded = self(weights, half.shown, halves.rng)
        half = half.of_batch() if self.items_hear_users else half
        queries = encoded.queries(half.batch, half.shown)
        return halves.loss(half, queries, encoded.keys, encoded.bias)

    def scorer(self, weights: Weights) -> Callable[[Ints], Tensor]:
        edges = self.graph.train.matrix
        encoded = self(weights, edges)
        return lambda users: encoded.scores(users, edges[users])


class NetworkModel(Recommender):
    network_type: ClassVar[type[Network]]
    settings: BatchSettings

    def _network(self, graph: KnowledgeGraph, weights: Weights) -> Network:
        """For training."""
        return self.network_type(graph, self.settings, weights)

    def _worth(self, graph: KnowledgeGraph) -> tuple[csr_array, csr_array | None]:
        """How much each train row counts as a target, and each valid row if not all alike."""
        return graph.train.matrix, None

    def _choose(
        self, network: Network, weights: Tensors, validation: Validation
    ) -> dict[str, float]:
        """What is settled on validation once training is done."""
        return {}

    def _finish(self, network: Network, weights: Tensors, chosen: Mapping[str, float]) -> Tensors:
        """`chosen` is empty where there were too few rows to tune on."""
        return weights

    def _train(
        self, graph: KnowledgeGraph, user_weights: Floats
    ) -> tuple[Tensors, dict[str, float]]:
        steps, chosen = UNTUNED_STEPS, {}
        if (tuning := tuning_graph(graph, self.settings.seed)) is not None:
            validation = Validation(
                tuning, user_weights, self.settings.seed, self._worth(tuning)[1]
            )
            network, trained = self._fit(tuning, user_weights, validation=validation)
            steps, chosen = (
                trained.steps,
                self._choose(network, trained.network.weights(), validation),
            )
        if tuning is not graph:
            network, trained = self._fit(graph, user_weights, steps=steps)
        weights = self._finish(network, trained.network.weights(), chosen)
        return {name: values.detach().cpu() for name, values in weights.items()}, {
            "steps": trained.steps,
            **chosen,
        }

    def _fit(
        self,
        graph: KnowledgeGraph,
        user_weights: Floats,
        validation: Validation | None = None,
        steps: int | None = None,
    ) -> tuple[Network, Trained[Parameters]]:
        start = self.network_type.start(graph, self.settings).to(self.device)
        network = self._network(graph, start.weights())
        halves = Halves(self._worth(graph)[0], user_weights, self.settings)

        def loss(parameters: Parameters) -> Tensor:
            return network.loss(parameters.weights(), halves)

        def validate(parameters: Parameters) -> float:
            assert validation is not None
            return validation.of_scores(network.scorer(parameters.weights()))

        return network, train(
            start, loss, self.settings, validate=validate if validation else None, steps=steps
        )

    def _encode(self) -> Encoded:
        weights = self.exact_weights
        return self.network_type(self.graph, self.settings, weights)(
            weights, self.graph.train.matrix
        )

    @property
    def encoded(self) -> Encoded:
        return self.cached(NetworkModel._encode)

    def score_users(self, users: Ints) -> Tensor:
        return self.encoded.scores(users, self.graph.train.matrix[users])

    def score_history(self, items: Ints) -> Tensor:
        return self.encoded.scores(np.array([NEW_USER]), one_row(items, len(self.graph.items)))

    def user_vectors(self) -> Floats:
        return (
            self.encoded.queries(self.graph.users.select(None), self.graph.train.matrix)
            .cpu()
            .numpy()
        )


def unit(vectors: Tensor) -> Tensor:
    """Along the last axis. A zero vector stays zero, smoothly."""
    return vectors * (vectors.square().sum(dim=-1, keepdim=True) + 1e-6).rsqrt()
