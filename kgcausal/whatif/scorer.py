"""The scorer's interface, and the scorers that assume least of a model.

A candidate is a row of `changes` (graph/changes.py), for the case at the same place in `owners`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Ints, slices
from kgcausal.graph.changes import NEW, NONE, OLD, TYPE
from kgcausal.models import Recommender
from kgcausal.models.network import Encoded
from kgcausal.models.ranking import CELLS_AT_ONCE, EMPTY, RESOLUTION, largest, leave_out
from kgcausal.runtime.deadline import check_time
from kgcausal.whatif.cases import Cases, keys_of, ranks_in
from kgcausal.whatif.ragged import at_once

CLOSE_CALL = 2 * RESOLUTION  # round-off could decide a smaller margin, so a plain pass does
_FEWEST = 16  # candidates in a chunk, since each chunk reads all items' keys


class Scorer:
    """Answers by one plain forward pass for each candidate. Subclasses give the same sooner."""

    cost: ClassVar[int] = 1000  # of one candidate, in those of the cheapest scorer

    def __init__(self, cases: Cases) -> None:
        self.cases, self.ranking, self.model = cases, cases.ranking, cases.ranking.model
        self.width = len(self.model.graph.items)
        self.close_call: float = CLOSE_CALL

    def scores(self, owners: Tensor, changes: Tensor) -> Tensor:
        """For each candidate its user's scores, with minus infinity for items left out."""
        users, found = self.cases.users[owners].tolist(), [self.ranking.scores[:0]]
        for user, rows in zip(users, changes.tolist(), strict=True):
            check_time()
            real = sorted(tuple(row) for row in rows if row[TYPE] != NONE)
            found.append(self._passes(user, tuple(real)))
        return torch.cat(found)

    @cached_property
    def _passes(self) -> Callable[[int, tuple], Tensor]:
        """Searching, pruning and proving meet the same sets, as do the items of one list."""
        score = self._pass_of(self.model)
        kept = lru_cache(max(4 * CELLS_AT_ONCE // self.width, 1))
        return kept(lambda user, rows: score(np.array([user]), np.array(rows, int).reshape(-1, 4)))

    @staticmethod
    def _pass_of(model: Recommender) -> Callable[[Ints, Ints], Tensor]:
        return lambda users, rows: model.with_graph(model.graph.changed(rows)).list_scores(users)

    def margins(self, owners: Tensor, changes: Tensor) -> Tensor:
        """Each item's lead over its kth best rival: positive exactly when it is in the top k."""
        margins = in_chunks(self._margins, at_once(self._at_once, owners.device), owners, changes)
        if (close := margins.abs() < self.close_call).any():
            plain = self if type(self) is Scorer else Scorer(self.cases)
            listed = plain.outcomes(owners[close], changes[close])[:, 0] <= self.ranking.k
            margins[close] = (listed.double() - 0.5) * RESOLUTION
        return margins

    def outcomes(self, owners: Tensor, changes: Tensor) -> Tensor:
        """For candidates that flip: the item's new rank, and the one that trades places with it."""
        size = at_once(max(CELLS_AT_ONCE // 16 // self.width, _FEWEST), owners.device)
        return in_chunks(self._outcomes, size, owners, changes)

    def removal_bounds(
        self, owners: Tensor, attributes: Tensor, most: int
    ) -> tuple[Tensor, Tensor] | None:
        """Gains [case, size - 1, half-space, attribute] and needs [case, size - 1, half-space].

        A minimal set of removals flips only if its gains sum to over the need, in some half-space.
        """
        return None

    def may_swap(self, owners: Tensor, olds: Tensor, news: Tensor) -> Tensor:
        """False at [o, n] only if news[n] in place of olds[o] keeps owners[o]'s item listed."""
        return torch.ones(len(olds), len(news), dtype=torch.bool, device=olds.device)

    @property
    def _at_once(self) -> int:
        return CELLS_AT_ONCE // 8 // self.width

    def _margins(self, owners: Tensor, changes: Tensor) -> Tensor:
        own, bars = self._own_and_bars(self.scores(owners, changes), self.cases.items[owners])
        return own - bars

    def _own_and_bars(self, scores: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        own, k = scores.gather(1, columns[:, None])[:, 0], self.ranking.k
        best = largest(scores, k + 1)[0]
        return own, torch.where(own >= best[:, k - 1], best[:, k], best[:, k - 1])

    def _outcomes(self, owners: Tensor, changes: Tensor) -> Tensor:
        keys, cases = keys_of(self.scores(owners, changes)), self.cases
        ranks = ranks_in(keys, cases.items[owners])
        before = self.ranking.leading[cases.rows[owners], : self.ranking.k]
        return torch.stack([ranks, self._others(keys, before)], dim=1)

    def _others(self, keys: Tensor, before: Tensor) -> Tensor:
        """The best item outside the old list, or for why-not its worst; NONE if there is none."""
        before = before.where(before != EMPTY, before[:, :1].clip(min=0))
        if self.cases.listed:
            best, others = keys.scatter_(1, before, -torch.inf).max(dim=1)
            return others.masked_fill_(best.isneginf(), NONE)
        before = before.sort(dim=1, descending=True).values
        return before.gather(1, keys.gather(1, before).argmin(dim=1, keepdim=True))[:, 0]


class HistoryBatchScorer(Scorer):
    """Edits to the users' own histories, for a model that scores a batch of histories at once."""

    cost = 50

    def scores(self, owners: Tensor, changes: Tensor) -> Tensor:
        graph, structure = self.model.graph, self.model.structure
        assert isinstance(structure, Encoded)
        users = self.cases.users[owners].cpu().numpy()
        items, signs = history_changes(changes.cpu())
        rows, columns = signs.nonzero().T
        cells = rows.numpy(), items[rows, columns].numpy()
        moved = csr_array((signs[rows, columns].numpy(), cells), (len(users), self.width))
        scores = self.model.rules(structure.scores(users, graph.train.matrix[users] + moved), users)
        excluded = graph.excluded.matrix[users] + abs(moved) * (not graph.repeats)
        return leave_out(scores, excluded, np.arange(len(users)))


def history_changes(changes: Tensor) -> tuple[Tensor, Tensor]:
    """The item that each change names, and 1 if it is added, -1 if it is removed, 0 for padding."""
    old, new = changes[..., OLD], changes[..., NEW]
    return torch.maximum(old, new), (new != NONE).double() - (old != NONE).double()


def in_chunks(work: Callable[..., Tensor], size: int, *batches: Tensor) -> Tensor:
    results = []
    for chunk in slices(len(batches[0]), size):
        check_time()
        whole = chunk.stop - chunk.start == len(batches[0])
        results.append(work(*(batches if whole else (batch[chunk] for batch in batches))))
    return results[0] if len(results) == 1 else torch.cat(results)
