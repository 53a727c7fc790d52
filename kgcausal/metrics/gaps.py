"""The gap between the best and the worst group's mean, with an interval that allows for the choice.

The largest studentised difference, over all pairs of groups and all measures, is compared with its
distribution under random relabelling. That gives p-values and intervals that hold for all at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kgcausal.base.arrays import Floats, Ints, slices
from kgcausal.metrics.significance import ALPHA, draws_for, p_value

_PRIOR_USERS = 10  # a small group's variance leans on the pooled one, as if on this many users
_PIECES = 4
_Z = 1.959964


@dataclass(frozen=True)
class Gap:
    means: Floats
    size: float
    interval: tuple[float, float]
    p_value: float
    shown: float  # the largest difference between two groups that are shown to differ
    clearest: tuple[int, int]  # the better and the worse of the two groups that differ most surely

    @property
    def significant(self) -> bool:
        return self.shown > 0


class GapTest:
    """Of several measures of the same users, a row for each."""

    def __init__(
        self,
        values: Floats,
        groups: Ints,
        rng: np.random.Generator,
        inflations: Sequence[float] | float = 1.0,
        tests: int = 1,
    ) -> None:
        """`groups` numbers the users' groups from 0, with none empty.

        `inflations` multiply the variances, of measures that an adjustment has made less certain.
        `tests` is how many share the allowance.
        """
        values, sizes = values[:, np.argsort(groups, kind="stable")], np.bincount(groups)
        users, null = np.arange(len(groups)), []
        at_once = (1 << 21) // max(len(users), len(sizes) ** 2) // len(values)
        for chunk in slices(draws_for(len(users), tests), at_once):
            orders = rng.permuted(np.tile(users, (chunk.stop - chunk.start, 1)), axis=1)
            differences, errors = _pairs(*_moments(values.take(orders, axis=1), sizes))
            null.append((differences / errors).max(axis=(0, 2, 3)))
        self._null = np.sort(np.concatenate(null))
        self._means, variances = _moments(values, sizes)
        self._pairs = _pairs(self._means, variances * np.reshape(inflations, (-1, 1)))
        self.p_value = p_value(self._null, np.divide(*self._pairs).max())

    def gaps(self, allowance: int = 1) -> list[Gap]:
        """For each measure, at a level of ALPHA over the `allowance`."""
        beyond = int(ALPHA / allowance * (len(self._null) + 1) + 1e-9)
        critical = self._null[-beyond] * (1 + 2e-9) + 2e-12
        found = []
        for means, differences, errors in zip(self._means, *self._pairs, strict=True):
            statistics = differences / errors
            margins = critical * errors * (1 - np.eye(len(means)))
            better, worse = np.unravel_index(statistics.argmax(), statistics.shape)
            gap = Gap(
                means,
                float(differences.max()),
                (float((differences - margins).max()), float((differences + margins).max())),
                min(allowance * p_value(self._null, statistics.max()), 1.0),
                float(differences[statistics > critical].max(initial=0)),
                (int(better), int(worse)),
            )
            found.append(gap)
        return found


def margins_of(values: Floats, groups: Ints) -> Floats:
    """Half of each group's own 95% interval for its mean."""
    order = np.argsort(groups, kind="stable")
    return _Z * np.sqrt(_moments(values[order], np.bincount(groups))[1])


def variance_inflation(groups: Ints, covariate: Floats) -> float:
    """How much adjusting for the covariate adds to a gap's variance: 1 if the groups are alike in
    it, and without bound as they cease to overlap."""
    if np.ptp(covariate) == 0:
        return 1.0
    return float(covariate.var() / np.maximum(_within(groups, covariate).var(), 1e-12))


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
