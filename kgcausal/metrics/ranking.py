"""Ranking quality for each user, with binary relevance.

`hits[u, r]` says whether the item at rank r + 1 of user u's list is relevant, and `relevant[u]`
counts all of that user's relevant items. A user with none gets NaN.
"""

import numpy as np

from kgcausal.base.arrays import Bools, Floats, Ints


def position_weights(k: int) -> Floats:
    return 1 / np.log2(np.arange(k) + 2)


def ndcg(hits: Bools, relevant: Ints) -> Floats:
    weights = position_weights(hits.shape[1])
    ideal = np.concatenate([[np.nan], np.cumsum(weights)])[np.minimum(relevant, len(weights))]
    return (hits * weights).sum(axis=1) / ideal


def recall(hits: Bools, relevant: Ints) -> Floats:
    return hits.sum(axis=1) / np.where(relevant > 0, relevant, np.nan)


def hit_rate(hits: Bools) -> Floats:
    return hits.any(axis=1).astype(float)


def reciprocal_rank(hits: Bools) -> Floats:
    """Of the first hit; zero without one."""
    return (hits / np.arange(1, hits.shape[1] + 1)).max(axis=1, initial=0)


def among_lists(lists: Ints, others: Ints) -> Bools:
    """For each slot, whether its item is also in the same row of the others."""
    rows, span = (
        np.arange(len(lists))[:, None],
        max(lists.max(initial=0), others.max(initial=0)) + 2,
    )
    return np.isin(lists + span * rows, others + span * rows, kind="sort") & (lists >= 0)


def slots_changed(before: Ints, after: Ints) -> Floats:
    """For each list, the share of its items that are gone. Their order does not count."""
    sizes = (before >= 0).sum(axis=1)
    return (sizes - among_lists(before, after).sum(axis=1)) / sizes.clip(min=1)
