"""The default form's terms beside its vectors. Given what was tuned, they follow from the rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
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
from kgcausal.models.links.blocks import Block, blocks_of
from kgcausal.models.links.filters import Filter
from kgcausal.models.links.regression import Regression
from kgcausal.models.links.spectrum import low_pass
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
    "low_pass": (),
    "transition": ("transition_source_power", "transition_target_power"),
    "repeat": (),
}
TRENDS = {"trend": 1.0, "short_trend": 0.25, "long_trend": 4.0}  # factors on the tuned half-life
TREND = "item_trend"  # how much of the bias is owed to an item's rows being recent
_LONGEST = 2500  # links read so many of a user's latest rows, since their cost is the square
_PRIOR_ROWS = 5.0
USUAL = Recency(0.7)


def recency_of(tuned: Tuned) -> Recency:
    return Recency(*(tuned.get(f"recency_{n}", v) for n, v in Recency._field_defaults.items()))


def weights_of(tuned: Tuned, total: str, kinds: Iterable[str]) -> dict[str, float]:
    """Of the kinds of link or of trend that count."""
    weights = {kind: tuned.get(total, 0) * tuned.get(f"{kind}_share", 0) for kind in kinds}
    return {kind: weight for kind, weight in weights.items() if weight}


class Terms:
    def __init__(
        self, graph: KnowledgeGraph, settings: Any, user_weights: Floats, device: torch.device
    ) -> None:
        self.graph, self._settings, self._user_weights = graph, settings, user_weights
        self._like = torch.zeros(0, dtype=torch.float32, device=device)
        self.trend, self._everyone = Trend(graph), np.arange(len(graph.users))
        self._fitted: dict[tuple, csr_array] = {}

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
    def _blocks(self) -> list[Block]:
        items = np.flatnonzero(column_sizes(self._rows) >= 2)
        return blocks_of(items, lambda: self._filter(0.5, 0.25))

    @cached_property
    def _regression(self) -> Regression:
        return Regression(self._rows, self._user_weights, self._blocks, self._like)

    @cached_property
    def _transitions(self) -> Filter:
        latest = self.timelines.take(self._everyone, _LONGEST)
        return transitions(latest, USUAL.power, self._user_weights, self._like)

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
            case "low_pass":
                return low_pass(self._rows, self._blocks, self._settings.seed, self._like)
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

    def log_trend(self, kind: str, tuned: Tuned) -> Floats:
        return np.log1p(self.trend.counts(TRENDS[kind] * tuned["trend_half_life"]))

    def weights(self, tuned: Tuned) -> dict[str, Tensor]:
        return self.bias_weights(tuned) | self.link_weights(tuned)

    def bias_weights(self, tuned: Tuned) -> dict[str, Tensor]:
        bias, excess = tuned["popularity"] * self.log_counts, np.zeros(len(self.log_counts))
        for kind, weight in weights_of(tuned, "trend_weight", TRENDS).items():
            trend, counts = self.log_trend(kind, tuned), np.expm1(self.log_counts)
            steady = np.log1p(counts * np.expm1(trend).sum() / counts.sum())
            bias, excess = bias + weight * trend, excess + weight * (trend - steady)
        parts = {"item_bias": bias} | ({TREND: excess} if tuned.get("trend_weight") else {})
        return {name: torch.from_numpy(values).float() for name, values in parts.items()}

    def link_weights(self, tuned: Tuned) -> dict[str, Tensor]:
        if not (weights := weights_of(tuned, "link_weight", LINKS)):
            return {}
        histories = self.timelines.matrix(recency_of(tuned))
        parts = (one * self.unit_links(kind, tuned, histories) for kind, one in weights.items())
        return sparse_weights("link", sum(parts))
