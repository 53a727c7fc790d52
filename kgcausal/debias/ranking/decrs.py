"""DecRS (Wang et al. 2021). It needs timestamps, and the relation that groups items as `group`.

Loss: softmax over items of match + (the history's mix of groups) . (the item's groups' weights).
Item vectors are centred within groups, so that only this term can amplify a user's mix.
Intervention: the mix moves to the population's, the further the more it has drifted between the
halves of the user's history.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.arrays import Floats, Ints, column_sizes, kept_entries
from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.needs import column
from kgcausal.debias.ranking.backbone import Backbone, BackboneNetwork, BackboneSettings
from kgcausal.errors import DataError
from kgcausal.graph import KnowledgeGraph, Layer, splits
from kgcausal.models.network import Encoded, Weights
from kgcausal.models.sparse import SparseOperator, dense, take

MAX_GROUPS = 500
_PACE = 3.0


class DecRSSettings(BackboneSettings):
    group: str = "genre"
    drift_power: float = Field(default=0.5, ge=0)


def _groups(graph: KnowledgeGraph, settings: DecRSSettings) -> csr_array:
    return graph.item_attributes.matrix[:, graph.attributes.of_relation(settings.group)]


def _drifts(graph: KnowledgeGraph, groups: csr_array) -> Floats:
    """The symmetric KL divergence between the mixes of the two halves, scaled from 0 to 1."""
    column(graph.train.data, "timestamp", DecRS.name)
    late = splits.by_time(graph.train, 0, 0.5, True, np.random.default_rng(0)) == splits.TEST
    counts = [
        (kept_entries(graph.train.matrix, half) @ groups).toarray() + 0.5 for half in (late, ~late)
    ]
    one, other = (count / count.sum(axis=1, keepdims=True) for count in counts)
    drifts = ((one - other) * np.log(one / other)).sum(axis=1)
    low, high = np.quantile(drifts, [0.05, 0.95])
    return ((drifts - low) / max(high - low, 1e-12)).clip(0, 1)


class _Network(BackboneNetwork):
    @classmethod
    def extras(cls, graph: KnowledgeGraph, settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        if (groups := _groups(graph, settings)).shape[1] > MAX_GROUPS:
            raise DataError(
                f"{settings.group} has over {MAX_GROUPS} values: choose a broader group"
            )
        mix = column_sizes(graph.train.matrix) @ groups / len(graph.train)
        # The last entry is for a new user, of whose drift nothing is known.
        drifts = np.append(_drifts(graph, groups) ** settings.drift_power, 0)
        return {"leanings": torch.eye(len(mix)) / _PACE}, {"mix": mix, "drifts": drifts}

    def __init__(self, graph: KnowledgeGraph, settings: Any, weights: Weights) -> None:
        super().__init__(graph, settings, weights)
        self._groups = SparseOperator(_groups(graph, settings), weights["mix"])
        self._held = dense(self._groups.matrix, weights["mix"])

    def shaped(self, items: Tensor) -> Tensor:
        return items - self._groups.mean(self._groups.transposed.mean(items))

    def __call__(
        self, weights: Weights, edges: csr_array, rng: np.random.Generator | None = None
    ) -> Encoded:
        plain = super().__call__(weights, edges, rng)

        def queries(users: Ints, histories: csr_array) -> Tensor:
            mix = SparseOperator(histories, self._held).mean(self._held)
            if rng is None:
                drifts = take(weights["drifts"], users % len(weights["drifts"]))
                mix = mix.lerp(weights["mix"], drifts[:, None])
            return torch.cat(
                [plain.queries(users, histories), _PACE * mix @ weights["leanings"]], dim=1
            )

        return Encoded(queries, torch.cat([plain.keys, self._held], dim=1), plain.bias)


class DecRS(Backbone):
    name = "decrs"
    settings_type = DecRSSettings
    network_type = _Network
    diagram = Diagram(
        "past mix -> user -> click, past mix -> group leaning -> click, user -> group leaning",
        "user",
        "click",
        ("past mix",),
    )

    @property
    def responds_to(self) -> frozenset[Layer]:
        return super().responds_to | {Layer.INTERACTIONS, Layer.ITEM_ATTRIBUTES}
