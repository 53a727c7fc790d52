"""The deconfounded recommender (Wang et al. 2020).

Loss: squared error, with one more covariate: who rates what, as a Poisson factorisation restores
it. That stands in for the hidden causes of many exposures. Its effect is the same for all users.
Intervention: the rating if the item were shown, with the substitute as it was.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array

from kgcausal.base.arrays import Floats
from kgcausal.debias.diagrams import Diagram
from kgcausal.graph import Edges
from kgcausal.models.ratings.factors import FactorSettings, widened
from kgcausal.models.ratings.mf import MF
from kgcausal.models.ratings.problem import Problem
from kgcausal.models.ratings.rows import Rows
from kgcausal.models.state import Tensors

_ITERATIONS = 60
_PRIOR = 0.1


class PoissonSettings(FactorSettings):
    exposure_dim: int = Field(default=10, ge=1, le=256)


def poisson_factors(seen: csr_array, dim: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """By EM, with a weak gamma prior."""
    users, items = (rng.gamma(4, size=(size, dim)) for size in seen.shape)
    owners, targets = seen.tocoo().coords
    for step in range(2 * _ITERATIONS):
        ratios = csr_array(
            (1 / np.vecdot(users[owners], items[targets]), seen.indices, seen.indptr), seen.shape
        )
        if step % 2:
            items = (_PRIOR + items * (ratios.T @ users)) / (_PRIOR + users.sum(axis=0))
        else:
            users = (_PRIOR + users * (ratios @ items)) / (_PRIOR + items.sum(axis=0))
    return users, items


class _Problem(Problem):
    @cached_property
    def _substitute(self) -> tuple[Floats, Floats]:
        """Each side's mix of factors: how much someone rates is a matter for the biases."""
        users, items = poisson_factors(
            self.graph.train.matrix, self.settings.exposure_dim, self.rng
        )
        users, items = users * items.sum(axis=0), items * users.sum(axis=0)
        return users / users.sum(axis=1, keepdims=True), items / items.sum(axis=1, keepdims=True)

    def rows_of(self, edges: Edges) -> Rows:
        rows, (users, items) = super().rows_of(edges), self._substitute
        return replace(rows, covariates=np.vecdot(users[rows.users], items[rows.items])[:, None])

    def settled(self, weights: Tensors) -> Tensors:
        users, items = map(torch.from_numpy, self._substitute)
        return widened(weights, weights["effects"] * users, items)


class DeconfoundedMF(MF):
    """Ratings, with who rates what as a substitute for hidden confounders (Wang et al. 2020).

    Args:
        exposure_dim: The number of factors in the Poisson model of who rates what.
        **settings: The others are `MF`'s.

    Examples:
        >>> log = kc.datasets.simulate_circles(users=200, items=120).confounded
        >>> kc.debias.DeconfoundedMF(max_steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "deconfounded-mf"
    settings_type = PoissonSettings
    problem_type = _Problem
    diagram = Diagram(
        "confounder -> substitute -> exposure -> rating, confounder -> rating",
        "exposure",
        "rating",
        ("substitute",),
        hidden=("confounder",),
    )
