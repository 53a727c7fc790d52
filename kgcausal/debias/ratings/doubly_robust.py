"""Doubly robust joint learning (Wang et al. 2019), and its variant MRDR (Guo et al. 2021).

Loss: with e the squared error and m the squared distance to an imputed rating, the mean of m over
all pairs plus the weighted mean of e - m over the rated ones. A second factorisation imputes, and
is fitted alongside to make m match e, with weights 1 / p, or for MRDR (1 - p) / p^2.
Intervention: every user rates every item. It is right if the propensities or the imputation is.
"""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar

from torch import Tensor

from kgcausal.debias.diagrams import SELECTION
from kgcausal.debias.ratings.ips import PropensitySettings, WeightedProblem
from kgcausal.models.network import Weights
from kgcausal.models.parameters import Draws, absorbed
from kgcausal.models.ratings.factors import standardised
from kgcausal.models.ratings.mf import MF
from kgcausal.models.ratings.rows import Rows
from kgcausal.models.state import Tensors

_IMPUTER = "imputer:"
_MATCHING = 0.1  # m - e is of the fourth power in errors, and would drown the ridges


class _Problem(WeightedProblem):
    least_variance: ClassVar[bool] = False

    def extras(self, learned: Tensors) -> Tensors:
        """From the predictor's own start, the imputer would stay its copy."""
        draw = Draws(self.settings.seed + 1)
        vectors = {name: draw(*learned[name].shape, spread=0.05) for name in ("users", "items")}
        return {_IMPUTER + name: values for name, values in (learned | vectors).items()}

    def loss(self, weights: Weights, rows: Rows) -> Tensor:
        imputer = self.sides(absorbed(_IMPUTER, weights))
        anyone, anything = (self.rng.integers(size, size=len(rows)) for size in self.shape)
        anywhere = replace(rows, users=anyone, items=anything)
        predicted, imputed = standardised(weights, rows), standardised(imputer, rows)
        errors = self.errors(predicted, rows)
        direct = (
            standardised(weights, anywhere) - standardised(imputer, anywhere).detach()
        ).square()
        corrected = direct.mean() + self.mean(
            rows, errors - (predicted - imputed.detach()).square()
        )
        mismatch = ((predicted.detach() - imputed).square() - errors.detach()).square()
        if self.least_variance:
            probabilities = (self.propensities.density / rows.weights).clip(max=0.999)
            rows = rows.weighted((1 - probabilities) / probabilities)
        # Matching alone is met as well by the rating's mirror image, so the imputer also fits it.
        return corrected + self.mean(rows, self.errors(imputed, rows) + _MATCHING * mismatch)

    def settled(self, weights: Tensors) -> Tensors:
        return {name: values for name, values in weights.items() if not name.startswith(_IMPUTER)}


class _LeastVariance(_Problem):
    least_variance = True


class DRJL(MF):
    """Doubly robust joint learning of ratings and of their errors (Wang et al. 2019).

    Args:
        propensity: Where the chances of being rated come from: `auto`, or a method of
            `Propensities`.
        clip: The largest weight, as a multiple of the median row's.
        **settings: The others are `MF`'s.

    Examples:
        >>> log = kc.datasets.simulate_circles(users=200, items=120).confounded
        >>> kc.debias.DRJL(max_steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "dr-jl"
    settings_type = PropensitySettings
    problem_type = _Problem
    diagram = SELECTION


class MRDR(DRJL):
    """`DRJL`, with its settings, whose imputer is weighted for least variance (Guo et al. 2021).

    Examples:
        >>> log = kc.datasets.simulate_circles(users=200, items=120).confounded
        >>> kc.debias.MRDR(max_steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "mrdr"
    problem_type = _LeastVariance
