"""Edits to the users' own histories, for a one-layer model that reads their order.

A removal moves the older rows forward, so a candidate gives every row of the history a new weight.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgcausal.base.arrays import cells_of
from kgcausal.graph.changes import NEW, NONE, OLD
from kgcausal.models.backbone.strengths import excess_strengths
from kgcausal.models.backbone.timelines import NOW, Recency
from kgcausal.models.ranking import CELLS_AT_ONCE
from kgcausal.models.sparse import SparseOperator
from kgcausal.whatif.cases import BaseRanking, Cases
from kgcausal.whatif.ragged import positions, sent
from kgcausal.whatif.scorer import Scorer
from kgcausal.whatif.tables import Tables


class Timeline(NamedTuple):
    """One user's rows, oldest first."""

    items: Tensor
    times: Tensor
    strengths: Tensor
    firsts: Tensor  # where each row's basket starts
    ends: Tensor
    messages: Tensor
    links: SparseOperator  # [item, row]
    offsets: Tensor  # [item]: the bias with any bonus, or minus infinity if it is left out


class Field(dict[int, Timeline]):
    """The timelines of a ranking's users, by row, each made when it is first needed."""

    def __init__(self, ranking: BaseRanking) -> None:
        self._forward = forward = ranking.model.cached(Tables).forward
        self._users, self._scores, self._rules = ranking.users, ranking.scores, ranking.model.rules
        self._timelines = forward.network.timelines
        self._excess = excess_strengths(forward.weights, forward.histories.shape)

    def __missing__(self, row: int) -> Timeline:
        forward, user = self._forward, self._users[row : row + 1]
        own = self._timelines.take(user)
        strengths = own.strengths * (1 + cells_of(self._excess, user[own.users], own.items))
        starts = own.basket_starts
        parts = own.items, own.times, strengths, starts[own.baskets], starts[own.baskets + 1]
        items, times, counts, firsts, ends = (sent(part, forward.bias.device) for part in parts)
        messages = forward.messages[items]
        links = SparseOperator(forward.links.matrix[own.items].T, forward.bias)
        bias = (forward.bias + self._rules.bonuses(user)).flatten()
        offsets = bias.masked_fill(self._scores[row].isneginf(), -torch.inf)
        self[row] = Timeline(items, times, counts, firsts, ends, messages, links, offsets)
        return self[row]


class OrderScorer(Scorer):
    cost = 50

    def __init__(self, cases: Cases) -> None:
        super().__init__(cases)
        self._tables = self.model.cached(Tables)
        self._recency = Recency.of(self._tables.weights)

    @property
    def _at_once(self) -> int:
        return CELLS_AT_ONCE // 4 // self.width

    def scores(self, owners: Tensor, changes: Tensor) -> Tensor:
        rows, order = self.cases.rows[owners].sort(stable=True)
        distinct, counts = torch.stack(rows.unique_consecutive(return_counts=True)).tolist()
        field, scores = (
            self.ranking.cached(Field),
            self.ranking.scores.new_empty(len(rows), self.width),
        )
        for row, some in zip(distinct, order.split(counts), strict=True):
            scores[some] = self._of_one(field[row], self.cases.users[owners[some]], changes[some])
        return scores

    def _of_one(self, timeline: Timeline, users: Tensor, changes: Tensor) -> Tensor:
        """Additions come now, in the order of their positions."""
        tables, forward = self._tables, self._tables.forward
        added = changes[..., NEW].sort(dim=1).values
        counts = (added != NONE).sum(dim=1, keepdim=True)
        weights = self._weights(timeline, changes[..., OLD], counts)
        totals, degrees = weights @ timeline.messages, weights.sum(dim=1, keepdim=True)
        scores = (timeline.links @ weights.T).T + timeline.offsets
        if counts.any():
            later = positions(added.shape[1], added).flip(0).double().expand(added.shape)
            new = self._recency(later, torch.ones_like(later), torch.zeros_like(later))
            new *= (added != NONE) * tables.strengths(users[:, None], added)
            totals += (new[:, None] @ tables.messages[added])[:, 0]
            degrees += new.sum(dim=1, keepdim=True)
            links = tables.links[0]
            cells, entries = links.entries(added.flatten())
            places = cells // added.shape[1], links.columns[entries]
            scores.index_put_(places, new.flatten()[cells] * links.values[entries], accumulate=True)
            if not self.model.graph.repeats:
                candidates, slots = (added != NONE).nonzero().unbind(1)
                scores[candidates, added[candidates, slots]] = -torch.inf
        # Not `addmm_`, which fails on CUDA for these scores of one candidate.
        return (forward.queries_given(users, totals, degrees) @ forward.keys.T).add_(scores)

    def _weights(self, timeline: Timeline, removed: Tensor, additions: Tensor) -> Tensor:
        """[candidate, row], with zero for a row that is gone."""
        is_kept = removed.new_ones(len(removed), self.width + 1, dtype=torch.bool)
        kept = is_kept.scatter_(1, removed % (self.width + 1), False)[:, timeline.items]
        before = pad(kept.cumsum(dim=1, dtype=torch.float64), (1, 0))
        through = before[:, timeline.ends]
        latest = pad(timeline.times.where(kept, -NOW), (1, 0), value=-NOW).amax(dim=1, keepdim=True)
        elapsed = latest.masked_fill_(additions > 0, NOW) - timeline.times
        later, basket = before[:, -1:] + additions - through, through - before[:, timeline.firsts]
        return self._recency(later, basket, elapsed).mul_(kept).mul_(timeline.strengths)
