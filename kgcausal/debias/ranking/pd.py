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

from kgcausal.base.arrays import Floats, Ints
from kgcausal.debias.diagrams import POPULARITY
from kgcausal.debias.ranking.backbone import Backbone, MethodNetwork, MethodSettings, given
from kgcausal.debias.ranking.periods import periods_of
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.masking import MaskedHistories
from kgcausal.models.network import Weights

_TREND, _LEAN = 0.25, 0.2


class PDSettings(MethodSettings):
    periods: int = Field(default=10, ge=1, le=1000)
    share: float | None = Field(default=None, ge=0)


class PDNetwork(MethodNetwork):
    forecasts: ClassVar[bool] = False
    hyperparameter: ClassVar[Any] = "share", (0.0, 0.25, 0.5, 0.75, 1.0)

    @classmethod
    def extras(cls, graph: KnowledgeGraph, settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        counts = periods_of(graph, settings.periods, (PDA if cls.forecasts else PD).name)[1]
        ahead = (counts[-1] + _TREND * (counts[-1] - counts[-2:][0])).clip(min=0)
        served = (
            _log_popularity(ahead[None], counts)[0]
            if cls.forecasts
            else _log_popularity(counts, counts).mean(axis=0)
        )
        return {"popularity": 0.7}, {
            "served": served,
            "share": given(settings.share, float(cls.forecasts)),
        }

    @cached_property
    def _periods(self) -> tuple[Ints, Floats]:
        periods, counts = periods_of(self.graph, self.settings.periods, PD.name)
        return periods, _log_popularity(counts, counts)

    def bias(self, weights: Weights) -> Tensor:
        return weights["share"] * weights["popularity"] * weights["served"]

    def loss(self, weights: Weights, masking: MaskedHistories) -> Tensor:
        (step, matches), (periods, log_popularity) = self.matches(weights, masking), self._periods
        biases = weights["popularity"] * step.tensor(log_popularity[:, step.items])
        return step.softmax_loss(matches, biases, periods[step.entries(self.graph.train)])


def _log_popularity(some: Floats, counts: Floats) -> Floats:
    """A period's counts are few, so they lean on the item's mean."""
    return np.log(some + _LEAN * (counts.mean(axis=0) + 1))


class PDANetwork(PDNetwork):
    forecasts, hyperparameter = True, None


class PD(Backbone):
    """Trains with each period's popularity, and serves without it (Zhang et al. 2021).

    Args:
        periods: How many the log is cut into. More than one needs timestamps.
        share: The share of long-run popularity that is served. By default it is tuned.
        **settings: The others are `Backbone`'s.

    Examples:
        >>> log = kc.datasets.simulate_fads(users=200, items=120).confounded
        >>> kc.debias.PD(steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "pd"
    settings_type = PDSettings
    network_type = PDNetwork
    diagram = POPULARITY
    validation = "uniform"


class PDA(PD):
    """`PD`, with its settings, which serves the popularity forecast for the next period.

    Examples:
        >>> log = kc.datasets.simulate_fads(users=200, items=120).confounded
        >>> kc.debias.PDA(steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "pda"
    network_type = PDANetwork
    validation = "plain"
