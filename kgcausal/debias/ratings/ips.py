"""MF with inverse propensity scoring (Schnabel et al. 2016).

Loss: the squared errors over their propensities, divided by the number of all pairs (IPS) or by the
sum of the weights (SNIPS). Validation is weighted alike.
Intervention: every user rates every item.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Literal

from pydantic import Field

from kgcausal.debias.diagrams import SELECTION
from kgcausal.debias.propensities import Method, Propensities
from kgcausal.graph import Edges
from kgcausal.models.ratings.factors import FactorSettings
from kgcausal.models.ratings.mf import MF
from kgcausal.models.ratings.problem import Problem
from kgcausal.models.ratings.rows import Rows


class PropensitySettings(FactorSettings):
    propensity: Method = "auto"
    clip: float = Field(default=20.0, ge=1)


class IPSSettings(PropensitySettings):
    estimator: Literal["ips", "snips"] = "snips"


class WeightedProblem(Problem):
    @cached_property
    def propensities(self) -> Propensities:
        settings = self.settings
        at_random = self.given.valid.data.get("rating") if len(self.given.valid) else None
        return Propensities(
            self.graph, settings.propensity, settings.clip, at_random, settings.seed
        )

    def rows_of(self, edges: Edges) -> Rows:
        rows, inverses = super().rows_of(edges), 1 / self.propensities.of(edges)
        if getattr(self.settings, "estimator", None) == "ips":
            return replace(rows, weights=rows.weights * inverses * self.propensities.density)
        return rows.weighted(inverses)

    @cached_property
    def valid(self) -> Rows:
        """Naive Bayes takes the valid rows for randomised, so they need no weights."""
        rows = super().valid
        return (
            rows.weighted(1 / rows.weights) if self.propensities.method == "naive-bayes" else rows
        )

    def figures(self) -> dict[str, float]:
        return self.propensities.summary()


class IPSMF(MF):
    """Matrix factorisation with errors weighted by inverse propensity (Schnabel et al. 2016).

    Args:
        propensity: Where the chances of being rated come from: `auto`, or a method of
            `Propensities`.
        clip: The largest weight, as a multiple of the median row's.
        estimator: `ips` divides by the number of all pairs, and `snips` by the sum of the weights.
        **settings: The others are `MF`'s.

    Examples:
        >>> log = kc.datasets.simulate_circles(users=200, items=120).confounded
        >>> kc.debias.IPSMF(max_steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "ips-mf"
    settings_type = IPSSettings
    problem_type = WeightedProblem
    diagram = SELECTION
