"""Ranking quality in which a held-out row counts by the inverse of its chance of being observed."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from kgcausal.base.arrays import Floats, Ints
from kgcausal.metrics.ranking import position_weights


def weighted_hits(lists: Ints, sample_weights: csr_array) -> dict[str, Floats]:
    """For each user: the weight that the list recovers, that discounted by rank, and all there is.

    Summed over users, `recall` or `dcg` over `total` is the self-normalised IPS estimate.
    """
    found = sample_weights[np.arange(len(lists))[:, None], lists.clip(min=0)].toarray() * (
        lists >= 0
    )
    return {
        "recall": found.sum(axis=1),
        "dcg": found @ position_weights(lists.shape[1]),
        "total": sample_weights.sum(axis=1),
    }
