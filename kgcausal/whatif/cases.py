"""What scorers are asked about: users' rankings before any edit, and items in them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from torch import Tensor

from kgcausal.base.arrays import Ints, rows_of
from kgcausal.models import Recommender
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.ranking import RESOLUTION, leave_out, top_k
from kgcausal.whatif.ragged import positions, sent

_NEAR = 20  # this many items below the list are kept in order too


class BaseRanking:
    def __init__(self, model: Recommender, users: Ints, k: int) -> None:
        self.model, self.users, self.k = model, users, k
        if isinstance(forward := model.structure, Forward):
            histories = rows_of(forward.histories, users)
            # Its scorers go on from these steps of the forward pass.
            self.totals = forward.totals(histories)
            self.queries = forward.queries_given(sent(users, model.device), *self.totals)
            scores = forward.scores_given(self.queries, histories)
        else:
            scores = model.score_users(users)
        self.scores = leave_out(model.rules(scores, users), model.graph.excluded.matrix, users)
        self.leaders = top_k(self.scores, k + _NEAR).items  # the list, and what comes next
        self._cache: dict[object, Any] = {}

    def cached[Built](self, build: Callable[[BaseRanking], Built]) -> Built:
        """`build(ranking)`, made once for all scorers."""
        if build not in self._cache:
            self._cache[build] = build(self)
        return self._cache[build]

    @cached_property
    def leading(self) -> Tensor:
        """`leaders` on the device. One that ran out is EMPTY."""
        return sent(self.leaders, self.scores.device)

    @cached_property
    def spreads(self) -> Tensor:
        """For each user, a unit for differences of scores that means the same for any model."""
        known = self.scores.where(self.scores.isfinite(), np.nan)
        deviations = known - known.nanmean(dim=1, keepdim=True)
        return deviations.square().nanmean(dim=1).nan_to_num().sqrt() + RESOLUTION

    def rank(self, row: int, item: int) -> int | None:
        """None for an item that the user's list leaves out."""
        if item in (leaders := self.leaders[row].tolist()):
            return leaders.index(item) + 1
        scores = self.scores[row : row + 1]
        if (self.users[row], item) in self.model.graph.excluded or self.bars(row, item):
            return None
        return int(ranks_in(keys_of(scores), self.leading.new_tensor([item])))

    def bars(self, row: int, item: int) -> bool:
        return bool(self.model.filter.bars(self.users[row : row + 1], np.array([item]))[0])


def keys_of(scores: Tensor) -> Tensor:
    """What lists are ordered by."""
    return (scores * (1 / RESOLUTION)).round_()


def ranks_in(keys: Tensor, items: Tensor) -> Tensor:
    """Of one item in each row. Ties go to the lower id, and an item without a score is last."""
    own, before = keys.gather(1, items[:, None]), positions(keys.shape[1], items) < items[:, None]
    ranks = 1 + (keys + before > own).count_nonzero(dim=1)
    return ranks.masked_fill_(own[:, 0].isneginf(), keys.shape[1])


@dataclass(frozen=True, eq=False)
class Cases:
    """Each is one user and one item. Either all items are in their lists, or none is."""

    ranking: BaseRanking
    table: Ints  # a column for each case: its row in the ranking, its item, and that item's rank

    def __len__(self) -> int:
        return self.table.shape[1]

    def take(self, some: Ints | slice) -> Self:
        return replace(self, table=self.table[:, some])

    @cached_property
    def _sent(self) -> tuple[Tensor, ...]:
        users = self.ranking.users[self.table[:1]]
        return sent(np.vstack([self.table, users]), self.ranking.scores.device).unbind()

    @property
    def rows(self) -> Tensor:
        return self._sent[0]

    @property
    def items(self) -> Tensor:
        return self._sent[1]

    @property
    def ranks(self) -> Tensor:
        return self._sent[2]

    @property
    def users(self) -> Tensor:
        return self._sent[3]

    @cached_property
    def listed(self) -> bool:
        """True asks why an item is in the list; false asks why not."""
        return bool(self.table[2, 0] <= self.ranking.k)

    @property
    def with_rivals(self) -> Ints:
        """The places of the cases whose lists have a next item. No edit can change the others'."""
        model, users = self.ranking.model, self.ranking.users
        seen = model.graph.excluded.matrix
        left_out = seen.indptr[users + 1] - seen.indptr[users]
        if model.filter:
            left_out = ((seen[users].toarray() > 0) | model.filter.barred(users)).sum(axis=1)
        return np.flatnonzero(seen.shape[1] - left_out[self.table[0]] > self.ranking.k)

    @cached_property
    def bars(self) -> Tensor:
        """The score of each item's kth best rival."""
        rivals = self.ranking.leading[self.rows, self.ranking.k - (not self.listed)]
        return self.ranking.scores[self.rows, rivals]

    @cached_property
    def margins(self) -> Tensor:
        margins = self.ranking.scores[self.rows, self.items] - self.bars
        if (known := margins.isfinite()).all():
            return margins
        return margins.where(known, self.ranking.spreads[self.rows] * (3 if self.listed else -3))
