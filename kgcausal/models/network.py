"""A ranking model's network: how its weights start, how it scores, and what it minimises."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.masking import MaskedHistories
from kgcausal.models.parameters import Parameters
from kgcausal.models.trainer import AVERAGING
from kgcausal.models.validation import CELLS, Validation

NEW_USER = -1
SOFTENING = 1e-6  # added to squared norms, so that a zero vector scores zero, smoothly
Weights = Mapping[str, Tensor]
Index = Any  # positions as an array or a tensor, or a slice


class Encoded:
    """A score is the product of a user's query and an item's key, plus the item's bias."""

    def __init__(
        self, queries: Callable[[Ints, csr_array], Tensor], keys: Tensor, bias: Tensor
    ) -> None:
        self._queries, self.keys, self.bias = queries, keys, bias

    def queries(self, users: Ints, histories: csr_array) -> Tensor:
        """Of these users, or NEW_USER, with these histories."""
        return self._queries(users, histories)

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

    items_aggregate_users = False  # whether an item's key depends on who interacted with it
    validation_cells: ClassVar[int] = CELLS
    hyperparameter: ClassVar[tuple[str, tuple[float, ...]] | None] = None  # a weight; its choices
    fewest_steps = 0  # before validation may stop the training
    averaging = AVERAGING
    user_weights: Floats  # set for training

    def __init__(self, graph: KnowledgeGraph, settings: Any, weights: Weights) -> None:
        self.graph, self.settings = graph, settings

    @classmethod
    @abstractmethod
    def start(cls, graph: KnowledgeGraph, settings: Any) -> Parameters: ...

    @abstractmethod
    def __call__(
        self, weights: Weights, edges: csr_array, rng: np.random.Generator | None = None
    ) -> Encoded:
        """`edges` are all users' histories, if items aggregate users. Training passes an `rng`."""

    def histories(self, weights: Weights) -> csr_array:
        return self.graph.train.matrix

    def loss(self, weights: Weights, masking: MaskedHistories) -> Tensor:
        masked = masking.draw(self.items_aggregate_users)
        encoded = self(weights, masked.shown, masking.rng)
        masked = masked.of_batch() if self.items_aggregate_users else masked
        queries = encoded.queries(masked.batch, masked.shown)
        return masking.loss(masked, queries, encoded.keys, encoded.bias)

    def quality(self, weights: Weights, validation: Validation) -> float:
        encoded = self(weights, edges := self.histories(weights))
        return validation.of_scores(lambda users: encoded.scores(users, edges[users]))

    def choose(self, weights: Weights, validation: Validation | None) -> dict[str, float]:
        """What is settled once training is done. There may be too few rows to validate on."""
        if not (validation and self.hyperparameter):
            return {}
        name, choices = self.hyperparameter
        if getattr(self.settings, name) is not None:
            return {}
        tried = {
            one: self.quality(self.finish(weights, {name: one}), validation) for one in choices
        }
        return {name: max(tried, key=tried.__getitem__)}

    def finish(self, weights: Weights, chosen: Mapping[str, float]) -> dict[str, Tensor]:
        """The weights to save."""
        return {**weights, **{name: weights[name].new_tensor(v) for name, v in chosen.items()}}


def inverse_norm(squares: Tensor) -> Tensor:
    return (squares + SOFTENING).rsqrt()


def unit(vectors: Tensor) -> Tensor:
    """Along the last axis."""
    return vectors * inverse_norm(vectors.square().sum(dim=-1, keepdim=True))
