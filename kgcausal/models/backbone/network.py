"""The backbone. Its methods are the one statement of the score, and the structure that it declares:

    input(i)    = item_inputs(the sum of i's attribute_features)
    vectors     = propagation(inputs); with one layer, a user is the mean input of their history
    score(u, i) = queries(vector(u)) . key(i) + bias(i) + the links from u's history to i
    key, bias   = item_terms(vector(i))

Training, serving and every scorer of edits call these same methods.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.models.backbone.encoders import HOPS, AttributeEncoder, counted, item_weights, pooled
from kgcausal.models.backbone.filters import filters_of
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.backbone.propagation import Propagation
from kgcausal.models.backbone.strengths import weighted
from kgcausal.models.backbone.timelines import Timelines
from kgcausal.models.network import Encoded, Index, Network, Weights, inverse_norm
from kgcausal.models.parameters import Draws, Parameters
from kgcausal.models.settings import BatchSettings
from kgcausal.models.sparse import SparseOperator


class BackboneSettings(BatchSettings):
    dim: int = Field(default=64, ge=1, le=4096)
    hops: int = Field(default=HOPS, ge=1, le=8)
    temperature: float = Field(default=0.12, ge=1e-3)
    id_weight: float = Field(default=0.1, ge=0)


class HalfSpace(NamedTuple):
    """The item vectors v with  direction . unit(v[columns]) < bar,  for each case.

    With `linear`, the left side also has  linear . (the change in the sum of attributes' features).
    """

    columns: slice
    directions: Tensor
    bars: Tensor
    linear: Tensor | None = None


class BackboneNetwork(Network):
    """Any of its parts may be replaced. Each takes the weights that `served` gives."""

    propagation = Propagation()

    def __init_subclass__(cls, **options: Any) -> None:
        """Another formula must not inherit bounds that were derived for this one."""
        super().__init_subclass__(**options)
        author = next(base for base in cls.__mro__ if "half_spaces" in vars(base))
        if not cls.inherits(author, "attribute_features item_inputs item_terms key_scale scaled"):
            cls.half_spaces = lambda *_: None  # type: ignore[method-assign]

    @classmethod
    def inherits(cls, base: type, methods: str) -> bool:
        return all(getattr(cls, name) is getattr(base, name, None) for name in methods.split())

    @cached_property
    def items_aggregate_users(self) -> bool:  # type: ignore[override]
        return self.propagation.layers > 1 or not self.inherits(BackboneNetwork, "user_inputs")

    def __init__(self, graph: KnowledgeGraph, settings: Any, weights: Weights) -> None:
        super().__init__(graph, settings, weights)
        self.attributes = AttributeEncoder(graph, weights, settings.hops)
        self._operator: SparseOperator | None = None
        # The attributes that have features, and the edges to them.
        self.features_of = {EdgeType.ITEM_ATTRIBUTES: self.attributes.read}
        self.edges_to = {EdgeType.ITEM_ATTRIBUTES: self.attributes.of_items}

    def operator(self, histories: csr_array, like: Tensor) -> SparseOperator:
        """The last is kept, since training on the whole graph gives the same one in each step."""
        if self._operator is None or self._operator.matrix is not histories:
            self._operator = SparseOperator(histories, like)
        return self._operator

    def reads(self, edge_type: EdgeType, attributes: np.ndarray, like: Tensor) -> None:
        self.features_of[edge_type] = attributes
        matrix = self.graph.edges(edge_type).matrix
        self.edges_to[edge_type] = SparseOperator(matrix[:, attributes], like)

    @classmethod
    def start(cls, graph: KnowledgeGraph, settings: Any) -> Parameters:
        learned, fixed = cls.first_weights(graph, settings, Draws(settings.seed))
        more = cls.extras(graph, settings)
        return Parameters(learned | more[0], fixed | more[1])

    @classmethod
    def first_weights(cls, graph: KnowledgeGraph, settings: Any, draw: Draws) -> tuple[dict, dict]:
        return item_weights(graph, settings.dim, draw, settings.hops)

    @classmethod
    def extras(cls, graph: KnowledgeGraph, settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """A method's own weights: the learned ones, and the fixed."""
        return {}, {}

    def served(self, weights: Weights) -> dict[str, Tensor]:
        """The weights as they enter the score, from those that training moves."""
        return {
            **weights,
            "item_ids": self.settings.id_weight * weights["item_ids"],
            "attributes": weights["scales"] * weights["attributes"],
            "item_bias": self.bias(weights),
            "temperature": weights["item_ids"].new_tensor(self.temperature),
        }

    @property
    def temperature(self) -> float:
        return self.settings.temperature

    def bias(self, weights: Weights) -> Tensor:
        """The part of each item's score that depends on neither the user nor any edit."""
        return weights["popularity"] * weights["log_counts"]

    @cached_property
    def timelines(self) -> Timelines:
        """The rows of a model that weighs them by their `recency`."""
        return Timelines.of(self.graph, None, repeats=False)

    def histories(self, weights: Weights) -> csr_array:
        return weighted(self.graph.train.matrix, weights)

    def attribute_features(self, weights: Weights) -> dict[EdgeType, Tensor]:
        """A row for each of `features_of`: its vector first, and last whether it is counted."""
        return {EdgeType.ITEM_ATTRIBUTES: counted(self.attributes(weights["attributes"]))}

    def attribute_sums(self, features: dict[EdgeType, Tensor]) -> dict[EdgeType, Tensor]:
        return {kind: self.edges_to[kind] @ rows for kind, rows in features.items()}

    def item_inputs(self, weights: Weights, sums: Tensor, items: Index) -> Tensor:
        return weights["item_ids"][items] + pooled(sums[..., :-1], sums[..., -1:])

    def user_inputs(self, weights: Weights, sums: Tensor | None, users: Index) -> Tensor | None:
        """None here: a vector of the user's own would remember a deleted history."""
        return None

    def key_scale(self, squares: Tensor) -> Tensor:
        """From a vector's squared length, the factor that makes dot products cosines; or ones."""
        return inverse_norm(squares)

    def scaled(self, vectors: Tensor) -> Tensor:
        return vectors * self.key_scale(vectors.square().sum(dim=-1, keepdim=True))

    def queries(self, weights: Weights, vectors: Tensor, users: Index) -> Tensor:
        vectors = self.scaled(vectors)
        for one in filters_of(weights):
            vectors = one(vectors)
        return vectors / weights["temperature"]

    def item_terms(self, weights: Weights, vectors: Tensor, items: Index) -> tuple[Tensor, Tensor]:
        """The keys and the biases."""
        return self.scaled(vectors), weights["item_bias"][items]

    def half_spaces(
        self, weights: Weights, queries: Tensor, vectors: Tensor, items: Tensor, falls: Tensor
    ) -> list[HalfSpace] | None:
        """An item whose attributes change so that its score falls so far lies in one of these.

        They let proofs skip nearly all sets. With None, every set is scored.
        """
        cosines = torch.linalg.vecdot(queries, self.scaled(vectors))
        return [HalfSpace(slice(0, vectors.shape[1]), queries, cosines - falls)]

    def __call__(
        self, weights: Weights, edges: csr_array, rng: np.random.Generator | None = None
    ) -> Encoded:
        return self.forward(weights, edges)

    def forward(self, weights: Weights, edges: csr_array) -> Forward:
        # A model that an update or a fix can change saves its weights as they are served.
        return Forward(self, weights if "item_bias" in weights else self.served(weights), edges)
