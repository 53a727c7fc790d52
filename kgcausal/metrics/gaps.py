"""The gap between the best and the worst group's mean, with an interval that allows for the choice.

The largest studentised difference over all pairs of groups is compared with its distribution
under random relabelling. That gives one p-value and intervals that hold for all pairs at once.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kgcausal.arrays import Floats, Ints, slices

LEVEL = 0.95
_MOST_DRAWS, _FEWEST_DRAWS = 1999, 199
_WORK = 20_000_000  # draws x users, which decides the number of draws between those two
_PRIOR_USERS = 10  # a small group's variance leans on the pooled one, as if on this many users
_PIECES = 4
_Z = 1.959964


@dataclass(frozen=True)
class Gap:
    means: Floats
    margins: Floats  # half of each group's own 95% interval
    size: float
    interval: tuple[float, float]
    p_value: float
    clearest: tuple[int, int]  # the better and the worse of the two groups that differ most surely

    @property
    def significant(self) -> bool:
        return self.interval[0] > 0


def gap_between(
    values: Floats, groups: Ints, rng: np.random.Generator, inflation: float = 1.0
) -> Gap:
    """`groups` numbers the values' groups from 0, with none empty.

    `inflation` multiplies the variances, for values that an adjustment has made less certain.
    """
    order = np.argsort(groups, kind="stable")
    values, sizes = values[order], np.bincount(groups)
    draws = int(np.clip(_WORK // len(values), _FEWEST_DRAWS, _MOST_DRAWS))
    null = []
    for chunk in slices(draws, (1 << 21) // max(len(values), len(sizes) ** 2)):
        shuffled = rng.permuted(np.tile(values, (chunk.stop - chunk.start, 1)), axis=1)
        differences, errors = _pairs(*_moments(shuffled, sizes))
        null.append((differences / errors).max(axis=(1, 2)))
    extremes = np.sort(np.concatenate(null))
    critical = extremes[int(np.ceil(LEVEL * (draws + 1))) - 1] * (1 + 1e-9)
    means, variances = _moments(values, sizes)
    variances = variances * inflation
    differences, errors = _pairs(means, variances)
    statistics = differences / errors
    np.fill_diagonal(errors, 0)
    better, worse = np.unravel_index(statistics.argmax(), statistics.shape)
    return Gap(
        means,
        _Z * np.sqrt(variances),
        float(differences.max()),
        (
            float((differences - critical * errors).max()),
            float((differences + critical * errors).max()),
        ),
        float((1 + np.sum(extremes >= statistics.max() / (1 + 1e-9))) / (draws + 1)),
        (int(better), int(worse)),
    )


def variance_inflation(groups: Ints, covariate: Floats) -> float:
    """How much adjusting for the covariate adds to a gap's variance: 1 if the groups are alike in
    it, and without bound as they cease to overlap."""
    if np.ptp(covariate) == 0:
        return 1.0
    return float(covariate.var() / max(_within(groups, covariate).var(), 1e-12))


def _within(groups: Ints, column: Floats) -> Floats:
    return column - (np.bincount(groups, column) / np.bincount(groups))[groups]


def adjusted_for(values: Floats, groups: Ints, covariate: Floats) -> Floats:
    """The values as if all had the same covariate, by an additive, piecewise linear model."""
    knots = np.unique(np.quantile(covariate, np.linspace(0, 1, _PIECES + 1)[:-1]))
    basis = (covariate[:, None] - knots).clip(min=0)
    centred = np.column_stack([_within(groups, column) for column in basis.T])
    slopes = np.linalg.lstsq(centred, _within(groups, values), rcond=1e-8)[0]
    return values - (basis - basis.mean(axis=0)) @ slopes


def _moments(values: Floats, sizes: Ints) -> tuple[Floats, Floats]:
    """Each group's mean and the variance of that mean. Groups are runs along the last axis."""
    starts = sizes.cumsum() - sizes
    means = np.add.reduceat(values, starts, axis=-1) / sizes
    scatter = (np.add.reduceat(values * values, starts, axis=-1) - sizes * means**2).clip(min=0)
    pooled = scatter.sum(axis=-1, keepdims=True) / max(sizes.sum() - len(sizes), 1)
    return means, (scatter + _PRIOR_USERS * pooled) / (sizes - 1 + _PRIOR_USERS) / sizes


def _pairs(means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    errors = np.sqrt(variances[..., :, None] + variances[..., None, :] + 1e-18)
    return means[..., :, None] - means[..., None, :], errors
