"""Assign each interaction to train, valid or test."""

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Bools, Floats, Ints, column_sizes, lexical_order, row_sizes
from kgcausal.base.errors import DataError, KgcausalError
from kgcausal.graph import cells, times
from kgcausal.graph.edges import Edges
from kgcausal.graph.log import Log
from kgcausal.graph.times import TIME

TRAIN, VALID, TEST = range(3)
_MOST_HELD = 0.8


def at_random(rows: Edges | Log, valid: float, test: float, rng: np.random.Generator) -> Ints:
    # Rounding at random holds out the right share even where every history is short.
    rounding = rng.random(rows.shape[0])[rows.sources]
    order = np.lexsort((rng.random(len(rows)), rows.sources))
    return _cut(rows.sources, order, valid, test, rounding)


def by_time(
    rows: Edges | Log,
    valid: float,
    test: float,
    per_user: bool,
    rng: np.random.Generator,
    counted: Bools | None = None,
) -> Ints:
    """Rows with one time are ordered at random. The shares are of the `counted` rows."""
    groups = rows.sources if per_user else np.zeros(len(rows), dtype=np.int32)
    return _cut(groups, _in_time(rows, groups, rng), valid, test, 0.5, counted)


def at_time(log: Log, time: object, valid: float, rng: np.random.Generator, counted: Bools) -> Ints:
    """Test rows are those from `time` on. `valid` is a share of the rows before it."""
    cut = cells.times_given([time], "at")
    ranks = times.ranks(times.joined([_times_of(log), cut]))
    is_test = ranks[:-1] >= ranks[-1]
    if is_test.all() or not is_test.any():
        first, last = _times_of(log).agg(["min", "max"])
        raise DataError(
            f"at={time!r} leaves no {'training' if is_test.all() else 'test'} rows: it is read as "
            f"{cut[0]}, and the timestamps run from {first} to {last}"
        )
    parts = by_time(log, valid, 0, False, rng, counted & ~is_test)
    return np.where(is_test, TEST, parts)


def last(log: Log, valid: int, test: int, rng: np.random.Generator, counted: Bools) -> Ints:
    """So many of each user's last `counted` rows, as far as that leaves them one."""
    later, sizes = _places(log.sources, _in_time(log, log.sources, rng), counted)
    held, tested = (later < np.minimum(count, sizes - 1) for count in (valid + test, test))
    return held.astype(np.int8) + tested


def _times_of(rows: Edges | Log) -> pd.Series:
    if TIME not in rows.data or rows.data[TIME].isna().any():
        raise DataError("a split by time needs a timestamp in every interaction")
    return rows.data[TIME]


def _in_time(rows: Edges | Log, groups: Ints, rng: np.random.Generator) -> Ints:
    return lexical_order(groups, times.ranks(_times_of(rows)), rng.integers(2**31, size=len(rows)))


def skewed(rows: Edges, valid: float, test: float, rng: np.random.Generator) -> Ints:
    """A row's chance is inverse to its item's count, up to a cap that leaves rare items some."""
    from scipy.optimize import brentq

    _check(valid, test)
    inverses, share = 1 / column_sizes(rows.matrix)[rows.targets], valid + test
    if share >= _MOST_HELD:
        raise KgcausalError(f"a skewed split holds out under {_MOST_HELD:.0%} of the rows")
    quota = brentq(lambda q: (q * inverses).clip(max=_MOST_HELD).mean() - share, 0, len(rows))
    draws = rng.random(len(rows)) / (quota * inverses).clip(1e-300, _MOST_HELD)
    parts = (draws < 1).astype(np.int8) + (draws * share < test)
    parts *= share > 0
    emptied = np.bincount(rows.sources, parts == TRAIN, rows.matrix.shape[0]) == 0
    # The row that such a user keeps is drawn too, or it would always be their lowest id.
    users = np.flatnonzero(emptied & ((sizes := row_sizes(rows.matrix)) > 0))
    parts[rows.matrix.indptr[users] + rng.integers(sizes[users])] = TRAIN
    return parts


def _check(valid: float, test: float) -> None:
    if not (valid >= 0 and test >= 0 and valid + test < 1):
        raise KgcausalError(f"valid and test are shares that sum to under 1, not {valid}, {test}")


def _cut(
    groups: Ints,
    order: Ints,
    valid: float,
    test: float,
    rounding: Floats | float,
    counted: Bools | None = None,
) -> Ints:
    """`order` runs through the groups in turn. Each ends in its valid rows, then its test rows."""
    _check(valid, test)
    later, sizes = _places(
        groups, order, np.ones(len(groups), bool) if counted is None else counted
    )

    def among_last(share: float) -> Ints:
        return (later < np.minimum(np.floor(share * sizes + rounding), sizes - 1)).astype(np.int8)

    return among_last(valid + test) + among_last(test)


def _places(groups: Ints, order: Ints, counted: Bools) -> tuple[Floats, Floats]:
    """For each row, how many counted rows follow it in its group, and how many that has."""
    sizes = np.bincount(groups, counted)
    so_far = np.empty(len(groups), dtype=np.int64)
    so_far[order] = counted[order].cumsum()
    return sizes.cumsum()[groups] - so_far, sizes[groups]
