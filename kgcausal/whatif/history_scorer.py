"""Edits that move a user's query. Margins come from the few items that could be rivals."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from kgcausal.graph import EdgeType
from kgcausal.graph.changes import SOURCE, TYPE
from kgcausal.models.ranking import CELLS_AT_ONCE
from kgcausal.whatif.cases import Cases
from kgcausal.whatif.ragged import at_once, positions, slots_of, where
from kgcausal.whatif.scorer import CLOSE_CALL, Scorer, history_changes, in_chunks
from kgcausal.whatif.tables import Tables


class Movement(NamedTuple):
    """What a batch of candidates does to vectors."""

    queries: Tensor
    # For some of the candidates and some items: what the items' own movement adds to the scores.
    of_items: Callable[[Tensor, Tensor], Tensor] | None = None
    most: Tensor | float = 0.0  # that it adds to each item that is not a case's own


class HistoryScorer(Scorer):
    """For the users' own histories under one layer, where nothing else moves."""

    cost = 20
    _at_once = 4096

    def __init__(self, cases: Cases) -> None:
        super().__init__(cases)
        self.tables = self.model.cached(Tables)
        self.forward = self.tables.forward

    def _movement(self, owners: Tensor, changes: Tensor, items: Tensor, signs: Tensor) -> Movement:
        forward, rows, users = self.forward, self.cases.rows[owners], self.cases.users[owners]
        totals, degrees = self.ranking.totals
        items = items % (self.width + 1)
        moved = embedding_bag(items, self.tables.messages, per_sample_weights=signs, mode="sum")
        degrees = degrees[rows] + signs.sum(dim=1, keepdim=True)
        return Movement(forward.queries_given(users, moved.add_(totals[rows]), degrees))

    def _prepared(
        self, owners: Tensor, changes: Tensor
    ) -> tuple[Callable, Tensor, Tensor, Movement]:
        """A function that scores some candidates on some items, and what bounds the other items."""
        rows, users, tables = self.cases.rows[owners], self.cases.users[owners, None], self.tables
        items, signs = history_changes(changes)
        own = (changes[..., TYPE] == EdgeType.INTERACTIONS) & (changes[..., SOURCE] == users)
        items = items.masked_fill(~own, -1)
        signs = signs * own * tables.strengths(users, items)
        movement = self._movement(owners, changes, items, signs)
        moves = movement.queries - self.ranking.queries[rows]
        sources, places = items.unique(return_inverse=True)

        def scores(some: Tensor, columns: Tensor) -> Tensor:
            chosen = slice(None) if len(columns) == self.width else columns  # which copies nothing
            found = self.ranking.scores[:, chosen][rows[some]]
            found.addmm_(moves[some], self.forward.keys[chosen].T)
            if self.forward.links.matrix.nnz and sources[-1] >= 0:
                links = self._links(sources, columns)
                weights = signs[some]
                found += embedding_bag(places[some], links, per_sample_weights=weights, mode="sum")
            if movement.of_items is not None:
                found += movement.of_items(some, columns)
            # An added item leaves the list, unless it is removed again.
            if signs.max() > 0 and not self.model.graph.repeats:
                net = found.new_zeros(len(found), len(columns) + 1)
                net.scatter_add_(1, slots_of(columns, self.width)[items[some]], signs[some])
                found.masked_fill_(net[:, :-1] > 0, -torch.inf)
            return found

        return scores, moves, signs, movement

    def _links(self, sources: Tensor, targets: Tensor) -> Tensor:
        """A dense block, read from whichever side has fewer items."""
        by_source, by_target = self.tables.links
        if len(sources) < len(targets):
            return by_source.block(sources, targets, self.width).contiguous()
        return by_target.block(targets, sources, self.width).T.contiguous()

    def scores(self, owners: Tensor, changes: Tensor) -> Tensor:
        everything = positions(len(owners), owners), positions(self.width, owners)
        return self._prepared(owners, changes)[0](*everything)

    def _margins(self, owners: Tensor, changes: Tensor) -> Tensor:
        scores, moves, signs, movement = self._prepared(owners, changes)
        items = self.cases.items[owners]
        users, rows = self.cases.rows[owners].unique(return_inverse=True)

        def among(columns: Tensor) -> Callable[[Tensor], Tensor]:
            slots = slots_of(columns, self.width)[items]
            return lambda some: torch.stack(
                self._own_and_bars(scores(some, columns), slots[some]), 1
            )

        watched = torch.zeros(self.width + 1, dtype=torch.bool, device=owners.device)
        watched[self.ranking.leading[users]], watched[items] = True, True
        found = among(where(watched[:-1]))(positions(len(owners), owners))
        # Any other rival matters only if it could pass the bar that the leaders already set.
        most, least = self.tables.link_extremes
        added, removed = ((sign * signs).clip(min=0).sum(dim=1).max() for sign in (1, -1))
        reach = self.ranking.scores[users] + (added * most - removed * least + movement.most)
        reach.masked_fill_(watched[:-1], -torch.inf)
        floors = found[:, 1] - moves.norm(dim=1) * self.tables.longest_key - CLOSE_CALL
        if len(unsure := where(floors < reach.amax(dim=1)[rows])):
            lowest = floors.new_full([len(users)], torch.inf)
            lowest.scatter_reduce_(0, rows, floors, "amin")
            columns = where(watched[:-1] | (reach > lowest[:, None]).any(dim=0))
            size = at_once(CELLS_AT_ONCE // 4 // len(columns), owners.device)
            found[unsure] = in_chunks(among(columns), size, unsure)
        return found[:, 0] - found[:, 1]
