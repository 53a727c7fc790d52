"""How the slots of many lists are shared out among items. Negative entries are empty slots."""

import numpy as np

from kgcausal.arrays import Floats, Ints


def exposure(lists: Ints, items: int, weights: Floats | None = None) -> Floats:
    """For each item, its slots; with `weights`, each slot counts as its rank's weight."""
    users, ranks = np.nonzero(lists >= 0)
    counts = np.bincount(lists[users, ranks], None if weights is None else weights[ranks], items)
    return counts.astype(np.float64)


def gini(counts: Floats) -> float:
    """0 where all are equal, towards 1 where one has everything. Zeros count."""
    n = len(counts)
    return float((2 * np.arange(1, n + 1) - n - 1) @ np.sort(counts) / (n * counts.sum()))


def coverage(counts: Floats) -> float:
    return float(np.count_nonzero(counts) / len(counts))


def disparity(shares: Floats, target: Floats) -> float:
    """The share of slots that would have to move to meet the target."""
    return float(np.abs(shares - target).sum() / 2)
