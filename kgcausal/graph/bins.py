"""Cut numbers into bins, and spell their edges."""

import numpy as np

from kgcausal.base.arrays import Floats


def even_edges(numbers: Floats, count: int) -> Floats:
    """The edges between at most `count` bins that are as equally full as ties allow.

    A bin has its lower edge. A value that fills a bin by itself gets one, and the other numbers
    share the remaining bins. There is always an edge, if only the least number.
    """
    values, sizes = np.unique(numbers, return_counts=True)
    heavy = sizes * count >= len(numbers)
    alone = heavy | np.roll(heavy, 1)
    rest, bins = numbers[~np.isin(numbers, values[heavy])], count - heavy.sum()
    # The runs of values between the heavy ones are bins already.
    runs = np.count_nonzero(~heavy & np.append(True, heavy[:-1]))
    cuts = values[alone]
    if bins > runs > 0:
        shares = np.arange(1, bins - runs + 1) / (bins - runs + 1)
        cuts = np.append(cuts, np.quantile(rest, shares, method="higher"))
    cuts = np.unique(cuts[cuts > values[0]])
    if len(cuts) >= count:  # heavy values far apart: plain quantiles keep to the count
        cuts = np.unique(np.quantile(numbers, np.arange(1, count) / count, method="higher"))
        cuts = cuts[cuts > values[0]]
    return cuts if len(cuts) else values[:1]


def spelt(number: float) -> str:
    """With every digit, so that different edges never read alike."""
    if number and not 1e-6 <= abs(number) < 1e21:
        return repr(float(number))
    return np.format_float_positional(float(number), trim="-")
