"""MMGCN (Wei et al. 2019): one graph convolution for each modality, fused. See docs/mmgcn.md.

In modality m an item starts as its id vector plus a projection of its features, and a user as a
preference vector. Each layer adds the mean h of a node's neighbours, and LeakyReLU(h) W.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import leaky_relu

from kgcausal.base.arrays import Ints, column_sizes, kept_entries, row_sizes
from kgcausal.base.errors import DataError
from kgcausal.base.options import Names
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.models.network import NEW_USER, Encoded, Network, Weights, unit
from kgcausal.models.network_model import NetworkModel
from kgcausal.models.parameters import Draws, Parameters
from kgcausal.models.settings import BatchSettings
from kgcausal.models.sparse import SparseOperator, take

_LIKENESS_LR_FACTOR = 10.0  # a weight of this size would take too many small steps


class MMGCNSettings(BatchSettings):
    learning_rate: float = Field(default=0.005, gt=0)
    weight_decay: float = Field(default=1.0, ge=0)
    dim: int = Field(default=64, ge=1, le=4096)
    layers: int = Field(default=2, ge=1, le=4)
    modalities: Names | None = None
    id_weight: float = Field(default=0.3, ge=0)
    preference_weight: float = Field(default=0.02, ge=0)
    cold_share: float = Field(default=0.2, ge=0, lt=1)
    feature_dropout: float = Field(default=0.5, ge=0, lt=1)
    temperature: float = Field(default=0.2, ge=1e-3)


@cache
def _neighbour_mean() -> Any:
    """Made on first use, since importing PyG takes seconds."""
    from torch_geometric.nn import MessagePassing

    class NeighbourMean(MessagePassing):  # type: ignore[misc]
        def forward(self, edges: SparseOperator, x: Tensor) -> Tensor:
            return self.propagate(edges.tensor, x=(x, None), edges=edges)

        def message_and_aggregate(self, adjacency: Tensor, x: Any, edges: SparseOperator) -> Tensor:
            return edges.mean(x[0])

    return NeighbourMean(aggr="mean")


class MMGCNNetwork(Network):
    items_aggregate_users = True
    settings: MMGCNSettings

    @classmethod
    def start(cls, graph: KnowledgeGraph, settings: MMGCNSettings) -> Parameters:
        if not len(graph.modalities):
            raise DataError(
                "mmgcn needs item features: add a features/NAME table for each modality"
            )
        read = graph.modality_names.select(settings.modalities or None)
        draw, dim, counts = Draws(settings.seed), settings.dim, column_sizes(graph.train.matrix)
        learned = {
            "item_ids": draw(len(graph.items), dim, spread=0.03),
            "preferences": draw(len(graph.users), len(read), dim),
            "mixing": draw(settings.layers, len(read), dim, dim, spread=0.01),
            "likeness": torch.full([len(read)], 1 / _LIKENESS_LR_FACTOR),
            "popularity": torch.tensor(0.3),
        }
        # A vector that no interaction has trained would be noise.
        fixed = {
            "modalities": read,
            "warm_items": counts > 0,
            "warm_users": row_sizes(graph.train.matrix) > 0,
            "log_counts": np.log1p(counts),
        }
        for place, modality in enumerate(read):
            name = graph.modality_names[modality]
            features = graph.features[name][graph.has_modality(name)].astype(np.float64)
            learned[f"projection{place}"] = draw(features.shape[1], dim)
            fixed[f"centre{place}"] = features.mean(axis=0)
            fixed[f"spread{place}"] = (
                np.sqrt(features.var(axis=0) + features.var(axis=0).mean()) + 1e-30
            )
        return Parameters(learned, fixed)

    def __init__(self, graph: KnowledgeGraph, settings: MMGCNSettings, weights: Weights) -> None:
        super().__init__(graph, settings, weights)
        self._features = []
        for place, modality in enumerate(weights["modalities"].tolist()):
            name, centre = graph.modality_names[modality], weights[f"centre{place}"]
            features = (torch.tensor(graph.features[name]).to(centre) - centre) / weights[
                f"spread{place}"
            ]
            features[torch.from_numpy(~graph.has_modality(name))] = 0
            self._features.append(unit(features))

    def _items(self, weights: Weights, warm: Tensor, rng: np.random.Generator | None) -> Tensor:
        """[item, modality, dim]"""
        share = self.settings.feature_dropout
        projected = [
            (values if rng is None else _dropout(values, share, rng))
            @ weights[f"projection{place}"]
            for place, values in enumerate(self._features)
        ]
        ids = self.settings.id_weight * weights["item_ids"] * warm[:, None]
        return torch.stack(projected, dim=1) + ids[:, None]

    def __call__(
        self, weights: Weights, edges: csr_array, rng: np.random.Generator | None = None
    ) -> Encoded:
        settings, like, mixing = self.settings, weights["item_ids"], weights["mixing"]
        warm, aggregated = weights["warm_items"], edges
        if rng is not None:
            # Some items pass for new ones in each step, so that features learn to stand alone.
            kept = rng.random(len(warm)) >= settings.cold_share
            warm = warm & torch.from_numpy(kept).to(warm.device)
            aggregated = kept_entries(edges, kept[edges.indices])
        preferences = weights["preferences"] * weights["warm_users"][:, None, None]
        users = preferences = settings.preference_weight * preferences
        items = [self._items(weights, warm, rng)]
        to_items = SparseOperator(aggregated, like).transposed
        for layer in range(settings.layers):
            items.append(_convolved(items[layer], to_items, users, mixing[layer]))
            if layer + 1 < settings.layers:
                users = _convolved(users, SparseOperator(edges, like), items[layer], mixing[layer])

        def queries(batch: Ints, histories: csr_array) -> Tensor:
            vectors = take(preferences, batch.clip(min=0))
            vectors = vectors * torch.from_numpy(batch != NEW_USER).to(like)[:, None, None]
            links = SparseOperator(histories, like)
            for layer in range(settings.layers):
                vectors = _convolved(vectors, links, items[layer], mixing[layer])
            likeness = [
                weight * unit(links.mean(values))
                for weight, values in zip(
                    _LIKENESS_LR_FACTOR * weights["likeness"], self._features, strict=True
                )
            ]
            return torch.cat([unit(vectors.mean(dim=1)) / settings.temperature, *likeness], dim=1)

        keys = torch.cat([unit(items[-1].mean(dim=1)), *self._features], dim=1)
        return Encoded(queries, keys, weights["popularity"] * weights["log_counts"])


def _convolved(own: Tensor, links: SparseOperator, others: Tensor, mixing: Tensor) -> Tensor:
    mean = _neighbour_mean()(links, others.flatten(1)).view(own.shape)
    return own + mean + torch.einsum("nmd,mde->nme", leaky_relu(mean), mixing)


def _dropout(values: Tensor, share: float, rng: np.random.Generator) -> Tensor:
    kept = rng.random(values.shape, dtype=np.float32) >= share
    return values * torch.from_numpy(kept).to(values) / (1 - share)


class MMGCN(NetworkModel):
    """One graph convolution for each modality of the items' features (Wei et al. 2019).

    Args:
        modalities: Which features to read, such as text, images or audio. By default, all.
        dim, layers: The length of a vector, and the number of convolutions.
        id_weight, preference_weight: The scales of items' id vectors and of users' own vectors.
        cold_share, feature_dropout: The shares of items and of features that a step hides.
        temperature: What cosines are divided by.
        steps, batch_users, batch_items, seed, device, learning_rate, weight_decay, max_steps,
            validate_every, patience: As in `LightGCN`.

    Examples:
        >>> log = kc.datasets.simulate_clickbait(users=200, items=120).confounded
        >>> kc.MMGCN(steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "mmgcn"
    settings_type = MMGCNSettings
    network_type: type[Network] = MMGCNNetwork

    @property
    def responds_to(self) -> frozenset[EdgeType]:
        return frozenset({EdgeType.INTERACTIONS, EdgeType.MODALITIES})
