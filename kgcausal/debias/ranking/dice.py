"""DICE (Zheng et al. 2021). Half of each vector stands for interest and half for conformity.

Loss: softmax on their sum; BPR on interest where the click beat a more popular item; BPR on
conformity in favour of the more popular of the two; and the halves' distance correlation.
Intervention: conformity is scaled down, by a factor chosen on validation.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import softplus

from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.ranking.backbone import Backbone, BackboneNetwork, BackboneSettings, given
from kgcausal.debias.ranking.step import Step
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.halves import Halves
from kgcausal.models.network import Encoded, Weights, unit
from kgcausal.models.sparse import take

_NEGATIVES, _ITEMS_COMPARED = 8, 128
_MARGIN = 0.2  # in log counts


class DICESettings(BackboneSettings):
    conformity: float | None = Field(default=None, ge=0, le=1)
    cause_weight: float = Field(default=6.0, ge=0)
    discrepancy: float = Field(default=0.01, ge=0)


def distance_correlation(one: Tensor, other: Tensor) -> Tensor:
    """Squared."""

    def centred(points: Tensor) -> Tensor:
        distances = (2 - 2 * points @ points.T).clip(min=1e-8).sqrt()
        return (
            distances
            - distances.mean(dim=0)
            - distances.mean(dim=1, keepdim=True)
            + distances.mean()
        )

    a, b = centred(unit(one)), centred(unit(other))
    return (a * b).mean() * (a.square().mean() * b.square().mean() + 1e-12).rsqrt()


def _halves(vectors: Tensor) -> list[Tensor]:
    return [unit(half) for half in vectors.tensor_split(2, dim=1)]


class _Network(BackboneNetwork):
    @classmethod
    def extras(cls, graph: KnowledgeGraph, settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {"conformity": given(settings.conformity, 0.5)}

    def __call__(
        self, weights: Weights, edges: csr_array, rng: np.random.Generator | None = None
    ) -> Encoded:
        (users, items), share = self.vectors(weights), weights["conformity"]
        interest, conformity = _halves(items)
        keys = torch.cat([interest, share * conformity], dim=1) / self.settings.temperature
        return Encoded(
            lambda *who: torch.cat(_halves(users(*who)), dim=1), keys, share * self.bias(weights)
        )

    def loss(self, weights: Weights, halves: Halves) -> Tensor:
        step = Step(halves.draw(everyone=False), halves, weights["item_ids"])
        users, whole = self.vectors(weights)
        items, others = _halves(step.of_items(whole)), step.negatives(_NEGATIVES)
        scores = [
            u @ i.T / self.settings.temperature
            for u, i in zip(_halves(users(step.users, step.histories)), items, strict=True)
        ]
        scores[1] = scores[1] + step.of_items(self.bias(weights))
        interest, conformity = (
            step.at(s)[:, None] - step.at(s, step.rows[:, None], others) for s in scores
        )
        fame = weights["log_counts"].cpu().numpy()[step.items]
        lead = step.tensor(fame[step.columns, None] - fame[others])
        causes = (lead < -_MARGIN) * softplus(-interest) + (lead.abs() > _MARGIN) * softplus(
            -lead.sign() * conformity
        )
        clicks = step.softmax_loss(scores[0] + scores[1])
        ranking = clicks + self.settings.cause_weight * step.mean(causes.mean(dim=1))
        some = halves.rng.integers(len(step.items), size=_ITEMS_COMPARED)
        return ranking + self.settings.discrepancy * distance_correlation(
            *(take(half, some) for half in items)
        )


class DICE(Backbone):
    name = "dice"
    settings_type = DICESettings
    network_type = _Network
    diagram = Diagram(
        "item -> interest -> click, item -> popularity -> conformity -> click",
        "interest",
        "click",
        ("conformity",),
    )
    validation = "uniform"
    knob = "conformity", (0.0, 0.25, 0.5, 1.0)
