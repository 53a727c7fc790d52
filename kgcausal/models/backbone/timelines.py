"""How much each row of a history counts, by its own weight and by how long ago it was."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Bools, Floats, Ints, cells_of, last_of_each, ranges, starts_of
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.log import Log
from kgcausal.graph.row_weights import RowWeight, row_weights
from kgcausal.models.backbone.strengths import on_grid
from kgcausal.models.network import Weights

NOW = 1e300  # the time of a row that has none: after all others, and after a pause


class Recency(NamedTuple):
    """(1 + rows since)^-power x (1 - fading x (1 - exp(-time since / span)))

    Both count back from the user's latest row. The rows of a basket share the mean of their places.
    """

    power: float = 0.0
    fading: float = 0.0
    span: float = 1.0

    @classmethod
    def of(cls, weights: Weights) -> Recency:
        return cls(*weights["recency"].tolist()) if "recency" in weights else cls()

    def __bool__(self) -> bool:
        return bool(self.power or self.fading)

    def __call__(self, later: Tensor, basket: Tensor, elapsed: Tensor) -> Tensor:
        """For rows with so many others in `later` baskets, in a `basket` of that size."""
        factors = (later + (basket.clip(min=1) + 1) / 2).log_().mul_(-self.power).exp_()
        if not self.fading:
            return factors
        return factors.mul_((elapsed.clip(min=0) / -self.span).expm1_().mul_(self.fading).add_(1))


@dataclass(frozen=True, eq=False)
class Timelines:
    """User u has the rows from `starts[u]` up to `starts[u + 1]`, oldest first."""

    starts: Ints
    items: Ints
    times: Floats
    strengths: Floats
    width: int  # the number of items

    @classmethod
    def of(cls, graph: KnowledgeGraph, weight: RowWeight | None, repeats: bool) -> Timelines:
        """The rows that are positive, of the pairs that still are."""
        train, log = graph.train, graph.train.log
        rows: Ints = np.arange(len(log))
        if not train.is_whole:
            liked = cells_of(train.matrix, log.sources, log.targets) > 0
            rows = np.flatnonzero(liked & graph.positives.passes(log.data))
        weights = None if weight is None else row_weights(log.data, weight)[rows]
        return cls.of_rows(log, rows, weights, repeats or len(rows) == len(train))

    @classmethod
    def of_rows(cls, log: Log, rows: Ints, weights: Floats | None, repeats: bool) -> Timelines:
        """Without `repeats`, a pair is its latest row, with the weight of all."""
        if not repeats:
            pairs = log.sources[rows], log.targets[rows]
            latest = np.sort(last_of_each(*pairs))
            rows = rows[latest]
            if weights is not None:
                weights = cells_of(csr_array((weights, pairs), log.shape), *pairs)[latest]
        # A weight of 1 stays 1, and a thousand plays count about ten.
        strengths = np.ones(len(rows)) if weights is None else on_grid(np.log2(1 + weights))
        times = np.nan_to_num(log.times[rows], nan=NOW)
        return cls(rows.searchsorted(log.starts), log.targets[rows], times, strengths, log.width)

    @cached_property
    def users(self) -> Ints:
        return np.arange(len(self.starts) - 1, dtype=np.int32).repeat(np.diff(self.starts))

    @cached_property
    def baskets(self) -> Ints:
        """Each row's, numbered in order. A basket is a user's rows with one time."""
        opens: Bools = (np.diff(self.times, prepend=np.nan) != 0) | (self.times == NOW)
        return (opens | (np.diff(self.users, prepend=-1) != 0)).cumsum() - 1

    @cached_property
    def basket_starts(self) -> Ints:
        return starts_of(self.baskets, 0)

    def pauses(self, quantiles: Sequence[float]) -> list[float]:
        """Those of the times between a user's baskets."""
        pauses = np.diff(self.times)[np.diff(self.users) == 0]
        pauses = pauses[(pauses > 0) & (pauses < NOW / 2)]
        return np.unique(np.quantile(pauses, quantiles)).tolist() if len(pauses) else []

    def take(self, users: Ints, most: int | None = None) -> Timelines:
        """These users', cut to their latest rows if there are over `most`."""
        ends = self.starts[users + 1]
        sizes = (ends - self.starts[users]).clip(max=most)
        rows = ranges(ends - sizes, sizes)[1]
        parts = self.items[rows], self.times[rows], self.strengths[rows]
        return Timelines(np.append(0, sizes.cumsum()), *parts, self.width)

    def select(self, rows: Bools) -> Timelines:
        starts = np.append(0, rows.cumsum())[self.starts]
        return Timelines(
            starts, self.items[rows], self.times[rows], self.strengths[rows], self.width
        )

    def matrix(self, recency: Recency) -> csr_array:
        """Users x items: the sum of what each pair's rows count."""
        values = self.strengths
        if recency:
            firsts, ends = self.basket_starts[self.baskets], self.basket_starts[self.baskets + 1]
            latest = np.zeros(len(self.starts) - 1) - np.inf
            np.maximum.at(latest, self.users, self.times)
            parts = (
                self.starts[self.users + 1] - ends,
                ends - firsts,
                latest[self.users] - self.times,
            )
            values = values * recency(*(torch.from_numpy(p).double() for p in parts)).numpy()
        cells = values, self.items.astype(np.int32), self.starts.astype(np.int32)
        matrix = csr_array(cells, (len(self.starts) - 1, self.width), copy=True)
        matrix.sum_duplicates()
        return matrix
