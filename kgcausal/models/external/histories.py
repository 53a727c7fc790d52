"""Users' histories in order, and a function that scores a batch of them."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Bools, Ints, cells_of, ranges, slices, starts_of
from kgcausal.base.errors import CallLimitError, check_count
from kgcausal.graph import KnowledgeGraph
from kgcausal.runtime.deadline import check_time


class Histories(NamedTuple):
    """By position. Each is oldest first, with its repeats."""

    users: Ints  # whose each history is, or NEW_USER
    owners: Ints  # for each row, its history; sorted
    items: Ints

    @classmethod
    def of(cls, graph: KnowledgeGraph, users: Ints) -> Histories:
        """These users' training rows of the items that they like."""
        train = graph.train
        owners, rows = train.log.rows_of(users)
        histories = cls(users, owners, train.log.targets[rows])
        if train.is_whole:
            return histories
        return histories.select(cells_of(train.matrix, users[owners], histories.items) > 0)

    @property
    def starts(self) -> Ints:
        return starts_of(self.owners, len(self.users))

    def select(self, rows: Bools) -> Histories:
        return Histories(self.users, self.owners[rows], self.items[rows])

    def take(self, some: Ints) -> Histories:
        starts = self.starts
        owners, rows = ranges(starts[some], starts[some + 1] - starts[some])
        return Histories(self.users[some], owners, self.items[rows])

    def appended(self, owners: Ints, items: Ints) -> Histories:
        order = np.argsort(owners := np.append(self.owners, owners), kind="stable")
        return Histories(self.users, owners[order], np.append(self.items, items)[order])

    def reversed(self) -> Histories:
        order = np.argsort(self.owners[::-1], kind="stable")
        return Histories(self.users, self.owners, self.items[::-1][order])

    def matrix(self, width: int) -> csr_array:
        """A one for each item, however often it occurs."""
        ones = np.ones(len(self.items), np.float32)
        matrix = csr_array((ones, (self.owners, self.items)), (len(self.users), width))
        matrix.data[:] = 1
        return matrix


class HistoryFunction:
    """The structure of a model of which only this is known: it scores a batch of histories."""

    def __init__(
        self,
        score: Callable[[Histories], Tensor],
        width: int,
        batch_size: int,
        max_calls: int | None = None,
    ) -> None:
        check_count("batch_size", batch_size)
        check_count("max_calls", 1 if max_calls is None else max_calls)
        self._score, self._width, self.batch_size = score, width, batch_size
        self.max_calls = max_calls
        # In shared memory, so that the server's workers keep to one cap between them.
        self._calls = None if max_calls is None else multiprocessing.Value("q", 0)
        self.takes_empty = True

    def __call__(self, histories: Histories) -> Tensor:
        """Minus infinity for an item that is not ranked, and for a history that cannot be."""
        shape = len(histories.users), self._width
        asked = np.flatnonzero((np.diff(histories.starts) > 0) | self.takes_empty)
        if 0 < len(asked) == shape[0] <= self.batch_size:
            return self._call(histories)
        scores = torch.full(shape, -torch.inf, dtype=torch.float64)
        for chunk in slices(len(asked), self.batch_size):
            scores[asked[chunk]] = self._call(histories.take(asked[chunk]))
        return scores

    def _call(self, histories: Histories) -> Tensor:
        check_time()
        if self._calls is not None:
            with self._calls.get_lock():
                if self._calls.value == self.max_calls:
                    raise CallLimitError(
                        f"the model has had its {self.max_calls:,} calls: raise max_calls, or ask "
                        "for less with budget and proof_budget"
                    )
                self._calls.value += 1
        return self._score(histories)
