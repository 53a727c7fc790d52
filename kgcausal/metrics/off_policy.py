"""A policy's value from another policy's log. Arrays have one entry, or one row, for each round.

`weights` are the target's chance of the logged action over the logging policy's. `predicted` is a
reward model's guess for the logged action, and `expected` its mean under the target.
"""

from __future__ import annotations

import numpy as np

from kgcausal.base.arrays import Floats
from kgcausal.metrics.estimates import Estimate, mean_of, ratio_of


def action_values(
    rewards: Floats, weights: Floats, predicted: Floats, expected: Floats, cap: float
) -> dict[str, Estimate]:
    """IPS and DR are unbiased, and SNIPS in the limit. The others trade bias for variance, and
    their intervals do not allow for that bias."""
    surprises = rewards - predicted
    return {
        "IPS": mean_of(weights * rewards),
        "SNIPS": ratio_of(weights * rewards, weights),
        "clipped IPS": mean_of(weights.clip(max=cap) * rewards),
        "DM": mean_of(expected),
        "DR": mean_of(expected + weights * surprises),
        "Switch-DR": mean_of(expected + weights * (weights <= cap) * surprises),
        # Its shrunk weights peak at half the root of its constant.
        "DRos": mean_of(expected + weights / (1 + (weights / (2 * cap)) ** 2) * surprises),
    }


def slate_values(
    rewards: Floats, weights: Floats, predicted: Floats, expected: Floats
) -> dict[str, Estimate]:
    """A column for each slot, top first, and the model predicts the rewards from that slot down.
    Both are unbiased if no slot affects those above it."""
    down_to = weights.cumprod(axis=1)
    above = np.column_stack([np.ones(len(weights)), down_to[:, :-1]])
    return {
        "RIPS": mean_of((down_to * rewards).sum(axis=1)),
        "Cascade-DR": mean_of((down_to * (rewards - predicted) + above * expected).sum(axis=1)),
    }
