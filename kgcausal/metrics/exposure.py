"""How the slots of many lists are shared out among items. Negative entries are empty slots."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import rel_entr

from kgcausal.base.arrays import Floats, Ints
from kgcausal.metrics.ranking import position_weights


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


def ndkl(lists: Ints, membership: csr_array, target: Floats) -> float:
    """Over lists and their prefixes: the rank-weighted KL divergence of the groups' mix from the
    target. Infinite if a group with a target of zero is shown."""
    held = csr_array((len(lists), len(target)))
    totals, weights = np.zeros(len(lists)), np.zeros(len(lists))
    for items, weight in zip(lists.T, position_weights(lists.shape[1]), strict=True):
        filled = items >= 0
        held = held + membership[items.clip(min=0)] * filled[:, None]
        cells = held.tocoo()
        mix = cells.data / held.sum(axis=1)[cells.row].clip(min=1)
        divergences = np.bincount(cells.row, rel_entr(mix, target[cells.col]), len(lists))
        totals += weight * np.where(filled, divergences, 0)
        weights += weight * filled
    return float((totals[weights > 0] / weights[weights > 0]).mean())
