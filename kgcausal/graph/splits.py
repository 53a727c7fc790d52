"""Assign each interaction to train, valid or test."""

import numpy as np

from kgcausal.arrays import Floats, Ints, column_sizes, row_sizes
from kgcausal.errors import DataError, KgcausalError
from kgcausal.graph.edges import Edges

TRAIN, VALID, TEST = range(3)
_MOST_HELD = 0.8


def at_random(rows: Edges, valid: float, test: float, rng: np.random.Generator) -> Ints:
    # Rounding at random holds out the right share even where every history is short.
    rounding = rng.random(rows.matrix.shape[0])[rows.sources]
    return _cut(rows.sources, rng.random(len(rows)), valid, test, rounding)


def by_time(rows: Edges, valid: float, test: float, per_user: bool) -> Ints:
    if "timestamp" not in rows.data or rows.data["timestamp"].isna().any():
        raise DataError("a split by time needs a timestamp in every interaction")
    groups = rows.sources if per_user else np.zeros(len(rows), dtype=np.int64)
    return _cut(groups, rows.data["timestamp"].to_numpy(), valid, test, 0.5)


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
    parts[rows.matrix.indptr[:-1][emptied & (row_sizes(rows.matrix) > 0)]] = TRAIN
    return parts


def _check(valid: float, test: float) -> None:
    if not (valid >= 0 and test >= 0 and valid + test < 1):
        raise KgcausalError(f"valid and test are shares that sum to under 1, not {valid}, {test}")


def _cut(groups: Ints, keys: Floats, valid: float, test: float, rounding: Floats | float) -> Ints:
    """In each group, the rows with the highest keys are test and the next highest valid."""
    _check(valid, test)
    sizes = np.bincount(groups)
    places = np.empty(len(groups), dtype=np.int64)
    places[np.lexsort((keys, groups))] = np.arange(len(groups))
    from_end = np.cumsum(sizes)[groups] - 1 - places

    def among_last(share: float) -> Ints:
        count = np.minimum(np.floor(share * sizes[groups] + rounding), sizes[groups] - 1)
        return (from_end < count).astype(np.int8)

    return among_last(valid + test) + among_last(test)
