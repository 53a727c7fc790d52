"""Rel-MF (Saito et al. 2020).

Loss: over all pairs, the cross-entropy of sigmoid(match) against click / propensity, which in
expectation is the relevance. Propensities are (count / largest count) ^ power, clipped.
Intervention: every item is seen.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from pydantic import Field
from torch import Tensor
from torch.nn.functional import softplus

from kgcausal.base.arrays import column_sizes
from kgcausal.debias.diagrams import EXPOSURE
from kgcausal.debias.ranking.backbone import Backbone, MethodNetwork, MethodSettings
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.masking import MaskedHistories
from kgcausal.models.network import Weights
from kgcausal.models.sparse import take

_LR_FACTOR = 5.0  # of the intercept


class RelMFSettings(MethodSettings):
    power: float = Field(default=0.5, ge=0, le=1)
    clip: float = Field(default=20.0, ge=1)


class RelMFNetwork(MethodNetwork):
    @classmethod
    def extras(cls, graph: KnowledgeGraph, settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        counts = column_sizes(graph.train.matrix).clip(min=1)
        inverses = ((counts.max() / counts) ** settings.power).clip(max=settings.clip)
        # Scaled so that relevances stay chances: only their ratios rank.
        inverses /= np.average(inverses, weights=counts)
        density = len(graph.train) / 2 / np.prod(graph.train.matrix.shape, dtype=np.float64)
        return {"intercept": (np.log(density) - 2) / _LR_FACTOR}, {"inverses": inverses}

    def bias(self, weights: Weights) -> Tensor:
        return super().bias(weights) + _LR_FACTOR * weights["intercept"]

    def loss(self, weights: Weights, masking: MaskedHistories) -> Tensor:
        step, matches = self.matches(weights, masking)
        logits = matches + step.of_items(self.bias(weights))
        inverses = take(weights["inverses"], step.items[step.columns])
        everywhere = (softplus(logits) * step.open).sum() / max(len(step.rows), 1)
        return everywhere - step.mean(inverses * step.at(logits))


class RelMF(Backbone):
    """Learns relevance from clicks over their propensities (Saito et al. 2020).

    Args:
        power: A propensity is the item's count over the largest count, to this power.
        clip: The largest weight.
        **settings: The others are `Backbone`'s.

    Examples:
        >>> log = kc.datasets.simulate_fads(users=200, items=120).confounded
        >>> kc.debias.RelMF(steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "rel-mf"
    settings_type = RelMFSettings
    network_type = RelMFNetwork
    diagram = EXPOSURE
    validation = "uniform"
