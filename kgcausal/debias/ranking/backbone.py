"""The backbone that the ranking methods share. By itself it is their plain baseline.

A match is the cosine of a user's and an item's vector, over a temperature. With `lightgcn` they are
the default LightGCN's: an item is its id and attributes, and a user their history. With `mf`, ids.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.arrays import Ints
from kgcausal.debias.attributes import LAYERS, AttributeNetwork, attribute_weights
from kgcausal.debias.ranking.step import Step
from kgcausal.errors import KgcausalError
from kgcausal.graph import KnowledgeGraph, Layer
from kgcausal.models.halves import Halves
from kgcausal.models.network import Encoded, Network, NetworkModel, Weights, unit
from kgcausal.models.parameters import Draws, Parameters
from kgcausal.models.recommender import Tensors
from kgcausal.models.settings import BatchSettings
from kgcausal.models.sparse import SparseOperator, take
from kgcausal.models.validation import Validation, uniform_worth


class BackboneSettings(BatchSettings):
    backbone: Literal["lightgcn", "mf"] = "lightgcn"
    dim: int = Field(default=64, ge=2, le=4096)
    temperature: float = Field(default=0.12, ge=0.03)
    validation: Literal["uniform", "plain"] | None = None


class BackboneNetwork(AttributeNetwork):
    settings: Any
    id_weight: ClassVar[float] = 0.1

    @classmethod
    def extras(cls, graph: KnowledgeGraph, settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """A method's own weights: the learned ones, and the fixed."""
        return {}, {}

    def bias(self, weights: Weights) -> Tensor:
        """What is added to the match in serving."""
        return weights["popularity"] * weights["log_counts"]

    @classmethod
    def start(cls, graph: KnowledgeGraph, settings: Any) -> Parameters:
        draw = Draws(settings.seed)
        learned, fixed = attribute_weights(
            graph, settings.dim, draw, reads=settings.backbone != "mf"
        )
        if settings.backbone == "mf":
            learned["user_ids"] = draw(len(graph.users), settings.dim)
        more = cls.extras(graph, settings)
        return Parameters(learned | more[0], fixed | more[1])

    def vectors(self, weights: Weights) -> tuple[Callable[[Ints, csr_array], Tensor], Tensor]:
        """Before they are scaled to unit length: users' by their histories, and all items'."""
        if self.settings.backbone == "mf":
            return lambda users, _: take(weights["user_ids"], users), weights["item_ids"]
        scaled = {
            "item_ids": self.id_weight * weights["item_ids"],
            "attributes": weights["scales"] * weights["attributes"],
        }
        items = self.shaped(self.inputs.items(scaled))
        return lambda _, histories: SparseOperator(histories, items).mean(items), items

    def shaped(self, items: Tensor) -> Tensor:
        return items

    def __call__(
        self, weights: Weights, edges: csr_array, rng: np.random.Generator | None = None
    ) -> Encoded:
        users, items = self.vectors(weights)
        return Encoded(
            lambda *who: unit(users(*who)) / self.settings.temperature,
            unit(items),
            self.bias(weights),
        )

    def step(self, weights: Weights, halves: Halves) -> tuple[Step, Tensor]:
        """With its users x items matches."""
        step = Step(halves.draw(everyone=False), halves, weights["item_ids"])
        users, items = self.vectors(weights)
        queries = unit(users(step.users, step.histories)) / self.settings.temperature
        return step, queries @ unit(step.of_items(items)).T


class Backbone(NetworkModel):
    name = "backbone"
    settings_type = BackboneSettings
    settings: Any
    network_type: ClassVar[type[Network]] = BackboneNetwork
    validation: ClassVar[str] = "plain"  # `uniform` counts every item's valid rows alike
    knob: ClassVar[tuple[str, tuple[float, ...]] | None] = None  # a fixed weight, and its choices

    @property
    def responds_to(self) -> frozenset[Layer]:
        return frozenset() if self.settings.backbone == "mf" else LAYERS

    def score_history(self, items: Ints) -> Tensor:
        if self.settings.backbone == "mf":
            raise KgcausalError(f"{self!r} cannot recommend for a new user")
        return super().score_history(items)

    def _worth(self, graph: KnowledgeGraph) -> tuple[csr_array, csr_array | None]:
        uniform = (self.settings.validation or self.validation) == "uniform"
        return graph.train.matrix, uniform_worth(graph.valid) if uniform else None

    def _choose(
        self, network: Network, weights: Tensors, validation: Validation
    ) -> dict[str, float]:
        if self.knob is None or getattr(self.settings, self.knob[0]) is not None:
            return {}
        name, choices = self.knob

        def quality(choice: float) -> float:
            return validation.of_scores(
                network.scorer(self._finish(network, weights, {name: choice}))
            )

        return {name: max(choices, key=quality)}

    def _finish(self, network: Network, weights: Tensors, chosen: Mapping[str, float]) -> Tensors:
        return weights | {name: weights[name].new_tensor(value) for name, value in chosen.items()}


def given(value: float | None, default: float) -> float:
    """A knob's setting, or what it is while the model trains."""
    return default if value is None else value
