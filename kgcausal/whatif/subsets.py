"""Enumerate the subsets that a bound cannot rule out."""

from functools import cache
from itertools import combinations
from math import comb

import numpy as np

from kgcausal.arrays import Floats, Ints, ranges


def subsets_above(gains: Floats, need: float, size: int, limit: int) -> Ints | None:
    """Every subset of `size` positions whose gains sum to over `need`; None if over `limit`."""
    if size > len(gains):
        return np.empty((0, size), dtype=np.int64)
    order = (-gains).argsort(kind="stable")
    gains = gains[order]
    if gains[:size].sum() <= need:
        return np.empty((0, size), dtype=np.int64)
    totals = np.concatenate([[0], gains.cumsum()])
    columns: list[Ints] = []
    starts: Ints = np.zeros(1, dtype=np.int64)
    missing = np.array([need])
    for left in range(size, 0, -1):
        # The most that `left` more gains can bring falls with the position of the first of them,
        # so each partial subset has a run of ways to go on, and none is a dead end.
        stops = (totals[:-left] - totals[left:]).searchsorted(-missing)
        counts = np.maximum(stops - starts, 0)
        if counts.sum() > limit:
            return None
        parents, picks = ranges(starts, counts)
        columns = [*(column[parents] for column in columns), picks]
        starts, missing = picks + 1, missing[parents] - gains[picks]
    return order[np.array(columns).T]


def all_subsets(count: int, size: int, limit: int) -> Ints | None:
    if comb(count, size) > limit:
        return None
    if size == 1:
        return np.arange(count)[:, None]
    return subsets_above(np.zeros(count), -1.0, size, limit)


@cache
def few_subsets(count: int, size: int) -> Ints:
    """All subsets of a handful of positions."""
    return np.array(list(combinations(range(count), size)), dtype=np.int64).reshape(-1, size)
