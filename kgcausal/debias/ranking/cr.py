"""CR, against clickbait (Wang et al. 2021). `exposure` names the modalities seen before a click.

Loss: with Y from MMGCN on all modalities and E from a second one on those alone, softmax over items
of Y + E, and of E by itself. This is the paper's fusion by sum.
Intervention: take away the direct effect of the exposure features, by ranking on Y + (1 - c) E.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.errors import DataError
from kgcausal.base.options import Names
from kgcausal.debias.diagrams import Diagram
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.masking import MaskedHistories
from kgcausal.models.mmgcn import MMGCN, MMGCNNetwork, MMGCNSettings
from kgcausal.models.network import Encoded, Weights
from kgcausal.models.parameters import Parameters, absorbed

_BAIT = "exposure:"


class CRSettings(MMGCNSettings):
    exposure: Names = ()
    c: float = Field(default=1.0, ge=0)


def _of_exposure(settings: CRSettings) -> MMGCNSettings:
    """Without ids, through which it would learn the content too."""
    if not settings.exposure:
        raise DataError("cr needs exposure: the modalities that users see before they click")
    return settings.model_copy(
        update={"modalities": settings.exposure, "id_weight": 0.0, "preference_weight": 0.0}
    )


class CRNetwork(MMGCNNetwork):
    settings: CRSettings

    @classmethod
    def start(cls, graph: KnowledgeGraph, settings: Any) -> Parameters:
        start = super().start(graph, settings)
        start.absorb(_BAIT, MMGCNNetwork.start(graph, _of_exposure(settings)))
        return start

    def __init__(self, graph: KnowledgeGraph, settings: CRSettings, weights: Weights) -> None:
        super().__init__(graph, settings, weights)
        self._exposure = MMGCNNetwork(graph, _of_exposure(settings), absorbed(_BAIT, weights))

    def _both(
        self, weights: Weights, edges: csr_array, rng: np.random.Generator | None
    ) -> tuple[Encoded, Encoded]:
        bait = absorbed(_BAIT, weights)
        return super().__call__(weights, edges, rng), self._exposure(bait, edges, rng)

    def __call__(
        self, weights: Weights, edges: csr_array, rng: np.random.Generator | None = None
    ) -> Encoded:
        whole, bait = self._both(weights, edges, rng)
        return whole.plus(bait, 1 - self.settings.c)

    def loss(self, weights: Weights, masking: MaskedHistories) -> Tensor:
        masked = masking.draw(everyone=True)
        (whole, bait), masked = self._both(weights, masked.shown, masking.rng), masked.of_batch()
        losses = (
            masking.loss(masked, one.queries(masked.batch, masked.shown), one.keys, one.bias)
            for one in (whole.plus(bait, 1), bait)
        )
        return torch.stack(list(losses)).sum()


class CR(MMGCN):
    """Against clickbait: takes away the direct effect of what is seen first (Wang et al. 2021).

    Args:
        exposure: The modalities that users see before they click, such as the cover.
        c: How much of their direct effect is taken away.
        **settings: The others are `MMGCN`'s.

    Examples:
        >>> log = kc.datasets.simulate_clickbait(users=200, items=120).confounded
        >>> kc.debias.CR(exposure="cover", steps=5).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "cr"
    settings_type = CRSettings
    network_type = CRNetwork
    diagram = Diagram(
        "exposure features -> item -> click, content -> item, exposure features -> click",
        "item",
        "click",
        ("exposure features",),
    )
