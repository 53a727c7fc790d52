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

from kgcausal.base.arrays import Floats
from kgcausal.base.errors import DataError
from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.needs import column
from kgcausal.debias.ranking.backbone import Backbone, MethodNetwork, MethodSettings
from kgcausal.graph import Edges, KnowledgeGraph
from kgcausal.models.masking import MaskedHistories
from kgcausal.models.network import Network, Weights
from kgcausal.models.sparse import take

_LR_FACTOR = 4.0


class PALSettings(MethodSettings):
    temperature: float = Field(default=0.25, ge=0.02)
    positions: int = Field(default=50, ge=1, le=1000)  # later ones count as the last


class PALNetwork(MethodNetwork):
    unclicked: Edges  # set for training

    @classmethod
    def extras(cls, graph: KnowledgeGraph, settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        learned = {
            "seen": np.linspace(1, 0, settings.positions) / _LR_FACTOR,
            "level": -1 / _LR_FACTOR,
            "appeal": np.zeros(len(graph.items)),
        }
        return learned, {}

    def bias(self, weights: Weights) -> Tensor:
        return _LR_FACTOR * weights["level"] + weights["appeal"]

    def _log_probabilities(self, weights: Weights, logits: Tensor, positions: Floats) -> Tensor:
        places = (positions - self._first).clip(0, self.settings.positions - 1).astype(np.int64)
        return logsigmoid(logits) + take(logsigmoid(_LR_FACTOR * weights["seen"]), places)

    @cached_property
    def _first(self) -> float:
        return min(edges.data["position"].min() for edges in (self.unclicked, self.graph.train))

    def loss(self, weights: Weights, masking: MaskedHistories) -> Tensor:
        (step, matches), clicks = self.matches(weights, masking), self.graph.train
        logits = matches + step.of_items(self.bias(weights))
        clicked = self._log_probabilities(
            weights, step.at(logits), clicks.data["position"].to_numpy()[step.entries(clicks)]
        )
        shown = self.unclicked.with_values(np.arange(1, len(self.unclicked) + 1))[step.users][
            :, step.items
        ].tocoo()
        passed = self._log_probabilities(
            weights,
            step.at(logits, *shown.coords),
            self.unclicked.data["position"].to_numpy()[shown.data - 1],
        )
        # Half of the clicks are in the history, so the rows without one count half.
        return -step.mean(clicked) - (1 - passed.exp()).clip(min=1e-7).log().sum() / max(
            2 * len(step.rows), 1
        )


class PAL(Backbone):
    """Separates being seen at a position from being liked (Guo et al. 2019).

    It needs a log of what was shown, with `position` and `click` columns.

    Args:
        positions: How many are told apart. Later ones count as the last.
        **settings: The others are `Backbone`'s.

    Examples:
        >>> log = kc.datasets.simulate_positions(users=200, items=120).confounded
        >>> kc.debias.PAL(steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "pal"
    settings_type = PALSettings
    network_type = PALNetwork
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

    def _network(self, graph: KnowledgeGraph, settings: Any, weights: Weights) -> Network:
        network = PALNetwork(graph, settings, weights)
        network.unclicked = self._unclicked
        return network

    def _sample_weights(self, graph: KnowledgeGraph) -> tuple[csr_array, csr_array | None]:
        """A valid click counts for more where few clicks fall."""
        clicks, passes = (
            edges.data["position"].value_counts() for edges in (graph.train, self._unclicked)
        )
        rates = (clicks + 1) / (clicks.add(passes, fill_value=0) + 2)
        sample_weights = 1 / graph.valid.data.get("position", rates[:0]).map(rates).fillna(
            rates.min()
        )
        return graph.train.matrix, graph.valid.with_values(sample_weights.to_numpy())
