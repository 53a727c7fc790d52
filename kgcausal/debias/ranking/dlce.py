"""DLCE (Sato et al. 2020). Its rows are purchases, with `recommended` (0 or 1) and `propensity`.

Loss: against random items, BPR for a purchase that was recommended, over its propensity, and the
reverse for one that was not, over one minus it. Validation is the same estimate of uplift.
Intervention: recommend or not. Items rank by the purchases that recommending adds.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import softplus

from kgcausal.base.arrays import Floats
from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.needs import flags, given_propensities
from kgcausal.debias.ranking.backbone import Backbone, MethodNetwork, MethodSettings
from kgcausal.graph import Edges, KnowledgeGraph
from kgcausal.models.masking import MaskedHistories
from kgcausal.models.network import Weights

_NEGATIVES = 8


class DLCESettings(MethodSettings):
    temperature: float = Field(default=0.25, ge=0.02)
    floor: float = Field(default=0.05, gt=0, le=0.5)  # of either chance


def _uplifts(edges: Edges, floor: float) -> Floats:
    treated = flags(edges.data, "recommended", DLCE.name)
    probabilities = given_propensities(edges.data, DLCE.name)
    return treated / probabilities.clip(min=floor) - (1 - treated) / (1 - probabilities).clip(
        min=floor
    )


class DLCENetwork(MethodNetwork):
    @classmethod
    def extras(cls, graph: KnowledgeGraph, settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"appeal": np.zeros(len(graph.items))}, {}

    def bias(self, weights: Weights) -> Tensor:
        return weights["appeal"] + super().bias(weights)

    @cached_property
    def _effects(self) -> Floats:
        return _uplifts(self.graph.train, self.settings.floor)

    def loss(self, weights: Weights, masking: MaskedHistories) -> Tensor:
        step, matches = self.matches(weights, masking)
        scores = matches + step.of_items(self.bias(weights))
        effects = step.tensor(self._effects[step.entries(self.graph.train)])
        margins = step.at(scores)[:, None] - step.at(
            scores, step.rows[:, None], step.negatives(_NEGATIVES)
        )
        return step.mean(effects.abs() * softplus(-effects.sign()[:, None] * margins).mean(dim=1))


class DLCE(Backbone):
    """Ranks by the purchases that recommending adds (Sato et al. 2020).

    Its rows are purchases, with the columns `recommended` (0 or 1) and `propensity`.

    Args:
        floor: The least chance of being recommended, or of not being, that a weight assumes.
        **settings: The others are `Backbone`'s.

    Examples:
        >>> log = kc.datasets.simulate_uplift(users=200, items=120).confounded
        >>> kc.debias.DLCE(steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "dlce"
    settings_type = DLCESettings
    network_type = DLCENetwork
    diagram = Diagram(
        "user and item -> propensity -> recommended -> purchase, user and item -> purchase",
        "recommended",
        "purchase",
        ("propensity",),
    )

    def _sample_weights(self, graph: KnowledgeGraph) -> tuple[csr_array, csr_array | None]:
        return graph.train.matrix, graph.valid.with_values(
            _uplifts(graph.valid, self.settings.floor)
        )
