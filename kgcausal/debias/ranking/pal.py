"""PAL (Guo et al. 2019). It needs a log of what was shown, with `position` and `click` columns.

Loss: cross-entropy of the clicks on seen(position) x sigmoid(match + bias).
Intervention: every item is seen, so the second factor alone ranks.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import logsigmoid

from kgcausal.arrays import Floats
from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.needs import column
from kgcausal.debias.ranking.backbone import Backbone, BackboneNetwork, BackboneSettings
from kgcausal.errors import DataError
from kgcausal.graph import Edges, KnowledgeGraph
from kgcausal.models.halves import Halves
from kgcausal.models.network import Network, Weights
from kgcausal.models.sparse import take

_PACE = 4.0


class PALSettings(BackboneSettings):
    temperature: float = Field(default=0.25, ge=0.02)
    positions: int = Field(default=50, ge=1, le=1000)  # later ones count as the last


class _Network(BackboneNetwork):
    unclicked: Edges  # set for training

    @classmethod
    def extras(cls, graph: KnowledgeGraph, settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        learned = {
            "seen": np.linspace(1, 0, settings.positions) / _PACE,
            "level": -1 / _PACE,
            "appeal": np.zeros(len(graph.items)),
        }
        return learned, {}

    def bias(self, weights: Weights) -> Tensor:
        return _PACE * weights["level"] + weights["appeal"]

    def _log_chances(self, weights: Weights, logits: Tensor, positions: Floats) -> Tensor:
        places = (positions - self._first).clip(0, self.settings.positions - 1).astype(np.int64)
        return logsigmoid(logits) + take(logsigmoid(_PACE * weights["seen"]), places)

    @cached_property
    def _first(self) -> float:
        return min(edges.data["position"].min() for edges in (self.unclicked, self.graph.train))

    def loss(self, weights: Weights, halves: Halves) -> Tensor:
        (step, matches), clicks = self.step(weights, halves), self.graph.train
        logits = matches + step.of_items(self.bias(weights))
        clicked = self._log_chances(
            weights, step.at(logits), clicks.data["position"].to_numpy()[step.entries(clicks)]
        )
        shown = self.unclicked.with_values(np.arange(1, len(self.unclicked) + 1))[step.users][
            :, step.items
        ].tocoo()
        passed = self._log_chances(
            weights,
            step.at(logits, *shown.coords),
            self.unclicked.data["position"].to_numpy()[shown.data - 1],
        )
        # Half of the clicks are in the history, so the rows without one count half.
        return -step.mean(clicked) - (1 - passed.exp()).clip(min=1e-7).log().sum() / max(
            2 * len(step.rows), 1
        )


class PAL(Backbone):
    name = "pal"
    settings_type = PALSettings
    network_type = _Network
    diagram = Diagram(
        "item -> position -> seen -> click, item -> relevance -> click",
        "relevance",
        "click",
        ("position",),
        hidden=("seen",),
    )

    def _prepared(self, graph: KnowledgeGraph) -> KnowledgeGraph:
        for rows in (graph.train, graph.valid):
            column(rows.log.data, "position", self.name)
        shown = graph.with_negatives().train
        self._unclicked = shown.select(graph.train.matrix[shown.sources, shown.targets] == 0)
        if not len(self._unclicked):
            raise DataError("pal needs a click column, with rows that got no click")
        return graph

    def _network(self, graph: KnowledgeGraph, weights: Weights) -> Network:
        network = _Network(graph, self.settings, weights)
        network.unclicked = self._unclicked
        return network

    def _worth(self, graph: KnowledgeGraph) -> tuple[csr_array, csr_array | None]:
        """A valid click counts for more where few clicks fall."""
        clicks, passes = (
            edges.data["position"].value_counts() for edges in (graph.train, self._unclicked)
        )
        rates = (clicks + 1) / (clicks.add(passes, fill_value=0) + 2)
        worth = 1 / graph.valid.data.get("position", rates[:0]).map(rates).fillna(rates.min())
        return graph.train.matrix, graph.valid.with_values(worth.to_numpy())
