"""LightGCN's two forms on the backbone: the default, and the paper's."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.models.backbone.encoders import counted, item_weights, pooled
from kgcausal.models.backbone.network import BackboneNetwork
from kgcausal.models.backbone.propagation import Propagation
from kgcausal.models.backbone.strengths import weighted
from kgcausal.models.backbone.timelines import Recency, Timelines
from kgcausal.models.lightgcn.terms import Terms, recency_of
from kgcausal.models.lightgcn.tuning import Tuner, first_recency, untuned, used
from kgcausal.models.lightgcn.whole_graph import AVERAGING, whole_graph_loss
from kgcausal.models.masking import MaskedHistories
from kgcausal.models.network import Index, Weights
from kgcausal.models.parameters import Draws
from kgcausal.models.validation import CELLS, UNTUNED_STEPS, Validation

_TEMPERATURE, _TEMPERATURE_OF_IDS = 0.08, 0.2  # id vectors alone would overfit at the first
_OF_USERS = ("user_ids", "user_attributes")
_FOLDED_IN = ("scales", "popularity", "log_counts")


class LightGCNNetwork(BackboneNetwork):
    """What the two share. They save their weights as served, for updates and fixes to change."""

    degree_power: float

    def __init__(self, graph: KnowledgeGraph, settings: Any, weights: Weights) -> None:
        super().__init__(graph, settings, weights)
        layers = settings.layers
        self.propagation = Propagation(layers, self.degree_power, scale=1 / (layers + 1))
        users_send = any(len(weights[name]) for name in _OF_USERS)
        # Its first steps learn the trend, and the NDCG of that would stop it before it has tastes.
        self.fewest_steps = UNTUNED_STEPS * bool(settings.forget)
        self.averaging = AVERAGING if settings.whole_graph else self.averaging
        self.items_aggregate_users = settings.layers > 1 or users_send

    @cached_property
    def timelines(self) -> Timelines:
        return Timelines.of(self.graph, self.settings.weight, self.settings.repeats)

    def rows(self, weights: Weights) -> csr_array:
        """What each pair counts, before any update has faded it."""
        recency = Recency.of(weights)
        is_plain = not (recency or self.settings.weight or self.settings.repeats)
        return self.graph.train.matrix if is_plain else self.timelines.matrix(recency)

    def histories(self, weights: Weights) -> csr_array:
        return weighted(self.rows(weights), weights)

    def served(self, weights: Weights) -> dict[str, Tensor]:
        of_users = {name: self.settings.id_weight * weights[name] for name in _OF_USERS}
        served = super().served(weights) | of_users
        return {name: values for name, values in served.items() if name not in _FOLDED_IN}

    def finish(self, weights: Weights, chosen: Mapping[str, float]) -> dict[str, Tensor]:
        return self.served(weights)


class DefaultNetwork(LightGCNNetwork):
    """Cosines of attribute-pooled vectors, a popularity bias and item-to-item links."""

    degree_power = 0.0
    half_spaces = BackboneNetwork.half_spaces  # items are scored as the backbone scores them

    def __init__(self, graph: KnowledgeGraph, settings: Any, weights: Weights) -> None:
        super().__init__(graph, settings, weights)
        if len(read := weights["read_user_attributes"]):
            self.reads(EdgeType.USER_ATTRIBUTES, read.cpu().numpy(), weights["item_ids"])

    @classmethod
    def first_weights(cls, graph: KnowledgeGraph, settings: Any, draw: Draws) -> tuple[dict, dict]:
        dim, columns = settings.dim, settings.user_attributes
        learned, fixed = item_weights(graph, dim, draw, settings.hops, columns)
        cells = draw(len(fixed["read_user_attributes"]), dim)
        return learned | {"user_ids": draw(0, dim), "user_attributes": cells}, fixed

    @property
    def temperature(self) -> float:
        usual = _TEMPERATURE if len(self.attributes.read) else _TEMPERATURE_OF_IDS
        return self.settings.temperature or usual

    def attribute_features(self, weights: Weights) -> dict[EdgeType, Tensor]:
        of_users = {EdgeType.USER_ATTRIBUTES: counted(weights["user_attributes"])}
        features = super().attribute_features(weights)
        return features | of_users if EdgeType.USER_ATTRIBUTES in self.edges_to else features

    def user_inputs(self, weights: Weights, sums: Tensor | None, users: Index) -> Tensor | None:
        return None if sums is None else pooled(sums[..., :-1], sums[..., -1:])

    @cached_property
    def _terms(self) -> Terms:
        return Terms(self.graph, self.settings, self.user_weights, self.attributes.of_items.device)

    @cached_property
    def _first_histories(self) -> csr_array:
        return self._terms.timelines.matrix(first_recency(self.settings))

    def quality(self, weights: Weights, validation: Validation) -> float:
        forward = self.forward(weights, self._first_histories)
        return validation.of_scores(lambda users: forward.scores(users, forward.histories[users]))

    def choose(self, weights: Weights, validation: Validation | None) -> dict[str, float]:
        if validation is None:
            popularity = {"popularity": float(weights["popularity"])}
            return used(untuned(self._terms, self.settings) | popularity)
        tuner = Tuner(self._terms, self.forward(weights, self._first_histories), validation)
        return tuner.choose() | ({"forget": 1} if self.settings.forget else {})

    def finish(self, weights: Weights, chosen: Mapping[str, float]) -> dict[str, Tensor]:
        finished = self.served(weights) | self._terms.weights(chosen)
        if "temperature" in chosen:  # format 1 tuned that, where it now weighs the other terms
            finished["temperature"] = torch.tensor(chosen["temperature"], dtype=torch.float32)
        if recency := recency_of(chosen):
            finished["recency"] = torch.tensor(recency, dtype=torch.float64)
        return finished


class PaperNetwork(LightGCNNetwork):
    """He et al. 2020: id vectors, symmetric normalisation and dot products."""

    degree_power = 0.5
    temperature = 1.0
    validation_cells = 8 * CELLS  # its gains are small, and fewer users would not show them

    @classmethod
    def first_weights(cls, graph: KnowledgeGraph, settings: Any, draw: Draws) -> tuple[dict, dict]:
        learned, fixed = item_weights(graph, settings.dim, draw, hops=0)
        users, items = draw(len(graph.users), settings.dim), learned["item_ids"]
        own = {"user_ids": users, "item_ids": items, "user_attributes": draw(0, settings.dim)}
        return learned | own, fixed

    def bias(self, weights: Weights) -> Tensor:
        return torch.zeros_like(weights["log_counts"])

    def user_inputs(self, weights: Weights, sums: Tensor | None, users: Index) -> Tensor:
        return weights["user_ids"][users]

    def key_scale(self, squares: Tensor) -> Tensor:
        return torch.ones_like(squares)

    def loss(self, weights: Weights, masking: MaskedHistories) -> Tensor:
        if not self.settings.whole_graph:
            return super().loss(weights, masking)
        return whole_graph_loss(self.forward(weights, self.graph.train.matrix), masking)

    def choose(self, weights: Weights, validation: Validation | None) -> dict[str, float]:
        return {"whole_graph": 1} if self.settings.whole_graph else {}
