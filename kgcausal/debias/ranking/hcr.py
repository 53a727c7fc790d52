"""HCR (Zhu et al. 2022), on MMGCN. It needs a `like` column of 0 and 1 beside the clicks.

Loss: MMGCN's on the clicks f, plus cross-entropy of the likes on h1(user, item) x h2(item), where
h1 matches the item with the liked history, and h2 takes whatever else makes the item liked.
Intervention: the front-door sum over items makes h2 a constant, so log f + log h1 ranks.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array, vstack
from torch import Tensor
from torch.nn.functional import logsigmoid

from kgcausal.base.arrays import Ints
from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.needs import flags
from kgcausal.debias.ranking.step import Step
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.masking import MaskedHistories
from kgcausal.models.mmgcn import MMGCN, MMGCNNetwork, MMGCNSettings
from kgcausal.models.network import Encoded, Weights
from kgcausal.models.parameters import Parameters
from kgcausal.models.sparse import take

_LR_FACTOR = 30.0
_ITEM_LR_FACTOR = 8.0


class HCRSettings(MMGCNSettings):
    like_weight: float = Field(default=30.0, gt=0)


class _Liked(Encoded):
    def __init__(self, clicks: Encoded, liking: Callable[[Ints, csr_array], Tensor]) -> None:
        """`liking` gives the logits of h1."""
        super().__init__(clicks.queries, clicks.keys, clicks.bias)
        self.liking = liking

    def scores(self, users: Ints, histories: csr_array) -> Tensor:
        return super().scores(users, histories) + logsigmoid(self.liking(users, histories))


class HCRNetwork(MMGCNNetwork):
    settings: HCRSettings

    @classmethod
    def start(cls, graph: KnowledgeGraph, settings: Any) -> Parameters:
        flags(graph.train.data, "like", HCR.name)
        start = super().start(graph, settings)
        width = settings.dim + sum(
            len(v) for name, v in start.weights().items() if name.startswith("centre")
        )
        liking = {
            "match": torch.zeros(width),
            "features": torch.zeros(width),
            "level": 0.0,
            "item": torch.zeros(len(graph.items)),
        }
        start.absorb("like:", Parameters(liking))
        return start

    def __call__(
        self, weights: Weights, edges: csr_array, rng: np.random.Generator | None = None
    ) -> _Liked:
        clicks = super().__call__(weights, edges, rng)
        match, features, level = (
            _LR_FACTOR * weights[f"like:{name}"] for name in ("match", "features", "level")
        )
        own = clicks.keys @ features + level

        def liking(users: Ints, histories: csr_array) -> Tensor:
            liked = histories - histories * self._dislikes[users]
            return (clicks.queries(users, liked) * match) @ clicks.keys.T + own

        return _Liked(clicks, liking)

    @cached_property
    def _dislikes(self) -> csr_array:
        """With a last row for NEW_USER, whose history, like any row that an edit adds, is liked."""
        rows = self.graph.train
        dislikes = rows.with_values((rows.data["like"] == 0).to_numpy(np.float32))
        return vstack([dislikes, csr_array((1, dislikes.shape[1]), dtype=np.float32)], "csr")

    def loss(self, weights: Weights, masking: MaskedHistories) -> Tensor:
        masked, rows = masking.draw(everyone=True), self.graph.train
        encoded, masked = self(weights, masked.shown, masking.rng), masked.of_batch()
        step = Step(masked, masking, encoded.bias)
        items = step.items[step.columns]
        first = step.at(encoded.liking(masked.batch, masked.shown), columns=items).sigmoid()
        probabilities = first * (2 + _ITEM_LR_FACTOR * take(weights["like:item"], items)).sigmoid()
        likes = step.tensor(rows.data["like"].to_numpy()[step.entries(rows)])
        liking = -step.mean(
            torch.where(likes > 0, probabilities, 1 - probabilities).clip(min=1e-7).log()
        )
        queries = encoded.queries(masked.batch, masked.shown)
        clicks = masking.loss(masked, queries, encoded.keys, encoded.bias)
        return clicks + self.settings.like_weight * liking


class HCR(MMGCN):
    """Front-door adjustment for hidden causes of both clicks and likes (Zhu et al. 2022).

    It needs features, and a `like` column of 0 and 1 beside the clicks.

    Args:
        like_weight: The weight of the loss on likes, beside that on clicks.
        **settings: The others are `MMGCN`'s.

    Examples:
        >>> log = kc.datasets.simulate_clickbait(users=200, items=120).confounded
        >>> kc.debias.HCR(steps=5).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "hcr"
    settings_type = HCRSettings
    network_type = HCRNetwork
    diagram = Diagram(
        "confounder -> item -> match and click -> like, confounder -> like",
        "item",
        "like",
        mediators=("match and click",),
        hidden=("confounder",),
    )

    def _sample_weights(self, graph: KnowledgeGraph) -> tuple[csr_array, csr_array | None]:
        return graph.train.matrix, graph.valid.with_values(
            flags(graph.valid.data, "like", self.name)
        )
