"""MACR (Wei et al. 2021).

Loss: softmax over items of match x sigmoid(item branch) x sigmoid(user branch), and cross-entropy
on each branch alone. A branch reads its side's vector and log count; a match is 1 + cosine, scaled.
Intervention: take away what the branches would give with a constant match, by ranking on
(cosine - c) x sigmoid(item branch). c is chosen on validation.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import pad, softplus

from kgcausal.arrays import row_sizes
from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.ranking.backbone import Backbone, BackboneNetwork, BackboneSettings, given
from kgcausal.debias.ranking.step import Step
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.halves import Halves
from kgcausal.models.network import Encoded, Weights, unit
from kgcausal.models.sparse import take


class MACRSettings(BackboneSettings):
    c: float | None = None
    branch_weight: float = Field(default=0.1, ge=0)


class _Network(BackboneNetwork):
    @classmethod
    def extras(cls, graph: KnowledgeGraph, settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        learned = {
            "branches": torch.zeros(2, settings.dim),
            "slopes": [0.3, 0.0],
            "levels": [1.0, 2.0],
        }
        return learned, {"c": given(settings.c, 0.4)}

    def _branch(self, weights: Weights, side: int, vectors: Tensor, log_counts: Tensor) -> Tensor:
        fame = weights["slopes"][side] * (log_counts - log_counts.mean())
        return unit(vectors) @ weights["branches"][side] + fame + weights["levels"][side]

    def __call__(
        self, weights: Weights, edges: csr_array, rng: np.random.Generator | None = None
    ) -> Encoded:
        plain = super().__call__(weights, edges, rng)
        gates = self._branch(weights, 0, plain.keys, weights["log_counts"]).sigmoid()
        return Encoded(
            plain.queries,
            gates[:, None] * plain.keys,
            -weights["c"] / self.settings.temperature * gates,
        )

    def loss(self, weights: Weights, halves: Halves) -> Tensor:
        step = Step(halves.draw(everyone=False), halves, weights["c"])
        plain = super().__call__(weights, self.graph.train.matrix)
        queries, keys = plain.queries(step.users, step.histories), step.of_items(plain.keys)
        item = step.of_items(self._branch(weights, 0, plain.keys, weights["log_counts"]))
        user = self._branch(weights, 1, queries, step.tensor(np.log1p(row_sizes(step.histories))))
        # The product of three factors as one product of matrices.
        queries = (
            pad(queries, (0, 1), value=1 / self.settings.temperature) * user.sigmoid()[:, None]
        )
        fused = queries @ (pad(keys, (0, 1), value=1) * item.sigmoid()[:, None]).T
        alone = take(softplus(-item), step.columns) + take(
            softplus(-user) + softplus(user), step.rows
        )
        branches = step.mean(alone) + softplus(item).mean()
        return step.softmax_loss(fused) + self.settings.branch_weight * branches


class MACR(Backbone):
    name = "macr"
    settings_type = MACRSettings
    network_type = _Network
    diagram = Diagram(
        "user -> match -> click, item -> match, user -> click, item -> click",
        "match",
        "click",
        ("user", "item"),
    )
    validation = "uniform"
    knob = "c", (-1.0, -0.5, 0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.5)
