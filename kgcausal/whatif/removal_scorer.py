"""Removals from the users' own histories, scored on each user's few contenders for the list.

An item can rise by at most its negative links from the history, and the length of the query's move.
Where that leaves doubt, more contenders are taken, and last all items.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from kgcausal.base.arrays import rows_of
from kgcausal.graph.changes import NEW, NONE, OLD
from kgcausal.models.backbone.links import add_links
from kgcausal.models.ranking import largest
from kgcausal.whatif.cases import BaseRanking, keys_of
from kgcausal.whatif.history_scorer import HistoryScorer
from kgcausal.whatif.ragged import at_once, positions, sent, where
from kgcausal.whatif.scorer import CLOSE_CALL, in_chunks
from kgcausal.whatif.tables import Tables

_SPARES, _GROWTH = 30, 8
# From owners, contenders and their scores: a result, and the lowest score that it rests on.
Judge = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


class Contenders(NamedTuple):
    items: Tensor  # [row, contender]
    scores: Tensor
    keys: Tensor
    links: Tensor  # [item of any history, contender]
    ceilings: Tensor  # [row]: of any other item's score, if the query does not move


class Field:
    """What all candidates of a ranking's users share."""

    def __init__(self, ranking: BaseRanking) -> None:
        tables, scores, k = ranking.model.cached(Tables), ranking.scores, ranking.k
        histories = rows_of(tables.forward.histories, ranking.users)
        highest = add_links(scores.clone(), histories, tables.negative_links)
        highest.scatter_(1, ranking.leading[:, : k + 1].clip(min=0), torch.inf)
        cells = histories.tocoo()
        # Each history's items, by their places among all; any other item has the place after those.
        self.entries = entries = torch.full_like(scores, cells.nnz, dtype=torch.int64)
        rows = sent(cells.row, scores.device)
        entries[rows, sent(cells.col, scores.device)] = positions(cells.nnz, rows)
        self.strengths = sent(cells.data, scores.device)

        def contenders(count: int) -> Contenders:
            values, items = largest(highest, count + 1)
            items, by_target = items[:, :-1], tables.links[1]
            owners, links = by_target.entries(items.flatten())
            table = scores.new_zeros(cells.nnz + 1, count)
            sources = entries[owners // count, by_target.columns[links]]
            table[sources, owners % count] = by_target.values[links]
            keys = tables.forward.keys[items].mT.contiguous()
            return Contenders(items, scores.gather(1, items), keys, table, values[:, -1])

        self.contenders = cache(contenders)


class RemovalScorer(HistoryScorer):
    def _margins(self, owners: Tensor, changes: Tensor) -> Tensor:
        def judge(owners: Tensor, items: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
            own, bars = self._own_and_bars(scores, self._slots(owners, items))
            return own - bars, bars

        return self._judged(judge, super()._margins, owners, changes)

    def outcomes(self, owners: Tensor, changes: Tensor) -> Tensor:
        def judge(owners: Tensor, items: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
            slots, keys = self._slots(owners, items)[:, None], keys_of(scores)
            ahead = keys + (items < self.cases.items[owners, None]) > keys.gather(1, slots)
            listed = self.ranking.leading[self.cases.rows[owners], None, : self.ranking.k]
            keys.masked_fill_((items[..., None] == listed).any(dim=2), -torch.inf)
            others = items.where(keys == keys.amax(dim=1, keepdim=True), self.width).amin(dim=1)
            return torch.stack([1 + ahead.sum(dim=1), others], dim=1), scores.gather(1, slots)[:, 0]

        work = partial(self._judged, judge, super().outcomes)
        return in_chunks(work, at_once(self._at_once // 2, owners.device), owners, changes)

    def _slots(self, owners: Tensor, items: Tensor) -> Tensor:
        return (items == self.cases.items[owners, None]).max(dim=1).indices

    def _judged(
        self, judge: Judge, plainly: Callable[..., Tensor], owners: Tensor, changes: Tensor
    ) -> Tensor:
        count = self.ranking.k + _SPARES
        if not self.cases.listed or count >= self.width or changes[..., NEW].max() != NONE:
            return plainly(owners, changes)
        field, (rows, order) = self.ranking.cached(Field), self.cases.rows[owners].sort(stable=True)
        removed = changes[order, :, OLD]
        bags = _Bags.of(field, rows, removed)
        moves = self._moves(bags, self.cases.users[owners[order]], rows)
        reaches = moves.norm(dim=1) * self.tables.longest_key + CLOSE_CALL
        results = None
        for size in (size for size in (count, _GROWTH * count) if size < self.width):
            contenders = field.contenders(size)
            scores = contenders.scores[rows] + _products(moves, contenders.keys, rows)
            if self.forward.links.matrix.nnz:
                scores -= bags.sums(contenders.links, bags.entries)
            found, floors = judge(owners[order], contenders.items[rows], scores)
            results = torch.empty_like(found) if results is None else results
            results[order] = found
            if not len(unsure := where(floors - reaches < contenders.ceilings[rows])):
                return results
            rows, order, removed, moves, reaches = (
                part[unsure] for part in (rows, order, removed, moves, reaches)
            )
            bags = _Bags.of(field, rows, removed)
        assert results is not None
        return results.index_put_((order,), plainly(owners[order], changes[order]))

    def _moves(self, bags: _Bags, users: Tensor, rows: Tensor) -> Tensor:
        """Of the queries."""
        totals, degrees = self.ranking.totals
        lost = bags.sums(self.tables.counted_messages, bags.items)
        parts = totals[rows] - lost[:, :-1], degrees[rows] - lost[:, -1:]
        return self.forward.queries_given(users, *parts) - self.ranking.queries[rows]


class _Bags(NamedTuple):
    """The candidates' removals, without their padding."""

    items: Tensor
    entries: Tensor
    starts: Tensor  # of each candidate's
    strengths: Tensor

    @classmethod
    def of(cls, field: Field, rows: Tensor, removed: Tensor) -> _Bags:
        owners, places = (removed != NONE).nonzero().unbind(1)
        items = removed[owners, places]
        entries = field.entries[rows[owners], items]
        starts = torch.searchsorted(owners.contiguous(), positions(len(rows), rows))
        return cls(items, entries, starts, field.strengths[entries])

    def sums(self, table: Tensor, rows: Tensor) -> Tensor:
        return embedding_bag(
            rows, table, self.starts, per_sample_weights=self.strengths, mode="sum"
        )


def _products(vectors: Tensor, matrices: Tensor, rows: Tensor) -> Tensor:
    """vectors[n] @ matrices[rows[n]] for sorted rows, without a copy of a matrix for each."""
    distinct, counts = torch.stack(rows.unique_consecutive(return_counts=True)).tolist()
    parts = zip(vectors.split(counts), distinct, strict=True)
    return torch.cat([some @ matrices[row] for some, row in parts])
