"""Which items may be listed for whom. It is settled before any edit, and no edit changes it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kgcausal.base.arrays import Bools, Ints, cells_of, entries_of, row_of
from kgcausal.graph.edges import Edges
from kgcausal.graph.ids import places
from kgcausal.graph.knowledge_graph import KnowledgeGraph
from kgcausal.graph.selection import Selection


class _Named(NamedTuple):
    """A Selection by position. The last row of `pairs` is empty, and is a new user's."""

    keeps: bool
    items: Bools
    pairs: csr_array

    @classmethod
    def of(cls, selection: Selection, graph: KnowledgeGraph) -> _Named:
        def found(ids: Sequence[str], known: pd.Index) -> Ints:
            return places(pd.Index(ids, dtype="str"), known)

        named = np.zeros(len(graph.items) + 1, dtype=bool)
        named[found(selection.items, graph.items.index)] = True
        for attribute in selection.attributes:
            holders = graph.item_attributes.reverse
            named[row_of(holders, graph.attributes.position(*attribute))] = True
        users = found(selection.pair_users, graph.users.index)
        items = found(selection.pair_items, graph.items.index)
        known, shape = (users >= 0) & (items >= 0), (len(graph.users) + 1, len(graph.items))
        return cls(
            selection.keeps, named[:-1], Edges.build(users[known], items[known], shape).matrix
        )


class ListFilter:
    """An item may be listed if it passes every selection."""

    def __init__(self, selections: Sequence[Selection], graph: KnowledgeGraph | None) -> None:
        self.selections = tuple(selections)
        named = [_Named.of(one, graph) for one in selections] if graph else []
        self._for_each = [one for one in named if one.pairs.nnz]
        # The items barred for everyone. Without any such selection, one value stands for all.
        self.for_all: Bools = np.zeros(1, dtype=bool)
        for one in named:
            self.for_all = (
                self.for_all if one.pairs.nnz else self.for_all | (one.items != one.keeps)
            )

    def __bool__(self) -> bool:
        return bool(self.selections)

    def __str__(self) -> str:
        return ", and ".join(map(str, self.selections))

    def on(self, graph: KnowledgeGraph) -> ListFilter:
        """For a graph with other ids."""
        return ListFilter(self.selections, graph)

    def barred(self, users: Ints) -> Bools:
        """[user, item], or less that broadcasts to it. A position of -1 is a new user."""
        barred = self.for_all[None]
        for keeps, items, pairs in self._for_each:
            named = np.tile(items, (len(users), 1))
            rows, entries = entries_of(pairs, users % pairs.shape[0])
            named[rows, pairs.indices[entries]] = True
            barred = barred | (named != keeps)
        return barred

    def bars(self, users: Ints, items: Ints) -> Bools:
        """For each pair."""
        barred = self.for_all.take(items, mode="clip")
        for keeps, named, pairs in self._for_each:
            barred |= (named[items] | (cells_of(pairs, users, items) > 0)) != keeps
        return barred


NO_FILTER = ListFilter((), None)
