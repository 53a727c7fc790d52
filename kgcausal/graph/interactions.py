"""The matrix that models read, as a view of the log."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kgcausal.base.arrays import Bools, Ints, cells_of
from kgcausal.graph.edges import Edges
from kgcausal.graph.log import Log
from kgcausal.graph.positives import Positives


@dataclass(frozen=True, eq=False)
class Interactions(Edges):
    """Each positive pair of a log once, with the cells of its latest row."""

    log: Log
    is_whole: bool = False  # whether every row is known to be of a positive pair

    @classmethod
    def in_log(cls, log: Log, positives: Positives) -> Interactions:
        rows = positives.rows(log.sources, log.targets, log.data)
        edges = Edges.of_rows(rows, log.sources, log.targets, log.shape, log.data)
        return cls(edges.matrix, edges.data, log, positives == Positives())

    @cached_property
    def logged(self) -> Edges:
        """Every pair that has a row, positive or not."""
        log = self.log
        return self if self.is_whole else Edges.build(log.sources, log.targets, log.shape)

    def for_rows(self, values: np.ndarray) -> np.ndarray:
        """From a value for each pair, that of each row; zero for a row of no positive pair."""
        return cells_of(self.with_values(values), self.log.sources, self.log.targets)

    def select(self, keep: Bools) -> Interactions:
        """A pair that goes takes all of its rows along."""
        edges = super().select(keep)
        return Interactions(edges.matrix, edges.data, self.log.select(~self.for_rows(~keep)))

    def changed(self, signs: Mapping[tuple[int, int], int]) -> Interactions:
        """An added pair becomes its user's latest row, in place of any that said no."""
        edges, log = Edges(self.matrix, self.data).changed(signs), self.log
        keep = np.ones(len(log), dtype=bool)
        for user, item in signs:
            keep[log.starts[user] : log.starts[user + 1]] &= log.of(user) != item
        log = log if keep.all() else log.select(keep)
        added: Ints = np.array([pair for pair, sign in signs.items() if sign > 0], dtype=np.int32)
        return Interactions(edges.matrix, edges.data, log.appended(*added.T) if len(added) else log)
