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
from torch import Tensor
from torch.nn.functional import pad, softplus

from kgcausal.base.arrays import row_sizes
from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.ranking.backbone import Backbone, MethodNetwork, MethodSettings, given
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.backbone.network import HalfSpace
from kgcausal.models.masking import MaskedHistories
from kgcausal.models.network import Index, Weights, unit
from kgcausal.models.sparse import take

_CHORDS, _SLACK = 4, 1.001


class MACRSettings(MethodSettings):
    c: float | None = None
    branch_weight: float = Field(default=0.1, ge=0)


class MACRNetwork(MethodNetwork):
    hyperparameter = "c", (-1.0, -0.5, 0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.5)

    @classmethod
    def extras(cls, graph: KnowledgeGraph, settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        learned = {
            "branches": torch.zeros(2, settings.dim),
            "slopes": [0.3, 0.0],
            "levels": [1.0, 2.0],
        }
        return learned, {"c": given(settings.c, 0.4)}

    def _level(self, weights: Weights, side: int, log_counts: Tensor) -> Tensor:
        """A branch's logit, but for what it reads of the vector."""
        return weights["slopes"][side] * (log_counts - log_counts.mean()) + weights["levels"][side]

    def _item_branch(self, weights: Weights, keys: Tensor, items: Index) -> Tensor:
        level = self._level(weights, 0, weights["log_counts"])[items]
        return unit(keys) @ weights["branches"][0] + level

    def item_terms(self, weights: Weights, vectors: Tensor, items: Index) -> tuple[Tensor, Tensor]:
        keys = unit(vectors)
        gates = self._item_branch(weights, keys, items).sigmoid()
        return gates[..., None] * keys, -weights["c"] / weights["temperature"] * gates

    def half_spaces(
        self, weights: Weights, queries: Tensor, vectors: Tensor, items: Tensor, falls: Tensor
    ) -> list[HalfSpace]:
        """The score is under s if  match < c + s + s exp(-branch),  and that exponential is under
        its chords over the range that the branch can take."""
        keys, bias = self.item_terms(weights, vectors, items)
        floors, branch = torch.linalg.vecdot(queries, keys) + bias - falls, weights["branches"][0]
        knots = torch.linspace(-1, 1, _CHORDS + 1).to(branch) * branch.norm().clip(min=1e-6)
        logits = self._level(weights, 0, weights["log_counts"])[items] + knots[:, None]
        heights = _SLACK * floors.clip(min=0) * (-logits).exp()
        gradients = heights.diff(dim=0) / knots.diff()[:, None]
        bars = (
            weights["c"] / weights["temperature"]
            + floors
            + heights[1:]
            - gradients * knots[1:, None]
        )
        return [
            HalfSpace(slice(0, len(branch)), queries - gradient[:, None] * branch, bar)
            for gradient, bar in zip(gradients, bars, strict=True)
        ]

    def loss(self, weights: Weights, masking: MaskedHistories) -> Tensor:
        step, forward = self.step(weights, masking)
        queries = forward.queries(step.users, step.histories)
        keys = unit(step.of_items(forward.item_vectors))
        item = self._item_branch(weights, keys, step.items)
        activity = step.tensor(np.log1p(row_sizes(step.histories)))
        user = unit(queries) @ weights["branches"][1] + self._level(weights, 1, activity)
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
    """Takes away the direct effect of an item's popularity on clicks (Wei et al. 2021).

    Args:
        c: The constant match whose effect is taken away. By default it is tuned.
        branch_weight: The weight of the losses on the item and the user branch alone.
        **settings: The others are `Backbone`'s.

    Examples:
        >>> log = kc.datasets.simulate_fads(users=200, items=120).confounded
        >>> kc.debias.MACR(steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "macr"
    settings_type = MACRSettings
    network_type = MACRNetwork
    diagram = Diagram(
        "user -> match -> click, item -> match, user -> click, item -> click",
        "match",
        "click",
        ("user", "item"),
    )
    validation = "uniform"
