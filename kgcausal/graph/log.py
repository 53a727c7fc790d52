"""Every user's rows in order, repeats included."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Bools, Floats, Ints, lexical_order, ranges, starts_of
from kgcausal.graph import times
from kgcausal.graph.ids import IdMap, as_ids
from kgcausal.graph.times import TIME


@dataclass(frozen=True, eq=False)
class Log:
    """User u has the rows from `starts[u]` up to `starts[u + 1]`, oldest first."""

    starts: Ints
    targets: Ints  # each row's item
    data: pd.DataFrame  # its other columns
    width: int  # the number of items

    @classmethod
    def build(
        cls, sources: Ints, targets: Ints, data: pd.DataFrame, users: IdMap, items: IdMap
    ) -> Log:
        """Put rows in order of time.

        Rows with one time are ordered by a draw that only their ids decide, so neither the order
        of the ids nor that of the file shows. A row without a time follows those given before it.
        """
        keys = [sources]
        if TIME in data:
            ranks = times.ranks(data[TIME])
            draws = (users.draws[sources] * items.draws[targets] >> 37).astype(np.int32)
            if (untimed := ranks == 0).any():
                ranks = np.where(untimed, pd.Series(ranks).groupby(sources).cummax(), ranks)
                draws[untimed] = 1 << 27
            keys += [ranks, draws]
        order = lexical_order(*keys)
        return cls(
            starts_of(sources, len(users)),
            targets.astype(np.int32)[order],
            data.take(order).reset_index(drop=True),
            len(items),
        )

    @classmethod
    def of_table(cls, table: pd.DataFrame, users: IdMap, items: IdMap) -> Log:
        """For a table with categorical ids, all of which are in these maps."""
        data = table.drop(columns=["user", "item"])
        data.attrs = {}
        return cls.build(users.find(table["user"]), items.find(table["item"]), data, users, items)

    @classmethod
    def joined(cls, logs: Sequence[Log], users: IdMap, items: IdMap) -> Log:
        sources = np.concatenate([log.sources for log in logs])
        targets = np.concatenate([log.targets for log in logs])
        return cls.build(sources, targets, joined([log.data for log in logs]), users, items)

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.width

    @cached_property
    def sources(self) -> Ints:
        """Each row's user."""
        return np.arange(self.shape[0], dtype=np.int32).repeat(np.diff(self.starts))

    @cached_property
    def times(self) -> Floats:
        """As floats, for arithmetic; NaN for a row without one."""
        if TIME not in self.data:
            return np.full(len(self), np.nan)
        return self.data[TIME].astype("float64").to_numpy()

    def of(self, user: int) -> Ints:
        """The items of one user's rows."""
        return self.targets[self.starts[user] : self.starts[user + 1]]

    def rows_of(self, users: Ints) -> tuple[Ints, Ints]:
        """For each row of these users, its user's place in `users` and its own in the log."""
        return ranges(self.starts[users], self.starts[users + 1] - self.starts[users])

    def select(self, keep: Bools) -> Log:
        kept = np.flatnonzero(keep)
        data = self.data.take(kept).reset_index(drop=True)
        return Log(kept.searchsorted(self.starts), self.targets[kept], data, self.width)

    def appended(self, sources: Ints, targets: Ints) -> Log:
        """With these rows, which have no other cells, at the ends of their users' logs."""
        order = lexical_order(owners := np.concatenate([self.sources, sources]))
        data = joined([self.data, pd.DataFrame(index=range(len(sources)))])
        return Log(
            starts_of(owners, self.shape[0]),
            np.concatenate([self.targets, targets], dtype=np.int32)[order],
            data.take(order).reset_index(drop=True),
            self.width,
        )

    def reversed(self) -> Log:
        """Each user's rows in the opposite order, at the same times."""
        order = (self.starts[:-1] + self.starts[1:] - 1)[self.sources] - np.arange(len(self))
        data = self.data.take(order).reset_index(drop=True)
        if TIME in data:
            data[TIME] = self.data[TIME]
        return Log(self.starts, self.targets[order], data, self.width)

    def table(self, users: IdMap, items: IdMap) -> pd.DataFrame:
        """The rows with the user's own ids."""
        return id_table(self.sources, self.targets, self.data, users, items)


def id_table(
    sources: Ints, targets: Ints, data: pd.DataFrame, users: IdMap, items: IdMap
) -> pd.DataFrame:
    ids = {
        "user": pd.Categorical.from_codes(sources, users.index),
        "item": pd.Categorical.from_codes(targets, items.index),
    }
    return pd.concat([pd.DataFrame(ids), data], axis=1)


def in_order(table: pd.DataFrame) -> pd.DataFrame:
    """A table of rows in the order of a log, whether or not a graph has its users and items."""
    table = table.assign(user=as_ids(table["user"]), item=as_ids(table["item"]))
    users, items = (IdMap(kind, table[kind].cat.categories) for kind in ("user", "item"))
    return Log.of_table(table, users, items).table(users, items)


def joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Rows' other columns, one table after the other, typed as if they had been read as one."""
    tables = [table for table in tables if len(table)] or tables[:1]
    whole = pd.DataFrame(index=pd.RangeIndex(sum(map(len, tables))))
    for name in dict.fromkeys(name for table in tables for name in table):
        parts = [table.get(name, pd.Series(np.nan, range(len(table)))) for table in tables]
        if name == TIME:
            whole[name] = times.joined(parts)
            continue
        if not all(map(pd.api.types.is_numeric_dtype, parts)):
            parts = [as_ids(part).astype("str") for part in parts]
        whole[name] = pd.concat(parts, ignore_index=True)
    return whole
