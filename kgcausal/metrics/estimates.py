"""Means and ratios of independent terms, with 95% intervals by the normal approximation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kgcausal.base.arrays import Floats

_Z = 1.959964


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def mean_of(terms: Floats) -> Estimate:
    mean = float(terms.mean())
    error = float(terms.std(ddof=1)) / len(terms) ** 0.5 if len(terms) > 1 else np.nan
    return Estimate(mean, mean - _Z * error, mean + _Z * error)


def mean_of_known(values: Floats) -> float | None:
    """Without those that are NaN."""
    return None if np.isnan(values).all() else float(np.nanmean(values))


def effective_rows(weights: Floats) -> float:
    """How many unweighted rows would give as precise a mean (Kish)."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def ratio_of(parts: Floats, wholes: Floats) -> Estimate:
    """sum(parts) / sum(wholes), by the delta method."""
    ratio = parts.sum() / wholes.sum()
    return mean_of(ratio + (parts - ratio * wholes) / wholes.mean())
