"""PD and PDA (Zhang et al. 2021). They need timestamps, unless there is just one period.

Loss: softmax over items of match + gamma x log(the item's popularity in the click's period), which
is the paper's product with an exponential link. gamma is learned.
Intervention: PD gives all items the same popularity, but for a share of their long-run one that
validation chooses. PDA gives them the popularity forecast for the next period.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from torch import Tensor

from kgcausal.arrays import Floats, Ints
from kgcausal.debias.diagrams import POPULARITY
from kgcausal.debias.ranking.backbone import Backbone, BackboneNetwork, BackboneSettings, given
from kgcausal.debias.ranking.periods import periods_of
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.halves import Halves
from kgcausal.models.network import Network, Weights

_TREND, _LEAN = 0.25, 0.2


class PDSettings(BackboneSettings):
    periods: int = Field(default=10, ge=1, le=1000)
    share: float | None = Field(default=None, ge=0)


class _Network(BackboneNetwork):
    forecasts: ClassVar[bool] = False

    @classmethod
    def extras(cls, graph: KnowledgeGraph, settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        counts = periods_of(graph, settings.periods, (PDA if cls.forecasts else PD).name)[1]
        ahead = (counts[-1] + _TREND * (counts[-1] - counts[-2:][0])).clip(min=0)
        served = (
            _fame(ahead[None], counts)[0] if cls.forecasts else _fame(counts, counts).mean(axis=0)
        )
        return {"popularity": 0.7}, {
            "served": served,
            "share": given(settings.share, float(cls.forecasts)),
        }

    @cached_property
    def _periods(self) -> tuple[Ints, Floats]:
        periods, counts = periods_of(self.graph, self.settings.periods, PD.name)
        return periods, _fame(counts, counts)

    def bias(self, weights: Weights) -> Tensor:
        return weights["share"] * weights["popularity"] * weights["served"]

    def loss(self, weights: Weights, halves: Halves) -> Tensor:
        (step, matches), (periods, fame) = self.step(weights, halves), self._periods
        biases = weights["popularity"] * step.tensor(fame[:, step.items])
        return step.softmax_loss(matches, biases, periods[step.entries(self.graph.train)])


def _fame(some: Floats, counts: Floats) -> Floats:
    """A period's counts are few, so they lean on the item's mean."""
    return np.log(some + _LEAN * (counts.mean(axis=0) + 1))


class _Forecasting(_Network):
    forecasts = True


class PD(Backbone):
    name = "pd"
    settings_type = PDSettings
    network_type: ClassVar[type[Network]] = _Network
    diagram = POPULARITY
    validation = "uniform"
    knob = "share", (0.0, 0.25, 0.5, 0.75, 1.0)


class PDA(PD):
    name = "pda"
    network_type = _Forecasting
    validation = "plain"
    knob = None  # type: ignore[assignment]
