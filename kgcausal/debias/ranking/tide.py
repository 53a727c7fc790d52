"""TIDE (Zhao et al. 2022). It needs timestamps.

Loss: softmax over items of match + log tanh(quality + conformity). Quality is the item's own and
constant; conformity is a multiple of its earlier clicks, which fade by `memory` each period.
Intervention: no conformity, so what is left of popularity is quality. conformity=1 predicts clicks.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field
from torch import Tensor
from torch.nn.functional import softplus

from kgcausal.base.arrays import Floats, Ints
from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.ranking.backbone import Backbone, MethodNetwork, MethodSettings
from kgcausal.debias.ranking.periods import periods_of
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.masking import MaskedHistories
from kgcausal.models.network import Weights

_LR_FACTOR = 3.0


class TIDESettings(MethodSettings):
    periods: int = Field(default=40, ge=2, le=1000)
    memory: float = Field(default=0.6, gt=0, le=1)
    conformity: float = Field(default=0.0, ge=0)


def _waves(graph: KnowledgeGraph, settings: TIDESettings) -> tuple[Ints, Floats]:
    """Each row's period, and the faded clicks before each period and after the last."""
    periods, counts = periods_of(graph, settings.periods, TIDE.name)
    waves = np.zeros((len(counts) + 1, counts.shape[1]))
    for period, clicks in enumerate(counts):
        waves[period + 1] = settings.memory * waves[period] + clicks
    return periods, waves / waves.max()


class TIDENetwork(MethodNetwork):
    @classmethod
    def extras(cls, graph: KnowledgeGraph, settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        learned = {
            "quality": np.zeros(len(graph.items)),
            "sway": np.zeros(len(graph.items)),
            "levels": [-1.0, 0.0],
        }
        return learned, {"latest": _waves(graph, settings)[1][-1]}

    @cached_property
    def _history(self) -> tuple[Ints, Floats]:
        return _waves(self.graph, self.settings)

    def _log_appeal(self, weights: Weights, waves: Tensor) -> Tensor:
        levels = _LR_FACTOR * weights["levels"]
        quality, sway = (
            softplus(level + weights[name])
            for level, name in zip(levels, ("quality", "sway"), strict=True)
        )
        return (quality + sway * waves).tanh().clip(min=1e-12).log()

    def bias(self, weights: Weights) -> Tensor:
        return self._log_appeal(weights, self.settings.conformity * weights["latest"])

    def loss(self, weights: Weights, masking: MaskedHistories) -> Tensor:
        (step, matches), (periods, waves) = self.matches(weights, masking), self._history
        biases = step.of_items(self._log_appeal(weights, step.tensor(waves[:-1])).T).T
        return step.softmax_loss(matches, biases, periods[step.entries(self.graph.train)])


class TIDE(Backbone):
    """Splits popularity into lasting quality and fading conformity (Zhao et al. 2022).

    Args:
        periods: How many the log is cut into. It needs timestamps.
        memory: The share of an item's earlier clicks that still count a period later.
        conformity: The share that is served: 0 ranks by quality, and 1 predicts clicks.
        **settings: The others are `Backbone`'s.

    Examples:
        >>> log = kc.datasets.simulate_fads(users=200, items=120).confounded
        >>> kc.debias.TIDE(steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "tide"
    settings_type = TIDESettings
    network_type = TIDENetwork
    diagram = Diagram(
        "item -> quality -> click, item -> match -> click, "
        "item -> conformity -> click, time -> conformity",
        "conformity",
        "click",
        ("item",),
    )
    validation = "uniform"
