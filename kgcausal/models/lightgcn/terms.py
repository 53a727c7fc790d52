"""The default form's terms beside its vectors. Given what was tuned, they follow from the rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints, column_sizes, row_sizes
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.backbone.links import add_links
from kgcausal.models.backbone.timelines import Recency, Timelines
from kgcausal.models.links.blocks import blocks_of
from kgcausal.models.links.filters import Filter
from kgcausal.models.links.regression import Regression
from kgcausal.models.links.transitions import transitions
from kgcausal.models.ranking import CELLS_AT_ONCE, leave_out, top_k
from kgcausal.models.sparse import SparseOperator, sparse_weights
from kgcausal.models.trends import Trend
from kgcausal.models.validation import K, some_users

Tuned = Mapping[str, Any]

# Each kind of link, and the names of its hyperparameters.
LINKS = {
    "regression": ("link_ridge",),
    "filter": ("filter_source_power", "filter_target_power"),
    "transition": ("transition_source_power", "transition_target_power", "transition_lag_power"),
    "repeat": (),
}
TREND = "item_trend"  # how much of the bias is owed to an item's rows being recent
_LONGEST = 2500  # links read so many of a user's latest rows, since their cost is the square
_PRIOR_ROWS = 5.0


def recency_of(tuned: Tuned) -> Recency:
    return Recency(*(tuned.get(f"recency_{n}", v) for n, v in Recency._field_defaults.items()))


class Terms:
    def __init__(
        self, graph: KnowledgeGraph, settings: Any, user_weights: Floats, device: torch.device
    ) -> None:
        self.graph, self._settings, self._user_weights = graph, settings, user_weights
        self._like = torch.zeros(0, dtype=torch.float32, device=device)
        self.trend, self._everyone = Trend(graph), np.arange(len(graph.users))
        self._fitted: dict[tuple, csr_array] = {}
        self._followers: dict[float, Filter] = {}

    @cached_property
    def timelines(self) -> Timelines:
        return Timelines.of(self.graph, self._settings.weight, self._settings.repeats)

    @cached_property
    def _rows(self) -> csr_array:
        """With a mean of 1, so that a ridge means the same under any weights."""
        pairs = Timelines.of(self.graph, self._settings.weight, repeats=False)
        rows = pairs.take(self._everyone, _LONGEST).matrix(Recency())
        return (rows / rows.data.mean()).astype(np.float32)

    @cached_property
    def _filter(self) -> Filter:
        return Filter.of_users(self._rows, self._user_weights, self._like)

    @cached_property
    def _regression(self) -> Regression:
        items = np.flatnonzero(column_sizes(self._rows) >= 2)
        blocks = blocks_of(items, lambda: self._filter(0.5, 0.25))
        return Regression(self._rows, self._user_weights, blocks, self._like)

    def _transitions(self, source_power: float, target_power: float, power: float) -> csr_array:
        if power not in self._followers:
            latest = self.timelines.take(self._everyone, _LONGEST)
            self._followers[power] = transitions(latest, power, self._user_weights, self._like)
        return self._followers[power](source_power, target_power)

    def _repeats(self) -> csr_array:
        """An item's link to itself is the share of its rows that are repeats."""
        rows = np.bincount(self.timelines.items, minlength=len(self.graph.items))
        again = rows - column_sizes(self.graph.train.matrix)
        usual = (again.sum() + 1) / (rows.sum() + 1)
        return diags_array((again + _PRIOR_ROWS * usual) / (rows + _PRIOR_ROWS), format="csr")

    def links(self, kind: str, tuned: Tuned) -> csr_array:
        values = [tuned[name] for name in LINKS[kind]]
        if (key := (kind, *values)) not in self._fitted:
            self._fitted[key] = self._fit(kind, *values).astype(np.float32)
        return self._fitted[key]

    def _fit(self, kind: str, *values: float) -> csr_array:
        match kind:
            case "regression":
                return self._regression(*values)
            case "filter":
                return self._filter(*values)
            case "transition":
                return self._transitions(*values)
        return self._repeats()

    def scorer(self, links: csr_array, histories: csr_array) -> Callable[[Ints], Tensor]:
        operator, zeros = SparseOperator(links, self._like), self._like.new_zeros
        return lambda users: add_links(
            zeros(len(users), links.shape[1]), histories[users], operator
        )

    def unit_links(self, kind: str, tuned: Tuned, histories: csr_array) -> csr_array:
        """Scaled so that their own top ten score 1 on average, on any data."""
        links, graph = self.links(kind, tuned), self.graph
        active = np.flatnonzero(row_sizes(histories))
        users = some_users(active, len(graph.items), self._settings.seed, CELLS_AT_ONCE // 2, 200)
        scores = self.scorer(links, histories)(users)
        scores = scores if graph.repeats else leave_out(scores, histories, users)
        top = top_k(scores, K).scores
        return links / float(top[top > 0].mean()) if (top > 0).any() else csr_array(links.shape)

    @cached_property
    def log_counts(self) -> Floats:
        return np.log1p(column_sizes(self.graph.train.matrix))

    def log_trend(self, tuned: Tuned) -> Floats:
        return np.log1p(self.trend.counts(tuned["trend_half_life"]))

    def weights(self, tuned: Tuned) -> dict[str, Tensor]:
        return self.bias_weights(tuned) | self.link_weights(tuned)

    def bias_weights(self, tuned: Tuned) -> dict[str, Tensor]:
        parts = {"item_bias": tuned["popularity"] * self.log_counts}
        if weight := tuned.get("trend_weight"):
            trend, counts = self.log_trend(tuned), np.expm1(self.log_counts)
            steady = np.log1p(counts * np.expm1(trend).sum() / counts.sum())
            parts["item_bias"] += weight * trend
            parts[TREND] = weight * (trend - steady)
        return {name: torch.from_numpy(values).float() for name, values in parts.items()}

    def link_weights(self, tuned: Tuned) -> dict[str, Tensor]:
        if not (weight := tuned.get("link_weight")):
            return {}
        histories = self.timelines.matrix(recency_of(tuned))
        shares = {kind: tuned.get(f"{kind}_share") for kind in LINKS}
        parts = (s * self.unit_links(kind, tuned, histories) for kind, s in shares.items() if s)
        return sparse_weights("link", weight * sum(parts))
