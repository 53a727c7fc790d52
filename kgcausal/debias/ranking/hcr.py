"""HCR (Zhu et al. 2022), on MMGCN. It needs a `like` column of 0 and 1 beside the clicks.

Loss: MMGCN's on the clicks f, plus cross-entropy of the likes on h1(user, item) x h2(item), where
h1 reads the match of features and h2 takes whatever else makes the item liked.
Intervention: the front-door sum over items makes h2 a constant, so log f + log h1 ranks.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import logsigmoid

from kgcausal.arrays import Ints
from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.needs import flags
from kgcausal.debias.ranking.step import Step
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.halves import Halves
from kgcausal.models.mmgcn import MMGCN, MMGCNNetwork, MMGCNSettings
from kgcausal.models.network import Encoded, Weights
from kgcausal.models.parameters import Parameters
from kgcausal.models.sparse import take

_PACE = 8.0


class HCRSettings(MMGCNSettings):
    like_weight: float = Field(default=3.0, gt=0)


@dataclass(frozen=True)
class _Liked(Encoded):
    liking: Callable[[Tensor], Tensor]  # from queries to the logits of h1

    def scores(self, users: Ints, histories: csr_array) -> Tensor:
        queries = self.queries(users, histories)
        return torch.addmm(self.bias, queries, self.keys.T) + logsigmoid(self.liking(queries))


class _Network(MMGCNNetwork):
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
            _PACE * weights[f"like:{name}"] for name in ("match", "features", "level")
        )
        own = clicks.keys @ features + level
        return _Liked(
            clicks.queries,
            clicks.keys,
            clicks.bias,
            lambda queries: (queries * match) @ clicks.keys.T + own,
        )

    def loss(self, weights: Weights, halves: Halves) -> Tensor:
        half = halves.draw(everyone=True)
        encoded, half = self(weights, half.shown, halves.rng), half.of_batch()
        queries = encoded.queries(half.batch, half.shown)
        step = Step(half, halves, queries)
        first = logsigmoid(step.at(encoded.liking(queries), columns=step.items[step.columns]))
        chances = (
            first + logsigmoid(2 + _PACE * take(weights["like:item"], step.items[step.columns]))
        ).exp()
        likes = step.tensor(
            self.graph.train.data["like"].to_numpy()[step.entries(self.graph.train)]
        )
        liking = -step.mean(torch.where(likes > 0, chances, 1 - chances).clip(min=1e-7).log())
        return (
            halves.loss(half, queries, encoded.keys, encoded.bias)
            + self.settings.like_weight * liking
        )


class HCR(MMGCN):
    name = "hcr"
    settings_type = HCRSettings
    network_type = _Network
    diagram = Diagram(
        "confounder -> item -> match and click -> like, confounder -> like",
        "item",
        "like",
        mediators=("match and click",),
        hidden=("confounder",),
    )

    def _worth(self, graph: KnowledgeGraph) -> tuple[csr_array, csr_array | None]:
        return graph.train.matrix, graph.valid.with_values(
            flags(graph.valid.data, "like", self.name)
        )
