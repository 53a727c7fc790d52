"""After HINpolicy (Wang et al. 2022): a policy learnt from another's log. See docs/hinpolicy.md.

Loss: - sum over logged rows of  reward x min(typical propensity / propensity, clip) x log policy,
where the policy is a softmax over items of attention-weighted similarities along meta-paths.
Intervention: the clicks that there would be if every item were shown equally often.
"""

from __future__ import annotations

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Ints, column_sizes
from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.slate_log import rewards, with_propensities
from kgcausal.graph import Edges, EdgeType, KnowledgeGraph
from kgcausal.models.backbone.encoders import AttributeEncoder, item_weights, pooled
from kgcausal.models.backbone.model import EDGE_TYPES
from kgcausal.models.network import Encoded, Network, Weights, unit
from kgcausal.models.network_model import NetworkModel
from kgcausal.models.parameters import Draws, Parameters
from kgcausal.models.settings import BatchSettings
from kgcausal.models.sparse import SparseOperator


class HINpolicySettings(BatchSettings):
    clip: float = Field(default=30.0, ge=1)
    weighted: bool = True
    paths: int = Field(default=6, ge=0, le=64)
    dim: int = Field(default=24, ge=1, le=1024)  # of each meta-path
    id_weight: float = Field(default=0.1, ge=0)
    temperature: float = Field(default=0.25, ge=1e-3)


def _weights_of(edges: Edges, typical: float, settings: HINpolicySettings) -> csr_array:
    weights = rewards(edges.data)
    if settings.weighted and len(edges):
        weights = weights * (typical / edges.data["propensity"].to_numpy()).clip(max=settings.clip)
    weights = weights / (weights.mean() if len(edges) else 1)
    return edges.with_values(weights.astype(np.float32))


def _sample_weights(
    graph: KnowledgeGraph, settings: HINpolicySettings
) -> tuple[csr_array, csr_array]:
    typical = float(graph.train.data["propensity"].median())
    return _weights_of(graph.train, typical, settings), _weights_of(graph.valid, typical, settings)


class HINpolicyNetwork(Network):
    """Path 0 is user-item-user-item, by id vectors. Each other is user-item-value-item, for one of
    the largest relations; the last takes all the smaller ones too."""

    settings: HINpolicySettings

    @classmethod
    def start(cls, graph: KnowledgeGraph, settings: HINpolicySettings) -> Parameters:
        draw = Draws(settings.seed)
        learned, fixed = item_weights(graph, settings.dim, draw)
        read = fixed["read_attributes"]
        relations, places = np.unique(graph.attributes.relation_of[read], return_inverse=True)
        sizes = np.bincount(
            places,
            column_sizes(graph.item_attributes.matrix)[read] * fixed["scales"][:, 0],
            len(relations),
        )
        paths = min(settings.paths, len(relations))
        fixed["path_of"] = np.argsort(np.argsort(-sizes, kind="stable")).clip(max=paths - 1)[places]
        fixed["log_counts"] = np.log1p(_sample_weights(graph, settings)[0].sum(axis=0))
        learned |= {
            "attention": torch.zeros(paths + 1),
            "gates": draw(paths + 1, settings.dim, spread=0.01),
        }
        return Parameters(learned, fixed)

    def __init__(
        self, graph: KnowledgeGraph, settings: HINpolicySettings, weights: Weights
    ) -> None:
        super().__init__(graph, settings, weights)
        self.attributes = AttributeEncoder(graph, weights)
        held, paths = self.attributes.of_items.matrix.tocoo(), len(weights["attention"]) - 1
        rows = held.row.astype(np.int64) * paths + weights["path_of"].cpu().numpy()[held.col]
        shape = (held.shape[0] * paths, held.shape[1])
        by_path = csr_array((held.data, (rows, held.col)), shape) if paths else csr_array(shape)
        self._by_path = SparseOperator(by_path, weights["item_ids"])

    def __call__(
        self, weights: Weights, edges: csr_array, rng: np.random.Generator | None = None
    ) -> Encoded:
        settings, ids = self.settings, weights["item_ids"]
        vectors = self.attributes(weights["scales"] * weights["attributes"])
        values = pooled(self._by_path @ vectors, self._by_path.degrees).view(
            len(ids), len(weights["attention"]) - 1, settings.dim
        )
        items = torch.cat([settings.id_weight * ids[:, None], values], dim=1)

        def queries(_: Ints, histories: csr_array) -> Tensor:
            states = (
                SparseOperator(histories, ids).mean(items.flatten(1)).view(-1, *items.shape[1:])
            )
            attention = (
                weights["attention"] + (unit(states) * weights["gates"]).sum(dim=2)
            ).softmax(dim=1)
            return unit((attention[:, :, None] * states).flatten(1)) / settings.temperature

        return Encoded(
            queries, unit(items.flatten(1)), weights["popularity"] * weights["log_counts"]
        )


class HINpolicy(NetworkModel):
    """A policy learnt from the log of what another one showed (Wang et al. 2022).

    `model.graph` keeps the clicks alone as its interactions. See docs/hinpolicy.md.

    Args:
        clip: The largest weight, as a multiple of the median row's.
        weighted: False ignores the propensities, and is the plain baseline.
        paths, dim: The number of meta-paths, and the length of each one's vector.
        id_weight, temperature: As in `LightGCN`.
        steps, batch_users, batch_items, seed, device, learning_rate, weight_decay, max_steps,
            validate_every, patience: As in `LightGCN`.

    Examples:
        >>> log = kc.datasets.simulate_slates(users=200, items=120).confounded
        >>> kc.HINpolicy(steps=5).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "hinpolicy"
    settings_type = HINpolicySettings
    settings: HINpolicySettings
    network_type = HINpolicyNetwork
    diagram = Diagram(
        "user and item -> propensity -> shown -> click, user and item -> click",
        "shown",
        "click",
        ("propensity",),
    )

    @property
    def responds_to(self) -> frozenset[EdgeType]:
        return EDGE_TYPES if self.settings.paths else frozenset({EdgeType.INTERACTIONS})

    def _prepared(self, graph: KnowledgeGraph) -> KnowledgeGraph:
        return with_propensities(graph, self.name)

    def _sample_weights(self, graph: KnowledgeGraph) -> tuple[csr_array, csr_array | None]:
        return _sample_weights(graph, self.settings)
