"""DICE (Zheng et al. 2021). Half of each vector stands for interest and half for conformity.

Loss: softmax on their sum; BPR on interest where the click beat a more popular item; BPR on
conformity in favour of the more popular of the two; and the halves' distance correlation.
Intervention: conformity is scaled down, by a factor chosen on validation.
"""

from __future__ import annotations

from typing import Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import softplus

from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.ranking.backbone import Backbone, MethodNetwork, MethodSettings, given
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.backbone.network import HalfSpace
from kgcausal.models.masking import MaskedHistories
from kgcausal.models.network import Index, Weights, unit
from kgcausal.models.sparse import take

_NEGATIVES, _ITEMS_COMPARED = 8, 128
_MARGIN = 0.2  # in log counts


class DICESettings(MethodSettings):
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
    return [unit(half) for half in vectors.tensor_split(2, dim=-1)]


class DICENetwork(MethodNetwork):
    hyperparameter = "conformity", (0.0, 0.25, 0.5, 1.0)

    @classmethod
    def extras(cls, graph: KnowledgeGraph, settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {"conformity": given(settings.conformity, 0.5)}

    def queries(self, weights: Weights, vectors: Tensor, users: Index) -> Tensor:
        return torch.cat(_halves(vectors), dim=-1)

    def item_terms(self, weights: Weights, vectors: Tensor, items: Index) -> tuple[Tensor, Tensor]:
        (interest, conformity), share = _halves(vectors), weights["conformity"]
        keys = torch.cat([interest, share * conformity], dim=-1) / weights["temperature"]
        return keys, share * weights["item_bias"][items]

    def half_spaces(
        self, weights: Weights, queries: Tensor, vectors: Tensor, items: Tensor, falls: Tensor
    ) -> list[HalfSpace]:
        """One of the two cosines has to bear its share of the fall."""
        middle, share, spaces = (vectors.shape[1] + 1) // 2, float(weights["conformity"]), []
        for columns, weight in ((slice(0, middle), 1.0), (slice(middle, vectors.shape[1]), share)):
            directions = weight * queries[:, columns] / weights["temperature"]
            match = torch.linalg.vecdot(directions, unit(vectors[:, columns]))
            spaces.append(HalfSpace(columns, directions, match - falls * weight / (1 + share)))
        return spaces if share else spaces[:1]

    def loss(self, weights: Weights, masking: MaskedHistories) -> Tensor:
        step, forward = self.step(weights, masking)
        users = _halves(forward.user_vectors(step.users, step.histories))
        items, others = _halves(step.of_items(forward.item_vectors)), step.negatives(_NEGATIVES)
        scores = [u @ i.T / self.settings.temperature for u, i in zip(users, items, strict=True)]
        scores[1] = scores[1] + step.of_items(self.bias(weights))
        interest, conformity = (
            step.at(s)[:, None] - step.at(s, step.rows[:, None], others) for s in scores
        )
        log_popularity = weights["log_counts"].cpu().numpy()[step.items]
        margin = step.tensor(log_popularity[step.columns, None] - log_popularity[others])
        causes = (margin < -_MARGIN) * softplus(-interest) + (margin.abs() > _MARGIN) * softplus(
            -margin.sign() * conformity
        )
        clicks = step.softmax_loss(scores[0] + scores[1])
        ranking = clicks + self.settings.cause_weight * step.mean(causes.mean(dim=1))
        some = masking.rng.integers(len(step.items), size=_ITEMS_COMPARED)
        return ranking + self.settings.discrepancy * distance_correlation(
            *(take(half, some) for half in items)
        )


class DICE(Backbone):
    """Keeps interest and conformity in separate halves of each vector (Zheng et al. 2021).

    Args:
        conformity: The share of conformity that is served. By default it is tuned.
        cause_weight: The weight of the losses that tell the two causes apart.
        discrepancy: The weight of the distance correlation between the halves.
        **settings: The others are `Backbone`'s.

    Examples:
        >>> log = kc.datasets.simulate_fads(users=200, items=120).confounded
        >>> kc.debias.DICE(steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "dice"
    settings_type = DICESettings
    network_type = DICENetwork
    diagram = Diagram(
        "item -> interest -> click, item -> popularity -> conformity -> click",
        "interest",
        "click",
        ("conformity",),
    )
    validation = "uniform"
