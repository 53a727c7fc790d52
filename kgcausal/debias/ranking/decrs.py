"""DecRS (Wang et al. 2021). It needs timestamps, and the relation that groups items as `group`.

Loss: softmax over items of match + (the history's mix of groups) . (the item's groups' weights).
Item vectors are centred within groups, so that only this term can amplify a user's mix.
Intervention: the mix moves to the population's, the further the more it has drifted between the
halves of the user's history.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import pad

from kgcausal.base.arrays import Floats, Ints, column_sizes, kept_entries
from kgcausal.base.errors import DataError
from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.needs import column
from kgcausal.debias.ranking.backbone import Backbone, MethodNetwork, MethodSettings
from kgcausal.graph import EdgeType, KnowledgeGraph, splits
from kgcausal.models.backbone.network import HalfSpace
from kgcausal.models.network import Encoded, Index, Weights, unit
from kgcausal.models.sparse import SparseOperator, take

MAX_GROUPS = 500
_HELD = EdgeType.ITEM_ATTRIBUTES
_LR_FACTOR = 3.0


class DecRSSettings(MethodSettings):
    group: str = "genre"
    drift_power: float = Field(default=0.5, ge=0)


def _groups(graph: KnowledgeGraph, settings: DecRSSettings) -> csr_array:
    return graph.item_attributes.matrix[:, graph.attributes.of_relation(settings.group)]


def _drifts(graph: KnowledgeGraph, groups: csr_array) -> Floats:
    """The symmetric KL divergence between the mixes of the two halves, scaled from 0 to 1."""
    column(graph.train.data, "timestamp", DecRS.name)
    late = splits.by_time(graph.train, 0, 0.5, True, np.random.default_rng(0)) == splits.TEST
    counts = [
        (kept_entries(graph.train.matrix, masked) @ groups).toarray() + 0.5
        for masked in (late, ~late)
    ]
    one, other = (count / count.sum(axis=1, keepdims=True) for count in counts)
    drifts = ((one - other) * np.log(one / other)).sum(axis=1)
    low, high = np.quantile(drifts, [0.05, 0.95])
    return ((drifts - low) / max(high - low, 1e-12)).clip(0, 1)


class DecRSNetwork(MethodNetwork):
    @classmethod
    def extras(cls, graph: KnowledgeGraph, settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        if (groups := _groups(graph, settings)).shape[1] > MAX_GROUPS:
            raise DataError(
                f"{settings.group} has over {MAX_GROUPS} values: choose a broader group"
            )
        mix = column_sizes(graph.train.matrix) @ groups / len(graph.train)
        # The last entry is for a new user, of whose drift nothing is known.
        drifts = np.append(_drifts(graph, groups) ** settings.drift_power, 0)
        return {"leanings": torch.eye(len(mix)) / _LR_FACTOR}, {"mix": mix, "drifts": drifts}

    def __init__(self, graph: KnowledgeGraph, settings: Any, weights: Weights) -> None:
        super().__init__(graph, settings, weights)
        span, like = graph.attributes.of_relation(settings.group), weights["mix"]
        self._groups, groups = SparseOperator(_groups(graph, settings), like), np.r_[span]
        # A group of one item has no vector, and still counts in a mix.
        featured = np.append(self.attributes.read, np.setdiff1d(groups, self.attributes.read))
        self.reads(_HELD, featured, like)
        self._marks = torch.from_numpy(featured[:, None] == groups).to(like)

    def served(self, weights: Weights) -> dict[str, Tensor]:
        served = super().served(weights)
        return served | {"item_ids": served["item_ids"] - self.centres(weights)}

    def centres(self, weights: Weights) -> Tensor:
        """For each item, the mean vector of its groups. Once trained, they are weights."""
        if "centres" in weights:
            return weights["centres"]
        if self.on_ids:
            return torch.zeros_like(weights["item_ids"])
        served = super().served(weights)
        sums = self.attributes.of_items @ super().attribute_features(served)[_HELD]
        inputs = super().item_inputs(served, sums, slice(None))
        return self._groups.mean(self._groups.transposed.mean(inputs))

    def finish(self, weights: Weights, chosen: Mapping[str, float]) -> dict[str, Tensor]:
        return {**weights, "centres": self.centres(weights)}

    def attribute_features(self, weights: Weights) -> dict[EdgeType, Tensor]:
        own = super().attribute_features(weights)[_HELD]
        own = pad(own, (0, 0, 0, len(self._marks) - len(own)))
        return {_HELD: torch.cat([own[:, :-1], self._marks, own[:, -1:]], dim=1)}

    def item_inputs(self, weights: Weights, sums: Tensor, items: Index) -> Tensor:
        """The vector, then the groups. So a user's mean of them ends in their mix."""
        dim = self.settings.dim
        own = super().item_inputs(weights, torch.cat([sums[..., :dim], sums[..., -1:]], -1), items)
        return torch.cat([own, sums[..., dim:-1]], dim=-1)

    def queries(self, weights: Weights, vectors: Tensor, users: Index) -> Tensor:
        own, mix = vectors.tensor_split([self.settings.dim], dim=-1)
        mix = mix.lerp(weights["mix"], weights["drifts"][users][..., None])
        leanings = _LR_FACTOR * mix @ weights["leanings"]
        return torch.cat([super().queries(weights, own, users), leanings], dim=-1)

    def item_terms(self, weights: Weights, vectors: Tensor, items: Index) -> tuple[Tensor, Tensor]:
        own, groups = vectors.tensor_split([self.settings.dim], dim=-1)
        return torch.cat([unit(own), groups], dim=-1), weights["item_bias"][items]

    def half_spaces(
        self, weights: Weights, queries: Tensor, vectors: Tensor, items: Tensor, falls: Tensor
    ) -> list[HalfSpace] | None:
        if len(self._marks) > len(self.attributes.read):
            return None
        dim = self.settings.dim
        spaces = super().half_spaces(weights, queries[:, :dim], vectors[:, :dim], items, falls)
        return [one._replace(linear=pad(queries[:, dim:], (dim, 1))) for one in spaces or ()]

    def __call__(
        self, weights: Weights, edges: csr_array, rng: np.random.Generator | None = None
    ) -> Encoded:
        """The mix moves only in serving."""
        weights = weights if rng is None else {**weights, "drifts": 0 * weights["drifts"]}
        forward = self.forward(weights, edges)
        if not self.on_ids:
            return forward

        def queries(users: Ints, histories: csr_array) -> Tensor:
            held = forward.item_inputs[:, self.settings.dim :]
            mix = SparseOperator(histories, held).mean(held)
            vectors = torch.cat([take(weights["user_ids"], users), mix], dim=1)
            return self.queries(forward.weights, vectors, users)

        return Encoded(queries, forward.keys, forward.bias)


class DecRS(Backbone):
    """Keeps lists from narrowing to a user's largest group of items (Wang et al. 2021).

    Args:
        group: The relation that groups the items. The interactions need timestamps.
        drift_power: A user's mix moves to the population's by their drift, from 0 to 1, to this
            power.
        **settings: The others are `Backbone`'s.

    Examples:
        >>> log = kc.datasets.simulate_bubbles(users=200, items=120).confounded
        >>> kc.debias.DecRS(group=kc.datasets.CONTEXT, steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "decrs"
    settings_type = DecRSSettings
    network_type = DecRSNetwork
    diagram = Diagram(
        "past mix -> user -> click, past mix -> group leaning -> click, user -> group leaning",
        "user",
        "click",
        ("past mix",),
    )

    @property
    def responds_to(self) -> frozenset[EdgeType]:
        return super().responds_to | {EdgeType.INTERACTIONS, EdgeType.ITEM_ATTRIBUTES}
