"""How the slots of many lists are shared out among items. Negative entries are empty slots."""

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import rel_entr

from kgcausal.base.arrays import Floats, Ints, row_sizes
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


def calibration(lists: Ints, histories: csr_array, membership: csr_array) -> Floats:
    """For each user, the share of their list that mirrors their history's mix of the groups: one
    minus the total variation between the two (after Steck 2018). NaN if either is empty."""
    users, ranks = np.nonzero(lists >= 0)
    listed = csr_array((np.ones(len(users)), (users, lists[users, ranks])), histories.shape)
    sizes = [row_sizes(rows) for rows in (listed, histories)]
    shown, had = (
        diags_array(1 / size.clip(min=1)) @ rows @ membership
        for rows, size in zip((listed, histories), sizes, strict=True)
    )
    return np.where(
        sizes[0].astype(bool) & sizes[1].astype(bool), shown.minimum(had).sum(axis=1), np.nan
    )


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
