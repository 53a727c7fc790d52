"""The backbone as the ranking methods use it. By itself it is their plain baseline.

A match is the cosine of a user's and an item's vector, over a temperature. With `lightgcn` they are
the default model's: an item is its id and attributes, and a user their history. With `mf`, ids.
"""

from __future__ import annotations

from typing import Any, ClassVar, Literal

from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Ints
from kgcausal.base.errors import KgcausalError
from kgcausal.debias.ranking.step import Step
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.models.backbone.encoders import item_weights
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.backbone.model import BackboneModel
from kgcausal.models.backbone.network import BackboneNetwork, BackboneSettings
from kgcausal.models.backbone.propagation import Propagation
from kgcausal.models.masking import MaskedHistories
from kgcausal.models.network import Index, Weights
from kgcausal.models.parameters import Draws
from kgcausal.models.validation import uniform_weights


class MethodSettings(BackboneSettings):
    backbone: Literal["lightgcn", "mf"] = "lightgcn"
    dim: int = Field(default=64, ge=2, le=4096)
    temperature: float = Field(default=0.12, ge=0.03)
    validation: Literal["uniform", "plain"] | None = None


class MethodNetwork(BackboneNetwork):
    items_aggregate_users = False  # where users have inputs, there is no layer

    def __init__(self, graph: KnowledgeGraph, settings: Any, weights: Weights) -> None:
        super().__init__(graph, settings, weights)
        self.on_ids = settings.backbone == "mf"
        self.propagation = Propagation(layers=0 if self.on_ids else 1)

    @classmethod
    def first_weights(cls, graph: KnowledgeGraph, settings: Any, draw: Draws) -> tuple[dict, dict]:
        if settings.backbone != "mf":
            return super().first_weights(graph, settings, draw)
        learned, fixed = item_weights(graph, settings.dim, draw, hops=0)
        return learned | {"user_ids": draw(len(graph.users), settings.dim)}, fixed

    def served(self, weights: Weights) -> dict[str, Tensor]:
        return super().served(weights) | ({"item_ids": weights["item_ids"]} if self.on_ids else {})

    def user_inputs(self, weights: Weights, sums: Tensor | None, users: Index) -> Tensor | None:
        return weights["user_ids"][users] if self.on_ids else None

    def step(self, weights: Weights, masking: MaskedHistories) -> tuple[Step, Forward]:
        step = Step(masking.draw(everyone=False), masking, weights["item_ids"])
        return step, self.forward(weights, step.histories)

    def matches(self, weights: Weights, masking: MaskedHistories) -> tuple[Step, Tensor]:
        """A step, with its users x items matches."""
        step, forward = self.step(weights, masking)
        return step, forward.queries(step.users, step.histories) @ step.of_items(forward.keys).T


class Backbone(BackboneModel):
    """The plain baseline of the ranking deconfounders: the default model without its links.

    Args:
        backbone: `lightgcn` makes an item of its attributes and a user of their history. `mf` gives
            each an id vector, and then edits move nothing.
        validation: `uniform` counts every item's valid rows the same, and `plain` every row. Each
            method has its own default.
        dim, hops, id_weight, temperature: As in `LightGCN`.
        steps, batch_users, batch_items, seed, device, learning_rate, weight_decay, max_steps,
            validate_every, patience: As in `LightGCN`.

    Examples:
        >>> log = kc.datasets.simulate_fads(users=200, items=120).confounded
        >>> kc.debias.Backbone(steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "backbone"
    settings_type = MethodSettings
    network_type = MethodNetwork
    validation: ClassVar[str] = "plain"  # `uniform` counts every item's valid rows alike

    @property
    def responds_to(self) -> frozenset[EdgeType]:
        return frozenset() if self.settings.backbone == "mf" else super().responds_to

    def score_history(self, items: Ints) -> Tensor:
        if self.settings.backbone == "mf":
            raise KgcausalError(f"{self!r} cannot recommend for a new user")
        return super().score_history(items)

    def _sample_weights(self, graph: KnowledgeGraph) -> tuple[csr_array, csr_array | None]:
        uniform = (self.settings.validation or self.validation) == "uniform"
        return graph.train.matrix, uniform_weights(graph.valid) if uniform else None


def given(value: float | None, default: float) -> float:
    """A hyperparameter's setting, or what it is while the model trains."""
    return default if value is None else value
