"""Which items follow which, counted between baskets, so that a basket's rows have no order.

A pair of a user's rows that are d apart counts d^-power, within a window. A pair of baskets counts
as its rows would on average, over all the orders that they could have.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, ranges
from kgcausal.models.backbone.timelines import Timelines
from kgcausal.models.links.filters import Filter

_WINDOWS, _PAIRS = (3, 30), 3e7  # a long log gets a short window, so as to keep to so many pairs


def transitions(timelines: Timelines, power: float, user_weights: Floats, like: Tensor) -> Filter:
    baskets = timelines.baskets
    shape = timelines.width, len(timelines.basket_starts) - 1
    by_item = csr_array((np.ones(len(baskets), np.float32), (timelines.items, baskets)), shape)
    onward = _onward(timelines, power, user_weights) @ by_item.T.tocsr()
    return Filter(by_item, onward, by_item.sum(axis=1), like)


def _onward(timelines: Timelines, power: float, user_weights: Floats) -> csr_array:
    """[a, b]: what a row of basket a and a later one of basket b count, on average."""
    starts, ends = timelines.basket_starts[:-1], timelines.basket_starts[1:]
    count, users, sizes = len(starts), timelines.users[starts], ends - starts
    window = int(np.clip(_PAIRS // max(count, 1), *_WINDOWS))
    furthest = np.minimum(ends + window, timelines.starts[users + 1]) - 1
    reach = timelines.baskets[furthest] + 1 - np.arange(count)
    a, b = ranges(np.arange(count), reach)
    # within[n] is the sum over all pairs among n rows in a row.
    lags = np.arange(1.0, window + 2 * sizes.max(initial=0) + 1)
    within = np.append([0, 0], (lags**-power * (lags <= window)).cumsum().cumsum())
    gaps, ours, theirs, is_own = starts[b] - ends[a], sizes[a], sizes[b], a == b
    totals = within[gaps + ours + theirs] - within[gaps + ours] - within[gaps + theirs]
    totals += within[gaps.clip(min=0)]
    means = totals / (ours * (theirs - is_own)).clip(min=1) * user_weights[users].repeat(reach)
    cells = (
        means.astype(np.float32),
        b.astype(np.int32),
        np.append(0, reach.cumsum()).astype(np.int32),
    )
    return csr_array(cells, (count, count))
