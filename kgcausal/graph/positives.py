"""Which rows say that a user likes an item."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Bools, Ints, last_of_each

# One response outweighs any number of showings without; a verdict gives way to a later one.
RESPONSES = ("reward", "click", "clicked", "label")
VERDICTS = ("liked", "rating")


@dataclass(frozen=True)
class Positives:
    min_rating: float | None = None
    flag: str | None = None  # the column in which 0 or less says no

    @classmethod
    def of(cls, tables: Sequence[pd.DataFrame], min_rating: float | None) -> Positives:
        """A verdict is a flag only if it is a plain yes or no: 0 may be a point on a scale."""
        names = {str(name).lower(): name for table in tables for name in table}
        for kind in (*RESPONSES, *VERDICTS):
            if kind not in names or (kind == "rating" and min_rating is not None):
                continue
            columns = [table[names[kind]] for table in tables if names[kind] in table]
            if not all(map(pd.api.types.is_numeric_dtype, columns)):
                continue
            says_no, says_yes = (any(map(test, columns)) for test in (_has_no, _has_yes))
            if says_no and says_yes and (kind in RESPONSES or all(map(_is_binary, columns))):
                return cls(min_rating, names[kind])
        return cls(min_rating)

    def rated_high(self, data: pd.DataFrame) -> Bools:
        """For each row, whether `min_rating` lets it pass."""
        if self.min_rating is None or "rating" not in data:
            return np.ones(len(data), dtype=bool)
        return ~(data["rating"].to_numpy() < self.min_rating)

    def says_no(self, data: pd.DataFrame) -> Bools:
        if self.flag not in data:
            return np.zeros(len(data), dtype=bool)
        return data[self.flag].to_numpy() <= 0

    def passes(self, data: pd.DataFrame) -> Bools:
        """For each row, whether it is positive by itself."""
        return self.rated_high(data) & ~self.says_no(data)

    def rows(self, users: Ints, items: Ints, data: pd.DataFrame) -> Ints:
        """Of rows in a log's order: the one that stands for each positive pair, sorted by pair."""
        if str(self.flag).lower() in RESPONSES:
            rows: Ints = np.flatnonzero(~self.says_no(data))
            rows = rows[last_of_each(users[rows], items[rows])]
        else:
            rows = last_of_each(users, items)
        passes = self.passes(data)
        return rows if passes.all() else rows[passes[rows]]


def _has_no(column: pd.Series) -> bool:
    return bool((column <= 0).any())


def _has_yes(column: pd.Series) -> bool:
    return bool((column > 0).any())


def _is_binary(column: pd.Series) -> bool:
    return bool(column.dropna().isin((-1, 0, 1)).all())
