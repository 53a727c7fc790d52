"""The ways in which a table of attributes can have slipped against its ids."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kgcausal.base.arrays import Ints, row_sizes
from kgcausal.graph.edges import Edges
from kgcausal.graph.ids import IdMap

_FURTHEST = 3


class Shift(NamedTuple):
    by: int  # each item's attributes go to the item so many places further on
    order: str  # in which those places are counted
    held: csr_array  # items x attributes, after the move


def shifts_of(edges: Edges, items: IdMap) -> Iterator[Shift]:
    tried: list[Ints] = []
    for name, order in _orders(edges, items):
        if any(np.array_equal(order, other) for other in tried):
            continue
        tried.append(order)
        for by in (sign * size for size in range(1, _FURTHEST + 1) for sign in (-1, 1)):
            sources = np.arange(len(items))
            sources[order] = np.roll(order, by)
            yield Shift(by, name, edges.matrix[sources])


def _orders(edges: Edges, items: IdMap) -> Iterator[tuple[str, Ints]]:
    by_number = np.argsort(items.index.str.len(), kind="stable")  # 9 before 10, and p9 before p10
    holds = row_sizes(edges.matrix) > 0
    yield "ids", by_number
    yield "own ids", by_number[holds[by_number]]
    if "row" in edges.data:
        firsts = edges.data["row"].groupby(edges.sources).min()
        yield "rows", firsts.sort_values(kind="stable").index.to_numpy()
    yield "ids as text", np.arange(len(items))
